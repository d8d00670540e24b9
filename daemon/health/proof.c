#include "daemon/health/proof.h"

#include "daemon/health/state.h"

// A fault that needs heat may come a little later the next time.
#define LEAST_REPLAY_S 60.0
#define REPLAY_FACTOR 2

// A passed test cannot end a hold, a repeat offender, a reading that is still bad or an Xid that needs a reset.
// Each of those has another ending.
static bool can_be_proven(const Finding *finding)
{
    return (ending_awaits_retest(finding->ending) || finding->ending == ENDS_AFTER_A_DAY) &&
           !streq(finding->action, "replace");
}

// A burn of two days that failed in its first minute need not take two days again.
static json_t *replay_of(const CheckRun *run)
{
    json_t *params = json_deep_copy(run->params);
    const double enough = MAX(LEAST_REPLAY_S, REPLAY_FACTOR * run->seconds);
    if (run->seconds > 0 && json_get_number(params, "duration_s") > enough)
        json_object_set_new(params, "duration_s", json_measure(enough));
    return json_pack("{ss so so*}", "name", run->check->name, "params", params, "seed",
                     run->has_seed ? json_decimal(run->seed) : NULL);
}

size_t proof_add_replays(const Health *health, json_t *checks)
{
    size_t gpus = 1;
    for (const Finding *finding = health->findings; finding; finding = finding->next) {
        for (const Retest *retest = finding->retests; retest && can_be_proven(finding); retest = retest->next) {
            AUTO_JSON replay = replay_of(&retest->run);
            if (!json_has_member(checks, replay))
                json_array_append(checks, replay);
            if (check_run_needs_company(&retest->run))
                gpus = MAX(gpus, retest->run.gpus);
        }
    }
    return gpus;
}

// A finding that was seen again after the job was made may need a run that the job did not replay.
static bool is_proven(const Health *health, const Finding *finding, const void *since)
{
    return can_be_proven(finding) && finding->seen_at < *(const Micros *)since;
}

size_t proof_clear(Health *health, Micros since)
{
    return findings_drop_each(health, is_proven, &since, "cleared");
}
