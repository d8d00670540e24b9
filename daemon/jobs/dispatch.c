#include "daemon/jobs/dispatch.h"

#include <stdlib.h>

#include "daemon/jobs/instance.h"
#include "daemon/jobs/step.h"
#include "daemon/jobs/team.h"
#include "daemon/loop/log.h"

#define STOP_GRACE SECOND
#define LONGEST_GRACE_S 120

struct Order {
    int64_t id;
    Task *task;
    size_t steps[MAX_CHECKS_IN_JOB], step_count, results;
    Micros stop_sent_at; // by loop_time
    // One of its steps has said that the driver may keep it silent until then.
    size_t silent_step;
    Micros silent_until;
};

// A drill's fault, or an emulated device's standing one.
static json_t *fault_for(const Task *task, size_t index)
{
    json_t *candidates[] = {task->job->request.inject, json_object_get(task->gpu->condition, "fault")};
    for (size_t i = 0; i < ARRAY_LENGTH(candidates); i++) {
        const Check *target = NULL;
        Fault fault;
        Error ignored;
        if (json_is_object(candidates[i]) &&
            fault_read("fault", candidates[i], &target, &fault, &ignored) == 0 &&
            target == task_check(task, index) && !(fault.once && task->steps[index].attempt != ATTEMPT_FIRST))
            return json_incref(candidates[i]);
    }
    return NULL;
}

static void append_run_message(Buffer *text, const Order *order, json_t *team)
{
    const Task *task = order->task;
    const JobRequest *request = &task->job->request;
    bool serial = false;
    for (size_t i = 0; i < order->step_count; i++)
        serial |= task->steps[order->steps[i]].attempt != ATTEMPT_FIRST;
    json_open_object(text,
                     json_pack("{ss sI so sb sb sb sO* sI so}", "type", "run", "task", (json_int_t)order->id,
                               "seed", json_decimal(request_seed_of(request, order->steps[0])), "share",
                               request->share, "tenant", !task->instance && gpu_has_tenant(task->gpu), "serial",
                               serial, "team", team, "rank", (json_int_t)task->seat.rank, "interface",
                               json_text(task->job->node->settings->collective_interface)));
    buffer_puts(text, "\"checks\":[");
    for (size_t i = 0; i < order->step_count; i++) {
        const PlannedCheck *planned = &request->plan[order->steps[i]];
        json_open_object(text, json_pack("{ss so*}", "name", planned->check->name, "inject",
                                         fault_for(task, order->steps[i])));
        buffer_puts(text, "\"params\":");
        buffer_puts(text, planned->params_text);
        buffer_puts(text, i + 1 < order->step_count ? "}," : "}]}\n");
    }
}

// Whether the runner is ready. It is started if need be; if that fails, the task's steps are skipped.
static bool make_ready(Task *task, RunnerKind kind)
{
    Runner *runners = task->target->runners, *runner = task->runner = &runners[kind];
    if (runner_is_ready(&runner->link))
        return true;
    task->gpu->runners[kind] = &runner->link;
    // In exclusive mode the resident runner must be gone first.
    const bool locked_out =
        kind == RUNNER_FRESH && gpu_is_exclusive(task->gpu) && runners[RUNNER_RESIDENT].link.child.pid;
    if (runners[RUNNER_RESIDENT].refusals + runners[RUNNER_FRESH].refusals != task->refusals_seen) {
        step_skip_pending(task, runner->last_start.reason, runner->last_start.why.text);
        loop_poke(runner->link.child.loop);
    } else if (!runner->link.child.pid && !locked_out) {
        // A caller need not wait out a back-off: the cause may have been mended.
        runner_link_start(&runner->link, task->gpu->emulated, task_uuid(task));
    }
    return false;
}

// Whether a step can go into the same order as the one that `first` is.
static bool shares_order(const JobRequest *request, size_t first, size_t step)
{
    const PlannedCheck *plan = request->plan;
    return plan[step].runner == RUNNER_RESIDENT && !plan[step].check->team && !plan[first].check->team &&
           request_seed_of(request, step) == request_seed_of(request, first);
}

static void give_order(Task *task, RunnerKind kind, json_t *team)
{
    const JobRequest *request = &task->job->request;
    const size_t first = task->step = task_next_step(task);
    Runner *runner = task->runner = &task->target->runners[kind];
    Order *order = task->order = xcalloc(1, sizeof *order);
    *order = (Order){++runner->last_order, task, .steps = {first}, .step_count = 1};
    for (size_t i = first + 1; i < request->count && shares_order(request, first, i); i++)
        if (!task->steps[i].result)
            order->steps[order->step_count++] = i;
    task_enter(task, TASK_RUNNING);
    Child *child = &runner->link.child;
    if (!runner->orders[0])
        child->heard_at = loop_time(child->loop);
    runner->orders[runner->orders[0] != NULL] = order;
    append_run_message(&child->channel.outgoing, order, team);
    child_flush(child);
}

void dispatch_next(Task *task)
{
    const size_t step = task_next_step(task);
    const RunnerKind kind = task->instance ? RUNNER_FRESH : task->job->request.plan[step].runner;
    if (!make_ready(task, kind))
        return;
    if (!task_check(task, step)->team) {
        give_order(task, kind, NULL);
        return;
    }
    Task *members[MAX_GPUS];
    const size_t count = team_gather(task->job, step, members);
    AUTO_JSON team = team_form(members, count, step);
    for (size_t rank = 0; rank < count; rank++)
        give_order(members[rank], kind, team);
}

// The first of its steps that has no result, or its last.
static size_t first_unfinished(const Order *order)
{
    size_t at = 0;
    while (at + 1 < order->step_count && order->task->steps[order->steps[at]].result)
        at++;
    return order->steps[at];
}

static void end_order(Runner *runner, size_t slot, Mishap mishap, const char *what)
{
    AUTO_FREE Order *order = runner->orders[slot];
    for (; slot < RUNNER_MAX_ORDERS; slot++)
        runner->orders[slot] = slot + 1 < RUNNER_MAX_ORDERS ? runner->orders[slot + 1] : NULL;
    Task *task = order->task;
    task->order = NULL;
    task->mishap = task->steps[task->step].result ? MISHAP_NONE : mishap;
    free(task->mishap_text);
    task->mishap_text = what ? xstrdup(what) : NULL;
    team_leave(task);
    loop_poke(runner->link.child.loop);
}

void dispatch_kill(Runner *runner)
{
    child_kill(&runner->link.child);
    while (runner->orders[0])
        end_order(runner, 0, MISHAP_NONE, NULL);
}

void dispatch_stop(Task *task)
{
    Order *order = task->order;
    Child *child = &task->runner->link.child;
    if (!order->stop_sent_at) {
        order->stop_sent_at = loop_time(child->loop);
        child_send(child, json_pack("{ss sI}", "type", "stop", "task", (json_int_t)order->id));
    } else if (loop_time(child->loop) - order->stop_sent_at > STOP_GRACE) {
        dispatch_kill(task->runner);
    }
}

static void allow_silence(Order *order, Child *child, size_t step, double grace_s)
{
    if (grace_s > 0 || step == order->silent_step) {
        order->silent_step = step;
        order->silent_until = child->heard_at + micros_from_seconds(MIN(MAX(grace_s, 0), LONGEST_GRACE_S));
    }
    child->heard_at = MAX(child->heard_at, order->silent_until);
}

// A "progress" or a "result". Only this order is blamed for a crash; its host or guest is simply given again.
static bool take_report(Runner *runner, size_t slot, bool is_result, json_t *message)
{
    Order *order = runner->orders[slot];
    Task *task = order->task;
    json_int_t position;
    json_t *entry;
    double fraction = 0, grace_s = 0;
    const char *crash = NULL;
    if (json_unpack(message, "{sI so s?F s?F s?s}", "check", &position, "result", &entry, "fraction", &fraction,
                    "grace_s", &grace_s, "crash", &crash) < 0 ||
        (size_t)position >= order->step_count)
        return false;
    const size_t step = order->steps[position];
    const bool final = is_result && !crash;
    Result *result = result_read(entry, task_check(task, step)->name);
    if (!result || task->steps[step].result ||
        (final && result->status <= CHECK_WARN && result->compared <= 0)) {
        result_replace(&result, NULL);
        return false;
    }
    if (task->instance)
        instance_temper(task, result);
    if (final) {
        order->results++;
        step_take_result(task, step, result);
        team_leave(task);
    } else {
        step_take_progress(task, step, result, fraction);
    }
    task->step = final ? first_unfinished(order) : step;
    allow_silence(order, &runner->link.child, step, grace_s);
    if (crash) {
        end_order(runner, slot, MISHAP_CRASH, crash);
        dispatch_kill(runner);
    }
    return true;
}

static bool on_message(void *owner, const char *type, const json_t *message)
{
    Runner *runner = owner;
    json_int_t id = 0;
    json_t *offer = NULL;
    json_unpack((json_t *)message, "{sI s?o}", "task", &id, "value", &offer);
    for (size_t slot = 0; slot < RUNNER_MAX_ORDERS && runner->orders[slot]; slot++) {
        const Order *order = runner->orders[slot];
        if (order->id != id)
            continue;
        if (streq(type, "progress") || streq(type, "result"))
            return take_report(runner, slot, streq(type, "result"), (json_t *)message);
        if (streq(type, "meet"))
            return offer && team_offer(order->task, offer);
        if (!streq(type, "done") || (!order->stop_sent_at && order->results < order->step_count))
            return false;
        end_order(runner, slot, MISHAP_NONE, NULL);
        return true;
    }
    return false;
}

static void on_failed(void *owner, Mishap mishap, const char *what)
{
    Runner *runner = owner;
    log_about(LOG_WARNING, NULL, runner->gpu->identity.uuid, "GPU %d: %s", runner->gpu->index, what);
    if (runner->orders[0])
        end_order(runner, 0, mishap, what);
    dispatch_kill(runner);
}

// Only the resident runner speaks for the GPU: a fresh one may be on a MIG instance, or find the GPU taken.
static void on_started(void *owner, const RunnerStart *start)
{
    Runner *runner = owner;
    runner->last_start = *start;
    runner->refusals += start->outcome != START_READY;
    if (runner->gpu->runners[RUNNER_RESIDENT] == &runner->link)
        gpu_take_runner_start(runner->gpu, start);
}

void dispatch_init(Runner *runner, Gpu *gpu)
{
    *runner = (Runner){.link = {on_started, on_message, on_failed, runner}, .gpu = gpu};
    runner_link_init(&runner->link, gpu->node->loop);
}
