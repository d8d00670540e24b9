#include "daemon/jobs/keeping.h"

#include <stdlib.h>

#include "daemon/daemon.h"
#include "daemon/jobs/document.h"
#include "daemon/store/records.h"

#define SAVE_PROGRESS_EVERY (2 * SECOND)
enum { PRUNE_EVERY_JOBS = 256 };

// A broken GPU fails its probe every minute, which must not push out the failure that its finding points to.
static bool is_worth_keeping(const Job *job)
{
    AUTO_JSON findings = job->periodic ? health_findings(job->tasks->gpu->health) : NULL;
    JSON_EACH (finding, findings)
        if (streq(json_get_text(finding, "job"), job->id))
            return true;
    return !job->periodic && !job->request.inject;
}

static void add_tags(json_t *statements, const Job *job)
{
    FOR_EACH_TASK (task, job) {
        AUTO_FREE char *tag = xasprintf("device=%s", task->gpu->uuid);
        records_add_job_tag(statements, job->seq, tag);
    }
    JSON_EACH_MEMBER (key, value, job->request.labels) {
        AUTO_FREE char *name = xasprintf("label=%s", key),
                       *pair = xasprintf("%s=%s", name, json_string_value(value));
        records_add_job_tag(statements, job->seq, name);
        records_add_job_tag(statements, job->seq, pair);
    }
}

// What it takes to queue the job again: with the seed and the GPUs that it was acknowledged with.
static void add_request(json_t *statements, const Job *job)
{
    json_t *body = job->body ? json_copy(job->body) : json_object(), *devices = json_array();
    FOR_EACH_TASK (task, job)
        json_array_append_new(devices, json_string(task->gpu->uuid));
    json_object_set_new(body, "seed", json_decimal(job->request.seed));
    json_object_set_new(body, "devices", devices);
    AUTO_JSON request = json_pack("{so sb ss sI}", "body", body, "all_devices", !job->request.devices,
                                  "boot_id", job->daemon->boot_id, "deadline", (json_int_t)job->deadline);
    records_add_job_request(statements, job->seq, request);
}

static void on_saved(void *owner, const char *failure)
{
    Job *job = owner;
    job->writes--;
    if (failure && !job->admitted)
        job->refusal = xstrdup(failure);
    job->stored |= !failure;
    job->unsaved |= failure != NULL;
    // An end that could not be stored is told all the same; the job stays in memory until it has been.
    job->settled |= job_has_ended(job) && job->writes == 0;
    daemon_poke(job->daemon);
    job_unref(job);
}

// `whole`: with what never changes, which the store needs only once.
static void save(Job *job, bool whole)
{
    Daemon *daemon = job->daemon;
    const bool ended = job_has_ended(job), failed = ended && job->verdict == VERDICT_FAIL;
    AUTO_JSON document = ended ? NULL : job_document(job);
    AUTO_FREE char *text = ended ? NULL : json_print(document);
    json_t *statements = json_array();
    records_add_job(statements,
                    &(JobRecord){
                        .seq = job->seq,
                        .id = job->id,
                        .state = job_state_names[job->state],
                        .verdict = ended ? verdict_names[job->verdict] : json_get_text(document, "verdict"),
                        .ended = ended,
                        .failure = failed && is_worth_keeping(job),
                        .created = job->created_wall,
                        .idempotency_key = job->idempotency_key,
                        .fingerprint = job->idempotency_key ? job->fingerprint : NULL,
                        .document = ended ? job->final_text : text,
                    });
    if (whole)
        add_tags(statements, job);
    if (whole && !ended)
        add_request(statements, job);
    // The findings that the job raised go to disk ahead of it.
    if (job->failure_unsynced)
        node_save(daemon);
    job->writes++;
    store_write(daemon->store, statements, job->failure_unsynced || failed, on_saved, job_ref(job));
    job->unsaved = job->failure_unsynced = false;
    job->save_due = clock_now() + SAVE_PROGRESS_EVERY;
    daemon->jobs.ended_since_pruning += ended;
}

void keeping_save(Job *job)
{
    save(job, !job->stored);
}

void keeping_attend(Job *job)
{
    const bool routine = job->unsaved && !job->periodic && job->admitted && clock_now() >= job->save_due;
    if (job->failure_unsynced || routine)
        keeping_save(job);
}

void keeping_prune(Daemon *daemon)
{
    Jobs *jobs = &daemon->jobs;
    const Settings *settings = daemon->settings;
    const unsigned every = MIN(PRUNE_EVERY_JOBS, (unsigned)settings->history_jobs);
    if (jobs->ended_since_pruning < every && clock_now() < jobs->pruning_due)
        return;
    jobs->ended_since_pruning = 0;
    jobs->pruning_due = clock_now() + HOUR;
    json_t *statements = json_array();
    records_add_pruning(statements, settings->history_jobs, settings->history_days, clock_wall());
    store_write(daemon->store, statements, false, NULL, NULL);
}

void keeping_save_all(Daemon *daemon)
{
    Job *job;
    TAILQ_FOREACH (job, &daemon->jobs.active, link)
        if (job->stored)
            save(job, true);
}

void keeping_retry(Daemon *daemon)
{
    Job *job;
    TAILQ_FOREACH (job, &daemon->jobs.active, link)
        job->save_due = 0;
}
