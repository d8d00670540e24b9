// A stand-in for NCCL, for ranks on one machine whose memory is the host's. Each ordered pair of ranks has a
// mailbox in memory that they share. Work is done as it is queued, and waits for a rank that is away as long as
// NCCL would: for ever.
//
// NCCL_STANDIN="WHAT RANK of RANKS" spoils one rank, in collectives of that size:
//   sends    all that it sends to others has a flipped bit
//   sums     its sums have a flipped bit
//   errs     its all-gather returns an error
//   sticks   its all-gather never returns
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

enum { RANKS = 16, PIECE_WORDS = 16384, FLOAT32 = 7, SYSTEM_ERROR = 2, NAP_MICROS = 200 };

typedef struct {
    char path[128];
} UniqueId;

typedef struct {
    _Atomic bool full;
    uint32_t words[PIECE_WORDS];
} Mailbox;

typedef struct {
    _Atomic int joined;
    Mailbox boxes[RANKS][RANKS]; // by sender and receiver
} Shared;

typedef struct {
    uint32_t *words;
    size_t left;
} Transfer;

static Shared *shared;
static int rank, ranks;
static Transfer sends[RANKS], receives[RANKS];

static bool is_spoilt(const char *what)
{
    AUTO_FREE char *mine = xasprintf("%s %d of %d", what, rank, ranks);
    return streq(getenv("NCCL_STANDIN"), mine);
}

int ncclGetVersion(int *version)
{
    *version = 1;
    return 0;
}

const char *ncclGetErrorString(int result)
{
    return "unhandled system error";
}

const char *ncclGetLastError(void *comm)
{
    return "as the test asked";
}

// The memory has no name, so it goes when the last rank does.
int ncclGetUniqueId(UniqueId *id)
{
    const int fd = memfd_create("nccl", 0);
    snprintf(id->path, sizeof id->path, "/proc/%d/fd/%d", getpid(), fd);
    return ftruncate(fd, sizeof(Shared)) == 0 ? 0 : SYSTEM_ERROR;
}

int ncclCommInitRank(void **comm, int count, UniqueId id, int own)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, open(id.path, O_RDWR), 0);
    if (shared == MAP_FAILED || count > RANKS)
        return SYSTEM_ERROR;
    rank = own, ranks = count, *comm = shared;
    if (rank == 0)
        fprintf(stderr, "NCCL stand-in: interface %s\n", getenv("NCCL_SOCKET_IFNAME"));
    for (shared->joined++; shared->joined < ranks;)
        usleep(NAP_MICROS);
    return 0;
}

int ncclCommGetAsyncError(void *comm, int *result)
{
    return *result = 0;
}

int ncclCommAbort(void *comm)
{
    return 0;
}

int ncclGroupStart(void)
{
    return 0;
}

int ncclSend(const void *in, size_t count, int type, int peer, void *comm, void *stream)
{
    sends[peer] = (Transfer){(uint32_t *)in, count};
    return 0;
}

int ncclRecv(void *out, size_t count, int type, int peer, void *comm, void *stream)
{
    receives[peer] = (Transfer){out, count};
    return 0;
}

static void move_piece(Transfer *transfer, Mailbox *box, bool sending, uint32_t flip)
{
    const size_t count = MIN(transfer->left, PIECE_WORDS);
    if (count == 0 || box->full == sending)
        return;
    memcpy(sending ? box->words : transfer->words, sending ? transfer->words : box->words,
           count * sizeof(uint32_t));
    box->words[0] ^= flip;
    box->full = sending;
    transfer->words += count;
    transfer->left -= count;
}

int ncclGroupEnd(void)
{
    const bool flips = is_spoilt("sends");
    for (;; usleep(NAP_MICROS)) {
        size_t left = 0;
        for (int peer = 0; peer < ranks; peer++) {
            move_piece(&sends[peer], &shared->boxes[rank][peer], true, flips && peer != rank);
            move_piece(&receives[peer], &shared->boxes[peer][rank], false, 0);
            left += sends[peer].left + receives[peer].left;
        }
        if (left == 0)
            return 0;
    }
}

int ncclAllGather(const void *in, void *out, size_t count, int type, void *comm, void *stream)
{
    if (is_spoilt("sticks"))
        pause();
    if (is_spoilt("errs"))
        return SYSTEM_ERROR;
    for (int peer = 0; peer < ranks; peer++) {
        ncclSend(in, count, type, peer, comm, stream);
        ncclRecv((uint32_t *)out + (size_t)peer * count, count, type, peer, comm, stream);
    }
    return ncclGroupEnd();
}

// Each rank adds in an order of its own, so a sum that is not exact shows.
int ncclAllReduce(const void *in, void *out, size_t count, int type, int op, void *comm, void *stream)
{
    AUTO_FREE uint32_t *all = xcalloc((size_t)ranks * count, sizeof *all);
    const int result = ncclAllGather(in, all, count, type, comm, stream);
    memset(out, 0, count * sizeof *all);
    for (int turn = 0; turn < ranks; turn++) {
        const void *part = all + (size_t)((rank + turn) % ranks) * count;
        for (size_t i = 0; i < count && type == FLOAT32; i++)
            ((float *)out)[i] += ((const float *)part)[i];
        for (size_t i = 0; i < count && type != FLOAT32; i++)
            ((uint32_t *)out)[i] += ((const uint32_t *)part)[i];
    }
    ((uint32_t *)out)[count - 1] ^= is_spoilt("sums");
    return result;
}
