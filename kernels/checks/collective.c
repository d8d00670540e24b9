// Runs NCCL's all-to-all, all-gather and all-reduce on the job's GPUs, alone or with those of other nodes, and
// verifies every word. Each GPU is one rank in a process of its own.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/field.h"
#include "kernels/collective/blame.h"
#include "kernels/collective/exchange.h"
#include "kernels/collective/member.h"
#include "kernels/collective/nccl.h"
#include "kernels/collective/root.h"
#include "kernels/device/kernel.h"
#include "kernels/framework/rate.h"

#define USUAL_BYTES (256 * MIB)
#define EMULATED_BYTES (64 * KIB)
// NCCL has been seen to take 55 s to start on eight GPUs.
#define START_S 60
// A rank is slow if its pairs take this many times as long as most ranks'. The slack is for small messages.
#define SLOW_FACTOR 2
#define SLACK_S 200e-6
#define EMULATED_SLACK_S 100
enum { LONGEST_ROOT = 300 };

static const Param params[] = {
    {"bytes", "Bytes in each GPU's output; 0 is 256 MiB", PARAM_INTEGER, 0, 0, 0x1p32},
    {"operations", "What to run", PARAM_SET, .choices = operation_names},
    DURATION_PARAM(0),
    {"timeout_s", "Seconds to wait for other nodes to join, for a silent rank, and for an operation",
     PARAM_NUMBER, 60, 0.1, 3600},
    {"nodes", "How many nodes take part, each with a job of its own", PARAM_INTEGER, 1, 1, MOST_NODES},
    {"node_rank", "Which of them this is, from 0", PARAM_INTEGER, 0, 0, MOST_NODES - 1},
    {"root", "Node 0, as HOST or HOST:PORT; the port is 9837 by default", PARAM_JSON},
    {0},
};

// By Operation.
static const char *const rates[] = {"all_to_all_bus_bytes_per_s",       "pair_bytes_per_s",
                                    "all_gather_bus_bytes_per_s",       "all_reduce_bus_bytes_per_s",
                                    "all_reduce_int32_bus_bytes_per_s", NULL};

typedef struct Collective {
    Run *run;
    Group group;
    Exchange exchange;
    json_t *id;                             // NCCL's
    double seconds[OPERATIONS][MOST_RANKS]; // each rank's best time in any round
    bool blamed[MOST_RANKS], anything_wrong;
    size_t blamed_count;
} Collective;

static int validate(const json_t *given, Error *error)
{
    const int64_t nodes = json_get_integer(given, "nodes");
    const char *root = NULL;
    TRY(check_at_most("node_rank", json_get_number(given, "node_rank"), (double)nodes - 1, error));
    TRY(field_text("root", json_object_get(given, "root"), LONGEST_ROOT, &root, error));
    if (nodes > 1 && !root)
        return error_set(error, -EINVAL, "with several nodes, root must name node 0, as HOST or HOST:PORT");
    return root ? root_check(root, error) : 0;
}

static int step(Collective *collective, const char *what, double extra_s, Work work, void *argument,
                json_t **all)
{
    return group_step(&collective->group, what, run_number(collective->run, "timeout_s") + extra_s, work,
                      argument, all);
}

static int make_id(void *argument, json_t *found, Error *error)
{
    json_t *id = NULL;
    if (((Collective *)argument)->group.rank == 0)
        TRY(nccl_make_id(&id, error));
    json_object_set_new(found, "id", id ? id : json_null());
    return 0;
}

static int start_rank(void *argument, json_t *found, Error *error)
{
    const Collective *collective = argument;
    return nccl_start(collective->run->device, collective->id, collective->group.rank, collective->group.size,
                      error);
}

static int start_nccl(Collective *collective)
{
    const Micros began = clock_now();
    AUTO_JSON ids = NULL;
    AUTO_JSON started = NULL;
    TRY(step(collective, "NCCL's start", START_S, make_id, collective, &ids));
    collective->id = json_incref(json_object_get(json_array_get(ids, 0), "id"));
    TRY(step(collective, "NCCL's start", START_S, start_rank, collective, &started));
    report_metric(&collective->run->report, "start_s", micros_to_seconds(clock_now() - began));
    return 0;
}

// Runs the exchange's operation on all ranks, and takes this rank's counts and evidence.
static int exchange_once(Collective *collective, json_t **all)
{
    Exchange *exchange = &collective->exchange;
    Report *report = &collective->run->report;
    TRY(step(collective, operation_names[exchange->operation], 0, exchange_work, exchange, all));
    report->expected += exchange->expected;
    report->compared += exchange->compared;
    if (exchange->planted)
        report_planted(report, json_incref(exchange->planted));
    JSON_EACH (evidence, exchange->evidence)
        report_evidence(report, json_incref(evidence));
    return 0;
}

static uint64_t count_wrong(const json_t *all)
{
    uint64_t wrong = 0;
    JSON_EACH (found, all)
        wrong += (uint64_t)json_get_integer(found, "wrong");
    return wrong;
}

// Once a rank is blamed, it explains the wrong values of the operations that follow.
static void judge_wrong(Collective *collective, const json_t *first, const json_t *replay)
{
    Run *run = collective->run;
    const Group *group = &collective->group;
    const char *operation = operation_names[collective->exchange.operation];
    const uint64_t own = (uint64_t)json_get_integer(json_array_get(first, group->rank), "wrong");
    const uint64_t wrong = own > 0 ? own : count_wrong(first);
    const char *values = wrong == 1 ? "value" : "values";
    collective->anything_wrong = true;
    if (collective->blamed_count == 0)
        collective->blamed_count =
            blame_ranks(first, replay, collective->exchange.operation <= OPERATION_PAIRS, collective->blamed);
    AUTO_FREE char *names = group_report(group, "wrong_from", collective->blamed);
    if (collective->blamed[group->rank])
        report_wrong(&run->report, wrong, "%" PRIu64 " wrong %s %s in %s, and again in a replay", wrong, values,
                     own > 0 ? "arrived" : "reached other GPUs from this one", operation);
    else if (own > 0 && collective->blamed_count > 0)
        run_skip(run, SKIP_EARLIER_FAILURE, "wrong values came from %s in %s", names, operation);
    else if (own > 0)
        report_doubt(&run->report, "%" PRIu64 " wrong %s in %s; %s", own, values, operation,
                     count_wrong(replay) == 0 ? "a replay was right"
                                              : "a replay was wrong too, but singled out no GPU");
}

// An operation with a wrong value on any rank is replayed with the same data. A drill's fault goes into the
// first operation; its delay also goes into the pairs, which say who is slow.
static int test_operation(Collective *collective, Operation operation, bool is_first)
{
    Run *run = collective->run;
    Exchange *exchange = &collective->exchange;
    exchange->operation = operation;
    exchange->seed = draw(run->seed, operation);
    exchange->plants = is_first && fault_in_data(run);
    exchange->delays = is_first || operation == OPERATION_PAIRS;
    AUTO_JSON first = NULL;
    AUTO_JSON replay = NULL;
    TRY(exchange_once(collective, &first));
    report_tested(&run->report, operation_names[operation]);
    JSON_EACH (found, first) {
        double *best = &collective->seconds[operation][found_at];
        *best = *best > 0 ? fmin(*best, json_get_number(found, "seconds")) : json_get_number(found, "seconds");
    }
    if (count_wrong(first) == 0)
        return 0;
    exchange->plants &= !run->fault.once;
    // If a rank drops out of the replay, the evidence so far is still in the result.
    TRY(exchange_once(collective, &replay));
    judge_wrong(collective, first, replay);
    return 0;
}

// Names the slow ranks, and returns the longest that a pair may take.
static double judge_pairs(const Collective *collective)
{
    const Group *group = &collective->group;
    const double *seconds = collective->seconds[OPERATION_PAIRS];
    double timed[MOST_RANKS];
    size_t count = 0;
    for (size_t rank = 0; rank < group->size; rank++)
        if (seconds[rank] > 0)
            timed[count++] = seconds[rank];
    const double longest = SLOW_FACTOR * median_of(timed, count) +
                           (collective->run->device->info.emulated ? EMULATED_SLACK_S : SLACK_S);
    bool slow[MOST_RANKS];
    for (size_t rank = 0; rank < group->size; rank++)
        slow[rank] = seconds[rank] > longest;
    free(group_report(group, "slow", slow));
    return longest;
}

// On one node the daemon judges the bus bandwidths; pairs there can have different paths, which p2p knows.
// Across nodes the bandwidths depend on the other nodes, so only this rank's pairs are judged.
static void report_speed(const Collective *collective, Operation operation)
{
    Run *run = collective->run;
    const Group *group = &collective->group;
    const bool pairs = operation == OPERATION_PAIRS;
    const double bytes = exchange_bus_bytes(&collective->exchange, operation),
                 seconds = collective->seconds[operation][group->rank];
    const double longest = pairs ? judge_pairs(collective) : bytes / LEAST_BYTES_PER_S + SLACK_S;
    AUTO_FREE char *method = xasprintf("nccl-%d-%zu-ranks", nccl_version(), group->size);
    if (seconds > 0 && pairs == group->spans_nodes)
        rate_report(run, rates[operation], (Rate){bytes, seconds, .method = method, .floor = bytes / longest});
    else if (seconds > 0)
        report_metric(&run->report, rates[operation], bytes / seconds);
}

static int tell_time_left(void *argument, json_t *found, Error *error)
{
    const Run *run = argument;
    json_object_set_new(found, "again", json_boolean(run_elapsed(run) < run_number(run, "duration_s")));
    return 0;
}

// The ranks must agree on whether there is another round, so rank 0's clock decides.
static int test_operations(Collective *collective)
{
    Run *run = collective->run;
    const unsigned chosen = run_set(run, "operations");
    for (bool again = true; again; run->seed = draw(run->seed, UINT32_MAX)) {
        for (unsigned operation = 0; operation < OPERATIONS; operation++) {
            if (!(chosen >> operation & 1))
                continue;
            TRY(test_operation(collective, operation, (int)operation == __builtin_ctz(chosen)));
            report_speed(collective, operation);
        }
        if (collective->anything_wrong || run_number(run, "duration_s") == 0)
            break;
        AUTO_JSON clocks = NULL;
        TRY(step(collective, "the end of a round", 0, tell_time_left, run, &clocks));
        again = json_get_flag(json_array_get(clocks, 0), "again");
        run->progress = fmin(run_elapsed(run) / run_number(run, "duration_s"), 1);
    }
    return 0;
}

static int check_can_run(Run *run)
{
    const bool spans_nodes = check_spans_nodes(run->params);
    if (!spans_nodes && run->team.size < 2)
        return run_skip(run, SKIP_UNSUPPORTED, "the job has only one GPU");
    if (spans_nodes && !(run->interface && *run->interface))
        return run_skip(run, SKIP_UNAVAILABLE, "the setting collective_interface names no interface");
    return 0;
}

static int join_and_test(Collective *collective)
{
    Run *run = collective->run;
    const uint64_t usual = run->device->info.emulated ? EMULATED_BYTES : USUAL_BYTES;
    const uint64_t bytes = run_integer(run, "bytes") ? run_integer(run, "bytes") : usual;
    AUTO_JSON terms = json_pack("{ss si sI}", "gpuvet's version", GPUVET_VERSION, "NCCL's version",
                                nccl_version(), "bytes", (json_int_t)bytes);
    json_object_update_missing(terms, (json_t *)run->params);
    json_object_del(terms, "node_rank");
    json_object_del(terms, "root");
    TRY(group_join(&collective->group, run, terms));
    report_metric(&run->report, "ranks", (double)collective->group.size);
    TRY(exchange_open(&collective->exchange, &collective->group, bytes));
    TRY(start_nccl(collective));
    return test_operations(collective);
}

static int run_collective(Run *run)
{
    // The process ends with the check, and a thread that is stuck in NCCL may hold on to this until then.
    static Collective collective;
    collective.run = run;
    TRY(check_can_run(run));
    TRY(run_wait(run));
    // The library is large and may be on a slow disk, and the root's name may need a slow name server.
    run->grace_s = START_S;
    run_checkpoint(run);
    run->grace_s = 0;
    TRY(nccl_load(run->device, check_spans_nodes(run->params) ? run->interface : "lo"));
    report_metric(&run->report, "nccl_version", nccl_version());
    report_detail(&run->report, "missing", json_array());
    report_detail(&run->report, "wrong_from", json_array());
    const int status = join_and_test(&collective);
    group_leave(&collective.group);
    return status;
}

const Check check_collective = {
    .name = "collective",
    .description = "Verifies and times NCCL's all-to-all, all-gather and all-reduce, on one node or several",
    .params = params,
    .faults = COMMON_FAULTS | TAKES(FAULT_SLOW),
    .intrusive = true,
    .team = true,
    .isolated = true,
    .rates = rates,
    .slow_share = 0.65,
    .validate = validate,
    .run = run_collective,
};
