// What the handlers share.
#include <sys/socket.h>

#include "api/routes/routes.h"
#include "base/field.h"

#define LONGEST_WAIT_S 604800
enum { DEFAULT_PAGE = 50, LARGEST_PAGE = 500 };

int route_refuse_unread(Request *request)
{
    reply_problem(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the store cannot be read");
    return -EIO;
}

int route_check(Request *request, unsigned status, int result)
{
    if (result < 0)
        reply_problem(request, status, "%s", request->error.text);
    return result;
}

// Looking up a user's name can wait for the network, so that is left to the client.
char *route_caller(const Request *request)
{
    struct ucred peer = {.uid = (uid_t)-1};
    if (request->connection->reach != REACH_SOCKET)
        return xstrdup(request->access == ACCESS_ADMIN ? "token" : "preflight-token");
    getsockopt(request->connection->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return xasprintf("uid %u", peer.uid);
}

int route_read_wait(Request *request)
{
    double seconds = 0;
    TRY(route_check(
        request, MHD_HTTP_BAD_REQUEST,
        field_number("wait", request_query(request, "wait"), 0, LONGEST_WAIT_S, &seconds, &request->error)));
    request->until = seconds > 0 ? clock_now() + micros_from_seconds(seconds) : 0;
    return seconds == 0 || request_find_place(request) ? 0 : -EAGAIN;
}

int route_choose(Request *request, const json_t *names)
{
    return route_check(request, MHD_HTTP_NOT_FOUND,
                       node_choose_gpus(&request->daemon->node, names, &request->chosen, &request->error));
}

// A card that was taken out still has its history, so the device may be any that the node has had.
int route_read_page(Request *request, const char **uuid, int *limit, int64_t *before)
{
    const json_t *device = request_query(request, "device");
    uint64_t count = DEFAULT_PAGE, cursor = INT64_MAX;
    TRY(field_integer("limit", request_query(request, "limit"), 1, LARGEST_PAGE, &count, &request->error));
    TRY(field_integer("cursor", request_query(request, "cursor"), 0, INT64_MAX, &cursor, &request->error));
    Gpu *gpu = device ? node_known_gpu(&request->daemon->node, json_string_value(device)) : NULL;
    if (device && !gpu)
        TRY(node_find_gpu(&request->daemon->node, device, &gpu, &request->error));
    *uuid = gpu ? gpu->identity.uuid : NULL;
    *limit = (int)count;
    *before = (int64_t)cursor;
    return 0;
}

static bool is_preflight(const Job *job, const char *stored)
{
    AUTO_JSON document = job ? NULL : json_loads(stored, 0, NULL);
    return job ? job->policy->for_tenant : json_get_flag(document, "preflight");
}

int route_find_job(Request *request, char **stored)
{
    Job *job = jobs_find(&request->daemon->jobs, request->id);
    AUTO_FREE char *text = NULL;
    if (!job && history_find(&request->daemon->jobs, request->id, &text) == -EIO)
        return route_refuse_unread(request);
    if ((!job && !text) || (request->access == ACCESS_PREFLIGHT && !is_preflight(job, text))) {
        reply_problem(request, MHD_HTTP_NOT_FOUND, "there is no job \"%.80s\"", request->id);
        return -ENOENT;
    }
    request->job = job ? job_ref(job) : NULL;
    *stored = job ? NULL : xstrdup(text);
    return 0;
}

char *route_without_labels(char *job)
{
    AUTO_FREE char *text = job;
    AUTO_JSON document = json_loads(text, 0, NULL);
    json_object_set_new(document, "labels", json_object());
    return json_print(document);
}

static bool is_settled(const Request *request)
{
    return request->job->stored == STORED_END || request->job->refusal;
}

// An end is not told while it is on its way to the store, since a crash would take it back.
static void let_end_settle(Request *request)
{
    request_wait(request, is_settled, job_has_ended(request->job) ? clock_now() + STORE_SYNC_PATIENCE : 0,
                 request->afterwards);
}

void route_wait_for_job(Request *request, Micros deadline, Handler *then)
{
    request->afterwards = then;
    request_wait(request, is_settled, deadline, let_end_settle);
}
