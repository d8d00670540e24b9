// A real GPU, through the driver API, in the primary context and one stream for each Device.
#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "kernels/device/cuda/context.h"

// Short waits spin, since waking up costs more than a probe's kernels. Long ones leave the core to others.
#define SPIN_FOR (4 * MILLISECOND)
enum { NAP_MICROS = 50 };
// Kernels share an SM only if they agree on how much of its L1 is shared memory. The driver rounds this up to
// the same split as for a kernel of LANE_ARITHMETIC, which asks for just over half.
enum { BESIDE_SHARED_PERCENT = 55 };

Cuda *cuda_enter(Device *device)
{
    Cuda *cuda = (Cuda *)device;
    CU(device, cuCtxSetCurrent, cuda->context);
    return cuda;
}

static void cuda_copy(Device *device, void *to, const void *from, uint64_t bytes)
{
    CU(device, cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, cuda_enter(device)->stream);
}

static void cuda_fill(Device *device, void *to, uint32_t word, uint64_t words)
{
    CU(device, cuMemsetD32Async, (CUdeviceptr)to, word, words, cuda_enter(device)->stream);
}

static CUmodule find_module(Cuda *cuda, const char *file)
{
    for (size_t i = 0; i < CUDA_MAX_FILES && fatbins[i].file; i++) {
        if (!streq(fatbins[i].file, file))
            continue;
        if (!cuda->modules[i])
            CU(&cuda->device, cuModuleLoadData, &cuda->modules[i], fatbins[i].image);
        return cuda->modules[i];
    }
    device_fail(&cuda->device, -ENODEV, "%s is not in this build", file);
    return NULL;
}

static CUfunction find_function(Cuda *cuda, const Kernel *kernel)
{
    for (size_t i = 0; i < CUDA_MAX_FUNCTIONS; i++) {
        if (!cuda->functions[i].kernel) {
            CUmodule module = find_module(cuda, kernel->file);
            if (!module ||
                !CU(&cuda->device, cuModuleGetFunction, &cuda->functions[i].function, module, kernel->name))
                return NULL;
            cuda->functions[i].kernel = kernel;
            if (cuda->beside)
                CU(&cuda->device, cuFuncSetAttribute, cuda->functions[i].function,
                   CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, BESIDE_SHARED_PERCENT);
        }
        if (cuda->functions[i].kernel == kernel)
            return cuda->functions[i].function;
    }
    device_fail(&cuda->device, -ENODEV, "more than %d kernels", CUDA_MAX_FUNCTIONS);
    return NULL;
}

static void cuda_launch(Device *device, const Kernel *kernel, Shape shape, const void *args)
{
    Cuda *cuda = cuda_enter(device);
    CUfunction function = find_function(cuda, kernel);
    if (device->status == -ENOPKG)
        error_add_context(
            &device->error,
            "gpuvet has no code that this driver can run on this GPU (sm_%d); build gpuvet with a "
            "CUDA toolkit that knows the chip, or upgrade the driver",
            device->info.architecture);
    if (!function)
        return;
    if (shape.shared_bytes > 0)
        CU(device, cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
           (int)shape.shared_bytes);
    CU(device, cuLaunchKernel, function, shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0],
       shape.block[1], shape.block[2], shape.shared_bytes, cuda->stream, (void *[]){(void *)args}, NULL);
}

static void cuda_mark(Device *device, unsigned mark)
{
    Cuda *cuda = cuda_enter(device);
    if (cuda->marks[mark] || CU(device, cuEventCreate, &cuda->marks[mark], CU_EVENT_DEFAULT))
        CU(device, cuEventRecord, cuda->marks[mark], cuda->stream);
}

static void cuda_wait(Device *device, int mark)
{
    Cuda *cuda = cuda_enter(device);
    const Micros nap_from = clock_now() + SPIN_FOR;
    CUresult result;
    while ((result = mark < 0 ? driver.cuStreamQuery(cuda->stream) : driver.cuEventQuery(cuda->marks[mark])) ==
           CUDA_ERROR_NOT_READY)
        if (clock_now() > nap_from)
            usleep(NAP_MICROS);
    driver_succeeded(device, result, "the GPU's work");
}

static double cuda_seconds_between(Device *device, unsigned first, unsigned second)
{
    const Cuda *cuda = cuda_enter(device);
    float milliseconds = 0;
    CU(device, cuEventElapsedTime, &milliseconds, cuda->marks[first], cuda->marks[second]);
    return (double)milliseconds / 1e3;
}

static void cuda_annotate(Device *device, const char *check)
{
    if (check)
        nvtxRangePushA(check);
    else
        nvtxRangePop();
}

static void cuda_profile(Device *device, bool on)
{
    cuda_enter(device);
    (on ? driver.cuProfilerStart : driver.cuProfilerStop)();
}

// By default the driver reserves a stack for every thread the GPU can hold: half of the context's memory. It
// grows the stack again for a kernel that needs one.
static void cuda_trim(Device *device)
{
    blas_close(device);
    CU(device, cuCtxSetLimit, CU_LIMIT_STACK_SIZE, 0);
}

static void *cuda_stream(Device *device)
{
    return cuda_enter(device)->stream;
}

// Its stream has the default priority, which is below that of the first device's.
static Device *cuda_open_beside(Device *device)
{
    const Cuda *cuda = cuda_enter(device);
    CUstream stream = NULL;
    int can_map = 0;
    driver.cuDeviceGetAttribute(&can_map, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                                cuda->handle);
    if (!can_map || driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS)
        return NULL;
    Cuda *beside = xcalloc(1, sizeof *beside);
    *beside =
        (Cuda){{device->ops, device->info}, cuda->handle, cuda->context, .beside = true, .stream = stream};
    return &beside->device;
}

const DeviceOps cuda_ops = {
    .allocate = cuda_allocate,
    .free = cuda_free,
    .free_bytes = cuda_free_bytes,
    .copy = cuda_copy,
    .fill = cuda_fill,
    .launch = cuda_launch,
    .plan_product = blas_plan,
    .multiply = blas_multiply,
    .mark = cuda_mark,
    .wait = cuda_wait,
    .seconds_between = cuda_seconds_between,
    .annotate = cuda_annotate,
    .profile = cuda_profile,
    .trim = cuda_trim,
    .share = cuda_share,
    .open_shared = cuda_open_shared,
    .close_shared = cuda_close_shared,
    .stream = cuda_stream,
    .open_beside = cuda_open_beside,
    .code = &cuda_code_ops,
};
