// Copies a column-major matrix two ways: with one thread a column, so that neighbouring threads are a column
// apart (strided), and with one thread a row (coalesced). Both must equal the input. After the memory test of
// Acts.
#include "kernels/checks/matrix_copy.cu"
#include "kernels/framework/output.h"

#define MOST_ELEMENTS 0x1p35

static const Param params[] = {
    {"rows", "Rows of the matrix", PARAM_INTEGER, 16, 1, MOST_ELEMENTS},
    {"columns", "Columns of the matrix", PARAM_INTEGER, 128, 1, MOST_ELEMENTS},
    {"threads", "Threads in a block", PARAM_INTEGER, 128, 32, 1024},
    {0},
};

static double elements(const json_t *given)
{
    return json_get_number(given, "rows") * json_get_number(given, "columns");
}

static int validate(const json_t *given, Error *error)
{
    return check_at_most("rows x columns", elements(given), MOST_ELEMENTS, error);
}

static bool is_large(const json_t *given)
{
    return elements(given) > (double)TILE_WORDS;
}

static int copy(Run *run, const Kernel *kernel, CopyArgs args, uint64_t threads, unsigned mark)
{
    run_mark(run, mark);
    TRY(slice_launch(run, kernel, shape_covering(threads, (uint32_t)run_integer(run, "threads")),
                     2 * sizeof(float) * divide_up(args.rows * args.columns, threads), &args, &args.slice));
    run_mark(run, mark + 1);
    return run->intrusive ? run_wait(run) : 0;
}

static int run_matrix_copy(Run *run)
{
    const uint64_t rows = run_integer(run, "rows"), columns = run_integer(run, "columns"),
                   count = rows * columns;
    const Tile input = tile_of_samples(run, 0);
    float *first = tile_upload(run, input, count);
    const Output outputs[] = {output_poisoned(run, "strided", count, input),
                              {"coalesced", first, count, input}};
    float *second = outputs[0].words;

    // There and back, since allocating and freeing a third matrix would take longer than copying it.
    TRY(copy(run, &copy_columns, (CopyArgs){first, second, rows, columns},
             roundup(columns, columns_abreast(columns)) * column_pieces(rows), 0));
    device_fill(run->device, first, POISON, count);
    TRY(copy(run, &copy_rows, (CopyArgs){second, first, rows, columns}, rows * row_pieces(columns), 2));
    output_plant(run, outputs, ARRAY_LENGTH(outputs));
    for (size_t i = 0; i < ARRAY_LENGTH(outputs); i++)
        output_fetch(run, outputs[i]);
    return 0;
}

static int conclude(Run *run)
{
    TRY(output_compare_all(run));
    const double bytes = 2 * sizeof(float) * elements(run->params);
    const double strided = bytes / run_seconds_between(run, 0, 1),
                 coalesced = bytes / run_seconds_between(run, 2, 3);
    report_metric(&run->report, "strided_bytes_per_s", strided);
    report_metric(&run->report, "coalesced_bytes_per_s", coalesced);
    report_metric(&run->report, "coalesced_to_strided_ratio", coalesced / strided);
    return 0;
}

const Check check_matrix_copy = {
    .name = "matrix_copy",
    .description = "Copies a matrix with strided and with coalesced accesses",
    .params = params,
    .faults = FLOAT_FAULTS,
    .is_large = is_large,
    .validate = validate,
    .run = run_matrix_copy,
    .conclude = conclude,
};
