#include "kernels/collective/nccl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#define LIBRARY "libnccl.so.2"
// NCCL needs a real GPU. The tests build a library with the same calls for emulated devices.
#define EMULATED_LIBRARY "libnccl-emulated.so"

// From nccl.h, so that the build does not need it. They are the same in every release since 2.13.
typedef struct UniqueId {
    unsigned char bytes[128];
} UniqueId;
enum { NCCL_SUM = 0, NCCL_UINT32 = 3, NCCL_FLOAT32 = 7 };

#define NCCL_FUNCTIONS(X)                                                                                      \
    X(int, ncclGetVersion, int *version)                                                                       \
    X(int, ncclGetUniqueId, UniqueId *id)                                                                      \
    X(int, ncclCommInitRank, void **comm, int ranks, UniqueId id, int rank)                                    \
    X(int, ncclCommGetAsyncError, void *comm, int *result)                                                     \
    X(int, ncclCommAbort, void *comm)                                                                          \
    X(int, ncclAllReduce, const void *in, void *out, size_t count, int type, int op, void *comm, void *stream) \
    X(int, ncclAllGather, const void *in, void *out, size_t count, int type, void *comm, void *stream)         \
    X(int, ncclSend, const void *in, size_t count, int type, int peer, void *comm, void *stream)               \
    X(int, ncclRecv, void *out, size_t count, int type, int peer, void *comm, void *stream)                    \
    X(int, ncclGroupStart, void)                                                                               \
    X(int, ncclGroupEnd, void)                                                                                 \
    X(const char *, ncclGetErrorString, int result)                                                            \
    X(const char *, ncclGetLastError, void *comm)

static struct {
#define X(type, name, ...) type (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
    NCCL_FUNCTIONS(X)
#undef X
} library;

static const struct {
    const char *name;
    void *slot;
} functions[] = {
#define X(type, name, ...) {#name, &library.name},
    NCCL_FUNCTIONS(X)
#undef X
};

// ncclCommAbort frees the communicator, so it must not run during another call.
static pthread_mutex_t in_call = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool aborted;
static void *communicator, *stream;

static int explain(int result, const char *call, Error *error)
{
    if (aborted)
        return error_set(error, -ECANCELED, "NCCL was stopped");
    if (result == 0)
        return 0;
    const char *detail = library.ncclGetLastError(NULL);
    return error_set(error, -EIO, "%s: %s%s%.300s", call, library.ncclGetErrorString(result),
                     *detail ? ": " : "", detail);
}

#define CALL(name, ...)                                                  \
    ({                                                                   \
        pthread_mutex_lock(&in_call);                                    \
        const int call_result = aborted ? 0 : library.name(__VA_ARGS__); \
        pthread_mutex_unlock(&in_call);                                  \
        explain(call_result, #name, error);                              \
    })

int nccl_load(Device *device, const char *interface)
{
    AUTO_FREE char *exactly = xasprintf("=%s", interface);
    setenv("NCCL_SOCKET_IFNAME", exactly, true);
    unsetenv("NCCL_COMM_ID"); // it would choose the interface
    // NCCL's status service would take a fixed port that a tenant's NCCL may want.
    setenv("NCCL_RAS_ENABLE", "0", true);
    setenv("NCCL_COMM_BLOCKING", "1", true);

    void *handle = dlopen(device->info.emulated ? EMULATED_LIBRARY : LIBRARY, RTLD_LAZY);
    for (size_t i = 0; handle && i < ARRAY_LENGTH(functions); i++)
        if (!(*(void **)functions[i].slot = dlsym(handle, functions[i].name)))
            handle = NULL;
    if (!handle && device->info.emulated)
        device_fail(device, -ENOTSUP, "NCCL does not run on emulated devices");
    else if (!handle)
        device_fail(device, -ENOPKG,
                    "NCCL cannot be loaded (%.200s); install NCCL 2.13 or newer, which is NVIDIA's package "
                    "libnccl2 or libnccl, or add its "
                    "folder to gpuvetd's LD_LIBRARY_PATH",
                    dlerror());
    return device->status;
}

int nccl_version(void)
{
    int version = 0;
    library.ncclGetVersion(&version);
    return version;
}

int nccl_make_id(json_t **id, Error *error)
{
    UniqueId made = {0};
    TRY(CALL(ncclGetUniqueId, &made));
    *id = json_array();
    for (size_t i = 0; i < sizeof made.bytes; i++)
        json_array_append_new(*id, json_integer(made.bytes[i]));
    return 0;
}

int nccl_start(Device *device, const json_t *id, size_t rank, size_t ranks, Error *error)
{
    UniqueId given;
    for (size_t i = 0; i < sizeof given.bytes; i++)
        given.bytes[i] = (unsigned char)json_integer_value(json_array_get(id, i));
    stream = device_stream(device);
    return CALL(ncclCommInitRank, &communicator, (int)ranks, given, (int)rank);
}

int nccl_all_reduce(const uint32_t *in, uint32_t *out, uint64_t words, bool floats, Error *error)
{
    return CALL(ncclAllReduce, in, out, words, floats ? NCCL_FLOAT32 : NCCL_UINT32, NCCL_SUM, communicator,
                stream);
}

int nccl_all_gather(const uint32_t *in, uint32_t *out, uint64_t words, Error *error)
{
    return CALL(ncclAllGather, in, out, words, NCCL_UINT32, communicator, stream);
}

int nccl_swap(const uint32_t *in, uint32_t *out, uint64_t words, size_t first, size_t peers, Error *error)
{
    TRY(CALL(ncclGroupStart));
    for (size_t i = 0; i < peers; i++) {
        TRY(CALL(ncclSend, in + i * words, words, NCCL_UINT32, (int)(first + i), communicator, stream));
        TRY(CALL(ncclRecv, out + i * words, words, NCCL_UINT32, (int)(first + i), communicator, stream));
    }
    return CALL(ncclGroupEnd);
}

// A call that is under way reports its own error.
int nccl_check(Error *error)
{
    int result = 0;
    if (pthread_mutex_trylock(&in_call) == 0) {
        if (communicator && !aborted)
            library.ncclCommGetAsyncError(communicator, &result);
        pthread_mutex_unlock(&in_call);
    }
    return explain(result, "NCCL", error);
}

static void *abort_after_call(void *unused)
{
    pthread_mutex_lock(&in_call);
    if (communicator)
        library.ncclCommAbort(communicator);
    pthread_mutex_unlock(&in_call);
    return NULL;
}

void nccl_abort(void)
{
    pthread_t thread;
    aborted = true;
    if (pthread_create(&thread, NULL, abort_after_call, NULL) == 0)
        pthread_detach(thread);
}
