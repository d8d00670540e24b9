#include "daemon/jobs/pace.h"

#include "daemon/jobs/speed.h"
#include "daemon/jobs/step.h"

// NOLINTBEGIN(bugprone-macro-parentheses): `rate` is a name
#define FOR_EACH_RATE(rate, task, step)                                                    \
    for (const JudgedRate *rate = (task)->steps[step].result->rates, *rate##_first = rate; \
         rate && rate < rate##_first + judged_count(task, step); rate++)
// NOLINTEND(bugprone-macro-parentheses)

static size_t judged_count(const Task *task, size_t step)
{
    const Result *result = task->steps[step].result;
    return task->job->request.share || task->instance || result->status > CHECK_WARN ? 0 : result->rate_count;
}

static json_t *sibling_rates(const Task *task, size_t step, const char *name)
{
    json_t *values = json_array();
    FOR_EACH_TASK (other, task->job)
        FOR_EACH_RATE (rate, other, step)
            if (other != task && streq(rate->name, name) &&
                streq(other->gpu->identity.name, task->gpu->identity.name))
                json_array_append_new(values, json_real(rate->value));
    return values;
}

// An emulated device's rates are the host's, and compare with nothing. Only those with a clock are modelled.
static Severity judge_rate(const Task *task, size_t step, const JudgedRate *rate, const Sample *after,
                           char **message)
{
    const PlannedCheck *planned = &task->job->request.plan[step];
    const bool comparable = !task->gpu->emulated || rate->clock_share > 0;
    AUTO_FREE char *floor_key = xasprintf("%s.%s", planned->check->name, rate->name);
    AUTO_FREE char *history_key = speed_history_key(planned->check->name, planned->params, rate);
    AUTO_JSON siblings = comparable ? sibling_rates(task, step, rate->name) : NULL;
    SpeedSample sample = {
        .rate = *rate,
        .site_floor = json_get_number(task->job->node->settings->floors, floor_key),
        .slow_share = planned->check->slow_share,
        .siblings = siblings,
        .history = comparable ? json_object_get(task->gpu->rate_history, history_key) : NULL,
        .before = &task->counters_before,
        .after = after,
    };
    const json_t *warning_floor = json_object_get(task->job->node->settings->warning_floors, floor_key);
    if (warning_floor)
        sample.rate.floor = json_number_value(warning_floor);
    return speed_judge(&sample, message);
}

// That the task's other checks reached the power limit excuses nothing. Only the readings from before the task
// count here, and a check that is timed again has readings of its own.
static bool is_suspect(const Task *task, size_t step)
{
    FOR_EACH_RATE (rate, task, step) {
        AUTO_FREE char *message = NULL;
        if (judge_rate(task, step, rate, &task->counters_before, &message) != SEVERITY_NONE)
            return true;
    }
    return false;
}

// Alone, a check of several GPUs would measure something else.
static bool can_be_timed_again(const PlannedCheck *planned)
{
    return planned->runner == RUNNER_RESIDENT && !planned->check->team;
}

// A check that ran for a time has measured over and over already.
static bool is_confirmed(const Task *task, size_t step)
{
    const PlannedCheck *planned = &task->job->request.plan[step];
    return task->steps[step].attempt == ATTEMPT_TIMED_AGAIN || planned->duration_s > 0;
}

// All are judged before any result is set aside, since each is the others' yardstick.
static bool queue_suspects(Job *job)
{
    bool any = false;
    FOR_EACH_TASK (task, job) {
        for (size_t i = 0; i < job->request.count && !task->claim->alone && !task->stop.message; i++)
            if (!is_confirmed(task, i) && can_be_timed_again(&job->request.plan[i]) && is_suspect(task, i))
                task->steps[i].slow = task->steps[i].result;
    }
    FOR_EACH_TASK (task, job) {
        for (Step *step = task->steps; step < task->steps + job->request.count; step++)
            if (step->slow)
                step->result = NULL, step->attempt = ATTEMPT_TIMED_AGAIN, any = true;
        if (task_next_step(task) == job->request.count)
            continue;
        task->claim->alone = true;
        task_enter(task, TASK_WAITING);
        scheduler_add(task->claim);
    }
    return any;
}

static void remember_rates(const Task *task, size_t step)
{
    const PlannedCheck *planned = &task->job->request.plan[step];
    FOR_EACH_RATE (rate, task, step) {
        AUTO_FREE char *key = speed_history_key(planned->check->name, planned->params, rate);
        speed_remember(task->gpu->rate_history, key, rate->value);
        task->gpu->unsaved = true;
    }
}

static void publish_rates(const Task *task, size_t step)
{
    json_t *rates = json_object();
    FOR_EACH_RATE (rate, task, step)
        json_object_set_new(rates, rate->name, json_real(rate->value));
    json_replace(&record_last_run(&task->gpu->record, task_check(task, step))->rates, rates);
}

// Tells health of each rate, and returns the worst with its sentence.
static Severity judge_step(const Task *task, size_t step, char **worst_message)
{
    const bool real = step_counts_for_health(task, step);
    const CheckRun run = step_run(task, step);
    Severity worst = SEVERITY_NONE;
    FOR_EACH_RATE (rate, task, step) {
        AUTO_FREE char *message = NULL;
        const Severity severity = judge_rate(task, step, rate, &task->gpu->sensor.sample, &message);
        if (severity == SEVERITY_NONE) {
            if (real && !gpu_is_hung(task->gpu))
                health_rate_passed(task->gpu->health, &run, rate->name);
            continue;
        }
        if (real && is_confirmed(task, step))
            health_run_failed(task->gpu->health, moment_now(), &run,
                              severity == SEVERITY_FAIL ? "too_slow" : "slow", rate->name, message);
        if (severity > worst) {
            worst = severity;
            free_indirect(worst_message);
            *worst_message = xstrdup(message);
        }
    }
    if (real && judged_count(task, step) && !task->job->request.plan[step].ad_hoc)
        publish_rates(task, step);
    if (real && worst == SEVERITY_NONE)
        remember_rates(task, step);
    return worst;
}

// One slow timing proves nothing against a GPU, but it has not earned a pass either.
static void mark_slow(Task *task, size_t step, Severity severity, const char *message)
{
    const bool confirmed = is_confirmed(task, step);
    AUTO_FREE char *text = xasprintf("slow: %s%s", message, confirmed ? "" : "; it could not be timed again");
    if (severity == SEVERITY_FAIL && !confirmed)
        result_change(task->steps[step].result, CHECK_SKIPPED,
                      task->stop.message ? task->stop.reason : SKIP_UNAVAILABLE, text);
    else
        step_downgrade(task, step, severity == SEVERITY_FAIL ? CHECK_FAIL : CHECK_WARN, text);
}

bool pace_judge(Job *job)
{
    if (queue_suspects(job))
        return false;
    // All of a check's GPUs are judged before any result changes, since each is the others' yardstick.
    for (size_t step = 0; step < job->request.count; step++) {
        Severity severities[MAX_GPUS];
        char *messages[MAX_GPUS] = {0};
        for (size_t i = 0; i < job->task_count; i++)
            severities[i] = judge_step(&job->tasks[i], step, &messages[i]);
        for (size_t i = 0; i < job->task_count; i++) {
            if (severities[i] != SEVERITY_NONE)
                mark_slow(&job->tasks[i], step, severities[i], messages[i]);
            free_indirect(&messages[i]);
        }
    }
    return true;
}
