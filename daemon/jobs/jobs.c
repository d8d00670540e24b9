#include "daemon/jobs/jobs.h"

#include <stdlib.h>
#include <strings.h>

#include "daemon/jobs/document.h"
#include "daemon/jobs/gate.h"
#include "daemon/jobs/instance.h"
#include "daemon/jobs/pace.h"
#include "daemon/jobs/patrol.h"
#include "daemon/jobs/persist.h"
#include "daemon/jobs/replay.h"
#include "daemon/jobs/rounds.h"
#include "daemon/jobs/task.h"
#include "daemon/jobs/verdict.h"
#include "daemon/loop/log.h"

enum { PRUNE_EVERY_JOBS = 256 };

const double duration_bucket_bounds[DURATION_BUCKETS] = {0.0025, 0.01, 0.1, 0.5, 1, 2.5, 10, 100, 1000};

void jobs_start(Jobs *jobs, Node *node)
{
    const Micros last_end = records_last_end(node->store);
    *jobs = (Jobs){.node = node,
                   .last_seq = records_last_job(node->store),
                   .history_offset = (last_end ? last_end : clock_wall()) - clock_now()};
    TAILQ_INIT(&jobs->active);
    TAILQ_INIT(&jobs->recovered);
    json_t *statements = json_array();
    records_add_missing_tags(statements);
    store_prune(node->store, statements);
}

// It goes on from the last job in the store, and runs only while the daemon does. So a wrong wall clock can
// neither make the history look old nor disturb its order.
Micros jobs_history_time(const Jobs *jobs)
{
    return jobs->history_offset + clock_now();
}

Target *jobs_target(Jobs *jobs, const Gpu *gpu)
{
    for (; jobs->target_count <= gpu->number; jobs->target_count++) {
        jobs->targets = xrealloc(jobs->targets, (jobs->target_count + 1) * sizeof(Target *));
        jobs->targets[jobs->target_count] = target_new(jobs->node->known[jobs->target_count]);
    }
    return jobs->targets[gpu->number];
}

int jobs_place(Jobs *jobs, Job *job, Error *error)
{
    GpuChoice choice;
    if (node_choose_gpus(jobs->node, job->request.devices, &choice, error) < 0)
        return error_prefix(error, -EINVAL, "devices");
    job->request.all_devices |= choice.all;
    if (job->request.clear_on_pass)
        TRY(replay_add(job, &choice, error));
    Places places = {0};
    for (size_t i = 0; i < choice.count; i++)
        TRY(instance_place(&job->request, jobs_target(jobs, choice.gpus[i]), &places, error));
    job_place(job, &places);
    return 0;
}

static void deactivate(Jobs *jobs, Job *job)
{
    TAILQ_REMOVE(&jobs->active, job, link);
    job_unref(job);
}

void jobs_submit(Jobs *jobs, Job *job)
{
    const bool recovered = job->booking.seq != 0;
    if (!recovered)
        job->booking.seq = ++jobs->last_seq;
    job_ref(job);
    TAILQ_INSERT_TAIL(&jobs->active, job, link);
    loop_poke(jobs->node->loop);
    if (job->policy->has_caller && !recovered)
        persist_job(job, true);
    else
        job_admit(job);
}

// Queues a job of the daemon's own, and returns its claim.
static Claim *submit_own(Jobs *jobs, Target *target, JobRequest *request, Origin origin)
{
    Job *job = job_new(jobs->node, request, origin);
    job_place(job, &(Places){{{target}}, 1});
    jobs_submit(jobs, job);
    Claim *claim = job->tasks->claim;
    job_unref(job);
    return claim;
}

static void start_probe(Jobs *jobs, Target *target)
{
    const Settings *settings = jobs->node->settings;
    JobRequest request;
    if (request_read(NULL, settings->suites, &request, &(Error){0}) < 0)
        must(NULL);
    request.timeout = MAX(request.timeout, 3 * (settings->driver_timeout + settings->hang_timeout));
    scheduler_start_probe(submit_own(jobs, target, &request, ORIGIN_PERIODIC), clock_now(),
                          settings->probe_interval);
    target->gpu->wants_probe = false;
}

static void patrol_when_due(Jobs *jobs, Target *target)
{
    const Settings *settings = jobs->node->settings;
    const PatrolRule rule = {patrol_is_possible(target->gpu), settings->patrol_idle, settings->patrol_share};
    if (!scheduler_decide_patrol(&target->queue, clock_now(), rule))
        return;
    JobRequest request = patrol_request(settings);
    submit_own(jobs, target, &request, ORIGIN_PATROL);
}

Job *jobs_find(const Jobs *jobs, const char *id)
{
    Job *job;
    TAILQ_FOREACH (job, &jobs->active, link)
        if (strcasecmp(job->id, id) == 0)
            return job;
    return NULL;
}

Job *jobs_find_by_key(const Jobs *jobs, const char *idempotency_key)
{
    Job *job;
    TAILQ_FOREACH (job, &jobs->active, link)
        if (streq(job->idempotency_key, idempotency_key))
            return job;
    return NULL;
}

static void count(Jobs *jobs, const Job *job)
{
    JobCounts *counts =
        &jobs->counts[job->policy->origin == ORIGIN_PREFLIGHT ? ORIGIN_REQUEST : job->policy->origin];
    const double seconds = job->started ? micros_to_seconds(job->finished - job->started) : 0;
    counts->by_verdict[job->verdict]++;
    counts->seconds += seconds;
    for (size_t i = 0; i < DURATION_BUCKETS; i++)
        counts->by_duration[i] += seconds <= duration_bucket_bounds[i];
}

static void end_job(Jobs *jobs, Job *job)
{
    AUTO_BUFFER summary = {0};
    job->state = job->end_state = job->displaced ? JOB_INTERRUPTED : MAX(job->end_state, JOB_DONE);
    job->history_time = jobs_history_time(jobs);
    job->finished = clock_now();
    job->finished_wall = clock_wall();
    job->verdict = verdict_of_job(job, &summary);
    job->final_text = job_text(job);
    job->version++;

    const bool called_off = !job->policy->has_caller && job->state != JOB_DONE && job->verdict != VERDICT_FAIL;
    if (!called_off)
        count(jobs, job);
    if (job->policy->origin == ORIGIN_PATROL)
        patrol_count(job);
    const bool of_no_interest = job->policy->is_filler ? job->verdict != VERDICT_FAIL && !job_is_evidence(job)
                                                       : called_off || job->verdict == VERDICT_PASS;
    if (!job->policy->has_caller && of_no_interest) {
        job->stored = STORED_END;
        job->unsaved = UNSAVED_NOTHING;
        return;
    }
    if (job->verdict != VERDICT_PASS || job->request.intrusive)
        log_about(job->verdict == VERDICT_FAIL && !job->request.inject ? LOG_ERR : LOG_INFO, job->id,
                  job->task_count == 1 ? job->tasks->gpu->identity.uuid : NULL, "%s %s: %s: %s",
                  job->request.inject ? "drill" : "job", job->id, verdict_names[job->verdict], summary.data);
    persist_job(job, !job->policy->has_caller);
    jobs->ended_since_pruning++;
}

static void advance_job(Jobs *jobs, Job *job)
{
    if (clock_now() >= job->deadline) {
        AUTO_FREE char *message =
            xasprintf("the job's timeout_s of %g ran out", micros_to_seconds(job->request.timeout));
        job_stop(job, JOB_DONE, SKIP_TIMEOUT, message);
    }
    bool all_done = true;
    FOR_EACH_TASK (task, job) {
        if (task->state == TASK_WAITING && task->stop.message)
            task_advance(task);
        all_done &= task->state == TASK_DONE;
    }
    if (!all_done || (!job->policy->is_filler && !pace_judge(job)) || rounds_start_next(job))
        return;
    if (job->request.is_gate)
        gate_judge(job);
    end_job(jobs, job);
}

static void prune_when_due(Jobs *jobs)
{
    const Settings *settings = jobs->node->settings;
    const unsigned every = MIN(PRUNE_EVERY_JOBS, (unsigned)settings->history_jobs);
    if (jobs->ended_since_pruning < every && clock_now() < jobs->pruning_due)
        return;
    jobs->ended_since_pruning = 0;
    jobs->pruning_due = clock_now() + HOUR;
    const Node *node = jobs->node;
    AUTO_JSON named = json_array(); // by findings, whose evidence they are
    for (size_t i = 0; i < node->known_count; i++)
        for (const Finding *finding = health_first(node->known[i]->health); finding; finding = finding->next)
            json_array_append_new(named, json_string(finding->job ? finding->job : ""));
    json_t *statements = json_array();
    records_add_pruning(statements, settings->history_jobs, settings->history_days, jobs_history_time(jobs),
                        named);
    store_prune(jobs->node->store, statements);
}

void jobs_advance(Jobs *jobs)
{
    const Node *node = jobs->node;
    for (size_t i = 0; i < node->known_count; i++)
        target_advance(jobs_target(jobs, node->known[i]));
    for (Job *job = TAILQ_FIRST(&jobs->active), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (job->stored == STORED_BEGINNING && !job_has_ended(job))
            advance_job(jobs, job);
        persist_when_due(job);
        if (persist_is_over(job))
            deactivate(jobs, job);
    }
    prune_when_due(jobs);
    for (size_t i = 0; i < jobs->target_count && !node->loop->stopping; i++) {
        if (scheduler_decide(&jobs->targets[i]->queue, target_wants_probe(jobs->targets[i])))
            start_probe(jobs, jobs->targets[i]);
        patrol_when_due(jobs, jobs->targets[i]);
    }
    for (size_t i = 0; i < jobs->target_count; i++) {
        target_advance(jobs->targets[i]);
        target_drop_context(jobs->targets[i]);
    }
}

void jobs_save_all(Jobs *jobs)
{
    Job *job;
    TAILQ_FOREACH (job, &jobs->active, link)
        if (job->policy->has_caller && job->stored >= STORED_BEGINNING)
            persist_job(job, true);
}

void jobs_interrupt(Jobs *jobs)
{
    Job *job;
    TAILQ_FOREACH (job, &jobs->active, link) {
        job->save_due = 0; // a last try for what could not be written
        if (job->state == JOB_RUNNING)
            job_stop(job, JOB_INTERRUPTED, SKIP_CANCELLED, "the daemon was stopped");
    }
}

bool jobs_any_started(const Jobs *jobs)
{
    const Job *job;
    TAILQ_FOREACH (job, &jobs->active, link)
        if (job->state == JOB_RUNNING || job->writes > 0)
            return true;
    return false;
}

void jobs_dispose(Jobs *jobs)
{
    for (size_t i = 0; i < jobs->target_count; i++)
        target_free(jobs->targets[i]);
    free(jobs->targets);
    TAILQ_CONCAT(&jobs->active, &jobs->recovered, link);
    while (!TAILQ_EMPTY(&jobs->active))
        deactivate(jobs, TAILQ_FIRST(&jobs->active));
}
