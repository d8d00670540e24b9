// gpuvet report: the evidence for a hardware return.
#include <strings.h>
#include <time.h>

#include "api/client/devices.h"
#include "api/client/history.h"
#include "api/client/job.h"
#include "api/client/report_page.h"

// Among so many of a suite's jobs, one is likely to have run to its end.
enum { RECENT_JOBS = 10 };

// A line says "48, pid=7, name=python, ...".
static void leave_out_process(json_t *finding)
{
    const char *line = text_of(finding, "detail"), *pid = strstr(line, ", pid=");
    const char *name = pid ? strstr(pid, ", name=") : NULL;
    const char *rest = pid ? strstr((name ? name : pid) + 1, ", ") : NULL;
    if (pid)
        json_object_set_new(finding, "detail", json_textf("%.*s%s", (int)(pid - line), line, rest ? rest : ""));
}

// Tenants are no business of the vendor's.
static void leave_out_tenants(json_t *device)
{
    json_object_del(device, "processes");
    JSON_EACH (finding, json_object_get(device, "findings"))
        leave_out_process(finding);
    JSON_EACH (event, json_object_get(device, "events"))
        leave_out_process(json_object_get(event, "finding"));
}

// Another GPU's failure in the same job, or a fault that was planted, is no evidence against this one.
static Outcome outcome_on(const json_t *job, const char *uuid)
{
    return json_get_flag(job, "drill") ? OUTCOME_INCONCLUSIVE : outcome_of_verdict(job_result_on(job, uuid));
}

// The newest nearly always will do, and a job on many GPUs is long to read.
static int add_latest(Client *client, json_t *device, const char *suite, Error *error)
{
    AUTO_FREE char *filter = xasprintf("/v1/jobs?suite=%s&device=", suite);
    AUTO_FREE char *path = path_with(filter, text_of(device, "uuid"), "&");
    json_t *latest = json_ensure(device, "latest_jobs", json_array);
    for (const size_t *limit = (const size_t[]){1, RECENT_JOBS, 0}; *limit; limit++) {
        AUTO_JSON jobs = json_array();
        TRY(history_read(client, path, "jobs", *limit, jobs, error));
        JSON_EACH (job, jobs)
            if (outcome_on(job, text_of(device, "uuid")) != OUTCOME_INCONCLUSIVE)
                return json_array_append(latest, job);
        if (json_array_size(jobs) == 0)
            break;
    }
    return 0;
}

static int take_failure(json_t *devices, json_t *job)
{
    JSON_EACH (device, devices) {
        const char *uuid = text_of(device, "uuid");
        if (outcome_on(job, uuid) == OUTCOME_FAIL && job_found_failure(job_result_on(job, uuid)))
            json_array_append(json_object_get(device, "failed_jobs"), job);
    }
    return 0;
}

// Most jobs are for all of the GPUs, so the failures are read once.
static int add_failures(Client *client, json_t *devices, Error *error)
{
    JSON_EACH (device, devices)
        json_ensure(device, "failed_jobs", json_array);
    AUTO_FREE char *path =
        json_array_size(devices) == 1
            ? path_with("/v1/jobs?verdict=fail&device=", text_of(json_array_get(devices, 0), "uuid"), "&")
            : xstrdup("/v1/jobs?verdict=fail&");
    return history_visit(client, path, "jobs", SIZE_MAX, take_failure, devices, error);
}

static int add_history(Client *client, json_t *device, Error *error)
{
    AUTO_FREE char *events_path = path_with("/v1/events?device=", text_of(device, "uuid"), "&");
    for (const char *const *suite = (const char *[]){"gate", "deep", "burn", NULL}; *suite; suite++)
        TRY(add_latest(client, device, *suite, error));
    TRY(history_read(client, events_path, "events", SIZE_MAX, json_ensure(device, "events", json_array),
                     error));
    leave_out_tenants(device);
    return 0;
}

static char *default_path(const char *node)
{
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime(&(time_t){time(NULL)}));
    return xasprintf("gpuvet-report-%.*s-%s.json", (int)strcspn(node, "/"), node, stamp);
}

static bool ends_in(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcasecmp(text + strlen(text) - strlen(end), end) == 0;
}

// As the page or as JSON, by its name.
static int write_file(const json_t *report, const char *path, Error *error)
{
    FILE *file = fopen(path, "we");
    if (file && ends_in(path, ".html"))
        report_page_write(file, report);
    else if (file)
        print_json(file, report, true);
    if (!file || (ferror(file) | fclose(file)))
        return error_set(error, -EINVAL, "cannot write %s: %s; name another file with --output", path,
                         strerror(errno));
    AUTO_FREE char *shown = make_printable(xstrdup(path));
    puts(shown);
    return 0;
}

static int save(const json_t *report, const char *path, Error *error)
{
    TRY(write_file(report, path, error));
    if (ends_in(path, ".json")) {
        AUTO_FREE char *page = xasprintf("%.*s.html", (int)(strlen(path) - strlen(".json")), path);
        TRY(write_file(report, page, error));
    }
    size_t findings = 0, jobs = 0, gpus = json_array_size(json_object_get(report, "devices"));
    JSON_EACH (device, json_object_get(report, "devices")) {
        findings += json_array_size(json_object_get(device, "findings"));
        jobs += json_array_size(json_object_get(device, "failed_jobs"));
    }
    printf("%zu GPU%s, %zu finding%s, %zu failed job%s\n", gpus, plural(gpus), findings, plural(findings), jobs,
           plural(jobs));
    return OUTCOME_PASS;
}

int command_report(Client *client, Error *error)
{
    AUTO_JSON devices = NULL;
    AUTO_JSON health = NULL;
    TRY(devices_read(client, &devices, error));
    TRY(connection_get(&client->connection, "/v1/health", &health, error));
    TRY(add_failures(client, devices, error));
    JSON_EACH (device, devices)
        TRY(add_history(client, device, error));
    AUTO_JSON report =
        json_pack("{ss so ss sO* sO}", "gpuvet", GPUVET_VERSION, "created_at", json_time(clock_wall()), "node",
                  text_of(health, "node"), "findings", json_object_get(health, "findings"), "devices", devices);
    const char *asked = option_text(&client->options, "output");
    if (asked ? streq(asked, "-") : client->json) {
        print_document(report);
        return OUTCOME_PASS;
    }
    AUTO_FREE char *path = asked ? xstrdup(asked) : make_printable(default_path(text_of(health, "node")));
    return save(report, path, error);
}
