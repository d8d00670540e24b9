// Reads an array of three-float positions as float3, on the host and in a kernel with a guarded tail, and
// converts it back. Both must equal the input. After the type-cast test of GROMACS.
#include "kernels/checks/typecast.cu"
#include "kernels/framework/output.h"

_Static_assert(sizeof(Position) == sizeof(float3), "the cast relies on one layout");

static const Param params[] = {
    {"elements", "How many positions to convert, of three floats each", PARAM_INTEGER, 1000, 1, 0x1p35},
    {"threads", "Threads in a block", PARAM_INTEGER, 256, 1, 1024},
    {0},
};

static int validate(const json_t *given, Error *error)
{
    if (json_get_integer(given, "elements") / json_get_integer(given, "threads") >= INT32_MAX)
        return error_set(error, -EINVAL, "elements / threads must be below 2^31, the most blocks in a launch");
    return 0;
}

static bool is_large(const json_t *given)
{
    return 3 * json_get_integer(given, "elements") > (int64_t)TILE_WORDS;
}

static int convert_on_host(Run *run, Tile input, uint64_t count)
{
    Position *converted = run_allocate(run, MEMORY_HOST, count * sizeof *converted);
    TRY(run_ready(run));
    for (uint64_t i = 0; i < count; i++)
        converted[i] = position_from_float3(((const float3 *)input.words)[i]);
    run->report.expected += 3 * count;
    output_compare_on_host(run, &(Output){"host", NULL, 3 * count, input, .fetched = (uint32_t *)converted});
    return 0;
}

static int run_typecast(Run *run)
{
    const uint64_t count = run_integer(run, "elements");
    const Tile input = tile_of_samples(run, 0);
    const Output output = output_poisoned(run, "device", 3 * count, input);
    ConvertArgs args = {tile_upload(run, input, 3 * count), output.words, count};

    run_mark(run, 0);
    TRY(slice_launch(run, &convert_positions, shape_covering(count, (uint32_t)run_integer(run, "threads")),
                     2 * sizeof(Position), &args, &args.slice));
    run_mark(run, 1);
    output_plant(run, &output, 1);
    output_fetch(run, output);
    return convert_on_host(run, input, MIN(count, input.length / 3));
}

static int conclude(Run *run)
{
    TRY(output_compare_all(run));
    report_metric(&run->report, "bandwidth_bytes_per_s",
                  2 * sizeof(Position) * run_number(run, "elements") / run_seconds_between(run, 0, 1));
    return 0;
}

const Check check_typecast = {
    .name = "typecast",
    .description = "Reads three-float positions as float3, on the host and in a kernel, and converts them back",
    .params = params,
    .faults = FLOAT_FAULTS,
    .is_large = is_large,
    .validate = validate,
    .run = run_typecast,
    .conclude = conclude,
};
