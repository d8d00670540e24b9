// A device made of this process's memory and a loop over threads, for trying and testing without a GPU.
// Everything runs at once, as it is queued.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/clock.h"
#include "kernels/device/kernel.h"
#include "kernels/device/product.h"

#define EMULATED_MEMORY (256 * MIB)

typedef struct Emulated {
    Device device;
    _Atomic uint64_t own_used, *used; // a device that was opened beside another counts in that one's
    Micros marks[DEVICE_MARKS];
} Emulated;

// Stands before each allocation, and aligns it as CUDA does.
typedef struct Header {
    _Alignas(256) uint64_t device_bytes;
} Header;

static uint64_t emulated_free_bytes(Device *device)
{
    return EMULATED_MEMORY - *((Emulated *)device)->used;
}

static void *emulated_allocate(Device *device, Memory where, uint64_t bytes)
{
    void *block = NULL;
    if ((where == MEMORY_DEVICE && bytes > emulated_free_bytes(device)) ||
        posix_memalign(&block, (size_t)getpagesize(), sizeof(Header) + bytes) != 0) {
        device_fail(device, -ENOMEM, "%" PRIu64 " bytes are not free", bytes);
        return NULL;
    }
    // Faulting in small pages would take a third of a memory check's time.
    madvise(block, bytes, MADV_HUGEPAGE);
    Header *header = block;
    header->device_bytes = where == MEMORY_DEVICE ? bytes : 0;
    *((Emulated *)device)->used += header->device_bytes;
    return header + 1;
}

static void emulated_free(Device *device, Memory where, void *memory)
{
    Header *header = (Header *)memory - 1;
    *((Emulated *)device)->used -= header->device_bytes;
    free(header);
}

// Linux lets a segment be attached after it is removed, and frees it with its last user, even one that is
// killed.
static void *emulated_open_shared(Device *device, const SharedHandle *handle, Error *why_not)
{
    void *memory = shmat((int)handle->words[0], NULL, 0);
    if ((intptr_t)memory != -1)
        return memory;
    error_format(why_not, "no shared memory: %s", strerror(errno));
    return NULL;
}

static void *emulated_share(Device *device, uint64_t bytes, SharedHandle *handle)
{
    const int segment = shmget(IPC_PRIVATE, bytes, 0600);
    *handle = (SharedHandle){{segment}};
    Error why_not;
    void *memory = emulated_open_shared(device, handle, &why_not);
    shmctl(segment, IPC_RMID, NULL);
    if (!memory)
        device_fail(device, -ENOTSUP, "%s", why_not.text);
    return memory;
}

static void emulated_close_shared(Device *device, void *memory, bool own)
{
    shmdt(memory);
}

static void emulated_copy(Device *device, void *to, const void *from, uint64_t bytes)
{
    memcpy(to, from, bytes);
}

static void emulated_fill(Device *device, void *to, uint32_t word, uint64_t words)
{
    for (uint64_t i = 0; i < words; i++)
        ((uint32_t *)to)[i] = word;
}

static void emulated_launch(Device *device, const Kernel *kernel, Shape shape, const void *args)
{
    if (!kernel->emulate_block) {
        device_fail(device, -ENOTSUP, "the emulated device cannot run %s, which needs hardware", kernel->name);
        return;
    }
    const uint32_t blocks = shape.grid[0] * shape.grid[1] * shape.grid[2];
    for (uint32_t block = 0; block < blocks; block++)
        kernel->emulate_block(block, blocks, shape.block[0] * shape.block[1] * shape.block[2], args);
}

static void emulated_multiply(Device *device, const Product *product)
{
    product_compute(product);
}

static void emulated_mark(Device *device, unsigned mark)
{
    ((Emulated *)device)->marks[mark] = clock_now() + micros_from_seconds(device->clock_skew_s);
}

static void emulated_wait(Device *device, int mark)
{
}

static double emulated_seconds_between(Device *device, unsigned first, unsigned second)
{
    const Micros *marks = ((Emulated *)device)->marks;
    return micros_to_seconds(MAX(marks[second] - marks[first], 1));
}

static Device *emulated_open_beside(Device *device)
{
    Device *beside = NULL;
    device_open_emulated(device->info.uuid, &beside, &device->error);
    ((Emulated *)beside)->used = ((Emulated *)device)->used;
    return beside;
}

static const DeviceOps emulated_ops = {
    .allocate = emulated_allocate,
    .free = emulated_free,
    .free_bytes = emulated_free_bytes,
    .copy = emulated_copy,
    .fill = emulated_fill,
    .launch = emulated_launch,
    .multiply = emulated_multiply,
    .mark = emulated_mark,
    .wait = emulated_wait,
    .seconds_between = emulated_seconds_between,
    .share = emulated_share,
    .open_shared = emulated_open_shared,
    .close_shared = emulated_close_shared,
    .open_beside = emulated_open_beside,
};

int device_open_emulated(const char *uuid, Device **device, Error *error)
{
    Emulated *emulated = xcalloc(1, sizeof *emulated);
    emulated->device = (Device){
        .ops = &emulated_ops,
        .info = {.emulated = true,
                 .name = "Emulated device",
                 .numa_node = -1,
                 .sm_count = EMULATED_SMS,
                 .threads_per_sm = 256,
                 .memory_bytes = EMULATED_MEMORY},
    };
    emulated->used = &emulated->own_used;
    snprintf(emulated->device.info.uuid, sizeof emulated->device.info.uuid, "%s", uuid);
    *device = &emulated->device;
    return 0;
}
