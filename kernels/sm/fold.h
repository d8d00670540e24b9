// Each thread makes its own random operands, and folds its results into a 32-bit checksum, the digest. Both
// stay in registers, so the unit under test runs near its full speed, and only the digest has to be copied
// back. The CPU computes the right digests with these same functions.
#pragma once

#include "kernels/sm/block.h"

// A block takes half of an SM's registers and leaves the rest to the memory test, which runs beside it.
enum { FOLD_THREADS = 256, FOLD_STAGES = SM_MOST_THREADS / FOLD_THREADS };
#define FOLD_BOUNDS __launch_bounds__(FOLD_THREADS, 2)

typedef struct Random {
    uint32_t state, key;
} Random;

DEVICE_FUNCTION Random random_stream(uint64_t seed, uint32_t stream)
{
    const uint64_t start = draw(seed, stream);
    const Random random = {(uint32_t)start, (uint32_t)(start >> 32)};
    return random;
}

DEVICE_FUNCTION uint32_t random_word(Random *random)
{
    random->state += 0x9e3779b9U;
    const uint64_t product = (uint64_t)random->state * (random->state ^ random->key);
    return (uint32_t)(product >> 32) ^ (uint32_t)product;
}

DEVICE_FUNCTION uint64_t random_bits(Random *random, unsigned bytes)
{
    const uint64_t low = random_word(random);
    return bytes == 8 ? low | (uint64_t)random_word(random) << 32 : low;
}

// Which of a test's streams of operands a thread works on. Where there are fewer streams than lanes, the warps
// that share a partition take turns, so that every lane of the hardware still meets every stream.
DEVICE_FUNCTION uint32_t stream_of(uint32_t thread, uint32_t streams)
{
    return (streams < WARP ? thread + thread / (WARP * SM_PARTITIONS) : thread) % streams;
}

// A test that is shaped like a model's layer has a digest for each stage. The others use the first.
typedef struct Fold {
    uint32_t digests[FOLD_STAGES];
    uint32_t sm, thread;
    bool watched, struck; // by a drill or a trace; and whether the drill has changed a result
    uint32_t position;    // counted in results, while it is watched
} Fold;

DEVICE_FUNCTION Fold fold_begin(Thread thread, const SmArgs *args, Visit visit)
{
    const bool traced = thread.index == args->trace.thread &&
                        (visit.sm == args->trace.sms[0] || visit.sm == args->trace.sms[1]);
    const Fold fold = {{0}, visit.sm, thread.index, traced || plant_aims_at(args, thread, visit)};
    return fold;
}

DEVICE_FUNCTION void fold_end(Thread thread, const SmArgs *args, Visit visit, const Fold *fold)
{
    UNROLL
    for (unsigned stage = 1; stage < FOLD_STAGES; stage++)
        args->records[thread.block].outcomes[stage * thread.block_size + thread.index] = fold->digests[stage];
    visit_end(thread, args, visit, fold->digests[0]);
}

// Changing either argument alone always changes what this returns, so a single wrong result always shows.
// Without the rotation, two errors in the top bit would cancel.
DEVICE_FUNCTION uint32_t fold_word(uint32_t digest, uint32_t word)
{
    return (digest << 13 | digest >> 19) * 0x2c1b3c6dU + word;
}

// Plants a drill's fault, and records the results of a traced thread. Few threads get here, so it computes what
// it needs each time, and does not keep registers from the test.
DEVICE_FUNCTION void fold_watch(Fold *fold, const SmArgs *args, uint64_t *results, unsigned count,
                                unsigned bytes)
{
    const Plant plant = args->plant;
    const Trace trace = args->trace;
    if (fold->sm == plant.sm && fold->thread == plant.thread) {
        UNROLL
        for (unsigned i = 0; i < count; i++) {
            const uint64_t change =
                (corrupt(results[i], plant.corruption) ^ results[i]) & UINT64_MAX >> (64 - 8 * bytes);
            const bool due = !fold->struck & (fold->position + i >= plant.position);
            results[i] ^= due ? change : 0;
            fold->struck |= due & (change != 0);
        }
    }
    const bool second = fold->sm == trace.sms[1];
    if ((second || fold->sm == trace.sms[0]) && fold->thread == trace.thread &&
        fold->position + count <= trace.length) {
        uint64_t *values = trace.values + (second ? trace.length : 0) + fold->position;
        UNROLL
        for (unsigned i = 0; i < count; i++)
            values[i] = bytes == 8 ? results[i] : (uint32_t)results[i];
    }
    fold->position += count;
}

// `stage`, `count` and `bytes` must be constants, or the results leave the registers.
DEVICE_FUNCTION void fold_stage(Fold *fold, const SmArgs *args, unsigned stage, uint64_t *results,
                                unsigned count, unsigned bytes)
{
    if (fold->watched)
        fold_watch(fold, args, results, count, bytes);
    UNROLL
    for (unsigned i = 0; i < count; i++) {
        fold->digests[stage] = fold_word(fold->digests[stage], (uint32_t)results[i]);
        if (bytes == 8)
            fold->digests[stage] = fold_word(fold->digests[stage], (uint32_t)(results[i] >> 32));
    }
}

DEVICE_FUNCTION void fold_step(Fold *fold, const SmArgs *args, uint64_t *results, unsigned count,
                               unsigned bytes)
{
    fold_stage(fold, args, 0, results, count, bytes);
}

// Adds words to a digest that will be folded as one result.
DEVICE_FUNCTION uint32_t condense(uint32_t digest, const uint32_t *words, unsigned count)
{
    UNROLL
    for (unsigned i = 0; i < count; i++)
        digest = fold_word(digest, words[i]);
    return digest;
}

DEVICE_FUNCTION void fold_words(Fold *fold, const SmArgs *args, unsigned stage, const uint32_t *words,
                                unsigned count)
{
    uint64_t result = condense(0, words, count);
    fold_stage(fold, args, stage, &result, 1, 4);
}

#define FOLDING_FUNCTION(name) DEVICE_FUNCTION void name##_fold(Thread thread, const SmArgs *args, Fold *fold)
#define FOLD_AND_REPORT(name, thread, args)      \
    const Visit visit = visit_now(thread);       \
    Fold fold = fold_begin(thread, args, visit); \
    name##_fold(thread, args, &fold);            \
    fold_end(thread, args, visit, &fold)

// Begins the definition of a kernel whose body can use `thread`, `args` and `fold`. The emulated device runs
// such a kernel too.
#define FOLDING_KERNEL(name)                 \
    FOLDING_FUNCTION(name);                  \
    KERNEL(name, SmArgs, FOLD_BOUNDS)        \
    {                                        \
        FOLD_AND_REPORT(name, thread, args); \
    }                                        \
    FOLDING_FUNCTION(name)

// The same for a GPU_KERNEL. `possible` is false when it is built for a chip that lacks its instructions. A
// newer chip may still be given that code.
#define FOLDING_GPU_KERNEL(name, possible, ...)          \
    FOLDING_FUNCTION(name);                              \
    GPU_KERNEL_BODY(name, FOLD_BOUNDS __VA_ARGS__)       \
    {                                                    \
        if (possible) {                                  \
            FOLD_AND_REPORT(name, thread_self(), &args); \
        } else {                                         \
            args.records[blockIdx.x].lacks_code = 1;     \
        }                                                \
    }                                                    \
    FOLDING_FUNCTION(name)
