// Raising and ending findings. What the readings raise is in rules.c.
#include <stdlib.h>

#include "daemon/health/port_watch.h"

static void announce(const Health *health, const char *what, const Finding *finding)
{
    if (health->listener.changed)
        health->listener.changed(health->listener.owner, what, finding);
}

// Keeps valid UTF-8 only, since one bad byte would cost the whole description.
static void set_text(char **field, const char *text)
{
    if (streq(*field, text))
        return;
    AUTO_JSON mended = json_text(text);
    free(*field);
    *field = text ? xstrdup(json_string_value(mended)) : NULL;
}

void finding_insert(Health *health, Finding *finding)
{
    Finding **link = &health->findings;
    while (*link && (*link)->severity >= finding->severity)
        link = &(*link)->next;
    finding->holder = health;
    finding->next = *link;
    *link = finding;
}

static bool same_subject(const char *a, const char *b)
{
    return a == b || streq(a, b);
}

Finding **finding_locate(Health *health, const char *code, const char *subject)
{
    Finding **link = &health->findings;
    while (*link && !(streq((*link)->code, code) && same_subject((*link)->subject, subject)))
        link = &(*link)->next;
    return link;
}

Memo *memo_of(Health *health, const char *code, const char *subject)
{
    for (Memo *memo = health->memos; memo; memo = memo->next)
        if (streq(memo->code, code) && same_subject(memo->subject, subject))
            return memo;
    Memo *memo = xcalloc(1, sizeof *memo);
    *memo = (Memo){health->memos, xstrdup(code), subject ? xstrdup(subject) : NULL};
    return health->memos = memo;
}

// Whether the reset or reboot that it asks for has come since it was last seen.
static bool remedied(const Health *health, const Finding *finding)
{
    const bool rebooted = !streq(finding->boot_id, health->boot_id);
    if (finding->ending == ENDS_AFTER_RESET || finding->ending == ENDS_WHEN_RESET_AND_PASSED)
        return rebooted || finding->resumed;
    return finding->ending == ENDS_AFTER_REBOOT && rebooted;
}

void finding_add_detail(Finding *finding, const char *detail)
{
    if (!finding->detail)
        set_text(&finding->detail, detail);
}

void finding_raise(Health *health, Moment moment, Sighting seen)
{
    const Code *kind = code_find(seen.code);
    if (!kind || (ending_awaits_retest(kind->ending) && !seen.run)) // our own mistake, and never a caller's
        abort();
    Finding *finding = *finding_locate(health, seen.code, seen.subject);
    const bool first = !finding;
    // A finding that comes back during or after its reset needs another reset. The listener must hear of it,
    // so that this is saved.
    const bool anew = first || remedied(health, finding);
    const bool news = anew || (health->released && !finding->during_release);
    if (first) {
        finding = xcalloc(1, sizeof *finding);
        *finding = (Finding){.code = xstrdup(seen.code),
                             .action = xstrdup(kind->action),
                             .severity = kind->severity,
                             .ending = kind->ending,
                             .since = moment.wall};
        set_text(&finding->subject, seen.subject);
        finding_insert(health, finding);
    }
    // A finding that stands until an operator acts keeps its first message and job as the evidence.
    if (first || (kind->ending != ENDS_WHEN_CLEARED && kind->ending != ENDS_WHEN_PROVEN)) {
        set_text(&finding->message, seen.message);
        set_text(&finding->job, seen.job);
    }
    if (seen.detail && (!seen.is_echo || !finding->detail))
        set_text(&finding->detail, seen.detail);
    set_text(&finding->boot_id, health->boot_id);
    finding->last = moment.wall;
    finding->seen_at = moment.now;
    finding->during_release = health->released;
    finding->resumed = finding->answered = finding->passed = false;
    const bool needs_more =
        ending_awaits_retest(kind->ending) && retests_add(&finding->retests, seen.run, seen.rate);
    const bool offends = (anew || !seen.is_echo) && repeats_count(health, moment, finding, anew);
    if (first)
        silences_apply(health);
    if (news || needs_more)
        announce(health, "raised", finding);
    if (offends)
        announce(health, "repeated", finding);
}

void health_raise(Health *health, Moment moment, const char *code, const char *subject, const char *job,
                  const char *format, ...)
{
    AUTO_FREE char *message = FORMATTED(format);
    finding_raise(health, moment, (Sighting){code, subject, job, message});
}

void health_hold(Health *health, Moment moment, const char *reason)
{
    const Finding *standing = *finding_locate(health, "held", NULL);
    finding_raise(
        health, moment,
        (Sighting){"held", .message = "an operator has taken the GPU out of service", .detail = reason});
    if (standing) // the new reason is news
        announce(health, "raised", standing);
}

void health_run_failed(Health *health, Moment moment, const CheckRun *run, const char *code, const char *rate,
                       const char *message)
{
    AUTO_FREE char *text = xasprintf("%s: %s", run->check->name, message);
    finding_raise(health, moment, (Sighting){code, run->check->name, run->job, text, run, rate});
}

// The listener may save, so the finding is out of the list before it hears.
static void drop(Health *health, Finding **link, const char *what)
{
    Finding *finding = *link;
    *link = finding->next;
    announce(health, what, finding);
    finding_free(finding);
}

size_t findings_drop_each(Health *health, IsOver *is_over, const void *evidence, const char *what)
{
    size_t count = 0;
    for (Finding **link = &health->findings; *link;) {
        if (is_over(health, *link, evidence)) {
            drop(health, link, what);
            count++;
        } else {
            link = &(*link)->next;
        }
    }
    return count;
}

void health_end(Health *health, const char *code, const char *subject)
{
    Finding **link = finding_locate(health, code, subject);
    if (*link && !(*link)->repeated)
        drop(health, link, "ended");
}

static bool has_code(const Health *health, const Finding *finding, const void *code)
{
    return !code || streq(finding->code, code);
}

size_t health_clear(Health *health, const char *code)
{
    for (const Finding *finding = health->findings; finding; finding = finding->next) {
        if (!has_code(health, finding, code))
            continue;
        if (finding->repeated)
            repeats_forgive(health, finding);
        // The operator accepts a port as it is now, as after taking its cable out for good.
        port_watch_forget(health, finding->subject);
    }
    silences_end(health, code, INT64_MAX);
    return findings_drop_each(health, has_code, code, "cleared");
}

static bool has_expired(const Health *health, const Finding *finding, const void *wall)
{
    return finding->ending == ENDS_AFTER_A_DAY && *(const Micros *)wall - finding->last >= DAY;
}

void health_tick(Health *health, Moment moment)
{
    findings_drop_each(health, has_expired, &moment.wall, "ended");
    silences_end(health, NULL, moment.wall);
}

static bool is_back(const Health *health, const Finding *finding, const void *unused)
{
    return finding->answered && finding->passed && finding->ending == ENDS_WHEN_BACK;
}

void findings_note_answer(Health *health, bool untestable)
{
    for (Finding *finding = health->findings; finding; finding = finding->next) {
        finding->answered = true;
        finding->passed |= untestable;
    }
    findings_drop_each(health, is_back, NULL, "ended");
}

static bool awaits(const Health *health, const Finding *finding, const char *rate)
{
    if (rate)
        return finding->ending == ENDS_WHEN_FAST;
    return finding->ending == ENDS_WHEN_PASSED ||
           (finding->ending == ENDS_WHEN_RESET_AND_PASSED && remedied(health, finding));
}

void health_rate_passed(Health *health, const CheckRun *run, const char *rate)
{
    for (Finding **link = &health->findings; *link;) {
        if (awaits(health, *link, rate) && retests_pass(&(*link)->retests, run, rate))
            drop(health, link, "ended");
        else
            link = &(*link)->next;
    }
}

void health_run_passed(Health *health, const CheckRun *run)
{
    health->works_without_fabric = health->awaits_fabric;
    for (Finding *finding = health->findings; finding; finding = finding->next)
        finding->passed = true;
    findings_drop_each(health, is_back, NULL, "ended");
    health_rate_passed(health, run, NULL);
}

static bool answered_by_gate(const Health *health, const Finding *finding, const void *unused)
{
    return !ending_awaits_retest(finding->ending) && remedied(health, finding);
}

void health_gate_passed(Health *health)
{
    findings_drop_each(health, answered_by_gate, NULL, "ended");
}

void health_released(Health *health)
{
    health->released = true;
    for (Finding *finding = health->findings; finding; finding = finding->next)
        finding->during_release = false;
}

void health_resumed(Health *health)
{
    health->released = false;
    for (Finding *finding = health->findings; finding; finding = finding->next)
        finding->resumed = !finding->during_release;
    // Nobody was watching, and a reset starts the counters and the fabric's registration afresh.
    memset(health->watches, 0, sizeof health->watches);
    memset(health->expected_readings, 0, sizeof health->expected_readings);
    health->awaits_fabric = health->works_without_fabric = false;
    health->cuda_failing_since = 0;
}

void health_set_index(Health *health, int index)
{
    health->index = index;
}

Severity health_severity(const Health *health)
{
    return health->findings ? health->findings->severity : SEVERITY_NONE;
}

const Finding *health_first(const Health *health)
{
    return health->findings;
}
