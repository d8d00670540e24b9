#include "daemon/jobs/result.h"

#include <stdlib.h>

Result *result_read(json_t *entry, const char *check)
{
    Result read = {.check = check, .entry = entry};
    const char *name, *status, *reason = NULL, *message = NULL;
    json_t *rates = NULL;
    if (json_unpack(entry, "{ss ss s?s s?s s?s sI sI sF so s?o s?o}", "name", &name, "status", &status,
                    "reason", &reason, "message", &message, "peer", &read.peer, "compared", &read.compared,
                    "mismatches", &read.mismatches, "duration_ms", &read.duration_ms, "metrics", &read.metrics,
                    "evidence", &read.evidence, "rates", &rates) < 0)
        return NULL;
    const int status_at = name_index(check_status_names, status),
              reason_at = name_index(skip_reason_names, reason);
    if (!streq(name, check) || status_at < 0 || (status_at == CHECK_SKIPPED && reason_at < 0) ||
        (status_at != CHECK_FAIL && read.mismatches != 0))
        return NULL;
    read.rates = xcalloc(json_object_size(rates), sizeof *read.rates);
    JSON_EACH_MEMBER (key, rate, rates)
        read.rates[read.rate_count++] =
            (JudgedRate){key, json_get_number(rate, "value"), json_get_number(rate, "floor"),
                         json_get_number(rate, "clock_share"), json_get_text(rate, "method")};
    json_incref(entry);
    Result *result = memcpy(xcalloc(1, sizeof read), &read, sizeof read);
    result_change(result, (CheckStatus)status_at, reason_at < 0 ? SKIP_NONE : (SkipReason)reason_at, message);
    return result;
}

Result *result_skipped(const char *check, SkipReason reason, const char *message)
{
    Result *result = xcalloc(1, sizeof *result);
    *result = (Result){check, .entry = json_pack("{si si si s{} s[]}", "duration_ms", 0, "compared", 0,
                                                 "mismatches", 0, "metrics", "evidence")};
    result_change(result, CHECK_SKIPPED, reason, message);
    return result;
}

void result_change(Result *result, CheckStatus status, SkipReason reason, const char *message)
{
    char *copy = message ? xstrdup(message) : NULL; // first, since `message` may be the result's own
    free(result->message);
    result->status = status;
    result->reason = reason;
    result->message = copy;
}

void result_replace(Result **slot, Result *result)
{
    if (*slot) {
        free((*slot)->message);
        free((*slot)->rates);
        json_decref((*slot)->entry);
        free(*slot);
    }
    *slot = result;
}

json_t *result_document(const Result *result)
{
    json_t *document = json_pack(
        "{ss ss ss* so* ss* ss*}", "name", result->check, "status", check_status_names[result->status],
        "reason", skip_reason_names[result->reason], "message",
        result->message ? json_text(result->message) : NULL, "peer", result->peer, "mishap", result->mishap);
    JSON_EACH_MEMBER (key, value, result->entry)
        if (!json_is_string(value) && !(result->status == CHECK_SKIPPED && streq(key, "rates")))
            json_object_set(document, key, value);
    return document;
}
