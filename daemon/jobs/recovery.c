#include "daemon/jobs/recovery.h"

#include <stdio.h>

#include "daemon/jobs/admission.h"
#include "daemon/jobs/persist.h"

// An unfinished job, or one of its results, has a verdict only if it had failed. Whatever else was cut off has
// earned no pass, even if it had come to the end of its checks. Returns whether it had failed.
static bool give_verdict(json_t *document, const char *why)
{
    if (json_get_text(document, "verdict"))
        return true;
    json_object_update_new(document, json_pack("{ss so}", "verdict", verdict_names[VERDICT_INCONCLUSIVE],
                                               "summary", json_text(why)));
    return false;
}

static void skip_running_check(json_t *result, const char *why)
{
    json_t *checks = NULL, *progress = NULL;
    json_unpack(result, "{s?o s?o}", "checks", &checks, "progress", &progress);
    const char *name = json_get_text(progress, "name");
    Result *skipped = result_skipped(name ? name : "job", SKIP_UNAVAILABLE, why);
    json_object_update(skipped->entry, progress);
    static const char *const only_while_running[] = {"fraction", "step", "steps"};
    for (size_t i = 0; i < ARRAY_LENGTH(only_while_running); i++)
        json_object_del(skipped->entry, only_while_running[i]);
    // A running check that has found a wrong value is in the list already.
    if (!streq(json_get_text(json_array_get(checks, json_array_size(checks) - 1), "name"), name))
        json_array_append_new(checks, result_document(skipped));
    result_replace(&skipped, NULL);
    json_object_del(result, "progress");
}

static json_t *stored_document(const Jobs *jobs, const char *id)
{
    AUTO_JSON rows = records_find_job(jobs->node->store, id);
    return row_document(json_array_get(rows, 0), 0);
}

// Works on the stored document alone, which keeps whatever had been found. The job has no tasks, and stays
// active only until its end is written.
static void interrupt(Jobs *jobs, Job *job, const char *why)
{
    AUTO_JSON document = stored_document(jobs, job->id);
    JSON_EACH (result, json_object_get(document, "results")) {
        skip_running_check(result, why);
        give_verdict(result, why);
    }
    json_object_set_new(document, "state", json_string(job_state_names[JOB_INTERRUPTED]));
    json_object_set_new(document, "finished_at", json_time(clock_wall()));
    job->state = job->end_state = JOB_INTERRUPTED;
    job->history_time = jobs_history_time(jobs);
    job->verdict = give_verdict(document, why) ? VERDICT_FAIL : VERDICT_INCONCLUSIVE;
    job->final_text = json_print(document);
    jobs_submit(jobs, job);
    job->stored = STORED_END;
    persist_job(job, false);
}

static void give_up(Jobs *jobs, Job *job, const Error *error)
{
    AUTO_FREE char *why = xasprintf("the daemon was restarted, and can no longer run the job: %s", error->text);
    interrupt(jobs, job, why);
}

// Always makes a job: one with an empty request, if that cannot be read.
static int read_queued(Jobs *jobs, const json_t *row, Origin origin, Job **job, Error *error)
{
    AUTO_JSON rows = records_job_request(jobs->node->store, row_integer(row, 0));
    AUTO_JSON stored = row_document(json_array_get(rows, 0), 0);
    json_t *body = NULL;
    const char *boot_id = NULL;
    int all_devices = false;
    json_int_t deadline = 0;
    json_unpack(stored, "{so sb ss sI}", "body", &body, "all_devices", &all_devices, "boot_id", &boot_id,
                "deadline", &deadline);
    JobRequest request = {0};
    const int status = body ? request_read(body, jobs->node->settings->suites, &request, error)
                            : error_set(error, -EIO, "it cannot be read");
    request.all_devices = all_devices;
    *job = job_new(jobs->node, &request, origin);
    // The monotonic clock goes on through a restart of the daemon, but not through one of the node.
    (*job)->deadline = streq(boot_id, jobs->node->boot_id)
                           ? deadline
                           : (*job)->deadline - MAX(clock_wall() - row_integer(row, 1), 0);
    return status;
}

void recovery_start(Jobs *jobs)
{
    size_t bytes = 0;
    AUTO_JSON rows = records_unfinished_jobs(jobs->node->store);
    JSON_EACH (row, rows) {
        AUTO_JSON document = stored_document(jobs, row_text(row, 2));
        const char *id = NULL, *state = NULL;
        int drill = false, preflight = false;
        json_unpack(document, "{ss s?s s?b s?b}", "id", &id, "state", &state, "drill", &drill, "preflight",
                    &preflight);
        if (!streq(id, row_text(row, 2))) // the document is damaged, though it is still valid JSON
            continue;
        const bool queued = streq(state, job_state_names[JOB_QUEUED]);
        const Origin origin = drill ? ORIGIN_DRILL : (preflight ? ORIGIN_PREFLIGHT : ORIGIN_REQUEST);
        Job *job = NULL;
        Error error = {"the kernels of the jobs ahead of it fill the queue"};
        const bool read =
            queued && bytes <= ADMISSION_MAX_BYTES && read_queued(jobs, row, origin, &job, &error) == 0;
        if (!job)
            job = job_new(jobs->node, &(JobRequest){0}, origin);
        bytes += job->request.bytes;
        job->booking.seq = row_integer(row, 0);
        job->created_wall = row_integer(row, 1);
        snprintf(job->id, sizeof job->id, "%s", id);
        if (row_text(row, 3)) {
            job->idempotency_key = xstrdup(row_text(row, 3));
            snprintf(job->request.fingerprint, sizeof job->request.fingerprint, "%s", row_text(row, 4));
        }
        if (read) {
            TAILQ_INSERT_TAIL(&jobs->recovered, job, link);
            continue;
        }
        if (queued)
            give_up(jobs, job, &error);
        else
            interrupt(jobs, job, "the daemon died while the job ran");
        job_unref(job);
    }
}

void recovery_requeue(Jobs *jobs)
{
    for (Job *job; (job = TAILQ_FIRST(&jobs->recovered)); job_unref(job)) {
        TAILQ_REMOVE(&jobs->recovered, job, link);
        Error error;
        if (jobs_place(jobs, job, &error) < 0)
            give_up(jobs, job, &error);
        else
            jobs_submit(jobs, job);
    }
}
