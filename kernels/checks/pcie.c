// Sends fresh data from the GPU to pinned host memory and back, timing each way. The GPU compares all that
// comes back. The host compares its copy of the last trip, and of one with a wrong word, to tell which way it
// was.
//
// Pinning memory takes far longer than copying to it, so a large size goes in pieces, through two buffers in
// turn. The host compares one piece while the next makes its trips.
#include <inttypes.h>
#include <math.h>

#include "kernels/device/link.h"
#include "kernels/framework/rate.h"
#include "kernels/memtest/sweep.h"

// A virtual machine may hide a switch's narrower uplink, and headers take another fifth.
#define FLOOR_SHARE 0.3
// Each way. On GB200 two GPUs share it, and the pinned pages may be another socket's.
#define C2C_BYTES_PER_S 450e9
#define C2C_FLOOR_SHARE 0.1
// One piece fits in the pinned memory that a runner keeps.
#define PIECE_BYTES (24 * MIB)
enum { TRIPS = 4, LEAD_IN_PART = 16, BUFFERS = 2 };
// One core reads memory faster when it asks for it this far ahead.
enum { LINE_WORDS = 8, AHEAD_WORDS = 512, INTO_L2 = 2 };

typedef enum Way { TO_HOST, TO_DEVICE, WAYS } Way;

static const char *const way_names[] = {"to_host", "to_device"};
static const char *const rate_names[] = {"to_host_bytes_per_s", "to_device_bytes_per_s", NULL};

static const Param params[] = {
    {"bytes", "Bytes in each trip", PARAM_INTEGER, PIECE_BYTES, REGION_GRAIN_BYTES, 0x1p30},
    DURATION_PARAM(0),
    {0},
};

// What a trip has left in a host buffer.
typedef struct HostCopy {
    Region words;
    Data data;
} HostCopy;

typedef struct Route {
    Sweeper sweeper;
    Region source, target;
    uint64_t *buffers[BUFFERS];
    HostCopy unchecked; // the part of the previous piece that the host has yet to compare
    Link link, uplink;  // the second only if it is slower
    double best_s_per_byte[WAYS];
} Route;

static json_t *place_on(Way way)
{
    return json_pack("{ss}", "direction", way_names[way]);
}

static uint64_t count_pieces(const Route *route)
{
    return divide_up(region_bytes(route->source), PIECE_BYTES);
}

// Takes up to `bytes` off the front of a region.
static Region take_part(Region *rest, uint64_t bytes)
{
    const Region part = {rest->words, rest->first, MIN(rest->first + bytes / WORD_BYTES, rest->end)};
    if (part.end > part.first)
        *rest = (Region){rest->words + (part.end - part.first), part.end, rest->end};
    return part;
}

// The driver scrubs freed memory with the engine that copies to the device, and a copy can wait a millisecond
// for its turn. So the clock starts after a first part has gone, when the engine is ours.
static uint64_t timed_bytes(Region piece)
{
    return region_bytes(piece) - region_bytes(piece) / LEAD_IN_PART / KIB * KIB;
}

// Of all the pieces of `region`, at the speed of the quickest copy.
static Rate copy_rate(const Route *route, Way way, Region region)
{
    const double bytes = (double)timed_bytes(region);
    const bool c2c = route->sweeper.run->device->info.coupling == COUPLING_C2C;
    return (Rate){bytes, bytes * route->best_s_per_byte[way],
                  c2c ? C2C_BYTES_PER_S : link_bytes_per_s(route->uplink.width ? route->uplink : route->link),
                  c2c ? C2C_FLOOR_SHARE : FLOOR_SHARE, (unsigned)divide_up(region_bytes(region), PIECE_BYTES)};
}

static void find_uplink(const DeviceInfo *info, Route *route)
{
    const double measured = 1 / fmin(route->best_s_per_byte[TO_HOST], route->best_s_per_byte[TO_DEVICE]);
    const Link uplink = link_slowest_uplink(PCI_DEVICES, info->pci_bus_id, measured);
    if (link_bytes_per_s(uplink) < link_bytes_per_s(route->link))
        route->uplink = uplink;
}

static void plant(Run *run, const Route *route, Way way, Region piece)
{
    const uint64_t words = route->source.end, place = fault_place(run, WAYS * words), word = place % words;
    if (fault_in_data(run) && place / words == way && word >= piece.first && word < piece.end)
        sweep_plant(run, piece, word, place_on(way));
}

static void queue_copy(Run *run, const Route *route, Way way, Region to, Region from)
{
    const uint64_t timed = timed_bytes(from), lead_in = region_bytes(from) - timed;
    device_copy(run->device, to.words, from.words, lead_in);
    run_mark(run, 2 * way);
    device_copy(run->device, (char *)to.words + lead_in, (const char *)from.words + lead_in, timed);
    rate_drill(run, copy_rate(route, way, from));
    run_mark(run, 2 * way + 1);
}

// Only this loop sees every word, so it does nothing but gather the wrong bits.
static bool is_intact(Region part, Data data)
{
    const uint64_t count = part.end - part.first;
    uint64_t wrong_bits = 0;
    for (uint64_t i = 0; i < count; i += 2) {
        if (i % LINE_WORDS == 0 && i + AHEAD_WORDS < count)
            __builtin_prefetch(part.words + i + AHEAD_WORDS, 0, INTO_L2);
        const uint64_t even = (part.first + i) & ~1ULL;
        wrong_bits |= (part.words[i] ^ data_word(data, even)) | (part.words[i + 1] ^ data_word(data, even + 1));
    }
    return wrong_bits == 0;
}

// Takes up to `bytes` off the front of the copy, and compares them.
static void compare_on_host(Run *run, HostCopy *copy, uint64_t bytes)
{
    const Region part = take_part(&copy->words, bytes);
    run->report.expected += part.end - part.first;
    run->report.compared += part.end - part.first;
    if (is_intact(part, copy->data))
        return;
    uint64_t wrong = 0;
    for (uint64_t word = part.first; word < part.end; word++) {
        const uint64_t expected = data_word(copy->data, word), actual = part.words[word - part.first];
        if (actual == expected || wrong++ >= REPORT_MAX_EVIDENCE)
            continue;
        json_t *evidence = sweep_place(place_on(TO_HOST), word);
        json_object_set_new(evidence, "expected", json_hex(expected, 16));
        json_object_set_new(evidence, "actual", json_hex(actual, 16));
        report_evidence(&run->report, evidence);
    }
    report_wrong(&run->report, wrong, "%" PRIu64 " wrong %s in a copy to the host", wrong,
                 wrong == 1 ? "word" : "words");
}

static void queue_trip(Run *run, Route *route, Region source, HostCopy host)
{
    const Region target = {route->target.words + source.first, source.first, source.end};
    sweep_queue(&route->sweeper, (Sweep){ACCESS_WRITE}, source, host.data);
    sweep_queue(&route->sweeper, (Sweep){ACCESS_WRITE}, target, (Data){0, 0, POISON_64, POISON_64});
    plant(run, route, TO_HOST, source);
    queue_copy(run, route, TO_HOST, host.words, source);
    queue_copy(run, route, TO_DEVICE, target, host.words);
    plant(run, route, TO_DEVICE, target);
    sweep_queue(&route->sweeper, (Sweep){ACCESS_READ}, target, host.data);
}

static int finish_trip(Run *run, Route *route, HostCopy host)
{
    TRY(sweep_wait(&route->sweeper));
    for (Way way = 0; way < WAYS; way++) {
        const double seconds = run_seconds_between(run, 2 * way, 2 * way + 1);
        route->best_s_per_byte[way] =
            fmin(route->best_s_per_byte[way], seconds / (double)timed_bytes(host.words));
    }
    if (route->sweeper.found->wrong > 0)
        compare_on_host(run, &host, PIECE_BYTES);
    if (run->report.mismatches > 0)
        return 0;
    return sweep_report(&route->sweeper, place_on(TO_DEVICE), "in a copy from the host");
}

static int send_piece(Run *run, Route *route, Region source, uint64_t *buffer)
{
    HostCopy host = {{buffer, source.first, source.end}};
    for (unsigned trip = 0; trip < TRIPS && run->report.mismatches == 0; trip++) {
        host.data = data_of_seed(draw(run->seed, trip));
        queue_trip(run, route, source, host);
        // While the copies are under way.
        compare_on_host(run, &route->unchecked, PIECE_BYTES / TRIPS);
        if (source.first == 0 && trip == TRIPS - 1)
            route->link = link_read(PCI_DEVICES, run->device->info.pci_bus_id, "current");
        TRY(finish_trip(run, route, host));
    }
    // If the kernels never ran, the report lacks their words, and the host's copy says nothing of the link.
    if (route->sweeper.found->compared > 0)
        route->unchecked = host;
    return 0;
}

static int send_all(Run *run, Route *route)
{
    Region rest = route->source;
    for (uint64_t piece = 0; piece < count_pieces(route) && run->report.mismatches == 0; piece++)
        TRY(send_piece(run, route, take_part(&rest, PIECE_BYTES), route->buffers[piece % BUFFERS]));
    if (run->report.mismatches == 0)
        compare_on_host(run, &route->unchecked, PIECE_BYTES);
    return 0;
}

static void report_link(Report *report, const char *generation, const char *width, Link link)
{
    if (link.generation > 0)
        report_metric(report, generation, link.generation);
    if (link.width > 0)
        report_metric(report, width, link.width);
}

static void report_route(Run *run, const Route *route)
{
    const DeviceInfo *info = &run->device->info;
    for (Way way = 0; way < WAYS; way++) {
        report_tested(&run->report, way_names[way]);
        rate_report(run, rate_names[way], copy_rate(route, way, route->source));
    }
    report_link(&run->report, "link_generation", "link_width", route->link);
    report_link(&run->report, "uplink_generation", "uplink_width", route->uplink);
    report_link(&run->report, "link_max_generation", "link_max_width",
                link_read(PCI_DEVICES, info->pci_bus_id, "max"));
    if (info->numa_node >= 0)
        report_metric(&run->report, "numa_node", info->numa_node);
}

static int run_pcie(Run *run)
{
    const DeviceInfo *info = &run->device->info;
    if (info->emulated)
        return run_skip(run, SKIP_UNSUPPORTED, "the emulated device has no PCIe link");
    if (info->coupling == COUPLING_INTEGRATED)
        return run_skip(run, SKIP_UNSUPPORTED, "an integrated GPU has no link to the host");
    Route route = {.sweeper = sweeper_open(run),
                   .link = link_read(PCI_DEVICES, info->pci_bus_id, "current"),
                   .best_s_per_byte = {INFINITY, INFINITY}};
    route.source = region_allocate(run, run_integer(run, "bytes"));
    route.target = region_allocate(run, run_integer(run, "bytes"));
    for (uint64_t i = 0; i < MIN(count_pieces(&route), BUFFERS); i++)
        route.buffers[i] =
            run_allocate(run, MEMORY_HOST, MIN(region_bytes(route.source) - i * PIECE_BYTES, PIECE_BYTES));
    TRY(run_ready(run));
    do
        TRY(send_all(run, &route));
    while (run_another_round(run));
    find_uplink(info, &route);
    report_route(run, &route);
    return 0;
}

const Check check_pcie = {
    .name = "pcie",
    .description = "Times and verifies pinned copies to the host and back",
    .params = params,
    .faults = COMMON_FAULTS | TAKES(FAULT_SLOW),
    .intrusive = true,
    .lane = LANE_MEMORY,
    .rates = rate_names,
    .slow_share = 0.65, // in a virtual machine the rate moves by a quarter with the pages that get pinned
    .run = run_pcie,
};
