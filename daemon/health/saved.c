// A Health's life, and the form in which it is stored. Every later release reads this form, so members may be
// added but never change their meaning:
//   {"boot_id", "xid_counts": {"31": 2}, "most_nvlinks", "released",
//    "tallies": {"CODE" or "CODE SUBJECT": {"count", "strikes", "last_us"}},
//    "silences": [{"code", "subject"?, "until_us"}],
//    "ports"?: [{"name", "pci_bus_id", "best_rate"}],
//    "findings": [{"code", "severity", "action", "message", "subject"?, "job"?, "detail"?, "count", "repeated",
//                  "since_us", "last_us", "boot_id", "during_release", "resumed",
//                  "retests"?: [{"params", "rate"?, "job"?, "shared", "gpus", "seed"?, "seconds"}]}]}
#include <stdlib.h>

#include "daemon/health/port_watch.h"

static char *copy_member(const json_t *object, const char *key, const char *otherwise)
{
    const char *text = json_get_text(object, key);
    if (!text)
        text = otherwise;
    return text ? xstrdup(text) : NULL;
}

// Whatever is missing or strange is read so that the finding stands.
static Finding *load_finding(const json_t *saved, const char *boot_id)
{
    const int severity = name_index(severity_names, json_get_text(saved, "severity"));
    Finding *finding = xcalloc(1, sizeof *finding);
    *finding = (Finding){
        .code = copy_member(saved, "code", "store_damaged"),
        .severity = severity > SEVERITY_NONE ? (Severity)severity : SEVERITY_UNKNOWN,
        .action = copy_member(saved, "action", "retest"),
        .message = copy_member(saved, "message", "a stored finding cannot be read"),
        .subject = copy_member(saved, "subject", NULL),
        .job = copy_member(saved, "job", NULL),
        .detail = copy_member(saved, "detail", NULL),
        .count = MAX(json_get_integer(saved, "count"), 1),
        .repeated = json_get_flag(saved, "repeated"),
        .since = json_get_integer(saved, "since_us"),
        .last = MAX(json_get_integer(saved, "last_us"), 0),
        .boot_id = copy_member(saved, "boot_id", boot_id),
        .resumed = json_get_flag(saved, "resumed"),
        .during_release = json_get_flag(saved, "during_release"),
    };
    const Code *code = code_find(finding->code);
    const Check *check = check_find(finding->subject);
    if (code && check && ending_awaits_retest(code->ending))
        finding->retests = retests_load(json_object_get(saved, "retests"), check);
    if (code && !finding->repeated && (finding->retests || !ending_awaits_retest(code->ending)))
        finding->ending = code->ending;
    return finding;
}

static json_t *save_finding(const Finding *finding)
{
    return json_pack("{ss ss ss ss ss* ss* sI sI ss sb sb so* ss* sI sb}", "code", finding->code, "severity",
                     severity_names[finding_own_severity(finding)], "action", finding->action, "message",
                     finding->message, "subject", finding->subject, "job", finding->job, "since_us",
                     (json_int_t)finding->since, "last_us", (json_int_t)finding->last, "boot_id",
                     finding->boot_id, "resumed", finding->resumed, "during_release", finding->during_release,
                     "retests", retests_save(finding->retests), "detail", finding->detail, "count",
                     (json_int_t)finding->count, "repeated", finding->repeated);
}

static void load_memos(Health *health, const json_t *tallies, const json_t *silences)
{
    JSON_EACH_MEMBER (key, tally, tallies) {
        AUTO_FREE char *words = xstrdup(key);
        char *subject = words, *code = strsep(&subject, " ");
        Memo *memo = memo_of(health, code, subject);
        json_unpack(tally, "{s?I s?I s?I}", "count", &memo->count, "strikes", &memo->strikes, "last_us",
                    &memo->last_seen);
    }
    JSON_EACH (silence, silences) {
        const char *code, *subject = NULL;
        json_int_t until;
        if (json_unpack(silence, "{ss s?s sI}", "code", &code, "subject", &subject, "until_us", &until) == 0)
            health_silence(health, code, subject, until);
    }
}

Health *health_new(const json_t *saved, const char *boot_id, HealthListener listener)
{
    json_t *findings = NULL, *tallies = NULL, *silences = NULL, *xid_counts = NULL, *ports = NULL;
    const char *saved_boot = NULL;
    json_int_t most_nvlinks = 0;
    int released = false;
    // Members that are taken as they are come first, so that a strange value cannot hide the findings.
    json_unpack((json_t *)saved, "{s?o s?o s?o s?o s?o s?s s?b s?I}", "findings", &findings, "tallies",
                &tallies, "silences", &silences, "xid_counts", &xid_counts, "ports", &ports, "boot_id",
                &saved_boot, "released", &released, "most_nvlinks", &most_nvlinks);
    Health *health = xcalloc(1, sizeof *health);
    *health = (Health){listener, xstrdup(boot_id), .index = -1, .xid_counts = json_object()};
    JSON_EACH (finding, findings)
        finding_insert(health, load_finding(finding, boot_id));
    load_memos(health, tallies, silences);
    if (streq(saved_boot, boot_id)) {
        json_object_update(health->xid_counts, xid_counts);
        health->most_nvlinks = most_nvlinks;
        health->released = released;
        port_watches_load(health, ports);
    }
    return health;
}

json_t *health_save(const Health *health)
{
    json_t *findings = json_array(), *tallies = json_object(), *silences = json_array();
    for (const Finding *finding = health->findings; finding; finding = finding->next)
        json_array_append_new(findings, save_finding(finding));
    for (const Memo *memo = health->memos; memo; memo = memo->next) {
        AUTO_FREE char *key =
            memo->subject ? xasprintf("%s %s", memo->code, memo->subject) : xstrdup(memo->code);
        if (memo->count)
            json_object_set_new(tallies, key,
                                json_pack("{sI sI sI}", "last_us", memo->last_seen, "count", memo->count,
                                          "strikes", memo->strikes));
        if (memo->silenced_until)
            json_array_append_new(silences, json_pack("{ss ss* sI}", "code", memo->code, "subject",
                                                      memo->subject, "until_us", memo->silenced_until));
    }
    return json_pack("{ss so sI sb so so so so*}", "boot_id", health->boot_id, "xid_counts",
                     json_copy(health->xid_counts), "most_nvlinks", (json_int_t)health->most_nvlinks,
                     "released", health->released, "findings", findings, "tallies", tallies, "silences",
                     silences, "ports", port_watches_save(health));
}

void finding_free(Finding *finding)
{
    free(finding->code);
    free(finding->action);
    free(finding->message);
    free(finding->subject);
    free(finding->job);
    free(finding->detail);
    free(finding->boot_id);
    retests_free(finding->retests);
    free(finding);
}

void health_free(Health *health)
{
    if (!health)
        return;
    for (Finding *next; health->findings; health->findings = next) {
        next = health->findings->next;
        finding_free(health->findings);
    }
    for (Memo *next; health->memos; health->memos = next) {
        next = health->memos->next;
        free(health->memos->code);
        free(health->memos->subject);
        free(health->memos);
    }
    while (health->ports)
        port_watch_forget(health, health->ports->name);
    json_decref(health->xid_counts);
    free(health->boot_id);
    free(health);
}
