#include "api/client/job.h"

enum { EVIDENCE_SHOWN = 3 };

static void describe_coverage(Buffer *text, const json_t *check)
{
    const json_t *metrics = json_object_get(check, "metrics");
    if (json_object_get(metrics, "bytes_tested") && json_object_get(metrics, "bytes_total"))
        buffer_printf(text, "%.0f of %.0f MiB", json_get_number(metrics, "bytes_tested") / MIB,
                      json_get_number(metrics, "bytes_total") / MIB);
    else if (json_object_get(metrics, "sms_total"))
        buffer_printf(text, "%.0f of %.0f SMs", json_get_number(metrics, "sms_tested"),
                      json_get_number(metrics, "sms_total"));
    else
        buffer_printf(text, "%lld values", (long long)json_get_integer(check, "compared"));
    JSON_EACH_MEMBER (name, rate, json_object_get(check, "rates"))
        buffer_printf(text, ", %s %s", words_of_rate_name(name).text,
                      words_of_rate(name, json_get_number(rate, "value")).text);
}

char *job_describe_members(const json_t *object)
{
    Buffer text = {0};
    JSON_EACH_MEMBER (key, value, object) {
        AUTO_FREE char *printed = json_is_string(value) ? xstrdup(json_string_value(value)) : json_print(value);
        buffer_printf(&text, "%s%s=%s", text.length ? " " : "", key, printed);
    }
    return buffer_take(&text);
}

char *job_describe_check(const json_t *check)
{
    Buffer detail = {0};
    if (json_get_text(check, "reason"))
        buffer_printf(&detail, "%s: ", text_of(check, "reason"));
    if (json_get_text(check, "message"))
        buffer_puts(&detail, text_of(check, "message"));
    else
        describe_coverage(&detail, check);
    return buffer_take(&detail);
}

// Release 0.1 recorded no plan.
char *job_describe(const json_t *job)
{
    const json_t *plan = json_object_get(job, "plan");
    const json_t *ran = json_object_get(json_array_get(json_object_get(job, "results"), 0), "checks");
    Buffer text = {0};
    buffer_puts(&text, text_of(job, "suite"));
    JSON_EACH (check, text.length ? NULL : (plan ? plan : ran))
        buffer_printf(&text, "%s%s", check_at ? "," : "", text_of(check, "name"));
    if (json_get_number(job, "repeat_s") > 0)
        buffer_printf(&text, " for %s", words_of_seconds(json_get_number(job, "repeat_s")).text);
    if (json_get_flag(job, "share"))
        buffer_puts(&text, " --share");
    return buffer_take(&text);
}

static void add_check(json_t *table, const char *gpu, const json_t *check, const char *title)
{
    AUTO_FREE char *detail = job_describe_check(check);
    const double seconds = json_get_number(check, "duration_ms") / 1e3;
    TABLE_ROW(table, gpu, title, text_of(check, "status"),
              member_is(check, "status", "skipped") && seconds < 1e-3 ? "" : words_of_seconds(seconds).text,
              detail);
    const json_t *evidence = json_object_get(check, "evidence");
    for (size_t i = 0; i < MIN(json_array_size(evidence), EVIDENCE_SHOWN); i++) {
        AUTO_FREE char *line = job_describe_members(json_array_get(evidence, i));
        TABLE_ROW(table, "", "", "", "", line);
    }
}

static void add_findings(json_t *table, const char *gpu, const json_t *holder)
{
    JSON_EACH (finding, json_object_get(holder, "findings")) {
        AUTO_FREE char *detail = xasprintf("%s: %s", text_of(finding, "code"), text_of(finding, "message"));
        TABLE_ROW(table, gpu, "(health)", text_of(finding, "severity"), "", detail);
    }
}

static bool is_same_skip(const json_t *check, const json_t *other)
{
    return member_is(check, "status", "skipped") && member_is(other, "reason", text_of(check, "reason")) &&
           member_is(other, "message", text_of(check, "message"));
}

// Unless `verbose`, checks that were skipped for one cause share a row. If the job also has several GPUs, so do
// those that passed, and those that the GPU has no hardware for get none.
static void add_result(json_t *table, const json_t *result, bool verbose, bool several)
{
    const json_t *device = json_object_get(result, "device"), *progress = json_object_get(result, "progress");
    const json_t *checks = json_object_get(result, "checks");
    const Words gpu = words_of("%lld", (long long)json_get_integer(device, "index"));
    const bool brief = !verbose && several && json_array_size(checks) > 1;
    size_t passed = 0, alike = 1;
    double passed_ms = 0;
    JSON_EACH (check, checks) {
        if (brief && member_is(check, "status", "pass")) {
            passed++, passed_ms += json_get_number(check, "duration_ms");
        } else if (brief && member_is(check, "reason", "unsupported")) {
            continue;
        } else if (!verbose && is_same_skip(check, json_array_get(checks, check_at + 1))) {
            alike++;
        } else {
            add_check(table, gpu.text, check,
                      alike > 1 ? words_of("%zu checks", alike).text : text_of(check, "name"));
            alike = 1;
        }
    }
    if (passed > 0)
        TABLE_ROW(table, gpu.text, words_of("%zu check%s", passed, plural(passed)).text, "pass",
                  words_of_seconds(passed_ms / 1e3).text, text_of(device, "name"));
    if (progress)
        TABLE_ROW(table, gpu.text, text_of(progress, "name"), "running", "",
                  words_of("%.0f%%", 100 * json_get_number(progress, "fraction")).text);
    add_findings(table, gpu.text, result);
    if (json_get_text(result, "standing_failure"))
        TABLE_ROW(table, gpu.text, "(health)", "failed", "", text_of(result, "standing_failure"));
}

static void print_hints(const json_t *job)
{
    JSON_EACH (result, json_object_get(job, "results")) {
        const bool failed =
            outcome_of_verdict(result) == OUTCOME_FAIL || json_get_text(result, "standing_failure");
        const long long gpu = json_get_integer(json_object_get(result, "device"), "index");
        if (failed && !job_found_failure(result))
            print_paragraph("No check of this job failed on GPU %lld, but the GPU has an active failure; see "
                            "gpuvet status.",
                            gpu);
        if (json_get_flag(job, "clear_on_pass") && outcome_of_verdict(result) <= OUTCOME_WARN)
            print_paragraph("GPU %lld had no failure left after this job.", gpu);
    }
}

static void print_table(const json_t *job, bool verbose)
{
    const json_t *results = json_object_get(job, "results");
    AUTO_JSON table = json_array();
    TABLE_ROW(table, "GPU", "CHECK", "STATUS", "TIME", "DETAIL");
    JSON_EACH (result, results)
        add_result(table, result, verbose, json_array_size(results) > 1);
    add_findings(table, "node", job);
    if (json_array_size(table) > 1) {
        table_print(table);
        putchar('\n');
    }
    print_hints(job);
    const int64_t rounds = json_get_integer(job, "rounds");
    print_paragraph("%s %s, %sseed %s", json_get_flag(job, "drill") ? "drill" : "job", text_of(job, "id"),
                    rounds ? words_of("round %lld, ", (long long)rounds).text : "", text_of(job, "seed"));
    const Words time = words_of_seconds(json_get_number(job, "duration_ms") / 1e3);
    const bool judged = json_get_text(job, "verdict") != NULL;
    AUTO_FREE char *summary = xasprintf("%s (%s%s%s)", judged ? text_of(job, "summary") : "no verdict yet",
                                        member_is(job, "state", "done") || !judged ? "" : text_of(job, "state"),
                                        member_is(job, "state", "done") || !judged ? "" : ", ", time.text);
    print_verdict(text_of(job, judged ? "verdict" : "state"), summary);
}

Outcome job_print(const Client *client, const json_t *job)
{
    if (client->json)
        print_document(job);
    else
        print_table(job, option_flag(&client->options, "verbose"));
    return outcome_of_verdict(job);
}
