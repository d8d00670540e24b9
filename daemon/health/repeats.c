// How often each kind of finding has come, and when that makes a repeat offender.
#include "daemon/health/state.h"

// A tally starts afresh after this long without a sighting.
#define MEMORY (30 * DAY)
enum { STRIKES_FOR_A_WARNING = 10 };

// A failure that is not listed never becomes a repeat offender: a driver upgrade or a slow boot can bring those
// back, and a latched one would keep a good node drained.
static const struct {
    const char *code;
    int strikes;
    bool each_event; // is a strike. Otherwise it takes a return after the finding ended, or after its remedy.
} limits[] = {
    {"wrong_result", 3},
    {"crash", 3},
    {"hang", 3},
    {"xid_reset", 3},
    {"xid_reboot", 3},
    {"ecc_uncorrected", 3},
    {"unstable", 5, true},
    {"xid_warning", STRIKES_FOR_A_WARNING, true},
    // These never do: people change settings, and switches reboot.
    {"drift", 0},
    {"expectation_unchecked", 0},
    {"port_down", 0},
};

// A faulty GPU crashes in whichever check happens to run, so all checks share a tally.
static Memo *tally_of(Health *health, const Finding *finding)
{
    return memo_of(health, finding->code, check_find(finding->subject) ? NULL : finding->subject);
}

// One fault that shows in several checks is one strike.
static bool has_company(const Health *health, const Finding *finding)
{
    for (const Finding *other = health->findings; other && finding->retests; other = other->next)
        if (other != finding && streq(other->code, finding->code))
            return true;
    return false;
}

bool repeats_count(Health *health, Moment moment, Finding *finding, bool anew)
{
    const Code *kind = code_find(finding->code);
    // A condition is raised again for as long as it holds.
    if (!anew && ending_follows_condition(kind->ending))
        return false;
    int most = kind->severity == SEVERITY_WARN ? STRIKES_FOR_A_WARNING : 0;
    bool strike = anew && !has_company(health, finding);
    for (size_t i = 0; i < ARRAY_LENGTH(limits); i++)
        if (streq(limits[i].code, finding->code))
            most = limits[i].strikes, strike |= limits[i].each_event;

    Memo *tally = tally_of(health, finding);
    if (!finding->repeated && moment.wall - tally->last_seen > MEMORY)
        repeats_forgive(health, finding);
    tally->last_seen = moment.wall;
    tally->strikes += strike;
    finding->count = ++tally->count;
    if (tally->strikes < most || most == 0 || finding->repeated)
        return false;
    finding->repeated = true;
    finding->ending = ENDS_WHEN_CLEARED;
    return true;
}

void repeats_forgive(Health *health, const Finding *finding)
{
    Memo *tally = tally_of(health, finding);
    tally->count = tally->strikes = 0;
}
