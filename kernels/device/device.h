// All that a check sees of a GPU. CUDA is one implementation and the emulated device the other.
//
// Work is queued in order and runs later. The first error sticks: what follows it does nothing, and the next
// wait returns it. So a check queues freely and looks at one result.
//   -ENOMEM   the memory was not to be had        -ENOTSUP  the device cannot do this
//   -EBUSY    another process has it exclusively  -ENODEV   the driver, the system or our own use of them
//   -EFAULT   the GPU faulted; only a new process recovers
//   -ENOPKG   gpuvet has no code for this chip, or the node lacks a library
//   -ECANCELED  the check was stopped
#pragma once

#include "base/clock.h"
#include "base/error.h"

enum { DEVICE_MARKS = 128 };

typedef struct Device Device;
struct Product; // product.h

// How a GPU is joined to the host.
typedef enum Coupling {
    COUPLING_PCIE,
    COUPLING_C2C,        // to a Grace CPU, whose system may keep its page cache in the GPU's memory
    COUPLING_INTEGRATED, // it has no memory but the host's
} Coupling;

typedef struct DeviceInfo {
    bool emulated;
    Coupling coupling;
    char name[96], uuid[48], pci_bus_id[32];
    int architecture; // compute capability times ten; 0 when emulated
    int numa_node;    // where host memory is pinned; -1 for anywhere
    uint32_t sm_count, threads_per_sm, registers_per_sm, shared_bytes_per_sm, shared_bytes_per_block;
    uint64_t memory_bytes, l2_bytes;
    double sm_clock_hz;        // the highest
    double memory_bytes_per_s; // memory clock times bus width; 0 when unknown
    size_t blas_version;       // of cuBLASLt, such as 130002, once a product has been planned
} DeviceInfo;

// Made by KERNEL and GPU_KERNEL in kernel.h.
typedef struct Kernel {
    const char *file, *name;
    void (*emulate_block)(uint32_t block, uint32_t blocks, uint32_t block_size, const void *args);
} Kernel;

// A dimension left at 0 counts as 1.
typedef struct Shape {
    uint32_t grid[3], block[3];
    uint32_t shared_bytes;
} Shape;

// One thread an item.
static inline Shape shape_covering(uint64_t items, uint32_t block_size)
{
    return (Shape){.grid = {(uint32_t)divide_up(items, block_size)}, .block = {block_size}};
}

static inline Shape shape_of(uint32_t blocks, uint32_t block_size)
{
    return (Shape){.grid = {blocks}, .block = {block_size}};
}

typedef enum Memory { MEMORY_DEVICE, MEMORY_HOST } Memory;

// Names shared memory to another process.
typedef struct SharedHandle {
    int64_t words[8];
} SharedHandle;

// What an implementation provides. It reports errors through device_fail, and is not called after one,
// except to free, to trim and to close shared memory.
typedef struct DeviceOps {
    void *(*allocate)(Device *device, Memory where, uint64_t bytes);
    void (*free)(Device *device, Memory where, void *memory);
    uint64_t (*free_bytes)(Device *device);
    void (*copy)(Device *device, void *to, const void *from, uint64_t bytes);
    void (*fill)(Device *device, void *to, uint32_t word, uint64_t words);
    void (*launch)(Device *device, const Kernel *kernel, Shape shape, const void *args);
    bool (*plan_product)(Device *device, const struct Product *product, Error *why_not);
    void (*multiply)(Device *device, const struct Product *product);
    void (*mark)(Device *device, unsigned mark);
    void (*wait)(Device *device, int mark);
    double (*seconds_between)(Device *device, unsigned first, unsigned second);
    void (*annotate)(Device *device, const char *check);
    void (*profile)(Device *device, bool on);
    void (*trim)(Device *device);
    void *(*share)(Device *device, uint64_t bytes, SharedHandle *handle);
    void *(*open_shared)(Device *device, const SharedHandle *handle, Error *why_not);
    void (*close_shared)(Device *device, void *memory, bool own);
    void *(*stream)(Device *device);
    Device *(*open_beside)(Device *device);
    const struct CodeOps *code; // code.h; NULL where the caller's own kernels cannot run
} DeviceOps;

struct Device {
    const DeviceOps *ops;
    DeviceInfo info;
    int status;
    Error error;
    bool drop_launches;  // the lost_launch drill
    double clock_skew_s; // the slow drill, on the emulated device
};

int device_open_cuda(const char *uuid, Device **device, Error *error);
int device_open_emulated(const char *uuid, Device **device, Error *error);
// The number of the first error that the CUDA driver gave this thread, or 0.
int device_first_cuda_error(void);
// A second queue in the same context, with its own status and marks, for another thread to use. Its kernels
// take the part of each SM that this device's leave free. NULL when there is none to be
// had, which is no error.
Device *device_open_beside(Device *device);
// For a library that queues work itself: makes the context this thread's, and returns the CUstream. NULL on the
// emulated device.
void *device_stream(Device *device);

void device_fail(Device *device, int status, const char *format, ...) PRINTF_LIKE(3, 4);
// Forgets an error that leaves the context usable, which is any but -EFAULT.
void device_recover(Device *device);

// Host memory is pinned. NULL after an error.
void *device_allocate(Device *device, Memory where, uint64_t bytes);
void device_free(Device *device, Memory where, void *memory);
uint64_t device_free_bytes(Device *device);

// Allocates device memory that the runners of the node's other GPUs can open. NULL after an error.
void *device_share(Device *device, uint64_t bytes, SharedHandle *handle);
// Lets this device's kernels and copies reach such memory directly. NULL when they cannot, which is no error.
void *device_open_shared(Device *device, const SharedHandle *handle, Error *why_not);
// Frees it if it is this device's `own`, and otherwise unmaps it.
void device_close_shared(Device *device, void *memory, bool own);

// Either side may be pinned host memory, this device's memory, or shared memory that it has opened.
void device_copy(Device *device, void *to, const void *from, uint64_t bytes);
void device_fill(Device *device, void *to, uint32_t word, uint64_t words);
void device_launch(Device *device, const Kernel *kernel, Shape shape, const void *args);

// A mark is a point in the queue, stamped with the device's clock when the work before it is done.
enum { DEVICE_EVERYTHING = -1 };
void device_mark(Device *device, unsigned mark);
int device_wait(Device *device, int mark);
double device_seconds_between(Device *device, unsigned first, unsigned second);

// For profilers: `annotate` opens a range, or closes it with NULL; `profile` brackets a job.
void device_annotate(Device *device, const char *check);
void device_profile(Device *device, bool on);
// Gives back what the driver took while heavy work ran, so that the idle context stays lean.
void device_trim(Device *device);
