// gpuvet jobs, events, show and cancel.
#include "api/client/history.h"

#include <pwd.h>
#include <stdlib.h>
#include <strings.h>

#include "api/client/job.h"

enum { DEFAULT_LIMIT = 20, LARGEST_LIMIT = 1000000, PAGE = 200, SHORT_ID = 8, WHOLE_ID = 36, SHORTEST_ID = 4 };

// Returns whether another page follows, and leaves its cursor in `page`.
static int read_page(Client *client, const char *path, size_t count, json_t **page, Error *error)
{
    const char *cursor = json_get_text(*page, "next");
    AUTO_FREE char *first = xasprintf("%slimit=%zu%s", path, MIN(count, PAGE), cursor ? "&cursor=" : "");
    AUTO_FREE char *whole = path_with(first, cursor ? cursor : "", "");
    TRY(connection_get(&client->connection, whole, page, error));
    return json_get_text(*page, "next") != NULL;
}

int history_visit(Client *client, const char *path, const char *member, size_t limit, HistoryHandler *handler,
                  json_t *owner, Error *error)
{
    AUTO_JSON page = NULL;
    for (int more = 1; more && limit > 0;) {
        TRY(more = read_page(client, path, limit, &page, error));
        const size_t count = json_array_size(json_object_get(page, member));
        JSON_EACH (item, json_object_get(page, member))
            TRY(handler(owner, item));
        limit = count == 0 ? 0 : limit - MIN(limit, count);
    }
    return 0;
}

int history_read(Client *client, const char *path, const char *member, size_t limit, json_t *items,
                 Error *error)
{
    return history_visit(client, path, member, limit, json_array_append, items, error);
}

static int add_filter(Buffer *path, const char *name, const json_t *given, Error *error)
{
    if (json_array_size(given) > 1)
        return error_set(error, -EINVAL, "the history is filtered by one %s at a time", name);
    const char *text = json_string_value(json_is_array(given) ? json_array_get(given, 0) : given);
    if (text) {
        AUTO_FREE char *value = path_with("=", text, "&");
        buffer_printf(path, "%s%s", name, value);
    }
    return 0;
}

// What is not a duration is left for the daemon to read as a time.
static int add_time(Buffer *path, const Options *options, const char *name, Error *error)
{
    double ago_s = 0;
    const bool relative = option_seconds(options, name, &ago_s, &(Error){0}) == 0 && ago_s > 0;
    AUTO_JSON time =
        relative ? json_time(clock_wall() - micros_from_seconds(ago_s)) : json_text(option_text(options, name));
    return add_filter(path, name, time, error);
}

// `member` is "jobs" or "events".
static int list(Client *client, const char *member, void (*print)(const Client *, const json_t *), Error *error)
{
    uint64_t limit = DEFAULT_LIMIT;
    TRY(option_integer(&client->options, "limit", 1, LARGEST_LIMIT, &limit, error));
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "/v1/%s?", member);
    for (const char *const *name = (const char *[]){"state", "verdict", "label", "suite", NULL}; *name; name++)
        TRY(add_filter(&path, *name, json_object_get(client->options.given, *name), error));
    TRY(add_filter(&path, "device", client->devices, error));
    TRY(add_time(&path, &client->options, "since", error));
    TRY(add_time(&path, &client->options, "until", error));
    AUTO_JSON document = json_pack("{s[]}", member);
    TRY(history_read(client, path.data, member, limit, json_object_get(document, member), error));
    if (client->json)
        print_document(document);
    else
        print(client, json_object_get(document, member));
    return OUTCOME_PASS;
}

// Neighbouring indices are joined, as in "0-3,6".
static void append_gpus(Buffer *text, const json_t *results)
{
    int64_t last = INT32_MIN;
    size_t run_ends = 0;
    JSON_EACH (result, results) {
        const int64_t index = json_get_integer(json_object_get(result, "device"), "index");
        if (index == last + 1) {
            text->length = run_ends;
            buffer_printf(text, "-%lld", (long long)index);
        } else if (index != last) {
            buffer_printf(text, "%s%lld", result_at ? "," : "", (long long)index);
            run_ends = text->length;
        }
        last = index;
    }
}

static void print_jobs(const Client *client, const json_t *jobs)
{
    AUTO_JSON table = json_array();
    TABLE_ROW(table, "JOB", "CREATED (UTC)", "GPU", "VERDICT", "WHAT, AND THE CAUSE");
    JSON_EACH (job, jobs) {
        AUTO_BUFFER gpus = {0};
        append_gpus(&gpus, json_object_get(job, "results"));
        AUTO_FREE char *ran = job_describe(job);
        const bool judged = json_get_text(job, "verdict") != NULL, done = member_is(job, "state", "done");
        AUTO_FREE char *what =
            xasprintf("%s%s, %s%s%s", json_get_flag(job, "drill") ? "drill " : "", ran,
                      words_of_seconds(json_get_number(job, "duration_ms") / 1e3).text,
                      judged && !done ? ", " : "", judged && !done ? text_of(job, "state") : "");
        TABLE_ROW(table, words_of("%.*s", SHORT_ID, text_of(job, "id")).text,
                  words_of_time(json_get_text(job, "created_at")).text, buffer_text(&gpus),
                  text_of(job, judged ? "verdict" : "state"), what);
        if (judged && !member_is(job, "verdict", "pass"))
            TABLE_ROW(table, "", "", "", "", text_of(job, "summary"));
    }
    table_print(table);
}

int command_jobs(Client *client, Error *error)
{
    return list(client, "jobs", print_jobs, error);
}

// A uid has a name only on the node itself.
static Words actor_of(const Client *client, const char *by)
{
    const bool local = client->connection.socket && strncmp(by, "uid ", strlen("uid ")) == 0;
    const struct passwd *user = local ? getpwuid((uid_t)strtoul(by + strlen("uid "), NULL, 10)) : NULL;
    return words_of("%s", user ? user->pw_name : by);
}

static void print_events(const Client *client, const json_t *events)
{
    AUTO_JSON table = json_array();
    TABLE_ROW(table, "TIME (UTC)", "GPU", "EVENT", "DETAIL");
    JSON_EACH (event, events) {
        const json_t *device = json_object_get(event, "device"), *finding = json_object_get(event, "finding");
        const json_t *index = json_object_get(device, "index");
        AUTO_FREE char *what =
            xasprintf("%s%s%s", text_of(finding, "code"), finding ? ": " : "", text_of(event, "message"));
        AUTO_FREE char *who = xasprintf("By %s%s%s", actor_of(client, text_of(event, "by")).text,
                                        *text_of(event, "reason") ? ": " : "", text_of(event, "reason"));
        TABLE_ROW(table, words_of_time(json_get_text(event, "at")).text,
                  json_is_integer(index) ? words_of("%lld", json_integer_value(index)).text
                                         : (device ? "-" : "node"),
                  text_of(event, "type"), what);
        if (json_get_text(event, "by"))
            TABLE_ROW(table, "", "", "", who);
    }
    table_print(table);
}

int command_events(Client *client, Error *error)
{
    return list(client, "events", print_events, error);
}

// The newest job whose id starts so.
static int find_by_start(Client *client, const char *start, json_t **job, Error *error)
{
    AUTO_FREE char *path = path_with("/v1/jobs?limit=1&id_prefix=", start, "");
    AUTO_JSON page = NULL;
    TRY(connection_get(&client->connection, path, &page, error));
    *job = json_incref(json_array_get(json_object_get(page, "jobs"), 0));
    return *job ? 0 : error_set(error, -EINVAL, "there is no job \"%s\"; gpuvet jobs lists them", start);
}

int history_find_job(Client *client, const char *id, json_t **job, Error *error)
{
    if (!id || strlen(id) < SHORTEST_ID)
        return error_set(error, -EINVAL,
                         "give a job's id, or at least its first %d characters; gpuvet jobs lists them",
                         SHORTEST_ID);
    if (strlen(id) < WHOLE_ID)
        return find_by_start(client, id, job, error);
    AUTO_FREE char *path = path_with("/v1/jobs/", id, "");
    return connection_get(&client->connection, path, job, error);
}

int command_show(Client *client, Error *error)
{
    AUTO_JSON job = NULL;
    TRY(history_find_job(client, client->arguments[0], &job, error));
    const int status =
        option_flag(&client->options, "wait") ? job_follow(client, !client->json, &job, error) : 0;
    return status < 0 && outcome_of_verdict(job) != OUTCOME_FAIL ? status : (int)job_print(client, job);
}

int command_cancel(Client *client, Error *error)
{
    AUTO_JSON job = NULL;
    AUTO_JSON cancelled = NULL;
    TRY(history_find_job(client, client->arguments[0], &job, error));
    TRY(job_cancel(client, text_of(job, "id"), &cancelled, error));
    job_print(client, cancelled);
    return OUTCOME_PASS;
}
