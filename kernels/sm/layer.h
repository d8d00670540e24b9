// Checks that are shaped like a model's layers. Each test runs twice: briefly against the CPU, and then at
// length by the SMs' vote. A step has one result for each stage, which condenses all that the stage worked out.
#pragma once

#include "kernels/sm/fold.h"
#include "kernels/sm/narrow.h"

// A test's variant.
enum { LAYER_EXACT, LAYER_VOTED };

// Two random streams. `words` gives a thread's operands, and `bands` their magnitudes, which are the same in
// all threads.
typedef struct Source {
    Random words, bands;
} Source;

DEVICE_FUNCTION Source source_of(const SmArgs *args, uint32_t stream)
{
    const Source source = {random_stream(args->seed + args->variant, stream),
                           random_stream(args->seed + args->variant, SM_MOST_THREADS)};
    return source;
}

// Against the CPU the threads share `streams` streams of operands. For the vote each has its own.
DEVICE_FUNCTION Source source_of_thread(const SmArgs *args, Thread thread, uint32_t streams)
{
    return source_of(args, args->variant == LAYER_EXACT ? stream_of(thread.index, streams) : thread.index);
}

// A band is a range of magnitudes that spans four exponents. Returns the first stored (biased) exponent of a
// random band that lies between `lowest` and `end` - 1.
DEVICE_FUNCTION uint32_t draw_band(Source *source, uint32_t lowest, uint32_t end)
{
    return lowest + random_word(&source->bands) % ((end - lowest) / 4) * 4;
}

DEVICE_FUNCTION float draw_float(Source *source, uint32_t band)
{
    return as_float((random_word(&source->words) & 0x81ffffffU) | band << 23);
}

DEVICE_FUNCTION uint32_t draw_bf16_pair(Source *source, uint32_t band)
{
    return (random_word(&source->words) & 0x81ff81ffU) | band * 0x00800080U;
}

#ifdef __CUDACC__

// Combines `value` over each `lanes` neighbouring lanes, and leaves the answer in all of them.
#define ACROSS_LANES(lanes, value, combine)                            \
    UNROLL                                                             \
    for (unsigned distance = (lanes) / 2; distance > 0; distance /= 2) \
    (value) = combine(value, __shfl_xor_sync(~0U, value, distance))

#else

#include "kernels/sm/digest.h"

typedef struct Layer {
    const SmTest *tests; // with `operations` for one thread in one step, and the reference for LAYER_EXACT
    size_t count;
    uint32_t exact_stages; // how many the reference knows
    double launch;         // operations on each SM that take an H100 about 2 ms
    uint64_t bytes_per_sm; // of device memory, for SmArgs.buffer
} Layer;

// Does all that a check's `run` has to.
int layer_sweep(Run *run, Layer layer);
// Names the narrow formats whose conversions this chip lacks.
void layer_leave_out_conversions(Run *run, bool fp8);

#endif
