#include "kernels/framework/rig.h"

#include "kernels/framework/tile.h"

#define ALIGNMENT ((uint64_t)256)

static Arena arena_of(Device *device, Memory where, uint64_t size)
{
    return (Arena){device_allocate(device, where, size), size};
}

int rig_open(Rig *rig, Device *device)
{
    *rig = (Rig){.device = device};
    rig->held[MEMORY_DEVICE] = arena_of(device, MEMORY_DEVICE, RIG_HELD_BYTES);
    rig->held[MEMORY_HOST] = arena_of(device, MEMORY_HOST, RIG_HELD_BYTES);
    rig->samples = tile_make_samples(device);
    return device->status;
}

void *rig_lend(Rig *rig, bool intrusive, Memory where, uint64_t bytes)
{
    if (intrusive && where == MEMORY_DEVICE)
        return NULL;
    if (intrusive && !rig->staging.base)
        rig->staging = arena_of(rig->device, MEMORY_HOST, RIG_STAGING_BYTES);
    Arena *arena = intrusive ? &rig->staging : &rig->held[where];
    if (!arena->base || bytes > arena->size - arena->used)
        return NULL;
    void *memory = arena->base + arena->used;
    arena->used += roundup(bytes, ALIGNMENT);
    return memory;
}

void rig_take_back(Rig *rig, bool intrusive)
{
    if (intrusive)
        rig->staging.used = 0;
    else
        rig->held[MEMORY_DEVICE].used = rig->held[MEMORY_HOST].used = 0;
}
