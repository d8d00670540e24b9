// A real GPU's memory, and pinned host memory.
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernels/device/cuda/context.h"

#define PAGE_BYTES (2 * MIB)

// On the GPU's own node if it has room. A container may forbid the policy; then any node will do.
static void *pin(Device *device, uint64_t bytes)
{
    const int node = device->info.numa_node;
    const bool near =
        node >= 0 && node < LONG_WIDTH &&
        syscall(SYS_set_mempolicy, MPOL_PREFERRED, &(unsigned long){1UL << node}, LONG_WIDTH + 1UL) == 0;
    void *host = NULL;
    const bool pinned = CU(device, cuMemHostAlloc, &host, bytes, CU_MEMHOSTALLOC_PORTABLE);
    if (near)
        syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0UL);
    return pinned ? host : NULL;
}

// cuMemFree waits for every stream of the context and holds up their launches. Unmapping does neither, so a
// device that works beside another maps its memory itself. The pages are freed when their mapping goes.
static void *map(Cuda *cuda, uint64_t bytes)
{
    Device *device = &cuda->device;
    const CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = cuda->handle}};
    const CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle pages = 0;
    CUdeviceptr address = 0;
    if (!CU(device, cuMemCreate, &pages, bytes, &kind, 0))
        return NULL;
    const bool usable = CU(device, cuMemAddressReserve, &address, bytes, 0, 0, 0) &&
                        CU(device, cuMemMap, address, bytes, 0, pages, 0) &&
                        CU(device, cuMemSetAccess, address, bytes, &access, 1);
    driver.cuMemRelease(pages);
    if (!usable && address) {
        driver.cuMemUnmap(address, bytes);
        driver.cuMemAddressFree(address, bytes);
    }
    return usable ? (void *)address : NULL;
}

static void unmap(Device *device, CUdeviceptr address)
{
    size_t bytes = 0;
    if (CU(device, cuMemGetAddressRange, NULL, &bytes, address) && CU(device, cuMemUnmap, address, bytes))
        CU(device, cuMemAddressFree, address, bytes);
}

void *cuda_allocate(Device *device, Memory where, uint64_t bytes)
{
    Cuda *cuda = cuda_enter(device);
    CUdeviceptr address = 0;
    if (where == MEMORY_HOST)
        return pin(device, bytes);
    if (cuda->beside)
        return map(cuda, roundup(bytes, PAGE_BYTES));
    return CU(device, cuMemAlloc, &address, bytes) ? (void *)address : NULL;
}

void cuda_free(Device *device, Memory where, void *memory)
{
    const Cuda *cuda = cuda_enter(device);
    if (where == MEMORY_HOST)
        CU(device, cuMemFreeHost, memory);
    else if (cuda->beside)
        unmap(device, (CUdeviceptr)memory);
    else
        CU(device, cuMemFree, (CUdeviceptr)memory);
}

uint64_t cuda_free_bytes(Device *device)
{
    cuda_enter(device);
    size_t available = 0, total = 0;
    CU(device, cuMemGetInfo, &available, &total);
    return available;
}

_Static_assert(sizeof(SharedHandle) == sizeof(CUipcMemHandle), "one is cast to the other");

// Some containers and virtual GPUs cannot share memory, which says nothing of the GPU.
void *cuda_share(Device *device, uint64_t bytes, SharedHandle *handle)
{
    void *memory = cuda_allocate(device, MEMORY_DEVICE, bytes);
    Error error;
    const int status =
        memory ? driver_status(driver.cuIpcGetMemHandle((CUipcMemHandle *)handle, (CUdeviceptr)memory),
                               "cuIpcGetMemHandle", &error)
               : 0;
    if (status == 0)
        return memory;
    device_fail(device, status == -EFAULT ? status : -ENOTSUP, "processes cannot share this GPU's memory: %s",
                error.text);
    cuda_free(device, MEMORY_DEVICE, memory);
    return NULL;
}

// The driver enables peer access along with the first mapping of a GPU's memory, even of a GPU that this
// process cannot see, and disables it when the last is closed.
void *cuda_open_shared(Device *device, const SharedHandle *handle, Error *why_not)
{
    cuda_enter(device);
    CUdeviceptr address = 0;
    const int status = driver_status(driver.cuIpcOpenMemHandle(&address, *(const CUipcMemHandle *)handle,
                                                               CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
                                     "cuIpcOpenMemHandle", why_not);
    if (status == -EFAULT)
        device_fail(device, status, "%s", why_not->text);
    return status == 0 ? (void *)address : NULL;
}

void cuda_close_shared(Device *device, void *memory, bool own)
{
    cuda_enter(device);
    if (own)
        cuda_free(device, MEMORY_DEVICE, memory);
    else
        CU(device, cuIpcCloseMemHandle, (CUdeviceptr)memory);
}
