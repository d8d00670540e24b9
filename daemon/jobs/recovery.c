#include "daemon/jobs/recovery.h"

#include <stdio.h>

#include "daemon/daemon.h"
#include "daemon/store/records.h"

#define RETRY_EVERY (2 * SECOND)

// Works on the stored document alone, which keeps whatever had been found.
static void interrupt(Daemon *daemon, const json_t *row, const char *why)
{
    AUTO_JSON document = row_document(row, 3);
    JSON_EACH (result, json_object_get(document, "results")) {
        json_t *checks = json_object_get(result, "checks"), *progress = json_object_get(result, "progress");
        const char *name = json_get_text(progress, "name");
        const json_t *last = json_array_get(checks, json_array_size(checks) - 1);
        static const char *const only_while_running[] = {"fraction", "step", "steps"};
        for (size_t i = 0; i < ARRAY_LENGTH(only_while_running); i++)
            json_object_del(progress, only_while_running[i]);
        // A job that was cut off has earned no pass, even if it had come to the end of its checks.
        if (!(verdict_status_is(last, "fail") && streq(json_get_text(last, "name"), name)))
            json_array_append_new(checks, verdict_skip(name ? name : "job", progress, "unavailable", why));
        json_object_del(result, "progress");
    }
    json_object_set_new(document, "state", json_string(job_state_names[JOB_INTERRUPTED]));
    json_object_set_new(document, "finished_at", json_time(clock_wall()));
    verdict_conclude(document, why);
    json_array_append_new(daemon->recovery.interrupted,
                          json_pack("[IO]", (json_int_t)row_integer(row, 0), document));
}

static void on_interrupted_saved(void *owner, const char *failure)
{
    Recovery *recovery = owner;
    for (size_t i = 0; i < recovery->being_written && !failure; i++)
        json_array_remove(recovery->interrupted, 0);
    recovery->being_written = 0;
    recovery->retry_at = failure ? clock_now() + RETRY_EVERY : 0;
}

static void save_interrupted(Daemon *daemon)
{
    Recovery *recovery = &daemon->recovery;
    if (json_array_size(recovery->interrupted) == 0 || recovery->being_written ||
        clock_now() < recovery->retry_at)
        return;
    json_t *statements = json_array();
    JSON_EACH (entry, recovery->interrupted) {
        const json_t *document = json_array_get(entry, 1);
        const char *verdict = json_get_text(document, "verdict");
        AUTO_FREE char *text = json_print(document);
        records_add_job(statements, &(JobRecord){
                                        .seq = row_integer(entry, 0),
                                        .id = json_get_text(document, "id"),
                                        .state = job_state_names[JOB_INTERRUPTED],
                                        .verdict = verdict,
                                        .ended = true,
                                        .failure = streq(verdict, "fail") && !json_get_flag(document, "drill"),
                                        .document = text,
                                    });
    }
    recovery->being_written = json_array_size(recovery->interrupted);
    store_write(daemon->store, statements, false, on_interrupted_saved, recovery);
}

void recovery_start(Daemon *daemon)
{
    daemon->jobs.last_seq = records_last_job(daemon->store);
    daemon->recovery.to_requeue = json_array();
    daemon->recovery.interrupted = json_array();
    AUTO_JSON rows = records_unfinished_jobs(daemon->store);
    JSON_EACH (row, rows) {
        AUTO_JSON document = row_document(row, 3);
        if (!streq(json_get_text(document, "id"), row_text(row, 6))) // damage that left it valid JSON
            continue;
        if (streq(json_get_text(document, "state"), job_state_names[JOB_QUEUED]))
            json_array_append(daemon->recovery.to_requeue, row);
        else
            interrupt(daemon, row, "the daemon died while the job ran");
    }
}

static void requeue(Daemon *daemon, const json_t *row)
{
    AUTO_JSON request = row_document(row, 2);
    AUTO_JSON document = row_document(row, 3);
    Job *job = NULL;
    Error error;
    if (jobs_prepare(daemon, json_object_get(request, "body"), &job, &error) < 0) {
        AUTO_FREE char *why =
            xasprintf("the daemon was restarted, and can no longer run the job: %s", error.text);
        interrupt(daemon, row, why);
        return;
    }
    job->seq = row_integer(row, 0);
    job->created_wall = row_integer(row, 1);
    snprintf(job->id, sizeof job->id, "%s", row_text(row, 6));
    job->preflight = json_get_flag(document, "preflight");
    job->stored = true;
    if (row_text(row, 4)) {
        job->idempotency_key = xstrdup(row_text(row, 4));
        snprintf(job->fingerprint, sizeof job->fingerprint, "%s", row_text(row, 5));
    }
    if (json_get_flag(request, "all_devices"))
        json_replace(&job->request.devices, NULL);
    // The monotonic clock goes on through a restart of the daemon, but not through one of the node.
    job->deadline = streq(json_get_text(request, "boot_id"), daemon->boot_id)
                        ? json_get_integer(request, "deadline")
                        : clock_now() + job->request.timeout - MAX(clock_wall() - job->created_wall, 0);
    jobs_enqueue(job);
    job_unref(job);
}

void recovery_attend(Daemon *daemon)
{
    if (daemon->node.discovery.settled) {
        JSON_EACH (row, daemon->recovery.to_requeue)
            requeue(daemon, row);
        json_replace(&daemon->recovery.to_requeue, NULL);
    }
    save_interrupted(daemon);
}

void recovery_free(Recovery *recovery)
{
    json_decref(recovery->to_requeue);
    json_decref(recovery->interrupted);
}
