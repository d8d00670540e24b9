// Drills: a fault planted on the device, which the comparison is not told about.
#pragma once

#include "kernels/framework/check.h"

#define FAULT_ANYWHERE UINT64_MAX
#define FAULT_AT_LAST (UINT64_MAX - 1)
#define FAULT_EVERY_PEER (UINT64_MAX - 1)

typedef struct Fault {
    FaultKind kind;
    unsigned bit; // for bit_flip; taken modulo the width of the value
    uint64_t sm;  // or FAULT_ANYWHERE
    uint64_t at;  // which of the check's places; or FAULT_ANYWHERE, to draw it from the seed, or FAULT_AT_LAST
    uint64_t
        peer; // the index of the GPU whose data is spoiled on its way; or FAULT_ANYWHERE or FAULT_EVERY_PEER
    double speed; // for slow: the share of its speed that the work keeps; 0 puts it far under its floor
    bool once;    // not again when the check is retried or measured again
} Fault;

// Reads a job's "inject". `name` is the field, for messages.
int fault_read(const char *name, const json_t *value, const Check **check, Fault *fault, Error *error);

// Plants the faults that are the same in every check: crash, hang and lost_launch.
void fault_begin(Run *run);

// Whether there is a bit_flip, zero, nan or lost_write to plant.
bool fault_in_data(const Run *run);
// The one of `count` places that the fault goes to.
uint64_t fault_place(const Run *run, uint64_t count);
// Queues the data fault on one value of `bytes` (2, 4 or 8) in device memory, after the work that wrote it.
// `before` is what it held before that work, which is what a lost write leaves; for an alias, it is what is
// written to the other address. The caller picks a value that the fault changes, and names it with
// report_planted.
void fault_plant(Run *run, void *value, unsigned bytes, uint64_t before);
// In a slow drill, queues a delay: call it between the marks that time the work.
void fault_slow(Run *run, double seconds);
