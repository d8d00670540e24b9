// What one check found on one GPU. A runner's JSON is read into this once, and made again for a job's document.
#pragma once

#include "base/json.h"
#include "kernels/framework/outcome.h"

typedef struct JudgedRate {
    const char *name;
    double value, floor; // 0 for no floor
    double clock_share;  // as in kernels/framework/rate.h
    const char *method;
} JudgedRate;

typedef struct Result {
    const char *check;
    CheckStatus status;
    SkipReason reason;
    char *message;      // or NULL
    const char *peer;   // if it belongs to a link: the UUID of the GPU at the other end
    const char *mishap; // "crash" or "hang", if it was skipped for one that is not retried
    json_int_t compared, mismatches;
    double duration_ms;
    JudgedRate *rates;
    size_t rate_count;
    json_t *metrics, *evidence;
    json_t *entry; // as the runner sent it. It owns the metrics, the evidence and the names.
} Result;

// NULL when `entry` is no result of this check.
Result *result_read(json_t *entry, const char *check);
// A check that was skipped before it had found anything.
Result *result_skipped(const char *check, SkipReason reason, const char *message);
// Changes how it ended, and keeps what it had measured.
void result_change(Result *result, CheckStatus status, SkipReason reason, const char *message);
// Frees what `slot` held, and takes `result`, which may be NULL, into it.
void result_replace(Result **slot, Result *result);
json_t *result_document(const Result *result);

static inline bool result_is(const Result *result, CheckStatus status)
{
    return result && result->status == status;
}
