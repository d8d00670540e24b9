// gpuvet run.
#include <strings.h>

#include "api/client/health.h"
#include "api/client/history.h"
#include "api/client/job.h"
#include "api/client/join.h"
#include "daemon/settings/kernel_file.h"

static int add_kernel(const char *path, json_t *checks, Error *error)
{
    AUTO_JSON spec = NULL;
    if (!path)
        return 0;
    if (kernel_file_read(path, &spec, error) < 0)
        return -EINVAL;
    JSON_EACH (check, checks) {
        if (member_is(check, "name", "kernel")) {
            json_object_update_missing(json_ensure(check, "params", json_object), spec);
            return 0;
        }
    }
    json_array_append_new(checks, json_pack("{ss sO}", "name", "kernel", "params", spec));
    return 0;
}

// [CHECK:]KIND[,NAME=VALUE]...
static int read_inject(const char *text, const json_t *checks, json_t *body, Error *error)
{
    if (!text)
        return 0;
    AUTO_FREE char *copy = xstrdup(text);
    char *rest = copy, *kind = strsep(&rest, ",");
    const char *check = json_array_size(checks) == 1 ? text_of(json_array_get(checks, 0), "name") : NULL;
    if (strchr(kind, ':'))
        check = strsep(&kind, ":");
    if (!check)
        return error_set(error, -EINVAL, "--inject must name one of the job's checks, as in atomics:bit_flip");
    json_t *inject = json_pack("{so so}", "check", json_text(check), "kind", json_text(kind));
    json_object_set_new(body, "inject", inject);
    while (rest)
        if (job_assign(inject, strsep(&rest, ","), error) < 0)
            return error_prefix(error, -EINVAL, "--inject");
    return 0;
}

static int read_labels(const Options *options, json_t *body, Error *error)
{
    JSON_EACH (given, json_object_get(options->given, "label")) {
        const char *label = json_string_value(given), *equals = strchr(label, '=');
        if (!equals)
            return error_set(error, -EINVAL, "--label is \"%.80s\"; it must be NAME=VALUE", label);
        AUTO_JSON name = json_textf("%.*s", (int)(equals - label), label);
        json_object_set_new(json_ensure(body, "labels", json_object), json_string_value(name),
                            json_text(equals + 1));
    }
    return 0;
}

// On the GPUs that it ran on, unless --devices names others.
static int read_replay(Client *client, json_t *checks, json_t *body, Error *error)
{
    const char *id = option_text(&client->options, "replay");
    AUTO_JSON job = NULL;
    if (!id)
        return 0;
    if (client->arguments[0])
        return error_set(error, -EINVAL, "--replay takes its checks from that job, so name none");
    TRY(history_find_job(client, id, &job, error));
    if (!json_object_get(job, "plan"))
        return error_set(error, -EINVAL,
                         "that job is from a release that recorded no parameters; its seed is %s",
                         text_of(job, "seed"));
    JSON_EACH (check, json_object_get(job, "plan")) {
        if (json_object_del(check, "fingerprint") == 0 && !option_flag(&client->options, "kernel"))
            return error_set(error, -EINVAL, "that job ran your own kernel, which is not kept; add --kernel");
        json_array_append(checks, check);
    }
    JSON_EACH (result, json_object_get(job, "results"))
        json_array_append(json_ensure(body, "devices", json_array),
                          json_object_get(json_object_get(result, "device"), "uuid"));
    json_object_set(body, "seed", json_object_get(job, "seed"));
    json_object_set(body, "share", json_object_get(job, "share"));
    return 0;
}

// One bare name is taken for a suite, which saves asking the daemon what it is.
static int read_body(Client *client, json_t *body, Error *error)
{
    const Options *options = &client->options;
    AUTO_JSON checks = NULL;
    double duration_s = 0;
    TRY(job_read_checks(client->arguments, &checks, error));
    TRY(read_replay(client, checks, body, error));
    TRY(add_kernel(option_text(options, "kernel"), checks, error));
    if (option_flag(options, "across-nodes"))
        TRY(join_step(checks, error));
    TRY(read_inject(option_text(options, "inject"), checks, body, error));
    TRY(read_labels(options, body, error));
    TRY(option_seconds(options, "duration", &duration_s, error));
    const json_t *first = json_array_get(checks, 0);
    if (json_array_size(checks) == 1 && !json_object_get(first, "params"))
        json_object_set(body, "suite", json_object_get(first, "name"));
    else if (first)
        json_object_set(body, "checks", checks);
    if (duration_s > 0)
        json_object_set_new(body, "duration_s", json_measure(duration_s));
    json_object_set(body, "devices", client->devices);
    option_copy(options, (const char *[]){"seed", "priority", NULL}, body);
    if (option_flag(options, "clear-on-pass"))
        json_object_set_new(body, "clear_on_pass", json_true());
    return 0;
}

// After a refusal: 1 when the body's suite turns out to be a check, and has been made one.
static int correct_name(Client *client, json_t *body, Error *error)
{
    const char *name = json_get_text(body, "suite");
    AUTO_JSON known = NULL;
    AUTO_BUFFER suites = {0};
    AUTO_BUFFER checks = {0};
    if (!name || connection_get(&client->connection, "/v1/checks", &known, &(Error){0}) < 0)
        return -EINVAL;
    JSON_EACH_MEMBER (suite, members, json_object_get(known, "suites")) {
        if (strcasecmp(suite, name) == 0)
            return -EINVAL;
        buffer_list(&suites, suite);
    }
    JSON_EACH (check, json_object_get(known, "checks")) {
        if (strcasecmp(text_of(check, "name"), name) == 0) {
            json_object_set_new(body, "checks", json_pack("[s]", name));
            json_object_del(body, "suite");
            return 1;
        }
        buffer_list(&checks, text_of(check, "name"));
    }
    return error_set(error, -EINVAL,
                     "there is no suite or check \"%.80s\"; the suites are %s, and the checks are %s", name,
                     buffer_text(&suites), buffer_text(&checks));
}

static int run(Client *client, json_t *body, json_t **job, Error *error)
{
    const bool with_progress = client->consumer == FOR_PERSON && !client->json;
    const int status = job_run(client, body, with_progress, job, error);
    if (status != -EINVAL || *job)
        return status;
    TRY(correct_name(client, body, error));
    return job_run(client, body, with_progress, job, error);
}

// A job that is refused or skipped must not hide a standing failure.
static int tell_consumer(Client *client, int status, const json_t *job, const Error *error)
{
    const Outcome outcome = status < 0 && !job ? OUTCOME_INCONCLUSIVE : outcome_of_verdict(job);
    AUTO_JSON health = NULL;
    client->connection.patience = MIN(client->connection.patience, status < 0 && job ? SECOND / 4 : 5 * SECOND);
    if (outcome != OUTCOME_FAIL && status != -ENOTCONN && health_has_failed(client, client->devices, &health))
        return (int)health_tell(client, health);
    outcome_print(client->consumer, outcome,
                  status < 0 && outcome != OUTCOME_FAIL ? error->text : text_of(job, "summary"),
                  json_object_get(job, "results"), job);
    return (int)outcome;
}

int command_run(Client *client, Error *error)
{
    AUTO_JSON body = json_object();
    AUTO_JSON job = NULL;
    TRY(read_body(client, body, error));
    const int status = run(client, body, &job, error);
    if (client->consumer != FOR_PERSON)
        return tell_consumer(client, status, job, error);
    // A wrong result is the verdict, whatever became of the daemon afterwards.
    return status < 0 && outcome_of_verdict(job) != OUTCOME_FAIL ? status : (int)job_print(client, job);
}
