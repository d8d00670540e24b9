// What a kernel wrote, held against a tile of what it should have. The host compares the first tile itself,
// which at default sizes is all of it; the device compares the rest with the host's tile.
#pragma once

#include "kernels/framework/tile.h"

struct Output {
    const char *name; // in the evidence
    void *words;      // on the device
    uint64_t count;
    Tile expected;
    // Optional. The expected floats are then sums: of `expected` and these. Megabytes that are compared as they
    // are added never leave the host's cache, which halves a probe's time.
    const float *addends;
    // Optional. The evidence's place for a word, instead of {"output": name, "element": word}.
    json_t *(*place)(const Run *run, uint64_t word);
    uint32_t *fetched;
};

// `count` words of device memory, with the fill that poisons them queued.
Output output_poisoned(Run *run, const char *name, uint64_t count, Tile expected);
// Plants the run's data fault, if it has one, in one of these outputs of poisoned floats.
void output_plant(Run *run, const Output *outputs, size_t count);
// Queues the copy of the output's first tile to the host.
void output_fetch(Run *run, Output output);
// Waits, compares every word of every fetched output, and reports.
int output_compare_all(Run *run);
// Compares what is in `fetched`: the first tile.
void output_compare_on_host(Run *run, const Output *output);
