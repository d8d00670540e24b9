#include "daemon/jobs/jobs.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <sys/random.h>

#include "daemon/daemon.h"
#include "daemon/jobs/conclusion.h"
#include "daemon/jobs/document.h"
#include "daemon/jobs/keeping.h"
#include "daemon/jobs/queue.h"
#include "daemon/log.h"

const double duration_bucket_bounds[DURATION_BUCKETS] = {0.0025, 0.01, 0.1, 0.5, 1, 2.5, 10, 100, 1000};

bool jobs_are_open(const Daemon *daemon)
{
    return daemon->node.discovery.settled && !daemon->recovery.to_requeue;
}

uint64_t jobs_random_seed(void)
{
    uint64_t seed = 0;
    return getrandom(&seed, sizeof seed, GRND_INSECURE) < 0 ? (uint64_t)clock_wall() : seed;
}

// In the order of their indices, each once however often it is named.
static int choose_gpus(const Daemon *daemon, const json_t *names, Gpu **gpus, size_t *count, Error *error)
{
    bool named[MAX_GPUS] = {0};
    bool all = !names;
    JSON_EACH (name, names) {
        Gpu *gpu = NULL;
        if (json_is_string(name) && strcasecmp(json_string_value(name), "all") == 0)
            all = true;
        else if (node_find_gpu(daemon, name, &gpu, error) < 0)
            return error_prefix(error, -EINVAL, "devices");
        else
            named[gpu->index] = true;
    }
    FOR_EACH_GPU (gpu, daemon)
        if (all || named[gpu->index])
            gpus[(*count)++] = gpu;
    return 0;
}

int jobs_prepare(Daemon *daemon, json_t *body, Job **job, Error *error)
{
    CLEANUP(request_dispose) JobRequest request = {0};
    Gpu *gpus[MAX_GPUS];
    size_t count = 0;
    TRY(request_read(body, daemon->settings->suites, jobs_random_seed(), &request, error));
    TRY(choose_gpus(daemon, request.devices, gpus, &count, error));
    *job = job_new(daemon, &request, gpus, count);
    (*job)->body = json_is_object(body) ? json_incref(body) : json_object();
    snprintf((*job)->fingerprint, sizeof(*job)->fingerprint, "%016" PRIx64, json_fingerprint((*job)->body));
    return 0;
}

static void activate(Job *job)
{
    Jobs *jobs = &job->daemon->jobs;
    if (!job->seq)
        job->seq = ++jobs->last_seq;
    job_ref(job);
    TAILQ_INSERT_TAIL(&jobs->active, job, link);
    jobs->count++;
    daemon_poke(job->daemon);
}

static void deactivate(Job *job)
{
    TAILQ_REMOVE(&job->daemon->jobs.active, job, link);
    job->daemon->jobs.count--;
    job_unref(job);
}

int jobs_submit(Job *job, Error *error)
{
    const int limit = job->daemon->settings->queue_limit;
    int queued = 0;
    const Job *other;
    TAILQ_FOREACH (other, &job->daemon->jobs.active, link)
        queued += !other->periodic;
    if (queued >= limit)
        return error_set(error, -EAGAIN, "%d jobs are queued or running, which is the queue_limit", limit);
    activate(job);
    keeping_save(job);
    return 0;
}

static void admit(Job *job)
{
    job->admitted = true;
    FOR_EACH_TASK (task, job)
        queue_add(task);
}

void jobs_enqueue(Job *job)
{
    activate(job);
    admit(job);
}

Job *jobs_find(const Daemon *daemon, const char *id)
{
    Job *job;
    TAILQ_FOREACH (job, &daemon->jobs.active, link)
        if (strcasecmp(job->id, id) == 0)
            return job;
    return NULL;
}

Job *jobs_find_by_key(const Daemon *daemon, const char *idempotency_key)
{
    Job *job;
    TAILQ_FOREACH (job, &daemon->jobs.active, link)
        if (streq(job->idempotency_key, idempotency_key))
            return job;
    return NULL;
}

static void count(const Job *job)
{
    const Origin origin =
        job->periodic ? ORIGIN_PERIODIC : (job->request.inject ? ORIGIN_DRILL : ORIGIN_REQUEST);
    JobCounts *counts = &job->daemon->jobs.counts[origin];
    const double seconds = job->started ? micros_to_seconds(job->finished - job->started) : 0;
    counts->by_verdict[job->verdict]++;
    counts->seconds += seconds;
    for (size_t i = 0; i < DURATION_BUCKETS; i++)
        counts->by_duration[i] += seconds <= duration_bucket_bounds[i];
}

static void finish(Job *job)
{
    job->state = job->end_state;
    job->finished = clock_now();
    job->finished_wall = clock_wall();
    job->version++;
    AUTO_JSON document = job_document(job);
    job->verdict = (Verdict)name_index(verdict_names, json_get_text(document, "verdict"));
    job->final_text = json_print(document);
    job->failure_unsynced |= job->verdict == VERDICT_FAIL;

    const bool called_off = job->periodic && job->state != JOB_DONE && job->verdict != VERDICT_FAIL;
    if (!called_off)
        count(job);
    if (job->periodic && (called_off || job->verdict == VERDICT_PASS)) {
        job->settled = true;
        return;
    }
    if (job->verdict != VERDICT_PASS || job->request.intrusive)
        log_about(job->verdict == VERDICT_FAIL && !job->request.inject ? LOG_ERR : LOG_INFO, job->id,
                  job->task_count == 1 ? job->tasks->gpu->uuid : NULL, "%s %s: %s: %s",
                  job->request.inject ? "drill" : "job", job->id, verdict_names[job->verdict],
                  json_get_text(document, "summary"));
    keeping_save(job);
}

static bool are_all_done(const Job *job)
{
    FOR_EACH_TASK (task, job)
        if (task->state != TASK_DONE)
            return false;
    return true;
}

static void attend(Job *job)
{
    if (!job->admitted && job->stored)
        admit(job);
    if (!job->admitted || job_has_ended(job))
        return;
    if (clock_now() >= job->deadline) {
        AUTO_FREE char *message =
            xasprintf("the job's timeout_s of %g ran out", micros_to_seconds(job->request.timeout));
        job_stop(job, JOB_DONE, "timeout", message);
    }
    if (job->stop.reason)
        queue_withdraw(job);
    if (are_all_done(job) && conclusion_reach(job))
        finish(job);
}

void jobs_attend(Daemon *daemon)
{
    for (Job *job = TAILQ_FIRST(&daemon->jobs.active), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        attend(job);
        keeping_attend(job);
        if (job->refusal || (job->settled && job->writes == 0 && (job->periodic || !job->unsaved)))
            deactivate(job);
    }
    keeping_prune(daemon);
}

void jobs_interrupt(Daemon *daemon)
{
    Job *job;
    TAILQ_FOREACH (job, &daemon->jobs.active, link)
        if (job->state == JOB_RUNNING)
            job_stop(job, JOB_INTERRUPTED, "cancelled", "the daemon was stopped");
}

bool jobs_any_started(const Daemon *daemon)
{
    const Job *job;
    TAILQ_FOREACH (job, &daemon->jobs.active, link)
        if (job->state == JOB_RUNNING || job->writes > 0)
            return true;
    return false;
}

void jobs_free(Daemon *daemon)
{
    for (size_t i = 0; i < daemon->node.known_count; i++) {
        runner_link_kill(&daemon->node.known[i]->runner);
        runner_link_kill(&daemon->node.known[i]->throwaway);
    }
    while (!TAILQ_EMPTY(&daemon->jobs.active))
        deactivate(TAILQ_FIRST(&daemon->jobs.active));
}
