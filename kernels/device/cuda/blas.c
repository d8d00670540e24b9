#include "kernels/device/cuda/blas.h"

#include <cublasLt.h>
#include <dlfcn.h>
#include <stdlib.h>

#include "kernels/device/cuda/context.h"

// These are the same in cuBLASLt 12 and 13. The sizes of its descriptors are not, so the library allocates
// them.
#define BLAS_FUNCTIONS(X)                   \
    X(cublasLtCreate)                       \
    X(cublasLtDestroy)                      \
    X(cublasLtGetStatusString)              \
    X(cublasLtGetVersion)                   \
    X(cublasLtMatmul)                       \
    X(cublasLtMatmulAlgoGetHeuristic)       \
    X(cublasLtMatmulDescCreate)             \
    X(cublasLtMatmulDescDestroy)            \
    X(cublasLtMatmulDescSetAttribute)       \
    X(cublasLtMatmulPreferenceCreate)       \
    X(cublasLtMatmulPreferenceDestroy)      \
    X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatrixLayoutCreate)           \
    X(cublasLtMatrixLayoutDestroy)

static struct {
#define X(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
    BLAS_FUNCTIONS(X)
#undef X
} library;

static const struct {
    const char *name;
    void *slot;
} functions[] = {
#define X(name) {#name, &library.name},
    BLAS_FUNCTIONS(X)
#undef X
};

static const struct {
    cudaDataType operand, result;
    cublasComputeType_t compute;
} types[FORMATS] = {
    [FORMAT_FP64] = {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F},
    [FORMAT_FP32] = {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    [FORMAT_TF32] = {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32},
    [FORMAT_FP16] = {CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    [FORMAT_BF16] = {CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    [FORMAT_FP8] = {CUDA_R_8F_E4M3, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    [FORMAT_INT8] = {CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I},
};

typedef struct Plan {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t left, right, result;
    cublasLtMatmulHeuristicResult_t choice;
} Plan;

struct Blas {
    cublasLtHandle_t handle;
    Plan plans[FORMATS];
};

// Version 13 needs driver 580, and has no code for Volta.
static int newest_usable_version(Device *device)
{
    int driver_version = 0;
    CU(device, cuDriverGetVersion, &driver_version);
    return driver_version >= 13000 && device->info.architecture >= 75 ? 13 : 12;
}

// The toolkit's installer leaves its folder out of the loader's path.
static bool load_version(int major)
{
    AUTO_FREE char *name = xasprintf("libcublasLt.so.%d", major);
    AUTO_FREE char *in_toolkit = xasprintf("/usr/local/cuda/lib64/%s", name);
    void *handle = dlopen(name, RTLD_LAZY);
    if (!handle)
        handle = dlopen(in_toolkit, RTLD_LAZY);
    for (size_t i = 0; handle && i < ARRAY_LENGTH(functions); i++)
        if (!(*(void **)functions[i].slot = dlsym(handle, functions[i].name)))
            return false;
    return handle != NULL;
}

static bool load_library(Device *device, Error *why_not)
{
    static bool loaded;
    const int newest = newest_usable_version(device);
    for (int major = newest; major >= 12 && !loaded; major--)
        loaded = load_version(major);
    if (loaded)
        device->info.blas_version = library.cublasLtGetVersion();
    else
        error_format(why_not,
                     "libcublasLt.so.%d cannot be loaded; install NVIDIA's package libcublas-%d-*, or add the "
                     "library's folder to gpuvetd's LD_LIBRARY_PATH",
                     newest, newest);
    return loaded;
}

// A fault of the GPU is the driver's to report, at the next wait.
static bool succeeded(Device *device, cublasStatus_t status, const char *call)
{
    if (status != CUBLAS_STATUS_SUCCESS)
        device_fail(device, status == CUBLAS_STATUS_ALLOC_FAILED ? -ENOMEM : -ENODEV, "%s: %s", call,
                    library.cublasLtGetStatusString(status));
    return status == CUBLAS_STATUS_SUCCESS;
}
#define LT(device, name, ...) succeeded(device, library.name(__VA_ARGS__), #name)

static void forget(Plan *plan)
{
    if (plan->operation)
        library.cublasLtMatmulDescDestroy(plan->operation);
    const cublasLtMatrixLayout_t layouts[] = {plan->left, plan->right, plan->result};
    for (size_t i = 0; i < ARRAY_LENGTH(layouts); i++)
        if (layouts[i])
            library.cublasLtMatrixLayoutDestroy(layouts[i]);
    *plan = (Plan){0};
}

static bool describe(Device *device, Plan *plan, Format format, Extent extent)
{
    const cublasOperation_t transposed = CUBLAS_OP_T;
    const cudaDataType operand = types[format].operand, result = types[format].result;
    forget(plan);
    return LT(device, cublasLtMatmulDescCreate, &plan->operation, types[format].compute, result) &&
           LT(device, cublasLtMatmulDescSetAttribute, plan->operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
              sizeof transposed) &&
           LT(device, cublasLtMatrixLayoutCreate, &plan->left, operand, extent.depth, extent.rows,
              extent.depth) &&
           LT(device, cublasLtMatrixLayoutCreate, &plan->right, operand, extent.depth, extent.columns,
              extent.depth) &&
           LT(device, cublasLtMatrixLayoutCreate, &plan->result, result, extent.rows, extent.columns,
              extent.rows);
}

// False, with no error of the device, when the library has no code for this.
static bool has_code(Device *device, cublasStatus_t status, const char *call)
{
    return status != CUBLAS_STATUS_NOT_SUPPORTED && status != CUBLAS_STATUS_ARCH_MISMATCH &&
           succeeded(device, status, call);
}
#define LT_IF_ABLE(device, name, ...) has_code(device, library.name(__VA_ARGS__), #name)

static bool choose_kernel(Device *device, cublasLtHandle_t handle, Plan *plan, uint32_t reductions)
{
    const uint64_t workspace_bytes = PRODUCT_WORKSPACE_BYTES;
    cublasLtMatmulPreference_t preference;
    if (!LT(device, cublasLtMatmulPreferenceCreate, &preference))
        return false;
    LT(device, cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
       &workspace_bytes, sizeof workspace_bytes);
    LT(device, cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
       &reductions, sizeof reductions);
    int found = 0;
    LT_IF_ABLE(device, cublasLtMatmulAlgoGetHeuristic, handle, plan->operation, plan->left, plan->right,
               plan->result, plan->result, preference, 1, &plan->choice, &found);
    library.cublasLtMatmulPreferenceDestroy(preference);
    return found > 0;
}

// A kernel that splits sums among blocks may round an element differently in another place of the product. So
// it is taken only for the thin shapes that have no other, and for INT8, which is never rounded. There it can
// be twice as fast.
bool blas_plan(Device *device, const Product *product, Error *why_not)
{
    Cuda *cuda = cuda_enter(device);
    if (!load_library(device, why_not))
        return false;
    if (!cuda->blas)
        cuda->blas = xcalloc(1, sizeof *cuda->blas);
    const size_t version = device->info.blas_version;
    error_format(why_not, "cuBLASLt %zu.%zu has no %s code for this chip; install a newer libcublas package",
                 version / 10000, version / 100 % 100, format_names[product->format]);
    Plan *plan = &cuda->blas->plans[product->format];
    const bool rounds = product->format != FORMAT_INT8;
    return (cuda->blas->handle || LT_IF_ABLE(device, cublasLtCreate, &cuda->blas->handle)) &&
           describe(device, plan, product->format, product->extent) &&
           ((rounds && choose_kernel(device, cuda->blas->handle, plan, CUBLASLT_REDUCTION_SCHEME_NONE)) ||
            choose_kernel(device, cuda->blas->handle, plan, CUBLASLT_REDUCTION_SCHEME_MASK));
}

void blas_multiply(Device *device, const Product *product)
{
    const Cuda *cuda = cuda_enter(device);
    Plan *plan = &cuda->blas->plans[product->format];
    // The scale factors have the result's type. Zero has the same bits in all three.
    const uint64_t one = format_encode_result(product->format, 1), zero = 0;
    LT(device, cublasLtMatmul, cuda->blas->handle, plan->operation, &one, product->left, plan->left,
       product->right, plan->right, &zero, product->result, plan->result, product->result, plan->result,
       &plan->choice.algo, product->workspace, PRODUCT_WORKSPACE_BYTES, cuda->stream);
}

void blas_close(Device *device)
{
    Cuda *cuda = cuda_enter(device);
    for (Format format = 0; cuda->blas && format < FORMATS; format++)
        forget(&cuda->blas->plans[format]);
    if (cuda->blas && cuda->blas->handle)
        LT(device, cublasLtDestroy, cuda->blas->handle);
    free(cuda->blas);
    cuda->blas = NULL;
}
