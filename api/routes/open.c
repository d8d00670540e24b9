// The routes that anyone may call. They read cached state and never start work on a GPU.
#include "api/metrics.h"
#include "api/routes/routes.h"
#include "base/field.h"
#include "daemon/node/status.h"

extern const char openapi_json[], page_html[];

static void reply_constant(Request *request, const char *type, const char *text)
{
    request->reply = reply_new(
        MHD_HTTP_OK, type, MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT));
}

// The daemon's version moves on with every change and every tick.
static void reply_cached(Request *request, Cached *cached, Reply *(*build)(const Request *request))
{
    if (!cached->reply || cached->version != request->daemon->loop.version) {
        reply_unref(cached->reply);
        *cached = (Cached){build(request), request->daemon->loop.version};
    }
    request->reply = reply_ref(cached->reply);
}

void route_livez(Request *request)
{
    reply_constant(request, "text/plain", "ok\n");
}

static Reply *build_health(const Request *request)
{
    Status status;
    json_t *document = node_health_document(&request->daemon->node, &request->chosen, &status);
    return reply_of_json(status <= STATUS_DEGRADED ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, document);
}

void route_health(Request *request)
{
    const json_t *given = request_query(request, "devices");
    AUTO_JSON names = NULL;
    if (route_check(request, MHD_HTTP_BAD_REQUEST,
                    field_list("devices", given, MAX_DEVICE_NAMES, &names, &request->error)) < 0 ||
        route_choose(request, names) < 0)
        return;
    if (given)
        request->reply = build_health(request);
    else
        reply_cached(request, &request->api->health, build_health);
}

static Reply *build_metrics(const Request *request)
{
    return reply_of_text(MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                         metrics_text(request->daemon));
}

void route_metrics(Request *request)
{
    reply_cached(request, &request->api->metrics, build_metrics);
}

void route_openapi(Request *request)
{
    reply_constant(request, "application/json", openapi_json);
}

void route_page(Request *request)
{
    reply_constant(request, "text/html; charset=utf-8", page_html);
    reply_header(request, "Content-Security-Policy",
                 "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
                 "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
}
