#include "daemon/jobs/job.h"

#include <stdlib.h>

#include "daemon/daemon.h"
#include "daemon/gpus/status.h"

const char *const job_state_names[] = {"queued", "running", "done", "cancelled", "interrupted", NULL};

Job *job_new(Daemon *daemon, JobRequest *request, Gpu *const *gpus, size_t count)
{
    Job *job = xcalloc(1, sizeof *job);
    *job = (Job){.references = 1,
                 .daemon = daemon,
                 .request = *request,
                 .task_count = count,
                 .tasks = xcalloc(count, sizeof *job->tasks),
                 .end_state = JOB_DONE,
                 .created_wall = clock_wall(),
                 .deadline = clock_now() + request->timeout};
    *request = (JobRequest){0};
    sd_id128_t id = SD_ID128_NULL;
    sd_id128_randomize(&id);
    sd_id128_to_uuid_string(id, job->id);
    for (size_t i = 0; i < count; i++)
        job->tasks[i] = (Task){.job = job,
                               .gpu = gpus[i],
                               .device = gpu_reference(gpus[i]),
                               .findings = json_array(),
                               .steps = xcalloc(job->request.count, sizeof(Step))};
    return job;
}

Job *job_ref(Job *job)
{
    job->references++;
    return job;
}

static void dispose_task(Task *task)
{
    for (Step *step = task->steps; step < task->steps + task->job->request.count; step++) {
        json_decref(step->result);
        json_decref(step->partial);
        json_decref(step->series.points);
        free(step->first_mishap);
    }
    free(task->steps);
    json_decref(task->device);
    json_decref(task->findings);
    json_decref(task->counters_before);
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
    request_dispose(&job->request);
    json_decref(job->body);
    json_decref(job->findings);
    free(job->idempotency_key);
    free(job->stop.message);
    free(job->refusal);
    free(job->final_text);
    free(job);
}

bool job_has_ended(const Job *job)
{
    return job->state >= JOB_DONE;
}

bool job_counts_for_health(const Job *job, size_t step)
{
    return !job->request.inject && !job->request.plan[step].check->untrusted;
}

void job_start(Job *job)
{
    if (job->state != JOB_QUEUED)
        return;
    job->state = JOB_RUNNING;
    job->started = clock_now();
    job->started_wall = clock_wall();
    job->unsaved = true;
    job->save_due = 0;
    daemon_poke(job->daemon);
}

void stop_set(Stop *stop, const char *reason, const char *message)
{
    if (!stop->reason)
        *stop = (Stop){reason, xstrdup(message)};
}

void job_stop(Job *job, JobState end_state, const char *reason, const char *message)
{
    if (job_has_ended(job) || job->stop.reason)
        return;
    job->end_state = end_state;
    stop_set(&job->stop, reason, message);
    FOR_EACH_TASK (task, job)
        stop_set(&task->stop, reason, message);
    daemon_poke(job->daemon);
}
