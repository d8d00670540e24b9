// An operator's actions on the GPUs. The history says who took each, and why.
#include "api/routes/routes.h"
#include "base/field.h"
#include "daemon/health/codes.h"
#include "daemon/operator.h"

#define RELEASE_PATIENCE (5 * SECOND)
#define LONGEST_S 31536000
enum { LONGEST_REASON = 1024, LONGEST_SUBJECT = 128 };

// What the body and the query say. A member is 0 or NULL when it is not given.
typedef struct Options {
    const char *code, *subject, *reason;
    Micros duration;
} Options;

// Returns how many findings it cleared, or a negative errno with a sentence in `request->error`.
typedef int Action(Request *request, const Options *options);

// The body may have the same members as the route's query, and wins over it.
static int read_options(Request *request, json_t *body, Options *options)
{
    Error *error = &request->error;
    const json_t *code, *for_s, *subject, *reason;
    const Field fields[] = {
        {"code", &code}, {"for_s", &for_s}, {"subject", &subject}, {"reason", &reason}, {0}};
    TRY(field_object("the body", body, request->route->query, error));
    json_object_update(request->query, body);
    TRY(field_members("the request", request->query, fields, error));
    int chosen = -1;
    double seconds = 0;
    TRY(field_choice("code", code, health_codes(), &chosen, error));
    TRY(field_number("for_s", for_s, 0.001, LONGEST_S, &seconds, error));
    *options = (Options){chosen < 0 ? NULL : health_codes()[chosen], .duration = micros_from_seconds(seconds)};
    if (json_is_integer(subject)) { // an Xid
        json_object_set_new(request->query, "subject", json_decimal((uint64_t)json_integer_value(subject)));
        subject = request_query(request, "subject");
    }
    TRY(field_text("subject", subject, LONGEST_SUBJECT, &options->subject, error));
    return field_text("reason", reason, LONGEST_REASON, &options->reason, error);
}

// Returns what the action did. If that is negative, it has replied.
static int act(Request *request, Action *action)
{
    AUTO_JSON body = NULL;
    Options options = {0};
    TRY(route_choose_by_path(request));
    TRY(request_json(request, &body));
    TRY(route_check(request, MHD_HTTP_UNPROCESSABLE_CONTENT, read_options(request, body, &options)));
    Node *node = &request->daemon->node;
    AUTO_FREE char *caller = route_caller(request);
    node->actor = (Actor){caller, options.reason};
    const int result = action(request, &options);
    node->actor = (Actor){0};
    node_save(node);
    return route_check(request, MHD_HTTP_UNPROCESSABLE_CONTENT, result);
}

static const Child *lingering_child(const Request *request, const Gpu **where)
{
    const Child *listing = &request->daemon->node.discovery.child;
    FOR_EACH_CHOSEN (gpu, request) {
        *where = gpu;
        if (gpu->released_until && (gpu_any_child(gpu) || listing->pid))
            return gpu_any_child(gpu) ? gpu_any_child(gpu) : listing;
    }
    return NULL;
}

static bool has_let_go(const Request *request)
{
    return !lingering_child(request, &(const Gpu *){NULL});
}

static void answer_release(Request *request)
{
    const Gpu *gpu = NULL;
    const Child *stuck = lingering_child(request, &gpu);
    if (stuck)
        reply_problem(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                      "GPU %d is released, but its %s (pid %d) is stuck in the driver", gpu->index,
                      stuck == &gpu->sensor.child || stuck->owner == &request->daemon->node ? "sensor"
                                                                                            : "runner",
                      stuck->pid);
    else
        route_reply_chosen(request);
}

static int release(Request *request, const Options *options)
{
    FOR_EACH_CHOSEN (gpu, request)
        operator_release(&request->daemon->jobs, gpu, options->duration);
    return 0;
}

void route_release(Request *request)
{
    if (act(request, release) == 0)
        request_wait(request, has_let_go, clock_now() + RELEASE_PATIENCE, answer_release);
}

static int resume(Request *request, const Options *options)
{
    FOR_EACH_CHOSEN (gpu, request)
        operator_resume(&request->daemon->jobs, gpu);
    return 0;
}

void route_resume(Request *request)
{
    if (act(request, resume) == 0)
        route_reply_chosen(request);
}

static int clear(Request *request, const Options *options)
{
    size_t cleared = request->chosen.all ? operator_clear(&request->daemon->node, NULL, options->code) : 0;
    FOR_EACH_CHOSEN (gpu, request)
        cleared += operator_clear(&request->daemon->node, gpu, options->code);
    return (int)cleared;
}

void route_clear(Request *request)
{
    const int cleared = act(request, clear);
    if (cleared < 0)
        return;
    json_t *document = route_chosen_documents(request);
    json_object_set_new(document, "cleared", json_integer(cleared));
    request->reply = reply_of_json(MHD_HTTP_OK, document);
}

static int hold(Request *request, const Options *options)
{
    if (!options->reason || !options->reason[strspn(options->reason, " \t\r\n")])
        return error_set(&request->error, -EINVAL, "a hold needs a reason, for whoever finds it later");
    FOR_EACH_CHOSEN (gpu, request)
        health_hold(gpu->health, moment_now(), options->reason);
    return 0;
}

void route_hold(Request *request)
{
    if (act(request, hold) == 0)
        route_reply_chosen(request);
}

static int silence(Request *request, const Options *options)
{
    Node *node = &request->daemon->node;
    if (!options->code || !options->duration)
        return error_set(&request->error, -EINVAL,
                         "a silence needs the warning's code, and its duration in for_s");
    if (code_find(options->code)->severity != SEVERITY_WARN)
        return error_set(&request->error, -EINVAL, "%s is not a warning, so it cannot be silenced",
                         options->code);
    if (request->chosen.all)
        operator_silence(node, NULL, options->code, options->subject, options->duration);
    FOR_EACH_CHOSEN (gpu, request)
        operator_silence(node, gpu, options->code, options->subject, options->duration);
    return 0;
}

void route_silence(Request *request)
{
    if (act(request, silence) == 0)
        route_reply_chosen(request);
}
