// The stand-in's memory. A GPU's is this process's own, and costs nothing until it is touched.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda/standin.h"

enum { MOST_BLOCKS = 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Block blocks[MOST_BLOCKS];

Block block_around(const void *start, size_t bytes)
{
    Block found = {0};
    pthread_mutex_lock(&lock);
    for (const Block *block = blocks; block < blocks + MOST_BLOCKS && !found.start; block++)
        if ((uintptr_t)start >= (uintptr_t)block->start &&
            (uintptr_t)start + bytes <= (uintptr_t)block->start + block->bytes)
            found = *block;
    pthread_mutex_unlock(&lock);
    return found;
}

// Puts `with` in the place of the block that starts at `start`.
static CUresult replace(const void *start, Block with)
{
    pthread_mutex_lock(&lock);
    Block *block = blocks;
    while (block < blocks + MOST_BLOCKS && block->start != start)
        block++;
    if (block < blocks + MOST_BLOCKS)
        *block = with;
    pthread_mutex_unlock(&lock);
    return block < blocks + MOST_BLOCKS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    *bytes = (size_t)json_get_integer(context_of(dev)->chip, "memory_bytes");
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    const size_t taken = current->used + (size_t)json_get_integer(current->own, "memory_used_bytes");
    *total = (size_t)json_get_integer(current->chip, "memory_bytes");
    *free = *total - MIN(*total, taken);
    return CUDA_SUCCESS;
}

static CUresult check_room(size_t bytes)
{
    size_t available, total;
    CU_TRY(cuMemGetInfo(&available, &total));
    if (json_is_integer(json_object_get(current->own, "numa_node"))) // the page cache gives way
        available = total - current->used;
    return bytes <= available ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult allocate(Context *owner, size_t bytes, void **start)
{
    *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*start == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (owner) {
        madvise(*start, bytes, MADV_NOHUGEPAGE); // or each block of a sample would cost 2 MiB
        owner->used += bytes;
        context_publish(owner);
    }
    return replace(NULL, (Block){*start, bytes, owner});
}

static CUresult release(void *start, bool on_device)
{
    const Block block = block_around(start, 1);
    if (!start || block.start != start || on_device != (block.owner != NULL))
        return CUDA_ERROR_INVALID_VALUE;
    CU_TRY(replace(start, (Block){0}));
    munmap(start, block.bytes);
    if (block.owner) {
        block.owner->used -= block.bytes;
        context_publish(block.owner);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    CU_TRY(check_room(bytesize));
    return allocate(current, bytesize, (void **)dptr);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    return release((void *)dptr, true);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    return allocate(NULL, bytesize, pp);
}

CUresult cuMemFreeHost(void *p)
{
    return release(p, false);
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr)
{
    *psize = block_around((void *)dptr, 1).bytes;
    return *psize ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

// Memory that its user maps comes with the addresses, and goes with the mapping.
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *prop,
                     unsigned long long flags)
{
    *handle = size;
    return size % (2 * MIB) ? CUDA_ERROR_INVALID_VALUE : check_room(size);
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    return cuMemAlloc(ptr, size);
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    return size == handle && block_around((void *)ptr, size).start ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    return block_around((void *)ptr, 1).bytes == size ? cuMemFree(ptr) : CUDA_ERROR_INVALID_VALUE;
}

// What an IPC handle holds. The memory is a file that lasts as long as its owner.
typedef struct Shared {
    pid_t pid;
    int fd;
    size_t bytes;
} Shared;

// The memory loses its contents.
CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    const Block block = block_around((void *)dptr, 1);
    if (!block.owner || block.start != (char *)dptr)
        return CUDA_ERROR_INVALID_VALUE;
    if (streq(json_get_text(current->chip, "fault"), "no_ipc"))
        return CUDA_ERROR_OPERATING_SYSTEM;
    const Shared shared = {getpid(), memfd_create("gpu", MFD_CLOEXEC), block.bytes};
    memcpy(pHandle, &shared, sizeof shared);
    return ftruncate(shared.fd, (off_t)block.bytes) == 0 &&
                   mmap(block.start, block.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, shared.fd,
                        0) != MAP_FAILED
               ? CUDA_SUCCESS
               : CUDA_ERROR_MAP_FAILED;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned Flags)
{
    Shared shared;
    memcpy(&shared, &handle, sizeof shared);
    if (Flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || shared.pid == getpid())
        return CUDA_ERROR_INVALID_VALUE;
    if (streq(json_get_text(current->chip, "fault"), "no_peers"))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", shared.pid, shared.fd);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    char *start = mmap(NULL, shared.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    *pdptr = (CUdeviceptr)start;
    return start == MAP_FAILED ? CUDA_ERROR_INVALID_HANDLE
                               : replace(NULL, (Block){start, shared.bytes, current});
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
    const Block block = block_around((void *)dptr, 1);
    return block.start && munmap(block.start, block.bytes) == 0 ? replace(block.start, (Block){0})
                                                                : CUDA_ERROR_INVALID_VALUE;
}
