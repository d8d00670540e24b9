#include "daemon/jobs/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/field.h"

const char *const priority_names[] = {"low", "normal", "high", NULL};

// Room for a hang, a fresh runner and the same hang again; and for an intrusive job, for a wait in the queue.
#define QUICK_TIMEOUT_S 30
#define INTRUSIVE_TIMEOUT_S 120
#define TIMEOUT_FACTOR 1.1
#define LONGEST_TIMEOUT_S 604800
#define LONGEST_DURATION_S 172800
enum { LONGEST_DEVICE_NAME = 256 };

// The members of a body, as the caller sent them. One that is absent is NULL.
typedef struct Body {
    const json_t *suite, *checks, *devices, *seed, *priority, *timeout_s, *duration_s, *labels, *share, *inject,
        *clear_on_pass;
} Body;

static int read_suite(const json_t *value, const json_t *suites, JobRequest *request, Error *error)
{
    AUTO_FREE const char **names = xcalloc(json_object_size(suites) + 1, sizeof *names);
    int count = 0;
    JSON_EACH_MEMBER (name, suite, suites)
        names[count++] = name;
    int chosen = name_index(names, "probe");
    TRY(field_choice("suite", value, names, &chosen, error));
    request->suite = xstrdup(names[chosen]);
    request->is_gate = streq(request->suite, "gate") || streq(request->suite, "deep");
    return 0;
}

// An entry of `checks` is a check's name, or an object with its name, parameters and seed.
static int read_entry(const json_t *entry, size_t position, PlannedCheck *planned, Error *error)
{
    const json_t *name = entry, *params = NULL, *seed = NULL;
    const Field fields[] = {{"name", &name}, {"params", &params}, {"seed", &seed}, {0}};
    AUTO_FREE char *field = xasprintf("checks[%zu]", position);
    AUTO_FREE char *name_field = xasprintf("%s%s", field, json_is_object(entry) ? ".name" : "");
    AUTO_FREE char *seed_field = xasprintf("%s.seed", field);
    if (json_is_object(entry))
        TRY(field_members(field, entry, fields, error));
    TRY(check_read_name(name_field, name, &planned->check, error));
    TRY(check_read_params(planned->check, params, &planned->params, error));
    TRY(field_integer(seed_field, seed, 0, UINT64_MAX, &planned->seed, error));
    planned->has_seed = !field_absent(seed);
    planned->ad_hoc = json_object_size(params) > 0;
    planned->intrusive = check_is_intrusive(planned->check, planned->params);
    planned->duration_s = json_get_number(planned->params, "duration_s");
    planned->is_foreign = planned->check->untrusted || check_spans_nodes(planned->params);
    planned->runner = planned->check->isolated ? RUNNER_FRESH : RUNNER_RESIDENT;
    return 0;
}

static void move_fresh_runners_last(JobRequest *request)
{
    for (size_t i = 1; i < request->count; i++) {
        for (size_t at = i; at > 0 && request->plan[at - 1].runner > request->plan[at].runner; at--) {
            const PlannedCheck moved = request->plan[at];
            request->plan[at] = request->plan[at - 1];
            request->plan[at - 1] = moved;
        }
    }
}

static int add_entries(JobRequest *request, const json_t *entries, bool as_replays, Error *error)
{
    request->plan =
        xrealloc(request->plan, (request->count + json_array_size(entries)) * sizeof *request->plan);
    JSON_EACH (entry, entries) {
        PlannedCheck *planned = &request->plan[request->count++];
        *planned = (PlannedCheck){.is_replay = as_replays};
        TRY(read_entry(entry, entry_at, planned, error));
        planned->ad_hoc = as_replays || (planned->ad_hoc && !request->suite);
        request->intrusive |= planned->intrusive;
        request->together |= planned->check->together || planned->check->team;
    }
    move_fresh_runners_last(request);
    return 0;
}

static int read_plan(const Body *body, const json_t *suites, JobRequest *request, Error *error)
{
    if (field_absent(body->checks)) {
        TRY(read_suite(body->suite, suites, request, error));
        return add_entries(request, json_object_get(suites, request->suite), false, error);
    }
    if (!field_absent(body->suite))
        return error_set(error, -EINVAL, "the job has both suite and checks; give one");
    AUTO_JSON entries = NULL;
    TRY(field_list("checks", body->checks, MAX_CHECKS_IN_JOB, &entries, error));
    return add_entries(request, entries, false, error);
}

static double total_duration(const JobRequest *request)
{
    double total = 0;
    for (size_t i = 0; i < request->count; i++)
        total += request->plan[i].duration_s;
    return total;
}

// The job's duration_s is shared out among its timed checks, in proportion. A job with none repeats instead.
static int read_duration(const json_t *value, JobRequest *request, Error *error)
{
    // Nodes that each repeated by their own clock would not stop together, so such a check takes the time
    // itself.
    for (size_t i = 0; i < request->count && !field_absent(value); i++)
        if (check_spans_nodes(request->plan[i].params) && request->plan[i].duration_s == 0)
            request->plan[i].duration_s = 1;
    const double planned = total_duration(request);
    double wanted = planned;
    TRY(field_number("duration_s", value, 0.01, LONGEST_DURATION_S, &wanted, error));
    request->repeat = planned == 0 ? micros_from_seconds(wanted) : 0;
    for (size_t i = 0; i < request->count && !field_absent(value) && planned > 0; i++) {
        PlannedCheck *check = &request->plan[i];
        check->duration_s = check->duration_s * wanted / planned;
        if (check->duration_s > 0)
            json_object_set_new(check->params, "duration_s", json_measure(check->duration_s));
    }
    request->timed = wanted > 0;
    return 0;
}

static int read_labels(const json_t *value, JobRequest *request, Error *error)
{
    request->labels = json_object();
    if (!field_absent(value) && (!json_is_object(value) || json_object_size(value) > MAX_LABELS))
        return field_refuse("labels", value, error, "an object of at most %d strings", MAX_LABELS);
    JSON_EACH_MEMBER (key, label, value) {
        if (!*key || strlen(key) > MAX_LABEL_KEY || strchr(key, '='))
            return error_set(error, -EINVAL, "the label's name \"%.80s\" must have 1 to %d bytes and no =", key,
                             MAX_LABEL_KEY);
        // A job id typed without quotes is the same label.
        AUTO_FREE char *printed = json_is_number(label) || json_is_boolean(label) ? json_print(label) : NULL;
        AUTO_FREE char *field = xasprintf("labels.%s", key);
        const char *text = printed;
        if (!text)
            TRY(field_text(field, label, MAX_LABEL_VALUE, &text, error));
        if (text)
            json_object_set_new(request->labels, key, json_string(text));
    }
    return 0;
}

static int read_inject(const json_t *value, JobRequest *request, Error *error)
{
    if (field_absent(value))
        return 0;
    TRY(fault_read("inject", value, &request->drilled, &request->fault, error));
    for (size_t i = 0; i < request->count; i++) {
        if (request->plan[i].check == request->drilled) {
            request->inject = json_deep_copy(value);
            return 0;
        }
    }
    return field_refuse("inject.check", json_object_get(value, "check"), error, "one of the job's checks");
}

static int read_clear_on_pass(const json_t *value, JobRequest *request, Error *error)
{
    TRY(field_flag("clear_on_pass", value, &request->clear_on_pass, error));
    if (request->clear_on_pass && (!request->is_gate || request->share || request->inject))
        return error_set(
            error, -EINVAL,
            "clear_on_pass needs a test of the whole GPU: the suite deep or gate, without share or inject");
    return 0;
}

// Other nodes may take a collective's timeout_s to join, and as long again to be given up on.
static double seconds_for_other_nodes(const JobRequest *request)
{
    double total = 0;
    for (size_t i = 0; i < request->count; i++)
        if (check_spans_nodes(request->plan[i].params))
            total += 2 * json_get_number(request->plan[i].params, "timeout_s");
    return total;
}

static int read_urgency(const Body *body, JobRequest *request, Error *error)
{
    int priority = request->timed ? PRIORITY_LOW : PRIORITY_NORMAL;
    TRY(field_choice("priority", body->priority, priority_names, &priority, error));
    // A job of low priority would give way to the next prolog's gate.
    request->priority = MAX((Priority)priority, request->clear_on_pass ? PRIORITY_NORMAL : PRIORITY_LOW);
    request->timeout_given = !field_absent(body->timeout_s);
    double timeout = (request->intrusive ? INTRUSIVE_TIMEOUT_S : QUICK_TIMEOUT_S) +
                     seconds_for_other_nodes(request) +
                     TIMEOUT_FACTOR * (total_duration(request) + micros_to_seconds(request->repeat));
    TRY(field_number("timeout_s", body->timeout_s, 0.001, LONGEST_TIMEOUT_S, &timeout, error));
    request->timeout = micros_from_seconds(timeout);
    return 0;
}

static int read_members(const json_t *sent, const json_t *suites, JobRequest *request, Error *error)
{
    Body body;
    const Field fields[] = {{"suite", &body.suite},
                            {"checks", &body.checks},
                            {"devices", &body.devices},
                            {"seed", &body.seed},
                            {"priority", &body.priority},
                            {"timeout_s", &body.timeout_s},
                            {"duration_s", &body.duration_s},
                            {"labels", &body.labels},
                            {"share", &body.share},
                            {"inject", &body.inject},
                            {"clear_on_pass", &body.clear_on_pass},
                            {0}};
    TRY(field_members("the job", sent, fields, error));
    TRY(read_plan(&body, suites, request, error));
    TRY(read_duration(body.duration_s, request, error));
    TRY(field_list("devices", body.devices, MAX_DEVICE_NAMES, &request->devices, error));
    JSON_EACH (name, request->devices)
        if (!json_is_number(name))
            TRY(field_text("devices", name, LONGEST_DEVICE_NAME, &(const char *){NULL}, error));
    TRY(field_integer("seed", body.seed, 0, UINT64_MAX, &request->seed, error));
    TRY(field_flag("share", body.share, &request->share, error));
    TRY(read_labels(body.labels, request, error));
    TRY(read_inject(body.inject, request, error));
    TRY(read_clear_on_pass(body.clear_on_pass, request, error));
    return read_urgency(&body, request, error);
}

static void print_params(JobRequest *request)
{
    for (PlannedCheck *planned = request->plan; planned < request->plan + request->count; planned++) {
        if (planned->params_text)
            continue;
        planned->params_text = json_print(planned->params);
        request->bytes += strlen(planned->params_text);
        if (planned->check->untrusted) {
            planned->fingerprint = json_fingerprint(planned->params);
            json_replace(&planned->params, NULL);
        }
    }
}

// The fingerprint tells whether an Idempotency-Key comes with the same body again. The text is what the store
// keeps, so that a queued job can be read again after a restart, with the same seed.
static void keep_as_text(const json_t *body, JobRequest *request)
{
    AUTO_JSON members = json_is_object(body) ? json_copy((json_t *)body) : json_object();
    snprintf(request->fingerprint, sizeof request->fingerprint, "%016" PRIx64, json_fingerprint(members));
    json_object_del(members, "devices");
    json_object_set_new(members, "seed", json_decimal(request->seed));
    request->text = json_print(members);
    request->bytes = strlen(request->text);
    print_params(request);
}

int request_read(const json_t *body, const json_t *suites, JobRequest *request, Error *error)
{
    *request = (JobRequest){.fault.kind = FAULT_NONE};
    if (getrandom(&request->seed, sizeof request->seed, GRND_INSECURE) < 0)
        request->seed = (uint64_t)clock_wall();
    const int status = read_members(body, suites, request, error);
    if (status < 0)
        request_dispose(request);
    else
        keep_as_text(body, request);
    return status;
}

int request_add_replays(JobRequest *request, const json_t *entries, Error *error)
{
    const double before = total_duration(request);
    TRY(add_entries(request, entries, true, error));
    print_params(request);
    request->timed |= total_duration(request) > 0;
    if (!request->timeout_given)
        request->timeout += micros_from_seconds(TIMEOUT_FACTOR * (total_duration(request) - before));
    return 0;
}

void request_fit_to_one_gpu(JobRequest *request)
{
    size_t kept = 0;
    for (PlannedCheck *planned = request->plan; planned < request->plan + request->count; planned++) {
        if (planned->check->team && streq(request->suite, "gate") && !planned->is_replay &&
            planned->check != request->drilled) {
            json_decref(planned->params);
            free(planned->params_text);
        } else {
            request->plan[kept++] = *planned;
        }
    }
    request->count = kept;
}

uint64_t request_seed_of(const JobRequest *request, size_t step)
{
    return request->plan[step].has_seed ? request->plan[step].seed : request->seed;
}

json_t *request_plan_document(const JobRequest *request)
{
    json_t *plan = json_array();
    for (const PlannedCheck *planned = request->plan; planned < request->plan + request->count; planned++)
        json_array_append_new(plan, json_pack("{ss sO* so* so*}", "name", planned->check->name, "params",
                                              planned->params, "fingerprint",
                                              planned->params ? NULL : json_hex(planned->fingerprint, 16),
                                              "seed", planned->has_seed ? json_decimal(planned->seed) : NULL));
    return plan;
}

bool request_ends_runner(const JobRequest *request)
{
    return request->fault.kind == FAULT_CRASH || request->fault.kind == FAULT_HANG;
}

void request_dispose(JobRequest *request)
{
    for (size_t i = 0; i < request->count; i++) {
        json_decref(request->plan[i].params);
        free(request->plan[i].params_text);
    }
    free(request->text);
    free(request->plan);
    free(request->suite);
    json_decref(request->devices);
    json_decref(request->labels);
    json_decref(request->inject);
    *request = (JobRequest){0};
}
