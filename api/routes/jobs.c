// Reading and cancelling jobs.
#include <strings.h>

#include "api/routes/routes.h"
#include "base/field.h"
#include "daemon/jobs/document.h"

// Longer than a stop can take.
#define CANCEL_PATIENCE (5 * SECOND)

void route_checks(Request *request)
{
    json_t *described = json_array(), *suites = json_object();
    for (size_t i = 0; check_table[i]; i++)
        json_array_append_new(described, check_describe(check_table[i]));
    JSON_EACH_MEMBER (name, suite, request->daemon->settings->suites)
        JSON_EACH (entry, suite)
            json_array_append(json_ensure(suites, name, json_array), json_object_get(entry, "name"));
    request->reply = reply_of_json(MHD_HTTP_OK, json_pack("{so so}", "checks", described, "suites", suites));
}

static int read_filter(Request *request, JobFilter *filter)
{
    Error *error = &request->error;
    int state = -1, verdict = -1;
    TRY(route_read_page(request, &filter->device, &filter->limit, &filter->before));
    TRY(field_choice("state", request_query(request, "state"), job_state_names, &state, error));
    TRY(field_choice("verdict", request_query(request, "verdict"), verdict_names, &verdict, error));
    TRY(field_time("since", request_query(request, "since"), &filter->since, error));
    TRY(field_time("until", request_query(request, "until"), &filter->until, error));
    filter->state = state < 0 ? NULL : job_state_names[state];
    filter->verdict = verdict < 0 ? NULL : verdict_names[verdict];
    filter->label = json_string_value(request_query(request, "label"));
    filter->id_prefix = json_string_value(request_query(request, "id_prefix"));
    filter->suite = json_string_value(request_query(request, "suite"));
    // A suite that the site has since dropped still has its jobs, so only the letter case is mended.
    JSON_EACH_MEMBER (name, checks, request->daemon->settings->suites)
        if (filter->suite && strcasecmp(name, filter->suite) == 0)
            filter->suite = name;
    return 0;
}

void route_list_jobs(Request *request)
{
    JobFilter filter = {0};
    if (route_check(request, MHD_HTTP_BAD_REQUEST, read_filter(request, &filter)) < 0)
        return;
    AUTO_BUFFER page = {0};
    if (history_list(&request->daemon->jobs, filter, &page) < 0)
        route_refuse_unread(request);
    else
        request->reply = reply_of_json_text(MHD_HTTP_OK, buffer_take(&page));
}

static void reply_text(Request *request, char *job)
{
    request->reply =
        reply_of_json_text(MHD_HTTP_OK, request->access == ACCESS_PREFLIGHT ? route_without_labels(job) : job);
}

static void reply_job(Request *request)
{
    reply_text(request, job_text(request->job));
}

// Returns whether the job is active; if not, the request has its reply.
static bool find_active(Request *request)
{
    char *stored = NULL;
    if (route_find_job(request, &stored) == 0 && stored)
        reply_text(request, stored);
    return !request->reply;
}

static void show(Request *request)
{
    if (find_active(request))
        route_wait_for_job(request, request->until, reply_job);
}

void route_show_job(Request *request)
{
    if (route_read_wait(request) < 0)
        return;
    if (request->until)
        request_when_open(request, show);
    else
        show(request);
}

// A job that has ended stays as it is, so cancelling twice is no error.
void route_cancel_job(Request *request)
{
    if (!find_active(request))
        return;
    job_stop(request->job, JOB_CANCELLED, SKIP_CANCELLED, "the job was cancelled");
    route_wait_for_job(request, clock_now() + CANCEL_PATIENCE, reply_job);
}
