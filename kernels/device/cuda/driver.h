// The CUDA driver, loaded at run time so that its absence is a message and not a program that cannot start.
#pragma once

#include <cuda.h>
#include <cudaProfilerTypedefs.h>
#include <cudaTypedefs.h>

#include "kernels/device/device.h"

// Each function with the version whose signature we use, so that any toolkit builds the same calls.
#define DRIVER_FUNCTIONS(X)             \
    X(cuInit, 2000)                     \
    X(cuDriverGetVersion, 2020)         \
    X(cuGetErrorString, 6000)           \
    X(cuDeviceGet, 2000)                \
    X(cuDeviceGetCount, 2000)           \
    X(cuDeviceGetName, 2000)            \
    X(cuDeviceGetUuid, 11040)           \
    X(cuDeviceGetPCIBusId, 4010)        \
    X(cuDeviceGetAttribute, 2000)       \
    X(cuDeviceTotalMem, 3020)           \
    X(cuDevicePrimaryCtxRetain, 7000)   \
    X(cuCtxSetCurrent, 4000)            \
    X(cuCtxSetLimit, 3010)              \
    X(cuMemAlloc, 3020)                 \
    X(cuMemFree, 3020)                  \
    X(cuMemHostAlloc, 2020)             \
    X(cuMemFreeHost, 2000)              \
    X(cuMemGetInfo, 3020)               \
    X(cuMemGetAddressRange, 3020)       \
    X(cuMemAddressReserve, 10020)       \
    X(cuMemAddressFree, 10020)          \
    X(cuMemCreate, 10020)               \
    X(cuMemRelease, 10020)              \
    X(cuMemMap, 10020)                  \
    X(cuMemUnmap, 10020)                \
    X(cuMemSetAccess, 10020)            \
    X(cuIpcGetMemHandle, 4010)          \
    X(cuIpcOpenMemHandle, 11000)        \
    X(cuIpcCloseMemHandle, 4010)        \
    X(cuMemcpyAsync, 4000)              \
    X(cuMemsetD32Async, 3020)           \
    X(cuModuleLoadData, 2000)           \
    X(cuModuleLoadDataEx, 2010)         \
    X(cuModuleUnload, 2000)             \
    X(cuFuncGetAttribute, 2020)         \
    X(cuModuleGetFunction, 2000)        \
    X(cuFuncSetAttribute, 9000)         \
    X(cuLaunchKernel, 4000)             \
    X(cuStreamCreate, 2000)             \
    X(cuStreamCreateWithPriority, 5050) \
    X(cuStreamQuery, 2000)              \
    X(cuEventCreate, 2000)              \
    X(cuEventRecord, 2000)              \
    X(cuEventQuery, 2000)               \
    X(cuEventElapsedTime, 2000)         \
    X(cuProfilerStart, 4000)            \
    X(cuProfilerStop, 4000)

typedef struct Driver {
#define X(name, version) PFN_##name##_v##version name; // NOLINT(bugprone-macro-parentheses)
    DRIVER_FUNCTIONS(X)
#undef X
} Driver;

extern Driver driver;

// Loads and initialises the driver; a second call does nothing.
int driver_load(Error *error);

// 0 for success; otherwise the errno that device.h gives this kind of error, and the driver's words.
int driver_status(CUresult result, const char *call, Error *error);

// Makes a failed call the device's error. True when the call succeeded.
bool driver_succeeded(Device *device, CUresult result, const char *call);
#define CU(device, name, ...) driver_succeeded(device, driver.name(__VA_ARGS__), #name)
