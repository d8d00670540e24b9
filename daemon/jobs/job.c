#include "daemon/jobs/job.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/jobs/instance.h"

const char *const job_state_names[] = {"queued", "running", "done", "cancelled", "interrupted", NULL};
const char *const verdict_names[] = {"pass", "warn", "inconclusive", "fail", NULL};

// A tenant's gate stops a burn on its GPU, so it must have the time to be worth that.
#define SHORTEST_TENANT_TIMEOUT (10 * SECOND)
#define LONGEST_TENANT_TIMEOUT (120 * SECOND)

static const Policy policies[] = {
    {ORIGIN_REQUEST, NULL, .has_caller = true, .failure_shelf = SHELF_FAILURES},
    {ORIGIN_DRILL, "drill", .has_caller = true},
    // A broken GPU fails its probe every minute, which must not push other failures out of the history.
    {ORIGIN_PERIODIC, "periodic"},
    {ORIGIN_PATROL, "patrol", .failure_shelf = SHELF_FAILURES, .is_filler = true},
    {ORIGIN_PREFLIGHT, "preflight", .has_caller = true, .for_tenant = true, SHELF_TENANTS, SHELF_TENANTS},
};

Job *job_new(Node *node, JobRequest *request, Origin origin)
{
    const Policy *policy = &policies[request->inject ? ORIGIN_DRILL : origin];
    if (policy->for_tenant) {
        request->priority = MIN(request->priority, PRIORITY_NORMAL);
        request->timeout = MIN(MAX(request->timeout, SHORTEST_TENANT_TIMEOUT), LONGEST_TENANT_TIMEOUT);
    }
    Job *job = xcalloc(1, sizeof *job);
    *job = (Job){.references = 1,
                 .node = node,
                 .request = *request,
                 .policy = policy,
                 .booking = {.priority = request->priority,
                             .for_tenant = policy->for_tenant,
                             .intrusive = request->intrusive,
                             .together = request->together,
                             .is_own = !policy->has_caller,
                             .yields = policy->is_filler,
                             // A guest shares its host's runner, so a drill that ends the runner must wait.
                             .may_be_guest = !request_ends_runner(request)},
                 .end_state = JOB_RUNNING,
                 .created_wall = clock_wall(),
                 .deadline = clock_now() + request->timeout};
    *request = (JobRequest){0};
    sd_id128_t id = SD_ID128_NULL;
    sd_id128_randomize(&id);
    snprintf(job->id, sizeof job->id, SD_ID128_UUID_FORMAT_STR, SD_ID128_FORMAT_VAL(id));
    return job;
}

void job_place(Job *job, const Places *places)
{
    const size_t count = places->count;
    size_t whole_gpus = 0;
    for (size_t i = 0; i < count; i++)
        whole_gpus += !places->list[i].instance;
    if (whole_gpus < 2)
        request_fit_to_one_gpu(&job->request);
    job->task_count = job->booking.count = count;
    job->tasks = xcalloc(count, sizeof *job->tasks);
    job->booking.claims = xcalloc(count, sizeof(Claim));
    for (size_t i = 0; i < count; i++) {
        Target *target = places->list[i].target;
        job->booking.claims[i] =
            (Claim){.booking = &job->booking, .queue = &target->queue, .owner = &job->tasks[i]};
        job->tasks[i] = (Task){.job = job,
                               .target = target,
                               .gpu = target->gpu,
                               .claim = &job->booking.claims[i],
                               .index = target->gpu->index,
                               .device = gpu_reference(target->gpu),
                               .steps = xcalloc(job->request.count, sizeof(Step))};
        if (places->list[i].instance)
            instance_adopt(&job->tasks[i], places->list[i].instance);
    }
}

Job *job_ref(Job *job)
{
    job->references++;
    return job;
}

void step_forget(Step *step)
{
    result_replace(&step->result, NULL);
    result_replace(&step->partial, NULL);
    result_replace(&step->slow, NULL);
    json_decref(step->series.points);
    free(step->first_mishap);
    *step = (Step){0};
}

static void dispose_task(Task *task)
{
    for (size_t i = 0; i < task->job->request.count; i++)
        step_forget(&task->steps[i]);
    free(task->steps);
    free(task->instance);
    json_decref(task->device);
    json_decref(task->objections.documents);
    free(task->objections.worst);
    free(task->stop.message);
    free(task->mishap_text);
}

void job_unref(Job *job)
{
    if (!job || --job->references > 0)
        return;
    FOR_EACH_TASK (task, job)
        dispose_task(task);
    free(job->tasks);
    free(job->booking.claims);
    request_dispose(&job->request);
    json_decref(job->objections.documents);
    free(job->objections.worst);
    free(job->idempotency_key);
    free(job->caller);
    free(job->refusal);
    free(job->final_text);
    json_decref(job->event.text);
    free(job);
}

bool job_has_ended(const Job *job)
{
    return job->state >= JOB_DONE;
}

bool job_is_evidence(const Job *job)
{
    FOR_EACH_TASK (task, job)
        for (const Finding *finding = health_first(task->gpu->health); finding; finding = finding->next)
            if (streq(finding->job, job->id))
                return true;
    return false;
}

void job_admit(Job *job)
{
    job->stored = STORED_BEGINNING;
    FOR_EACH_TASK (task, job)
        scheduler_add(task->claim);
    loop_poke(job->node->loop);
}

void job_touch(Job *job, Unsaved change)
{
    job->version++;
    job->unsaved = MAX(job->unsaved, change);
}

void job_stop(Job *job, JobState end_state, SkipReason reason, const char *message)
{
    if (job->end_state != JOB_RUNNING)
        return;
    job->end_state = end_state;
    FOR_EACH_TASK (task, job)
        task_stop(task, reason, message);
    loop_poke(job->node->loop);
}

void objections_add(Objections *objections, Severity severity, const char *code, const char *message,
                    json_t *document)
{
    if (!objections->documents)
        objections->documents = json_array();
    json_array_append_new(objections->documents, document);
    static const Verdict by_severity[] = {[SEVERITY_WARN] = VERDICT_WARN,
                                          [SEVERITY_UNKNOWN] = VERDICT_INCONCLUSIVE,
                                          [SEVERITY_FAIL] = VERDICT_FAIL};
    const Verdict verdict = by_severity[severity];
    if (verdict <= objections->verdict)
        return;
    objections->verdict = verdict;
    free(objections->worst);
    objections->worst = xasprintf("%s: %s", code, message);
}

void task_stop(Task *task, SkipReason reason, const char *message)
{
    if (!task->stop.message)
        task->stop = (Stop){reason, xstrdup(message)};
    task->claim->leaving = true;
}

const char *task_uuid(const Task *task)
{
    return task->instance ? task->instance : task->gpu->identity.uuid;
}

const char *task_tenant(const Task *task)
{
    const char *tenant = task->instance ? instance_tenant(task) : task->gpu->sensor.tenant;
    return tenant && task->job->policy->for_tenant ? "another process" : tenant;
}

void task_enter(Task *task, TaskState state)
{
    const Runner *runners = task->target->runners;
    task->state = state;
    task->state_since = loop_time(task->job->node->loop);
    task->ticket = 0;
    task->refusals_seen = runners[RUNNER_RESIDENT].refusals + runners[RUNNER_FRESH].refusals;
    job_touch(task->job, UNSAVED_NOTHING);
}

size_t task_next_step(const Task *task)
{
    size_t step = 0;
    while (step < task->job->request.count && task->steps[step].result)
        step++;
    return step;
}

const Check *task_check(const Task *task, size_t step)
{
    return task->job->request.plan[step].check;
}

const Result *step_outcome(const Step *step)
{
    if (step->result)
        return step->result;
    return result_is(step->partial, CHECK_FAIL) ? step->partial : step->slow;
}
