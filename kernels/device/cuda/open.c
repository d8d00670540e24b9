// Finds a GPU, describes it, and makes a context on it that holds little memory.
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <systemd/sd-id128.h>

#include "kernels/device/cuda/context.h"
#include "kernels/device/link.h"

// A kernel with one block for each SM must get its places ahead of the many blocks of a sweep beside it.
enum { ABOVE_DEFAULT_PRIORITY = -1 };

// CUDA's ordinals need not match anyone else's, so a GPU or a MIG instance is found by its UUID alone.
static void find_gpu(Cuda *cuda, const char *uuid)
{
    Device *device = &cuda->device;
    int count = 0;
    CU(device, cuDeviceGetCount, &count);
    for (int i = 0; i < count; i++) {
        sd_id128_t id;
        if (!CU(device, cuDeviceGet, &cuda->handle, i) ||
            !CU(device, cuDeviceGetUuid, (CUuuid *)&id, cuda->handle))
            return;
        snprintf(device->info.uuid, sizeof device->info.uuid, "%.4s" SD_ID128_UUID_FORMAT_STR, uuid,
                 SD_ID128_FORMAT_VAL(id));
        if (strcasecmp(device->info.uuid, uuid) == 0)
            return;
    }
    device_fail(device, -ENODEV, "CUDA does not list %s", uuid);
}

static uint32_t attribute(Cuda *cuda, CUdevice_attribute which)
{
    int value = 0;
    CU(&cuda->device, cuDeviceGetAttribute, &value, which, cuda->handle);
    return (uint32_t)value;
}

// On x86 a GPU may reach pageable memory too, but never through the host's own page tables.
static Coupling coupling(Cuda *cuda)
{
    if (attribute(cuda, CU_DEVICE_ATTRIBUTE_INTEGRATED))
        return COUPLING_INTEGRATED;
    return attribute(cuda, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES) ? COUPLING_C2C
                                                                                             : COUPLING_PCIE;
}

static void describe(Cuda *cuda)
{
    Device *device = &cuda->device;
    DeviceInfo *info = &device->info;
    CU(device, cuDeviceGetName, info->name, sizeof info->name, cuda->handle);
    CU(device, cuDeviceGetPCIBusId, info->pci_bus_id, sizeof info->pci_bus_id, cuda->handle);
    CU(device, cuDeviceTotalMem, &info->memory_bytes, cuda->handle);
    info->architecture = (int)(10 * attribute(cuda, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                               attribute(cuda, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    info->numa_node = link_numa_node(PCI_DEVICES, info->pci_bus_id);
    info->sm_count = attribute(cuda, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    info->threads_per_sm = attribute(cuda, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    info->registers_per_sm = attribute(cuda, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
    info->shared_bytes_per_sm = attribute(cuda, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    info->shared_bytes_per_block = attribute(cuda, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    info->l2_bytes = attribute(cuda, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    info->sm_clock_hz = 1e3 * attribute(cuda, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
    info->coupling = coupling(cuda);
    // An integrated GPU shares its memory's bandwidth with the CPU, and GB10 gives its transfer rate as the
    // clock.
    if (info->coupling == COUPLING_INTEGRATED)
        return;
    // Two transfers a clock.
    info->memory_bytes_per_s = 2e3 * attribute(cuda, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                               attribute(cuda, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
}

static void make_lean_context(Cuda *cuda)
{
    Device *device = &cuda->device;
    if (!CU(device, cuDevicePrimaryCtxRetain, &cuda->context, cuda->handle))
        return;
    device_trim(device);
    CU(device, cuCtxSetLimit, CU_LIMIT_MALLOC_HEAP_SIZE, 0);
    CU(device, cuCtxSetLimit, CU_LIMIT_PRINTF_FIFO_SIZE, 0);
    CU(device, cuStreamCreateWithPriority, &cuda->stream, CU_STREAM_NON_BLOCKING, ABOVE_DEFAULT_PRIORITY);
}

// NVIDIA does not promise that a driver can load the code of a newer major version of CUDA.
static void refuse_old_driver(Cuda *cuda)
{
    int version = 0;
    CUmodule module = NULL;
    if (!CU(&cuda->device, cuDriverGetVersion, &version) || version / 1000 >= CUDA_VERSION / 1000)
        return;
    if (driver.cuModuleLoadData(&module, fatbins[0].image) == CUDA_SUCCESS)
        driver.cuModuleUnload(module);
    else
        device_fail(
            &cuda->device, -ENODEV,
            "this gpuvet was built with CUDA %d, and the driver is for CUDA %d.%d; install a gpuvet that "
            "was built with CUDA %d, or upgrade the driver (CUDA 13 needs 580)",
            CUDA_VERSION / 1000, version / 1000, version % 1000 / 10, version / 1000);
}

int device_open_cuda(const char *uuid, Device **device, Error *error)
{
    TRY(driver_load(error));
    Cuda *cuda = xcalloc(1, sizeof *cuda);
    cuda->device.ops = &cuda_ops;
    find_gpu(cuda, uuid);
    if (cuda->device.status == 0)
        describe(cuda);
    if (cuda->device.status == 0)
        make_lean_context(cuda);
    if (cuda->device.status == 0)
        refuse_old_driver(cuda);
    const int status = cuda->device.status;
    if (status < 0) {
        *error = cuda->device.error;
        free(cuda);
        return status;
    }
    *device = &cuda->device;
    return 0;
}
