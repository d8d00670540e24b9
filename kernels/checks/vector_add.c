// Adds two vectors of normally distributed floats, with the copies, the fill of the output and the kernel all
// queued before anything is waited for. Every sum must be the host's, to the bit. After the device test of
// CMS's alpaka code.
#include "kernels/checks/vector_add.cu"
#include "kernels/framework/output.h"

enum { DEFAULT_ELEMENTS = 1 << 20, DEFAULT_BLOCKS = 32, DEFAULT_THREADS = 32 };
// The first is the default launch's. The second keeps any launch short enough not to be taken for a hang.
enum { USUAL_PER_THREAD = 1024, MOST_PER_THREAD = 1 << 16 };

static const Param params[] = {
    {"elements", "Floats in each vector", PARAM_INTEGER, DEFAULT_ELEMENTS, 1, 0x1p36},
    {"blocks", "Blocks in a launch; 0 chooses 32, or more for a long vector", PARAM_INTEGER, 0, 0, 0x1p24},
    {"threads", "Threads in a block", PARAM_INTEGER, DEFAULT_THREADS, 1, 1024},
    {0},
};

static bool is_large(const json_t *given)
{
    const int64_t blocks = json_get_integer(given, "blocks"), threads = json_get_integer(given, "threads");
    const int64_t elements = json_get_integer(given, "elements"),
                  launched = (blocks ? blocks : DEFAULT_BLOCKS) * threads;
    return elements > (int64_t)TILE_WORDS || launched > (int64_t)TILE_WORDS ||
           elements > launched * 2 * USUAL_PER_THREAD;
}

static int launch(Run *run, const float *a, const float *b, float *sum, uint64_t count)
{
    const uint64_t threads = run_integer(run, "threads");
    uint64_t blocks = run_integer(run, "blocks");
    if (blocks == 0)
        blocks = MAX(DEFAULT_BLOCKS, divide_up(count, threads * USUAL_PER_THREAD));
    const uint64_t per_launch = MIN(blocks * threads * MOST_PER_THREAD, slice_bytes(run) / (4 * sizeof(float)));
    for (uint64_t done = 0; done < count; done += per_launch) {
        const uint64_t now = MIN(per_launch, count - done);
        if (done > 0)
            TRY(run_wait(run));
        AddArgs args = {a + done, b + done, sum + done, now, roundup(divide_up(now, blocks), threads)};
        TRY(slice_launch(run, &add_vectors, shape_of((uint32_t)blocks, (uint32_t)threads),
                         3 * sizeof(float) * args.per_block / threads, &args, &args.slice));
    }
    return 0;
}

static int run_vector_add(Run *run)
{
    const uint64_t count = run_integer(run, "elements");
    const Tile a = tile_of_samples(run, 0), b = tile_of_samples(run, 1);
    // The fill comes after the copies, so that it shares a time slice with the kernel.
    const float *device_a = tile_upload(run, a, count), *device_b = tile_upload(run, b, count);
    Output sum = output_poisoned(run, "sum", count, a);
    sum.addends = b.words;
    TRY(run_ready(run));

    run_mark(run, 0);
    TRY(launch(run, device_a, device_b, sum.words, count));
    run_mark(run, 1);
    output_plant(run, &sum, 1);
    output_fetch(run, sum);
    return 0;
}

static int conclude(Run *run)
{
    TRY(output_compare_all(run));
    report_metric(&run->report, "bandwidth_bytes_per_s",
                  3 * sizeof(float) * run_number(run, "elements") / run_seconds_between(run, 0, 1));
    return 0;
}

const Check check_vector_add = {
    .name = "vector_add",
    .description = "Adds two vectors of random floats, and compares the sums with the CPU's",
    .params = params,
    .faults = FLOAT_FAULTS,
    .is_large = is_large,
    .run = run_vector_add,
    .conclude = conclude,
};
