// The CUDA device's own state, for the files that implement it.
#pragma once

#include "kernels/device/cuda/blas.h"
#include "kernels/device/cuda/driver.h"

enum { CUDA_MAX_FILES = 64, CUDA_MAX_FUNCTIONS = 256 };

// The build makes one fatbin of each .cu file, and lists them here. The list ends with a NULL `file`.
typedef struct Fatbin {
    const char *file;
    const void *image;
} Fatbin;
extern const Fatbin fatbins[];

typedef struct Cuda {
    Device device;
    CUdevice handle;
    CUcontext context;
    bool beside; // the context is another device's
    CUstream stream;
    CUevent marks[DEVICE_MARKS];
    CUmodule modules[CUDA_MAX_FILES]; // as in `fatbins`, loaded on first use
    struct {
        const Kernel *kernel;
        CUfunction function;
    } functions[CUDA_MAX_FUNCTIONS];
    Blas *blas; // made for the first product
} Cuda;

// Makes the device's context this thread's.
Cuda *cuda_enter(Device *device);

// memory.c, as in DeviceOps.
void *cuda_allocate(Device *device, Memory where, uint64_t bytes);
void cuda_free(Device *device, Memory where, void *memory);
uint64_t cuda_free_bytes(Device *device);
void *cuda_share(Device *device, uint64_t bytes, SharedHandle *handle);
void *cuda_open_shared(Device *device, const SharedHandle *handle, Error *why_not);
void cuda_close_shared(Device *device, void *memory, bool own);

extern const DeviceOps cuda_ops;
extern const struct CodeOps cuda_code_ops;
