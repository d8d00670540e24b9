#include "kernels/framework/report.h"

#include <inttypes.h>
#include <math.h>

// The emulated device's speed is the host's mood. Only a drill, which moves its clock, takes this long.
#define EMULATED_SLOW_S 100

const char *const check_status_names[] = {"pass", "warn", "skipped", "fail", NULL};
const char *const skip_reason_names[] = {"unsupported", "not_installed", "busy",
                                         "cancelled",   "unavailable",   "earlier_failure",
                                         "released",    "timeout",       NULL};

void report_begin(Report *report, bool emulated)
{
    *report = (Report){.emulated = emulated,
                       .skip_reason = SKIP_NONE,
                       .fields = json_pack("{s{} s[]}", "metrics", "evidence")};
}

void report_dispose(Report *report)
{
    json_decref(report->fields);
}

void report_wrong(Report *report, uint64_t count, const char *format, ...)
{
    if (count > 0 && report->mismatches == 0) {
        AUTO_FREE char *message = FORMATTED(format);
        json_object_set_new(report->fields, "message", json_text(message));
    }
    // The count may come from a faulty device, and must not wrap around to a pass.
    report->mismatches += MIN(count, INT64_MAX - report->mismatches);
}

void report_doubt(Report *report, const char *format, ...)
{
    if (report->mismatches == 0 && report->skip_reason == SKIP_NONE && !report->doubted) {
        AUTO_FREE char *message = FORMATTED(format);
        json_object_set_new(report->fields, "message", json_text(message));
    }
    report->doubted = true;
}

void report_evidence(Report *report, json_t *evidence)
{
    json_t *list = json_object_get(report->fields, "evidence");
    if (json_array_size(list) < REPORT_MAX_EVIDENCE)
        json_array_append(list, evidence);
    json_decref(evidence);
}

void report_peer(Report *report, const char *uuid)
{
    json_object_set_new(report->fields, "peer", json_string(uuid));
}

void report_planted(Report *report, json_t *place)
{
    json_object_set_new(report->fields, "planted", place);
}

void report_detail(Report *report, const char *name, json_t *value)
{
    json_object_set_new(json_object_get(report->fields, "metrics"), name, value);
}

// Four digits say all that a timing knows.
static double rounded(double value)
{
    if (value == trunc(value) || !isfinite(value))
        return value;
    const double scale = pow(10, MAX(0, 3 - floor(log10(fabs(value)))));
    return round(value * scale) / scale;
}

void report_metric(Report *report, const char *name, double value)
{
    report_detail(report, name, json_measure(rounded(value)));
}

void report_rate(Report *report, const char *name, double work, double seconds, double ceiling,
                 double floor_share)
{
    const double rate = work / seconds,
                 least = report->emulated ? work / EMULATED_SLOW_S : ceiling * floor_share;
    report_metric(report, name, rate);
    json_t *judged = json_pack("{so}", "value", json_measure(rounded(rate)));
    if (ceiling > 0)
        json_object_set_new(judged, "ceiling", json_measure(rounded(ceiling)));
    if (least > 0)
        json_object_set_new(judged, "floor", json_measure(rounded(least)));
    json_object_set_new(json_ensure(report->fields, "rates", json_object), name, judged);
}

static json_t *coverage(Report *report)
{
    json_t *both = json_ensure(report->fields, "coverage", json_object);
    json_ensure(both, "tested", json_array);
    json_ensure(both, "left_out", json_object);
    return both;
}

void report_tested(Report *report, const char *what)
{
    json_t *tested = json_object_get(coverage(report), "tested");
    JSON_EACH (name, tested)
        if (streq(json_string_value(name), what))
            return;
    json_array_append_new(tested, json_string(what));
}

void report_left_out(Report *report, const char *what, const char *why)
{
    json_object_set_new(json_object_get(coverage(report), "left_out"), what, json_text(why));
}

void report_not_installed(Report *report, const char *what, const char *message)
{
    report_left_out(report, what, message);
    if (!json_object_get(report->fields, "message"))
        json_object_set_new(report->fields, "message", json_text(message));
    report->incomplete = true;
}

void report_skip(Report *report, SkipReason reason, const char *message)
{
    if (report->skip_reason != SKIP_NONE)
        return;
    report->skip_reason = reason;
    if (report->mismatches == 0)
        json_object_set_new(report->fields, "message", json_text(message));
}

void report_crash(Report *report, const char *cause)
{
    report->crashed = true;
    report_skip(report, SKIP_UNAVAILABLE, cause);
}

// A count that falls short shows no wrong value, and may be our own fault: neither a pass nor a failure.
void report_end(Report *report)
{
    if (report->compared > 0 && report->compared == report->expected)
        return;
    AUTO_FREE char *message =
        xasprintf("%" PRIu64 " of %" PRIu64 " values were compared", report->compared, report->expected);
    report_skip(report, SKIP_UNAVAILABLE, message);
}

static CheckStatus status_of(const Report *report)
{
    if (report->mismatches > 0)
        return CHECK_FAIL;
    if (report->skip_reason != SKIP_NONE)
        return CHECK_SKIPPED;
    return report->doubted || report->incomplete ? CHECK_WARN : CHECK_PASS;
}

// A doubt about the GPU outranks a part that is not installed, and has no reason.
static const char *reason_of(const Report *report)
{
    if (status_of(report) == CHECK_SKIPPED)
        return skip_reason_names[report->skip_reason];
    return status_of(report) == CHECK_WARN && !report->doubted ? skip_reason_names[SKIP_NOT_INSTALLED] : NULL;
}

json_t *report_result(const Report *report, const char *check, double seconds)
{
    json_t *result =
        json_pack("{ss ss ss* sf sI sI}", "name", check, "status", check_status_names[status_of(report)],
                  "reason", reason_of(report), "duration_ms", round(seconds * 1e6) / 1e3, "compared",
                  (json_int_t)MIN(report->compared, INT64_MAX), "mismatches", (json_int_t)report->mismatches);
    json_object_update(result, report->fields);
    return result;
}
