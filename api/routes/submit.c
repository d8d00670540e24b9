// POST /v1/jobs.
#include <strings.h>

#include "api/routes/routes.h"
#include "base/field.h"
#include "daemon/jobs/admission.h"
#include "daemon/jobs/document.h"

#define STORE_PATIENCE (10 * SECOND)
enum { LONGEST_KEY = 255, PREFLIGHT_LABEL_BYTES = 1024 };

static void reply_with_location(Request *request, bool finished, const char *id, char *text)
{
    AUTO_FREE char *location = xasprintf("/v1/jobs/%s", id);
    request->reply = reply_of_json_text(finished && request->until ? MHD_HTTP_OK : MHD_HTTP_ACCEPTED, text);
    reply_header(request, MHD_HTTP_HEADER_LOCATION, location);
}

static void answer(Request *request)
{
    Job *job = request->job;
    if (job->refusal) {
        reply_problem(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                      "the job was not run, since it cannot be stored: %s", job->refusal);
    } else if (job->stored == STORED_NOT_YET) {
        job_stop(job, JOB_CANCELLED, SKIP_CANCELLED, "it was not stored in time");
        reply_problem(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                      "the job was not run, since it was not stored in time");
    } else {
        reply_with_location(request, job_has_ended(job), job->id,
                            request->joined ? route_without_labels(job_text(job)) : job_text(job));
    }
}

static void wait_for_end(Request *request)
{
    request->patient = false;
    route_wait_for_job(request, request->job->stored >= STORED_BEGINNING ? request->until : 0, answer);
}

static bool is_stored_or_refused(const Request *request)
{
    return request->job->stored != STORED_NOT_YET;
}

// From here on the request is about `job`.
static void follow(Request *request, Job *job)
{
    job_ref(job);
    job_unref(request->job);
    request->job = job;
    request_wait(request, is_stored_or_refused, clock_now() + STORE_PATIENCE, wait_for_end);
}

// The token is a tenant's: it may learn whether its own GPUs work, and nothing that could disturb another's.
static int check_preflight(const Job *job, Error *error)
{
    const JobRequest *asked = &job->request;
    if ((!streq(asked->suite, "probe") && !streq(asked->suite, "gate")) || asked->share || asked->inject ||
        asked->timed || asked->clear_on_pass)
        return error_set(error, -EPERM,
                         "the preflight token runs only the suites probe and gate, without share, inject, "
                         "duration_s or clear_on_pass");
    size_t label_bytes = 0;
    JSON_EACH_MEMBER (key, value, asked->labels)
        label_bytes += strlen(key) + json_string_length(value);
    if (label_bytes > PREFLIGHT_LABEL_BYTES)
        return error_set(error, -EPERM, "with the preflight token, the labels may have %d bytes in all",
                         PREFLIGHT_LABEL_BYTES);
    size_t by_uuid = 0;
    JSON_EACH (name, asked->devices)
        FOR_EACH_TASK (task, job)
            by_uuid += json_is_string(name) && strcasecmp(json_string_value(name), task_uuid(task)) == 0;
    if (!asked->devices || by_uuid < json_array_size(asked->devices))
        return error_set(error, -EPERM,
                         "with the preflight token, devices must name each GPU or MIG instance by its UUID");
    return 0;
}

static bool spans_nodes(const JobRequest *asked)
{
    for (size_t i = 0; i < asked->count; i++)
        if (check_spans_nodes(asked->plan[i].params))
            return true;
    return false;
}

// NCCL's start has no authentication, so a site has to ask for it.
static int check_across_nodes(Request *request)
{
    if (!spans_nodes(&request->job->request))
        return 0;
    if (request->access != ACCESS_ADMIN)
        return route_check(
            request, MHD_HTTP_FORBIDDEN,
            error_set(&request->error, -EPERM, "only an administrator can start a collective across nodes"));
    if (!*request->daemon->settings->collective_interface)
        return route_check(
            request, MHD_HTTP_UNPROCESSABLE_CONTENT,
            error_set(&request->error, -EINVAL,
                      "collectives across nodes are off on this node; to allow them, set collective_interface "
                      "in gpuvet.conf to an interface on a network that you trust"));
    return 0;
}

// The two tokens' keys are kept apart, so that a tenant cannot fetch or block another caller's job.
static int read_key(Request *request, Job *job, Error *error)
{
    const char *key = request_header(request, "Idempotency-Key");
    if (!key)
        return 0;
    AUTO_JSON text = json_text(key);
    if (!*key || strlen(key) > LONGEST_KEY || !streq(key, json_string_value(text)))
        return field_refuse("Idempotency-Key", text, error, "1 to %d bytes of text", LONGEST_KEY);
    job->idempotency_key = xasprintf("%s %s", job->policy->for_tenant ? "preflight" : "admin", key);
    return 0;
}

// Returns whether the key was used before, in which case the request is about that job.
static bool replay(Request *request)
{
    const Job *fresh = request->job;
    Job *active = jobs_find_by_key(&request->daemon->jobs, fresh->idempotency_key);
    AUTO_JSON rows = active ? NULL : records_find_job_by_key(request->daemon->store, fresh->idempotency_key);
    const json_t *row = json_array_get(rows, 0);
    char *text = NULL;
    if (!active && !row)
        return false;
    if (!streq(active ? active->request.fingerprint : row_text(row, 1), fresh->request.fingerprint)) {
        reply_problem(request, MHD_HTTP_UNPROCESSABLE_CONTENT,
                      "this Idempotency-Key was used for a different job");
    } else if (active) {
        follow(request, active);
    } else if (history_find(&request->daemon->jobs, row_text(row, 0), &text) == 0) {
        reply_with_location(request, true, row_text(row, 0), text);
    } else {
        route_refuse_unread(request);
    }
    return true;
}

static int place(Request *request)
{
    TRY(check_across_nodes(request));
    TRY(route_check(request, MHD_HTTP_UNPROCESSABLE_CONTENT,
                    jobs_place(&request->daemon->jobs, request->job, &request->error)));
    if (request->access == ACCESS_PREFLIGHT)
        TRY(route_check(request, MHD_HTTP_FORBIDDEN, check_preflight(request->job, &request->error)));
    return route_check(request, MHD_HTTP_BAD_REQUEST, read_key(request, request->job, &request->error));
}

static void submit(Request *request)
{
    Job *twin = NULL;
    if (place(request) < 0 || (request->job->idempotency_key && replay(request)))
        return;
    if (route_check(request, MHD_HTTP_TOO_MANY_REQUESTS,
                    admission_check(&request->daemon->jobs, request->job, &twin, &request->error)) < 0)
        return;
    request->job->caller = route_caller(request);
    request->joined = twin != NULL;
    if (!twin)
        jobs_submit(&request->daemon->jobs, request->job);
    follow(request, twin ? twin : request->job);
}

// With a large body this runs on another thread.
static void read_job(Request *request)
{
    AUTO_JSON body = NULL;
    JobRequest asked;
    if (request_json(request, &body) == 0 &&
        route_check(request, MHD_HTTP_UNPROCESSABLE_CONTENT,
                    request_read(body, request->suites, &asked, &request->error)) == 0)
        request->job = job_new(&request->daemon->node, &asked,
                               request->access == ACCESS_PREFLIGHT ? ORIGIN_PREFLIGHT : ORIGIN_REQUEST);
}

static void read_and_submit(Request *request)
{
    request->suites = json_incref(request->daemon->settings->suites);
    if (route_read_wait(request) == 0)
        request_work(request, read_job, submit);
}

// A client that sends and closes its side at once still gets its job run.
void route_submit(Request *request)
{
    request->patient = true;
    request_when_open(request, read_and_submit);
}
