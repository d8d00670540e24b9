// Warnings that an operator knows of. They stay in the list, but do not count towards the status.
#include "daemon/health/state.h"

static Micros silenced_until(const Health *health, const Finding *finding)
{
    Micros until = 0;
    for (const Memo *memo = health->memos; memo; memo = memo->next)
        if (streq(memo->code, finding->code) && (!memo->subject || streq(memo->subject, finding->subject)))
            until = MAX(until, memo->silenced_until);
    return finding_own_severity(finding) == SEVERITY_WARN ? until : 0;
}

// The list is sorted by severity, so each finding is inserted again.
void silences_apply(Health *health)
{
    Finding *finding = health->findings;
    health->findings = NULL;
    for (Finding *next; finding; finding = next) {
        next = finding->next;
        const Micros until = silenced_until(health, finding);
        finding->severity = until ? SEVERITY_NONE : finding_own_severity(finding);
        finding->silenced_until = until;
        finding_insert(health, finding);
    }
}

void silences_end(Health *health, const char *code, Micros wall)
{
    for (const Memo *memo = health->memos; memo; memo = memo->next)
        if (memo->silenced_until && memo->silenced_until <= wall && (!code || streq(memo->code, code)))
            health_silence(health, memo->code, memo->subject, 0);
}

void health_silence(Health *health, const char *code, const char *subject, Micros until)
{
    memo_of(health, code, subject)->silenced_until = until;
    silences_apply(health);
}
