#include "api/http/request.h"

#include <stdlib.h>
#include <strings.h>

#include "api/http/reply.h"
#include "api/http/server.h"

const char *request_header(const Request *request, const char *name)
{
    return MHD_lookup_connection_value(request->mhd, MHD_HEADER_KIND, name);
}

const json_t *request_query(const Request *request, const char *name)
{
    return json_object_get(request->query, name);
}

static void read_query(Request *request)
{
    request->query = json_object();
    for (const char *const *name = request->route->query, *value; *name; name++)
        if (MHD_lookup_connection_value_n(request->mhd, MHD_GET_ARGUMENT_KIND, *name, strlen(*name), &value,
                                          NULL) == MHD_YES)
            json_object_set_new(request->query, *name, json_text(value ? value : ""));
}

// An id holds no slash, but for a device named as /dev/nvidiaN.
static bool matches(const char *pattern, const char *path, size_t length, const char **id, size_t *id_length)
{
    const char *hole = strchr(pattern, '{');
    if (!hole)
        return strlen(pattern) == length && memcmp(pattern, path, length) == 0;
    const char *suffix = strchr(hole, '}') + 1;
    const size_t before = (size_t)(hole - pattern), after = strlen(suffix);
    if (length <= before + after || memcmp(pattern, path, before) != 0 ||
        memcmp(suffix, path + length - after, after) != 0)
        return false;
    *id = path + before;
    *id_length = length - before - after;
    const size_t folder = strncasecmp(*id, "/dev/", 5) == 0 && *id_length > 5 ? 5 : 0;
    return !memchr(*id + folder, '/', *id_length - folder);
}

// Sets the request's route and id, or its reply.
static bool find_route(Request *request, const char *method, const char *path)
{
    while (path[0] == '/' && path[1] == '/') // a base URL that ends in a slash
        path++;
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    const char *wanted = streq(method, "HEAD") ? "GET" : method;
    AUTO_BUFFER allowed = {0};
    for (const Route *route = request->api->routes; route->path; route++) {
        const char *id = NULL;
        size_t id_length = 0;
        if (!matches(route->path, path, length, &id, &id_length))
            continue;
        if (streq(route->method, wanted)) {
            request->route = route;
            request->id = id ? must(strndup(id, id_length)) : NULL;
            return true;
        }
        buffer_list(&allowed, streq(route->method, "GET") ? "GET, HEAD" : route->method);
    }
    if (allowed.length == 0) {
        reply_problem(request, MHD_HTTP_NOT_FOUND, "there is no route %.200s; /v1/openapi.json lists them",
                      path);
        return false;
    }
    reply_problem(request, MHD_HTTP_METHOD_NOT_ALLOWED, "%.200s takes %s, not %.20s", path, allowed.data,
                  method);
    reply_header(request, MHD_HTTP_HEADER_ALLOW, allowed.data);
    return false;
}

static bool is_authorised(Request *request)
{
    const Access needed = request->route->access;
    const Reach reach = request->connection->reach;
    if (needed == ACCESS_OPEN)
        return true;
    if (reach == REACH_NETWORK) {
        reply_problem(request, MHD_HTTP_FORBIDDEN,
                      "off loopback this route is served only over TLS; see tls_listen");
        return false;
    }
    const char *authorization = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    request->access = reach == REACH_SOCKET ? ACCESS_ADMIN : tokens_judge(&request->api->tokens, authorization);
    if (request->access == ACCESS_OPEN) {
        reply_problem(request, MHD_HTTP_UNAUTHORIZED,
                      "%s; use the Unix socket, or send \"Authorization: Bearer\" with "
                      "the file `token` in the daemon's state folder",
                      authorization ? "the token is wrong" : "this route is not open");
        reply_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    } else if (request->access < needed) {
        reply_problem(request, MHD_HTTP_FORBIDDEN,
                      "the preflight token is good only for running probe and gate");
    }
    return request->access >= needed;
}

typedef struct Framing {
    const char *length;
    bool chunked, conflicting;
} Framing;

static enum MHD_Result note_framing(void *data, enum MHD_ValueKind kind, const char *name, const char *value)
{
    Framing *framing = data;
    if (strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0) {
        framing->conflicting |= framing->length && !streq(framing->length, value);
        framing->length = value;
    }
    framing->chunked |= strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0;
    return MHD_YES;
}

static enum MHD_Result check_query_name(void *data, enum MHD_ValueKind kind, const char *name,
                                        const char *value)
{
    Request *request = data;
    const int known_at = name_index(request->route->query, name);
    if (known_at >= 0 && request->query_seen >> known_at & 1) {
        reply_problem(request, MHD_HTTP_BAD_REQUEST, "the query has %s twice; it takes one", name);
        return MHD_NO;
    }
    if (known_at >= 0)
        request->query_seen |= 1U << known_at;
    if (known_at >= 0 || !*name)
        return MHD_YES;
    AUTO_FREE char *known = name_list(request->route->query);
    reply_problem(request, MHD_HTTP_BAD_REQUEST, "unknown query parameter \"%.80s\"; this route takes %s", name,
                  *known ? known : "none");
    return MHD_NO;
}

// Sets a reply if the headers are enough to refuse. Returns whether a body follows.
static bool screen(Request *request, const char *method, const char *url)
{
    Framing framing = {0};
    MHD_get_connection_values(request->mhd, MHD_HEADER_KIND, note_framing, &framing);
    const unsigned long long length = framing.length ? strtoull(framing.length, NULL, 10) : 0;
    if (framing.conflicting || (framing.chunked && framing.length)) {
        reply_problem(request, MHD_HTTP_BAD_REQUEST, "the headers disagree on the body's length");
        return true;
    }
    if (find_route(request, method, url) && is_authorised(request)) {
        body_expect(request, length);
        read_query(request);
        if (!request->reply && request->route->access != ACCESS_OPEN) // monitors add what they like
            MHD_get_connection_values(request->mhd, MHD_GET_ARGUMENT_KIND, check_query_name, request);
    }
    return framing.chunked || length > 0;
}

enum MHD_Result request_handle(void *data, struct MHD_Connection *mhd, const char *url, const char *method,
                               const char *version, const char *upload, size_t *upload_size, void **context)
{
    Engine *engine = data;
    Request *request = *context;
    if (!request) {
        request = *context = xcalloc(1, sizeof *request);
        *request = (Request){.api = engine->api,
                             .daemon = engine->api->daemon,
                             .engine = engine,
                             .mhd = mhd,
                             .connection = listeners_use(mhd)};
        // A reply on this first call closes the connection: right only for a body that we will not read.
        const bool has_body = screen(request, method, url);
        return request->reply && has_body ? reply_send(request) : MHD_YES;
    }
    if (*upload_size > 0) {
        const bool go_on = request->route && body_take(request, upload, *upload_size);
        *upload_size = 0;
        return go_on ? MHD_YES : MHD_NO;
    }
    if (!request->reply && !request->dispatched) {
        request->dispatched = true;
        if (request->route->waits_for_gpus)
            request_when_open(request, request->route->handler);
        else
            request->route->handler(request);
    }
    // The reply of a request that waits may be another thread's to set.
    if (!request->connection->waiting && request->dispatched && !request->route->is_constant && !request->held)
        request_hold(request);
    if (!request->connection->waiting)
        return reply_send(request);
    request_suspend(request);
    return MHD_YES;
}

void request_complete(void *engine, struct MHD_Connection *mhd, void **context,
                      enum MHD_RequestTerminationCode code)
{
    Request *request = *context;
    if (!request)
        return;
    *context = NULL;
    if (request->connection->waiting)
        request_stop_waiting(request);
    sd_event_source_disable_unref(request->hangup);
    reply_unref(request->reply);
    job_unref(request->job);
    json_decref(request->suites);
    json_decref(request->query);
    body_release(request);
    json_decref(request->event);
    free(request->id);
    free(request);
}
