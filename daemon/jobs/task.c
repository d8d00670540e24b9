#include "daemon/jobs/task.h"

#include "daemon/jobs/dispatch.h"
#include "daemon/jobs/instance.h"
#include "daemon/jobs/step.h"

#define LOOK_AGAIN_AFTER (20 * MILLISECOND)
// How long the reply to a stopped job waits for a killed runner to give its memory back.
#define EXIT_PATIENCE SECOND
// A drill's Xid may arrive after the drill has ended.
#define XID_LAG (3 * SECOND)
// Clocks and the link are up to speed by then.
#define WARM_UP (200 * MILLISECOND)
// The driver goes on naming the power limit for some 300 ms after a load, which would excuse a low clock.
#define REST_BEFORE_TIMING_AGAIN (500 * MILLISECOND)

static Micros time_in_state(const Task *task)
{
    return loop_time(task->job->node->loop) - task->state_since;
}

Use task_use(const Task *task)
{
    if (!task || task->claim->state != CLAIM_INTRUDING)
        return task && task->job->policy->has_caller ? USE_LIGHT : USE_NONE;
    if (task->state != TASK_RUNNING || time_in_state(task) <= WARM_UP)
        return USE_INTRUSIVE;
    return task->job->request.timed ? USE_LOADED : USE_FULLY_LOADED;
}

static const Child *resident(const Task *task)
{
    return &task->target->runners[RUNNER_RESIDENT].link.child;
}

// Asks the sensor once, and says how that stands. A sensor that is slow to answer counts as none.
static Answer ask(Task *task, const char *scope, Micros patience)
{
    const Micros now = loop_time(task->job->node->loop);
    if (!task->ticket) {
        task->ticket = sensor_ask(task->gpu, scope);
        task->asked_at = now;
    }
    const Answer answer = sensor_answer(task->gpu, task->ticket);
    return answer == ANSWER_PENDING && now - task->asked_at > patience ? ANSWER_NEVER : answer;
}

// A job that sends data between GPUs also needs their NVLinks, and the error counters of those.
static const char *counters_scope(const Task *task)
{
    for (size_t i = 0; i < task->job->request.count; i++)
        if (task_check(task, i)->team && !task->instance)
            return "links";
    return "counters";
}

static bool lacks_an_instance(const Task *task)
{
    return gpu_is_in_mig_mode(task->gpu) && !task->instance;
}

// Skips all that is left when nothing can run.
static bool is_blocked(Task *task)
{
    const Gpu *gpu = task->gpu;
    if (task->stop.message)
        step_skip_pending(task, task->stop.reason, task->stop.message);
    else if (gpu->released_until)
        step_skip_pending(task, SKIP_RELEASED, "the GPU is released; resume it first");
    else if (!gpu_is_attached(gpu))
        step_skip_pending(task, SKIP_UNAVAILABLE, "the GPU is missing");
    else if (task->instance && instance_obstacle(task))
        step_skip_pending(task, SKIP_UNAVAILABLE, instance_obstacle(task));
    else if (lacks_an_instance(task))
        step_skip_pending(task, SKIP_UNSUPPORTED, "the GPU is in MIG mode, and no instance of it was known");
    else if (child_dying_for(resident(task)) > gpu->node->settings->hang_timeout)
        step_skip_pending(task, SKIP_UNAVAILABLE, "the GPU's last runner is stuck in the driver");
    return task_next_step(task) == task->job->request.count;
}

static void skip_intrusive(Task *task, SkipReason reason, const char *message)
{
    for (size_t i = 0; i < task->job->request.count; i++)
        if (task->job->request.plan[i].intrusive && !task->steps[i].result)
            step_skip(task, i, reason, message);
}

static void call_off(Task *probe)
{
    job_stop(probe->job, JOB_CANCELLED, SKIP_CANCELLED, "the GPU is not probed at present");
}

// A probe on a context that we hold costs a tenant next to nothing, and needs no look. All else looks first.
static void screen(Task *task)
{
    Gpu *gpu = task->gpu;
    const JobRequest *request = &task->job->request;
    const Settings *settings = gpu->node->settings;
    if (task->claim->alone && !task->stop.message && !gpu->emulated &&
        time_in_state(task) < REST_BEFORE_TIMING_AGAIN)
        return;
    if (is_blocked(task) || (!request->intrusive && !task->instance && resident(task)->open)) {
        task_enter(task, TASK_READY);
        return;
    }
    const Answer answer = ask(task, request->intrusive ? counters_scope(task) : "tenants",
                              gpu->sensor.read_at ? settings->hang_timeout : settings->driver_timeout);
    if (answer == ANSWER_PENDING)
        return;
    const bool tenant = answer == ANSWER_GIVEN && task_tenant(task);
    const bool exclusive = task->instance || gpu_is_exclusive(gpu);
    const bool in_the_way = tenant && (exclusive || (request->intrusive && !request->share));
    // An epilog's tenant is on its way out.
    if (in_the_way && task->job->policy->has_caller && !lacks_an_instance(task) &&
        time_in_state(task) < settings->tenant_wait) {
        if (loop_time(gpu->node->loop) - task->asked_at > LOOK_AGAIN_AFTER)
            task->ticket = 0;
        return;
    }
    const bool could_share = !exclusive && !request->clear_on_pass && !task->job->policy->for_tenant;
    AUTO_FREE char *busy = tenant ? xasprintf("%s is using the GPU%s", task_tenant(task),
                                              could_share ? "; to test beside it, use share (--share)" : "")
                                  : NULL;
    if (!task->job->policy->has_caller && (answer == ANSWER_NEVER || gpu_why_unprobed(gpu)))
        call_off(task);
    else if (lacks_an_instance(task))
        is_blocked(task);
    else if (answer == ANSWER_NEVER && task->instance)
        step_skip_pending(task, SKIP_UNAVAILABLE,
                          "the sensor cannot say whether the MIG instance has a tenant");
    else if (in_the_way && exclusive)
        step_skip_pending(task, SKIP_BUSY, busy);
    else if (in_the_way)
        skip_intrusive(task, SKIP_BUSY, busy);
    else if (answer == ANSWER_NEVER)
        skip_intrusive(task, SKIP_UNAVAILABLE,
                       *gpu->sensor.trouble.text ? gpu->sensor.trouble.text
                                                 : "the sensor cannot say whether the GPU has a tenant");
    else if (request->intrusive)
        task->claim->state = CLAIM_INTRUDING;
    task->counters_before = gpu->sensor.sample;
    task->counters_at = clock_now();
    task_enter(task, TASK_READY);
}

static void give_way(Task *task)
{
    AUTO_FREE char *message = xasprintf("gave way to %s", task_tenant(task));
    task_stop(task, SKIP_BUSY, message);
}

static void proceed(Task *task)
{
    if (task->instance && task_tenant(task) && task_next_step(task) < task->job->request.count)
        give_way(task);
    if (!task->job->policy->has_caller && gpu_why_unprobed(task->gpu) &&
        task_next_step(task) < task->job->request.count)
        call_off(task);
    if (!is_blocked(task))
        dispatch_next(task);
    else // a fresh runner that was started for it has to go
        task_enter(task, task->runner == &task->target->runners[RUNNER_FRESH] ? TASK_AFTERMATH : TASK_CLOSING);
}

static void watch_load(Task *task)
{
    const Gpu *gpu = task->gpu;
    const Sample *sample = sensor_fresh_readings(gpu);
    const double limit = sample ? sample->slowdown_temperature_celsius.value : 0;
    const bool intruding = task->claim->state == CLAIM_INTRUDING && !task->job->request.share;
    if (task->instance ? task_tenant(task) != NULL : intruding && gpu_has_tenant(gpu)) {
        give_way(task);
    } else if (task_use(task) == USE_LOADED && sample && limit > 0 &&
               sample->temperature_celsius.value >= limit) {
        AUTO_FREE char *message = xasprintf("stopped at the GPU's slowdown temperature of %g C", limit);
        if (!task->stop.message)
            step_raise(task, task->step, "overheated", message);
        task_stop(task, SKIP_UNAVAILABLE, message);
    }
}

static void supervise(Task *task)
{
    if (request_ends_runner(&task->job->request) || task_check(task, task->step)->untrusted)
        task->gpu->drilled_until = clock_now() + XID_LAG;
    if (!task->order) {
        task_enter(task, TASK_AFTERMATH);
        return;
    }
    watch_load(task);
    if (task->stop.message)
        dispatch_stop(task);
}

static void recover(Task *task)
{
    const Settings *settings = task->gpu->node->settings;
    Runner *runner = task->runner;
    if (runner == &task->target->runners[RUNNER_FRESH])
        dispatch_kill(runner);
    // Until the process is gone its memory is taken, and in a container it looks like a tenant.
    const Child *child = runner ? &runner->link.child : NULL;
    const bool lingering = child && child->pid && (!child->open || child != resident(task));
    if (lingering && time_in_state(task) < (task->stop.message ? EXIT_PATIENCE : settings->hang_timeout))
        return;
    // A check that ran beside the one that ended the runner is tried again, but no retry undoes a wrong value.
    for (size_t i = 0; i < task->job->request.count; i++)
        if (result_is(task->steps[i].partial, CHECK_FAIL) && (i != task->step || task->mishap == MISHAP_NONE))
            step_skip(task, i, SKIP_UNAVAILABLE, "its runner ended");
    if (task->mishap != MISHAP_NONE) {
        const Answer answer = ask(task, "tenants", SECOND);
        if (answer == ANSWER_PENDING)
            return;
        step_take_mishap(task, answer == ANSWER_GIVEN ? task_tenant(task) : NULL);
        task->mishap = MISHAP_NONE;
    }
    task->runner = NULL;
    task_enter(task, TASK_READY);
}

// ECC hides what it corrects from any comparison, so the counters are part of the verdict.
static void judge_counters(Task *task, bool answered)
{
    const Sample *before = &task->counters_before, *after = &task->gpu->sensor.sample;
    AUTO_FREE char *message = NULL;
    Severity severity = SEVERITY_UNKNOWN;
    if (answered && after->ecc_uncorrected_errors.known >= before->ecc_uncorrected_errors.known)
        severity = health_compare_counters(before, after, micros_to_seconds(clock_now() - task->counters_at),
                                           &message);
    else
        message =
            xstrdup("the ECC counters could not be read after the checks, so errors may have gone unseen");
    if (severity == SEVERITY_NONE)
        return;
    objections_add(&task->objections, severity, "error_counters", message,
                   json_pack("{ss ss so}", "code", "error_counters", "severity", severity_names[severity],
                             "message", json_text(message)));
    job_touch(task->job, severity == SEVERITY_FAIL ? UNSAVED_FAILURE : UNSAVED_PROGRESS);
}

static void close_out(Task *task)
{
    const bool is_giving_way = task->stop.message && task->job->policy->is_filler;
    if (task->claim->state == CLAIM_INTRUDING && !is_giving_way) {
        const Answer answer = ask(task, counters_scope(task),
                                  task->stop.message ? EXIT_PATIENCE : task->gpu->node->settings->hang_timeout);
        if (answer == ANSWER_PENDING)
            return;
        judge_counters(task, answer == ANSWER_GIVEN);
    }
    scheduler_remove(task->claim);
    task_enter(task, TASK_DONE);
    loop_poke(task->job->node->loop);
}

// A stopped task leaves the queue without having had its GPU.
static void wait_for_turn(Task *task)
{
    Job *job = task->job;
    if (task->claim->state == CLAIM_WAITING && task->stop.message) {
        step_skip_pending(task, task->stop.reason, task->stop.message);
        task_enter(task, TASK_CLOSING);
    }
    if (task->claim->state != CLAIM_RUNNING)
        return;
    task_enter(task, TASK_SCREENING);
    if (job->state != JOB_QUEUED)
        return;
    job->state = JOB_RUNNING;
    job->started = clock_now();
    job->started_wall = clock_wall();
    job->save_due = 0;
    job_touch(job, UNSAVED_PROGRESS);
    loop_poke(job->node->loop);
}

void task_advance(Task *task)
{
    static void (*const handlers[])(Task *) = {
        [TASK_WAITING] = wait_for_turn, [TASK_SCREENING] = screen,  [TASK_READY] = proceed,
        [TASK_RUNNING] = supervise,     [TASK_AFTERMATH] = recover, [TASK_CLOSING] = close_out,
    };
    if (task->claim->displaced_by) {
        AUTO_FREE char *message =
            xasprintf("stopped for job %s", ((const Task *)task->claim->displaced_by->owner)->job->id);
        task_stop(task, SKIP_CANCELLED, message); // the job goes on with its other GPUs
        task->job->displaced = true;
        task->claim->displaced_by = NULL;
    }
    const TaskState first = task->state;
    for (TaskState before = TASK_DONE; task->state != before && task->state != TASK_DONE;) {
        before = task->state;
        handlers[before](task);
    }
    if (task->state != first && task->job->booking.together)
        loop_poke(task->job->node->loop); // a sibling may be waiting for just this
}
