// What a check found. A pass is earned: the check says how many values there are to compare, counts those it
// did compare, and passes only if the two agree and none was wrong.
#pragma once

#include "base/json.h"
#include "kernels/framework/outcome.h"

enum { REPORT_MAX_EVIDENCE = 16 };

typedef struct Report {
    uint64_t expected, compared, mismatches;
    bool emulated, crashed, doubted, incomplete;
    SkipReason skip_reason;
    json_t *fields; // the optional members of the result
} Report;

// Counts `count` wrong values. The first call's sentence, such as "SM 57 gave 4 wrong FP32 results", is the
// result's message.
void report_wrong(Report *report, uint64_t count, const char *format, ...) PRINTF_LIKE(3, 4);
// Makes a pass a `warn`: something was amiss that does not prove the GPU wrong. The first sentence stands.
void report_doubt(Report *report, const char *format, ...) PRINTF_LIKE(2, 3);
// Takes an object with the place (element, address, sm, ...) and `expected` and `actual` from json_hex. Only
// the first few are kept.
void report_evidence(Report *report, json_t *evidence);
// What is wrong belongs to the link from this GPU.
void report_peer(Report *report, const char *uuid);
// Takes where a drill's fault went: an object whose members some piece of evidence must have too.
void report_planted(Report *report, json_t *place);

// Names end in their base unit: _bytes, _bytes_per_s, _ops_per_s, _hz.
void report_metric(Report *report, const char *name, double value);
// The same for a list, an object or a string, which it takes.
void report_detail(Report *report, const char *name, json_t *value);
// A metric, `work` / `seconds`, that the daemon judges: against `floor_share` of `ceiling`, which is what this
// device should do at best (0 when unknown), against its siblings and against its history.
void report_rate(Report *report, const char *name, double work, double seconds, double ceiling,
                 double floor_share);

// Names a format, unit or pattern that was tested, or one that was left out and why.
void report_tested(Report *report, const char *what);
void report_left_out(Report *report, const char *what, const char *why);
// Leaves a part out because gpuvet or the node lacks something. A pass becomes a `warn` with the reason
// `not_installed`, which raises no finding. `message` says what to install or build; the first one stands.
void report_not_installed(Report *report, const char *what, const char *message);

// For the framework. Of the skips and crashes, the first stands.
void report_begin(Report *report, bool emulated);
void report_skip(Report *report, SkipReason reason, const char *message);
void report_crash(Report *report, const char *cause);
void report_end(Report *report);
json_t *report_result(const Report *report, const char *check, double seconds);
void report_dispose(Report *report);
