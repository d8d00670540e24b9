// What the per-SM checks' kernels share. A launch has one block for each SM, and each block fills one record.
#pragma once

#include "kernels/framework/corrupt.h"

enum { WARP = 32, SM_PARTITIONS = 4, SM_MOST_THREADS = 1024, SM_IDS = 1024, SM_NONE = SM_IDS };
enum { VOLTA = 70, TURING = 75, AMPERE = 80, ADA = 89, HOPPER = 90, BLACKWELL = 100, SMALL_BLACKWELL = 120 };

// The architecture that this code is being built for, or 0 for the CPU; and whether it may use what Hopper
// alone has.
#ifdef __CUDA_ARCH__
#define CODE_FOR (__CUDA_ARCH__ / 10)
#else
#define CODE_FOR 0
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HOPPER_CODE 1
#else
#define HOPPER_CODE 0
#endif

// Where a warp ran. The warp writes this last, so if it still holds the poison value, the warp did not finish.
typedef struct WarpVisit {
    uint16_t first_sm, last_sm;
    uint32_t partition;
} WarpVisit;

// A wrong word, from a kernel that compares for itself.
typedef struct SmSighting {
    uint64_t address; // 0 outside global memory
    uint32_t word, step, expected, actual;
} SmSighting;

typedef struct BlockRecord {
    WarpVisit warps[SM_MOST_THREADS / WARP];
    uint64_t cycles, nanoseconds;
    SmSighting sighting;
    uint32_t lacks_code;                // 1 from a kernel that was built for an older chip than the test needs
    uint32_t outcomes[SM_MOST_THREADS]; // the test's judge knows what they mean
} BlockRecord;

// A drill's fault. It is applied once, to the first of this thread's values that it would change, starting at
// value number `slot` of `step`.
typedef struct Plant {
    uint32_t sm, thread, step, slot;
    uint32_t position; // that slot of that step, among all of the thread's values
    bool loses_write;
    Corruption corruption;
} Plant;

// Makes one thread on each of two SMs record all of its results. Each gets one half of `values`.
typedef struct Trace {
    uint32_t sms[2], thread, length;
    uint64_t *values;
} Trace;

typedef struct SmArgs {
    BlockRecord *records;
    uint64_t seed;
    uint32_t steps, places, variant; // as in SmTest
    uint32_t replay;                 // 0 the first time
    void *buffer;
    Plant plant;
    Trace trace;
} SmArgs;

// The clocks wrap after two seconds, which no launch comes near.
typedef struct Visit {
    uint32_t sm, cycles, nanoseconds;
} Visit;

DEVICE_FUNCTION Visit visit_now(Thread thread)
{
#ifdef __CUDACC__
    const Visit visit = {thread_sm(thread), (uint32_t)clock64(), (uint32_t)device_nanoseconds()};
#else
    const Visit visit = {thread_sm(thread), 0, 0};
#endif
    return visit;
}

// An SM deals its warp slots out to its partitions in turn.
DEVICE_FUNCTION uint32_t thread_partition(Thread thread)
{
    uint32_t slot = thread.index / WARP;
#ifdef __CUDACC__
    asm volatile("mov.u32 %0, %%warpid;" : "=r"(slot));
#endif
    return slot % SM_PARTITIONS;
}

DEVICE_FUNCTION void visit_end(Thread thread, const SmArgs *args, Visit start, uint32_t outcome)
{
    BlockRecord *record = &args->records[thread.block];
    const Visit end = visit_now(thread);
    record->outcomes[thread.index] = outcome;
    if (thread.index == 0) {
        record->cycles = end.cycles - start.cycles;
        record->nanoseconds = end.nanoseconds - start.nanoseconds;
    }
    if (thread.index % WARP == 0) {
        const WarpVisit warp = {(uint16_t)start.sm, (uint16_t)end.sm, thread_partition(thread)};
        record->warps[thread.index / WARP] = warp;
    }
}

DEVICE_FUNCTION bool plant_aims_at(const SmArgs *args, Thread thread, Visit visit)
{
    return visit.sm == args->plant.sm && thread.index == args->plant.thread;
}
