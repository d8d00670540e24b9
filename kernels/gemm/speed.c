#include "kernels/gemm/speed.h"

#include <fnmatch.h>

// What the library gets, at worst, of a chip's rate at the clock that it ran at.
#define LEAST_EFFICIENCY 0.4
// The longest that a piece may take at the rate of an architecture's best chip, and of its most cut-down one.
// The second leaves a batch far from the time that counts as a hang, even at a fraction of the clock.
#define LONGEST_AT_BEST_S 0.01
#define LONGEST_AT_LEAST_S 0.1
#define MOST_EMULATED_OPERATIONS 0x1p25
#define MOST_MATRIX_BYTES GIB
enum { LINE_STEP = 16, DEPTH_STEP = 256, MOST_DEPTH = 32768, TILE_LINES = 128 };

// Dense operations an SM does in a clock, by Format: in the architecture's best chip, and in its most cut-down
// one. Consumer and export chips have a fraction of the tensor and FP64 rates, and no attribute says so.
typedef struct Architecture {
    int number;
    double best[FORMATS], least[FORMATS];
} Architecture;

static const Architecture architectures[] = {
    {70, {64, 128, 0, 1024, 0, 0, 512}, {64, 128, 0, 1024, 0, 0, 128}},
    {75, {4, 128, 0, 1024, 0, 0, 2048}, {4, 128, 0, 32, 0, 0, 128}},
    {80, {128, 128, 1024, 2048, 2048, 0, 4096}, {64, 128, 1024, 2048, 2048, 0, 2048}},
    {86, {4, 256, 512, 1024, 1024, 0, 2048}, {4, 192, 256, 512, 512, 0, 1024}},
    {89, {4, 256, 512, 1024, 1024, 2048, 2048}, {4, 192, 256, 512, 512, 1024, 1024}},
    {90, {256, 256, 2048, 4096, 4096, 8192, 8192}, {4, 256, 480, 960, 960, 1920, 1920}},
    {100, {128, 256, 4096, 8192, 8192, 16384, 16384}, {64, 256, 2048, 4096, 4096, 8192, 4096}},
    {103, {4, 256, 4096, 8192, 8192, 16384, 512}, {2, 256, 2048, 4096, 4096, 8192, 128}},
    {120, {4, 256, 512, 1024, 1024, 2048, 2048}, {4, 192, 256, 512, 512, 1024, 1024}},
    {121, {4, 256, 512, 1024, 1024, 2048, 2048}, {4, 192, 256, 512, 512, 1024, 1024}},
};

// Cards that are known by name to have the whole Hopper chip. The names of virtual GPUs do not match.
typedef struct Card {
    const char *pattern;
    bool measured; // its power limit is known to leave quick products well above their floor at the highest
                   // clock
} Card;

static const Card whole_hoppers[] = {
    {"NVIDIA H100 80GB HBM3", true}, {"NVIDIA H200", true}, {"NVIDIA H[12]00 *"}, {"NVIDIA GH200 *"}};
// Their floors by Format, as shares of the ceiling: about 55% of what an H200 reaches in quick products.
static const double whole_hopper_floors[FORMATS] = {0.55, 0.45, 0.36, 0.5, 0.5, 0.44, 0.38};

static const struct {
    uint32_t rows_per_sm, columns;
    double seconds;
    const char *method;
} lengths[] = {[LENGTH_QUICK] = {32, 2048, 0.0005, "quickest product"},
               [LENGTH_LONG] = {64, 8192, 0.0045, "mean of deep verified pairs"}};

// An unknown architecture is taken for the last.
static const Architecture *architecture_of(const DeviceInfo *info)
{
    const Architecture *like = architectures;
    while (like->number != info->architecture && like < architectures + ARRAY_LENGTH(architectures) - 1)
        like++;
    return like;
}

static const Card *whole_hopper(const DeviceInfo *info)
{
    for (size_t i = 0; i < ARRAY_LENGTH(whole_hoppers); i++)
        if (fnmatch(whole_hoppers[i].pattern, info->name, 0) == 0)
            return &whole_hoppers[i];
    return NULL;
}

// In a product that takes `seconds` on the best chip that this may be, and not too long on the slowest.
static double most_operations(const DeviceInfo *info, Format format, double seconds)
{
    const Architecture *like = architecture_of(info);
    const double best = like->best[format], least = whole_hopper(info) ? best : like->least[format];
    return MIN(best * seconds, least * LONGEST_AT_LEAST_S) * info->sm_count * info->sm_clock_hz;
}

// Rows in proportion to the SMs give each SM the same number of tiles.
static Extent fitting_extent(const DeviceInfo *info, Format format, Length length)
{
    if (info->emulated)
        return (Extent){48, 32, DEPTH_STEP};
    const double operations = most_operations(info, format, lengths[length].seconds);
    Extent extent = {info->sm_count * lengths[length].rows_per_sm, lengths[length].columns, MOST_DEPTH};
    // A long product's rate includes filling and reading its result, which takes a tenth of the time unless the
    // sums are deep. So a slow format gives up three quarters of its result before any of its depth.
    if (length == LENGTH_LONG && extent_operations(extent) > 4 * operations)
        extent = (Extent){extent.rows / 2, extent.columns / 2, MOST_DEPTH};
    while (extent.depth > DEPTH_STEP && extent_operations(extent) > operations)
        extent.depth /= 2;
    return extent;
}

static bool is_small_enough(const DeviceInfo *info, Format format, Extent extent)
{
    if (info->emulated)
        return extent_operations(extent) <= MOST_EMULATED_OPERATIONS;
    // The library computes whole tiles, however few of their lines are wanted.
    const Extent tiles = {MAX(extent.rows, TILE_LINES), MAX(extent.columns, TILE_LINES), extent.depth};
    const uint64_t operand_values = (uint64_t)MAX(extent.rows, extent.columns) * extent.depth;
    return extent_operations(tiles) <= most_operations(info, format, LONGEST_AT_BEST_S) &&
           operand_values * format_operand_bytes(format) <= MOST_MATRIX_BYTES &&
           (uint64_t)extent.rows * extent.columns * format_result_bytes(format) <= MOST_MATRIX_BYTES;
}

static uint32_t chosen(const Run *run, const char *param, uint32_t fitting, uint32_t step)
{
    const uint32_t given = (uint32_t)run_integer(run, param);
    return roundup(given ? given : fitting, step);
}

// The longer of the rows and the columns is halved until a piece is small enough. Sums keep their depth.
Pieces speed_pieces(const Run *run, Format format, Length length)
{
    const DeviceInfo *info = &run->device->info;
    const Extent fitting = fitting_extent(info, format, length);
    Pieces pieces = {{chosen(run, "rows", fitting.rows, LINE_STEP),
                      chosen(run, "columns", fitting.columns, LINE_STEP),
                      chosen(run, "depth", fitting.depth, DEPTH_STEP)},
                     1};
    for (; !is_small_enough(info, format, pieces.extent); pieces.count *= 2) {
        uint32_t *longer =
            pieces.extent.rows > pieces.extent.columns ? &pieces.extent.rows : &pieces.extent.columns;
        if (*longer <= (info->emulated ? LINE_STEP : TILE_LINES))
            break;
        *longer = roundup(*longer / 2, (uint32_t)LINE_STEP);
    }
    return pieces;
}

// A floor follows the clock, since a small card at its power limit runs at under half of its highest. The
// daemon knows the limit, and judges the clock.
Rate speed_rate(const DeviceInfo *info, Format format, Length length, Timing timing)
{
    Rate rate = {timing.operations, timing.seconds, .clock_share = timing.clock_share};
    const Architecture *like = architecture_of(info);
    if (like->number != info->architecture || like->best[format] == 0)
        return rate;
    const Card *card = whole_hopper(info);
    const double clock_share = timing.clock_share > 0 ? timing.clock_share : 1;
    rate.ceiling = like->best[format] * info->sm_count * info->sm_clock_hz * clock_share;
    rate.floor_share =
        card ? whole_hopper_floors[format] : LEAST_EFFICIENCY * like->least[format] / like->best[format];
    if (card && card->measured && length == LENGTH_QUICK)
        rate.floor_share /= clock_share;
    return rate;
}

void speed_report(Run *run, Format format, Length length, Timing timing)
{
    static const char *const names[] = {FORMAT_RATE_NAMES};
    Rate rate = speed_rate(&run->device->info, format, length, timing);
    // A shape of the caller's choosing may suit the chip badly, or be too small to time closely.
    if (run_integer(run, "rows") || run_integer(run, "columns") || run_integer(run, "depth"))
        rate.ceiling = rate.clock_share = 0;
    AUTO_FREE char *method =
        xasprintf("%s%s, cuBLASLt %zu", lengths[length].method, format == FORMAT_INT8 ? " with split sums" : "",
                  run->device->info.blas_version);
    rate.method = method;
    rate_report(run, names[format], rate);
}
