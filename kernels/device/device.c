#include "kernels/device/device.h"

Device *device_open_beside(Device *device)
{
    return device->status < 0 ? NULL : device->ops->open_beside(device);
}

void *device_stream(Device *device)
{
    return device->ops->stream ? device->ops->stream(device) : NULL;
}

void device_fail(Device *device, int status, const char *format, ...)
{
    // A fault outranks an earlier error, since it decides whether the process can go on.
    if (device->status == -EFAULT || (device->status < 0 && status != -EFAULT))
        return;
    AUTO_FREE char *text = FORMATTED(format);
    device->status = error_set(&device->error, status, "%s", text);
}

void device_recover(Device *device)
{
    if (device->status != -EFAULT)
        device->status = 0;
}

void *device_allocate(Device *device, Memory where, uint64_t bytes)
{
    return device->status < 0 ? NULL : device->ops->allocate(device, where, MAX(bytes, 1));
}

void device_free(Device *device, Memory where, void *memory)
{
    if (memory)
        device->ops->free(device, where, memory);
}

uint64_t device_free_bytes(Device *device)
{
    return device->status < 0 ? 0 : device->ops->free_bytes(device);
}

void *device_share(Device *device, uint64_t bytes, SharedHandle *handle)
{
    return device->status < 0 ? NULL : device->ops->share(device, bytes, handle);
}

void *device_open_shared(Device *device, const SharedHandle *handle, Error *why_not)
{
    return device->status < 0 ? NULL : device->ops->open_shared(device, handle, why_not);
}

void device_close_shared(Device *device, void *memory, bool own)
{
    device->ops->close_shared(device, memory, own);
}

void device_copy(Device *device, void *to, const void *from, uint64_t bytes)
{
    if (device->status == 0 && bytes > 0)
        device->ops->copy(device, to, from, bytes);
}

void device_fill(Device *device, void *to, uint32_t word, uint64_t words)
{
    if (device->status == 0 && words > 0)
        device->ops->fill(device, to, word, words);
}

void device_launch(Device *device, const Kernel *kernel, Shape shape, const void *args)
{
    for (int axis = 0; axis < 3; axis++) {
        shape.grid[axis] = MAX(shape.grid[axis], 1);
        shape.block[axis] = MAX(shape.block[axis], 1);
    }
    if (device->status == 0 && !device->drop_launches)
        device->ops->launch(device, kernel, shape, args);
}

void device_mark(Device *device, unsigned mark)
{
    if (device->status == 0)
        device->ops->mark(device, mark);
}

int device_wait(Device *device, int mark)
{
    if (device->status == 0)
        device->ops->wait(device, mark);
    return device->status;
}

double device_seconds_between(Device *device, unsigned first, unsigned second)
{
    return device->status < 0 ? 0 : device->ops->seconds_between(device, first, second);
}

void device_annotate(Device *device, const char *check)
{
    if (device->ops->annotate)
        device->ops->annotate(device, check);
}

void device_profile(Device *device, bool on)
{
    if (device->ops->profile)
        device->ops->profile(device, on);
}

void device_trim(Device *device)
{
    if (device->ops->trim)
        device->ops->trim(device);
}
