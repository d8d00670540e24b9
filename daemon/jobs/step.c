#include "daemon/jobs/step.h"

bool step_counts_for_health(const Task *task, size_t index)
{
    return !task->job->request.inject && !task->job->request.plan[index].is_foreign;
}

static void publish(Task *task, size_t index)
{
    const Result *result = task->steps[index].result;
    job_touch(task->job, UNSAVED_PROGRESS);
    if (!step_counts_for_health(task, index) || result->status == CHECK_SKIPPED)
        return;
    LastRun *last = record_last_run(&task->gpu->record, task_check(task, index));
    *last = (LastRun){clock_now(), result->duration_ms / 1e3, result->status == CHECK_FAIL, last->rates};
    task->gpu->unsaved |= task->job->policy->has_caller && task->job->request.intrusive;
}

// Moves the result out of `from`, which may be one of the step's own.
static void end_step(Task *task, size_t index, Result **from)
{
    Step *step = &task->steps[index];
    step->result = *from;
    *from = NULL;
    result_replace(&step->partial, NULL);
    result_replace(&step->slow, NULL);
    publish(task, index);
}

void step_downgrade(Task *task, size_t index, CheckStatus status, const char *message)
{
    result_change(task->steps[index].result, status, SKIP_NONE, message);
    job_touch(task->job, status == CHECK_FAIL ? UNSAVED_FAILURE : UNSAVED_PROGRESS);
    publish(task, index);
}

// It keeps what the check had measured; and if that had found a wrong value, it is that failure.
void step_skip(Task *task, size_t index, SkipReason reason, const char *message)
{
    Step *step = &task->steps[index];
    if (step->slow && !result_is(step->partial, CHECK_FAIL)) {
        step->attempt = ATTEMPT_FIRST;
        end_step(task, index, &step->slow);
        return;
    }
    if (!step->partial)
        step->partial = result_skipped(task_check(task, index)->name, reason, message);
    else if (step->partial->status != CHECK_FAIL)
        result_change(step->partial, CHECK_SKIPPED, reason, message);
    end_step(task, index, &step->partial);
}

void step_skip_pending(Task *task, SkipReason reason, const char *message)
{
    for (size_t i = 0; i < task->job->request.count; i++)
        if (!task->steps[i].result)
            step_skip(task, i, reason, message);
}

CheckRun step_run(const Task *task, size_t index)
{
    const Job *job = task->job;
    const bool partial =
        job->request.share || task->instance; // so it cannot answer for a run on all of the GPU
    const Result *latest = task->steps[index].result ? task->steps[index].result : task->steps[index].partial;
    return (CheckRun){task_check(task, index),
                      job->request.plan[index].params,
                      job->id,
                      partial,
                      task->steps[index].team_size ? task->steps[index].team_size : job->task_count,
                      true,
                      request_seed_of(&job->request, index),
                      latest ? latest->duration_ms / 1e3 : 0};
}

static void raise_for_run(Task *task, size_t index, const CheckRun *run, const char *code, const char *message)
{
    if (task->job->request.plan[index].is_foreign || run->check == task->job->request.drilled)
        return;
    health_run_failed(task->gpu->health, moment_now(), run, code, NULL, message ? message : "a wrong result");
    task->gpu->unsaved = true; // for its count
}

void step_raise(Task *task, size_t index, const char *code, const char *message)
{
    const CheckRun run = step_run(task, index);
    raise_for_run(task, index, &run, code, message);
}

// Where checks overlap, a drill's crash or hang can show in any of them.
static void raise_for_mishap(Task *task, size_t index, const char *code, const char *message)
{
    if (!request_ends_runner(&task->job->request))
        step_raise(task, index, code, message);
}

// Any verified work is evidence, and a wrong value is latched the moment it is seen.
static void take_evidence(Task *task, size_t index, const Result *result)
{
    const Result *before = task->steps[index].partial;
    if (result->status == CHECK_FAIL && !result_is(before, CHECK_FAIL)) {
        job_touch(task->job, UNSAVED_FAILURE);
        CheckRun run = step_run(task, index);
        run.seconds = result->duration_ms / 1e3;
        raise_for_run(task, index, &run, "wrong_result", result->message);
    }
    if (result->status != CHECK_SKIPPED && result->compared > (before ? before->compared : 0) &&
        step_counts_for_health(task, index)) {
        task->gpu->worked_at = clock_now();
        task->gpu->checked_wall = clock_wall();
    }
}

void step_take_progress(Task *task, size_t index, Result *partial, double fraction)
{
    Step *step = &task->steps[index];
    take_evidence(task, index, partial);
    step->fraction = fraction;
    if (task_check(task, index)->together && partial->compared > 0)
        series_offer(&step->series, partial->duration_ms / 1e3, partial->metrics,
                     sensor_fresh_readings(task->gpu));
    result_replace(&step->partial, partial);
    job_touch(task->job, UNSAVED_PROGRESS);
}

static void take_skip(Task *task, size_t index, Result *result)
{
    Step *step = &task->steps[index];
    const bool has_failed = result_is(step->partial, CHECK_FAIL);
    // Another GPU dropped out. That one gets a second try, for which it needs its team.
    if (result->reason == SKIP_EARLIER_FAILURE && step->team_size && step->attempt == ATTEMPT_FIRST &&
        !has_failed && !task->job->request.plan[index].is_foreign) {
        step->attempt = ATTEMPT_AFTER_LOSS;
        result_replace(&step->partial, NULL);
        result_replace(&result, NULL);
        return;
    }
    Stop why = result->reason == SKIP_CANCELLED && task->stop.message ? task->stop
                                                                      : (Stop){result->reason, result->message};
    AUTO_FREE char *message = NULL;
    if (step->first_mishap && !task->stop.message) { // a retry that could not run makes up for nothing
        message = xasprintf("%s; in the retry, %s", step->first_mishap, why.message);
        why = (Stop){why.reason == SKIP_UNSUPPORTED ? SKIP_UNAVAILABLE : why.reason, message};
    }
    if (!has_failed)
        result_replace(&step->partial, result);
    step_skip(task, index, why.reason, why.message);
    if (has_failed)
        result_replace(&result, NULL);
}

void step_take_result(Task *task, size_t index, Result *result)
{
    Step *step = &task->steps[index];
    if (result->status == CHECK_SKIPPED) {
        take_skip(task, index, result);
        return;
    }
    take_evidence(task, index, result);
    end_step(task, index, &result);
    if (step->result->status == CHECK_FAIL)
        return;
    if (step->result->status == CHECK_WARN && step->result->reason != SKIP_NOT_INSTALLED)
        step_raise(task, index, "unstable", step->result->message);
    const CheckRun run = step_run(task, index);
    // A GPU whose driver still hangs for one of our processes has not answered yet.
    if (step->result->status == CHECK_PASS && step_counts_for_health(task, index) && !gpu_is_hung(task->gpu))
        health_run_passed(task->gpu->health, &run);
    if (!step->first_mishap)
        return;
    AUTO_FREE char *message = xasprintf("%s; it passed in a fresh runner", step->first_mishap);
    step_downgrade(task, index, CHECK_WARN, message);
    if (step->attempt == ATTEMPT_AFTER_FAULT)
        raise_for_mishap(task, index, "unstable", message);
}

static const char *code_of(Mishap mishap)
{
    return mishap == MISHAP_HANG ? "hang" : "crash";
}

static void fail_for_good(Task *task, size_t index, const char *message)
{
    result_replace(&task->steps[index].slow, NULL);
    step_skip(task, index, SKIP_UNAVAILABLE, message);
    step_downgrade(task, index, CHECK_FAIL, message);
    raise_for_mishap(task, index, code_of(task->mishap), message);
    AUTO_FREE char *cause = xasprintf("%s failed", task_check(task, index)->name);
    step_skip_pending(task, SKIP_EARLIER_FAILURE, cause);
}

// A crash or a hang on a MIG instance, or on several GPUs of a team, may well be our own fault.
static bool singles_out_the_gpu(const Task *task, size_t index)
{
    size_t faulted = 0;
    FOR_EACH_TASK (other, task->job)
        faulted += other->steps[index].team_size && other->steps[index].attempt == ATTEMPT_AFTER_FAULT;
    return !task->instance && (faulted <= 1 || request_ends_runner(&task->job->request));
}

void step_take_mishap(Task *task, const char *tenant)
{
    static const char *const words[] = {
        [MISHAP_CRASH] = "it crashed", [MISHAP_HANG] = "it hung", [MISHAP_LOST] = "it was cut off"};
    const size_t index = task->step;
    Step *step = &task->steps[index];
    const bool by_gpu = task->mishap != MISHAP_LOST;
    const bool again = by_gpu && step->attempt == ATTEMPT_AFTER_FAULT;
    AUTO_FREE char *what = xasprintf("%s%s: %s", words[task->mishap], again ? " twice" : "", task->mishap_text);

    if (result_is(step->partial, CHECK_FAIL) || task->job->request.plan[index].is_foreign) {
        step_skip(task, index, task->mishap == MISHAP_HANG ? SKIP_TIMEOUT : SKIP_UNAVAILABLE, what);
        if (by_gpu && result_is(step->result, CHECK_SKIPPED))
            step->result->mishap = code_of(task->mishap);
    } else if (tenant && by_gpu) {
        AUTO_FREE char *message = xasprintf("%s, while %s was on the GPU", what, tenant);
        AUTO_FREE char *nameless = xasprintf("%s, while another process was on the GPU", what);
        step_skip_pending(task, SKIP_BUSY, message);
        raise_for_mishap(task, index, "unstable", nameless);
    } else if (again && !singles_out_the_gpu(task, index)) {
        step_skip_pending(task, SKIP_UNAVAILABLE, what);
        raise_for_mishap(task, index, "unstable", what);
    } else if (again) {
        fail_for_good(task, index, what);
    } else if (step->first_mishap) {
        step_skip_pending(task, SKIP_UNAVAILABLE, what);
    } else {
        step->attempt = by_gpu ? ATTEMPT_AFTER_FAULT : ATTEMPT_AFTER_LOSS;
        step->first_mishap = xstrdup(what);
        result_replace(&step->partial, NULL);
    }
}
