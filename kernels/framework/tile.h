// Inputs and expected outputs of any size, at the speed of the link rather than of a host loop.
//
// A buffer of 32-bit words repeats one tile that the host made. A tile's length has a prime factor of some
// size, so that no wrong address bit maps it onto itself.
#pragma once

#include "kernels/framework/run.h"

// 64 x 16411: the first such length that holds vector_add's default.
#define TILE_WORDS ((uint64_t)1050304)

typedef struct Tile {
    const void *words; // pinned
    uint64_t length;
} Tile;

// Normally distributed floats, none zero, made once: drawing 2^21 for each probe would take longer than the
// probe. A seed picks windows on them.
float *tile_make_samples(Device *device);
// The window that the run's seed gives the check's `input`th input, the first or the second. The two differ,
// and start so near each other that the host finds the second in its cache.
Tile tile_of_samples(const Run *run, unsigned input);

// Device memory of `count` words, with the work that fills it queued. Every word crosses the link.
void *tile_upload(Run *run, Tile tile, uint64_t count);
// Queues the copy of at most a tile's words to pinned memory from run_allocate.
void tile_download(Run *run, void *to, const void *from, uint64_t count);
