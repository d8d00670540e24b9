// The stand-in's start, its GPUs and their contexts.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-id128.h>
#include <unistd.h>

#include "tests/cuda/standin.h"

#define CONTEXT_BYTES (200 * MIB)
enum { MOST_CONTEXTS = 64 };

const json_t *scene;
_Thread_local Context *current;
static Context contexts[MOST_CONTEXTS];
static int visible_count;

static void add_if_visible(const json_t *card, const json_t *own)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (json_is_object(own) && visible_count < MOST_CONTEXTS &&
        (!visible || strstr(visible, json_get_text(own, "uuid"))))
        contexts[visible_count++] = (Context){card, own, json_object_get(own, "cuda")};
}

// As with the real one, a process that sees a MIG instance sees nothing else.
CUresult cuInit(unsigned Flags)
{
    scene = json_load_file(getenv("NVML_STANDIN"), 0, NULL);
    JSON_EACH (card, json_object_get(scene, "gpus"))
        JSON_EACH (instance, json_object_get(card, "instances"))
            add_if_visible(card, instance);
    if (visible_count > 0) {
        visible_count = 1;
        return CUDA_SUCCESS;
    }
    JSON_EACH (card, json_object_get(scene, "gpus"))
        if (!json_get_flag(card, "mig_enabled"))
            add_if_visible(card, card);
    return visible_count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

Context *context_of(CUdevice device)
{
    return &contexts[device];
}

// The file's size is the memory. It stays when the process has gone, as a record for the tests.
void context_publish(const Context *context)
{
    AUTO_FREE char *path =
        xasprintf("%s.%s.%d", getenv("NVML_STANDIN"), json_get_text(context->own, "uuid"), getpid());
    fclose(must(fopen(path, "ae")));
    if (truncate(path, (off_t)(context->used / MIB)) < 0)
        abort();
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)json_get_integer(scene, "cuda_version");
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = "the stand-in refuses";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return ordinal < visible_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    snprintf(name, (size_t)len, "%s", json_get_text(contexts[dev].own, "name"));
    return CUDA_SUCCESS;
}

static CUresult read_uuid(CUuuid *uuid, const json_t *owner)
{
    const char *digits = strchr(json_get_text(owner, "uuid"), '-') + 1;
    return sd_id128_from_string(digits, (sd_id128_t *)uuid) < 0 ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

static CUresult uuid_of_card(CUuuid *uuid, CUdevice dev)
{
    return read_uuid(uuid, contexts[dev].card);
}

static CUresult uuid_of_instance(CUuuid *uuid, CUdevice dev)
{
    return read_uuid(uuid, contexts[dev].own);
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
    snprintf(pciBusId, (size_t)len, "%s", json_get_text(contexts[dev].card, "pci_bus_id"));
    return CUDA_SUCCESS;
}

static const char *const attribute_keys[CU_DEVICE_ATTRIBUTE_MAX] = {
    [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = "major",
    [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = "minor",
    [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = "sms",
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = "threads_per_sm",
    [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = "registers_per_sm",
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = "shared_bytes_per_sm",
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = "shared_bytes_per_block",
    [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = "l2_bytes",
    [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = "sm_kilohertz",
    [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = "memory_kilohertz",
    [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = "bus_bits",
    [CU_DEVICE_ATTRIBUTE_INTEGRATED] = "integrated",
    [CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES] = "uses_host_page_tables",
    [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = "maps_memory",
};

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    if (attrib >= CU_DEVICE_ATTRIBUTE_MAX || !attribute_keys[attrib])
        return CUDA_ERROR_INVALID_VALUE;
    *pi = (int)json_get_integer(contexts[dev].chip, attribute_keys[attrib]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    *pctx = &contexts[dev];
    contexts[dev].used += CONTEXT_BYTES;
    context_publish(*pctx);
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    current = ctx;
    return CUDA_SUCCESS;
}

static CUresult needs_only_a_context(void)
{
    return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

// cuda.h gives most functions the name of their newest version. An older one is used only where it is listed.
CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *symbolStatus)
{
    static const struct {
        const char *name;
        int since;
        void *function;
    } listed[] = {
        {"cuDeviceGetUuid", 11040, uuid_of_instance}, {"cuDeviceGetUuid", 0, uuid_of_card},
        {"cuCtxSetLimit", 0, needs_only_a_context},   {"cuProfilerStart", 0, needs_only_a_context},
        {"cuProfilerStop", 0, needs_only_a_context},  {"cuModuleUnload", 0, needs_only_a_context},
        {"cuStreamQuery", 0, needs_only_a_context},   {"cuMemSetAccess", 0, needs_only_a_context},
        {"cuMemRelease", 0, needs_only_a_context},    {"cuMemAddressFree", 0, needs_only_a_context},
    };
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    AUTO_FREE char *second_version = xasprintf("%s_v2", symbol);
    *pfn = dlsym(self, second_version);
    if (!*pfn)
        *pfn = dlsym(self, symbol);
    for (size_t i = 0; i < ARRAY_LENGTH(listed) && !*pfn; i++)
        if (streq(listed[i].name, symbol) && cudaVersion >= listed[i].since)
            *pfn = listed[i].function;
    return *pfn ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
