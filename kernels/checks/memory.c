// Tests all free memory with a march derived from March C-. Each word is a hash of its address and the seed, so
// two addresses that share a cell show as well as a bad bit. Solid, checkerboard and retention passes can be
// added. A pattern that finds something is replayed, to tell a bad address from a bad SM.
#include <inttypes.h>

#include "kernels/memtest/march.h"

#define LEAST_SHARE_OF_CARD 0.9

static const Param params[] = {
    {"bytes", "The most memory to test; 0 is all that is free", PARAM_INTEGER, 0, 0, 0x1p44,
     .zero_is_all = true},
    {"patterns", "What to test it with", PARAM_SET, 1 << PATTERN_MARCH, .choices = pattern_names},
    {"hold_s", "Seconds that retention leaves the data alone, and then its complement", PARAM_NUMBER, 5, 0,
     3600},
    DURATION_PARAM(0),
    {0},
};

static int plan_memory(Run *run, Span *span)
{
    const uint64_t asked = run_integer(run, "bytes"), limit = asked ? asked : UINT64_MAX;
    const uint64_t budget = run_memory_budget(run), total = run->device->info.memory_bytes;
    *span = span_plan(run, limit);
    TRY(run_ready(run));
    // Memory that another program holds is not tested, so it must not be passed either. The system's own share
    // never comes free, so that is only named.
    const uint64_t bytes = span_bytes(span);
    const bool incomplete = !run->share && bytes < limit && (double)bytes < LEAST_SHARE_OF_CARD * (double)total;
    const Coupling coupling = run->device->info.coupling;
    if (incomplete && coupling == COUPLING_PCIE)
        return run_skip(run, SKIP_BUSY, "only %" PRIu64 " of %" PRIu64 " MiB are free", bytes / MIB,
                        total / MIB);

    Report *report = &run->report;
    report_metric(report, "bytes_tested", (double)bytes);
    report_metric(report, "bytes_total", (double)total);
    if (limit < budget)
        report_left_out(report, "other_memory", "the bytes parameter limits the test");
    else if (run->share)
        report_left_out(report, "other_memory", "a shared job takes at most half of the free memory");
    else if (incomplete)
        report_left_out(report, "other_memory",
                        coupling == COUPLING_C2C
                            ? "the system holds it, usually as page cache"
                            : "it is the host's too, so half of what is free is left alone");
    if (run->device->info.emulated)
        report_left_out(report, "cache_eviction", "the emulated device has no cache");
    else if (!march_passes_cache(run, span))
        report_left_out(report, "cache_eviction", "so little memory may be read back from the L2 cache");
    return 0;
}

static int diagnose(Run *run, const March *march)
{
    json_t *histogram = json_object();
    for (int bit = 0; bit < WORD_BITS; bit++) {
        AUTO_FREE char *name = xasprintf("%d", bit);
        if (march->found.wrong_bits[bit] > 0)
            json_object_set_new(histogram, name, json_measure((double)march->found.wrong_bits[bit]));
    }
    report_detail(&run->report, "wrong_bits", histogram);

    March replay = *march;
    replay.replay = true;
    replay.plant &= !run->fault.once;
    TRY(march_run(&replay));
    report_detail(&run->report, "fault_follows", json_string(march_blame(&march->found, &replay.found)));
    return 0;
}

static int run_memory(Run *run)
{
    Sweeper sweeper = sweeper_open(run);
    March march = {.sweeper = &sweeper, .hold_s = run_number(run, "hold_s"), .plant = true};
    TRY(plan_memory(run, &march.span));
    const unsigned chosen = run_set(run, "patterns");
    do {
        march.seed = run->seed;
        for (march.pattern = 0; pattern_names[march.pattern]; march.pattern++) {
            // Once every pattern has had its turn, the time asked for ends a round early.
            const bool had_turn = run->progress > 0;
            if (!(chosen >> march.pattern & 1) ||
                (had_turn && run_elapsed(run) >= run_number(run, "duration_s")))
                continue;
            march.last = chosen >> march.pattern == 1 && run_number(run, "duration_s") == 0;
            TRY(march_run(&march));
            report_tested(&run->report, pattern_names[march.pattern]);
            rate_report(run, MARCH_RATE_NAME, march_rate(&march));
            report_metric(&run->report, "whole_sweep_bytes_per_s", march_whole_bytes_per_s(&march));
            if (march.found.wrong > 0)
                return diagnose(run, &march);
        }
    } while (run_another_round(run));
    return 0;
}

const Check check_memory = {
    .name = "memory",
    .description = "Writes and reads back all free memory, with data that depends on the address",
    .params = params,
    .faults = COMMON_FAULTS | TAKES(FAULT_ALIAS) | TAKES(FAULT_SLOW),
    .intrusive = true,
    .lane = LANE_MEMORY,
    .rates = (const char *const[]){MARCH_RATE_NAME, NULL},
    .run = run_memory,
};
