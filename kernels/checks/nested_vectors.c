// A device vector of device vectors of boxes, whose low and high corners lie in separate buffers. Three kernels
// report each inner size, each inner buffer's address, and every box through both levels; all must be what the
// host put there. After the nested-vector test of OpenFPM.
#include "kernels/checks/nested_vectors.cu"
#include "kernels/framework/output.h"

#define MOST_BOXES 0x1p34

enum { LOW, HIGH, ADDRESSES, SIZES, OUTPUTS };

// The most vectors are those whose addresses fit one tile.
static const Param params[] = {
    {"vectors", "How many vectors the outer vector holds", PARAM_INTEGER, 5, 1, 0x1p18},
    {"boxes", "Elements in each inner vector", PARAM_INTEGER, 7, 0, 0x1p31},
    {"uneven", "Give each inner vector a random length, from 0 to `boxes`", PARAM_FLAG},
    {0},
};

static double most_boxes(const json_t *given)
{
    return json_get_number(given, "vectors") * json_get_number(given, "boxes");
}

static int validate(const json_t *given, Error *error)
{
    return check_at_most("vectors x boxes", most_boxes(given), MOST_BOXES, error);
}

static bool is_large(const json_t *given)
{
    return 6 * most_boxes(given) > (double)TILE_WORDS || json_get_integer(given, "vectors") > 1 << 14;
}

static uint64_t draw_sizes(const Run *run, uint32_t *sizes, uint32_t count)
{
    const uint64_t boxes = run_integer(run, "boxes");
    const bool uneven = json_get_flag(run->params, "uneven");
    uint64_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        sizes[i] = (uint32_t)(uneven ? draw(run->seed, 2 + i) % (boxes + 1) : boxes);
        total += sizes[i];
    }
    return total;
}

// Builds both levels on the device, and notes the inner buffers' addresses.
static const Boxes *upload_vectors(Run *run, const Tile *corners, const uint32_t *sizes, uint32_t count,
                                   uint64_t total, uint64_t *addresses)
{
    const float3 *low = tile_upload(run, corners[LOW], 3 * total),
                 *high = tile_upload(run, corners[HIGH], 3 * total);
    Boxes *vectors = run_allocate(run, MEMORY_HOST, count * sizeof *vectors);
    if (run_ready(run) < 0)
        return NULL;
    for (uint64_t i = 0, first = 0; i < count; first += sizes[i++]) {
        vectors[i] = (Boxes){low + first, high + first, first, sizes[i]};
        addresses[2 * i] = (uint64_t)vectors[i].low;
        addresses[2 * i + 1] = (uint64_t)vectors[i].high;
    }
    const uint64_t words = count * sizeof *vectors / sizeof(uint32_t);
    return tile_upload(run, (Tile){vectors, words}, words);
}

static int run_nested_vectors(Run *run)
{
    const uint32_t count = (uint32_t)run_integer(run, "vectors");
    uint32_t *sizes = run_allocate(run, MEMORY_HOST, count * sizeof *sizes);
    uint64_t *addresses = run_allocate(run, MEMORY_HOST, count * sizeof *addresses * 2);
    TRY(run_ready(run));
    const uint64_t total = draw_sizes(run, sizes, count);
    const Tile corners[] = {tile_of_samples(run, 0), tile_of_samples(run, 1)};
    const Output outputs[OUTPUTS] = {
        output_poisoned(run, "low", 3 * total, corners[LOW]),
        output_poisoned(run, "high", 3 * total, corners[HIGH]),
        output_poisoned(run, "addresses", 4 * count, (Tile){addresses, 4 * count}),
        output_poisoned(run, "sizes", count, (Tile){sizes, count}),
    };
    NestedArgs args = {
        .vectors = upload_vectors(run, corners, sizes, count, total, addresses),
        .count = count,
        .blocks_per_vector = (uint32_t)MAX(1, divide_up(run_integer(run, "boxes"), BOXES_PER_BLOCK)),
        .sizes = outputs[SIZES].words,
        .addresses = outputs[ADDRESSES].words,
        .low = outputs[LOW].words,
        .high = outputs[HIGH].words,
    };
    TRY(run_ready(run));
    device_launch(run->device, &report_sizes, shape_covering(count, NESTED_BLOCK), &args);
    device_launch(run->device, &report_addresses, shape_covering(count, NESTED_BLOCK), &args);
    run_mark(run, 0);
    TRY(slice_launch(run, &report_boxes, shape_of(count * args.blocks_per_vector, NESTED_BLOCK),
                     4 * sizeof(float3) * BOXES_PER_BLOCK / NESTED_BLOCK, &args, &args.slice));
    run_mark(run, 1);

    // A size may be zero already, so a fault goes to the corners or, when there are none, to the addresses.
    output_plant(run, outputs, total > 0 ? ADDRESSES : SIZES);
    for (size_t i = 0; i < OUTPUTS; i++)
        output_fetch(run, outputs[i]);
    report_metric(&run->report, "boxes", (double)total);
    return 0;
}

static int conclude(Run *run)
{
    TRY(output_compare_all(run));
    const double corner_bytes = sizeof(float) * (double)run->outputs[LOW].count;
    report_metric(&run->report, "bandwidth_bytes_per_s", 4 * corner_bytes / run_seconds_between(run, 0, 1));
    return 0;
}

const Check check_nested_vectors = {
    .name = "nested_vectors",
    .description = "Follows pointers through a vector of vectors, and reads every element",
    .params = params,
    .faults = FLOAT_FAULTS,
    .is_large = is_large,
    .validate = validate,
    .run = run_nested_vectors,
    .conclude = conclude,
};
