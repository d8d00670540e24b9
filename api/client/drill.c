#include "api/client/drill.h"

#include "api/client/output.h"

// The memory check counts in words of 8 bytes. An address that lost its high half would land elsewhere.
#define WORD_BYTES 8
#define FAR_BYTES (4 * GIB + 12345 * WORD_BYTES)
#define LEAST_CARD_FOR_FAR (5 * GIB)
// SM ids can have gaps, but not this low. 0 is what evidence that was never filled in would say.
enum { AIMED_SM = 1 };

static void add(json_t *plan, const json_t *check, const char *fault, const char *kind, json_t *aim)
{
    json_t *inject = json_pack("{ss ss}", "check", text_of(check, "name"), "kind", kind);
    json_object_update_new(inject, aim);
    json_array_append_new(plan, json_pack("{ss so}", "fault", fault, "inject", inject));
}

static void add_aimed_flips(json_t *plan, const json_t *check)
{
    if (json_get_flag(check, "aims_at_sm"))
        add(plan, check, "bit_flip on one SM", "bit_flip", json_pack("{si si}", "bit", 0, "sm", AIMED_SM));
    if (!member_is(check, "name", "memory"))
        return;
    add(plan, check, "bit_flip, first word", "bit_flip", json_pack("{si}", "at", 0));
    add(plan, check, "bit_flip, last word", "bit_flip", json_pack("{ss}", "at", "last"));
    add(plan, check, "bit_flip past 4 GiB", "bit_flip",
        json_pack("{sI}", "at", (json_int_t)(FAR_BYTES / WORD_BYTES)));
}

json_t *drill_plan(const json_t *check, bool crash, bool hang)
{
    json_t *plan = json_array();
    JSON_EACH (fault, json_object_get(check, "faults")) {
        const char *kind = json_string_value(fault);
        if (!kind || (streq(kind, "crash") && !crash) || (streq(kind, "hang") && !hang) ||
            streq(kind, "lost_launch"))
            continue;
        add(plan, check, kind, kind, NULL);
        if (streq(kind, "bit_flip"))
            add_aimed_flips(plan, check);
    }
    add(plan, check, "lost_launch", "lost_launch", NULL);
    return plan;
}

bool drill_fits(const json_t *inject, const json_t *device)
{
    const double bytes = json_get_number(json_object_get(device, "readings"), "memory_total_bytes");
    return json_get_integer(inject, "at") == 0 || bytes == 0 || bytes >= (double)LEAST_CARD_FOR_FAR;
}

static bool has_all_of(const json_t *evidence, const json_t *place)
{
    JSON_EACH_MEMBER (key, value, place)
        if (!json_equal(value, json_object_get(evidence, key)))
            return false;
    return json_object_size(place) > 0;
}

static DrillResult judge_place(const json_t *inject, const json_t *outcome)
{
    const json_t *planted = json_object_get(outcome, "planted"), *sm = json_object_get(inject, "sm");
    // A check that got less memory plants the fault in its last word.
    if (planted && json_get_integer(inject, "at") > 0 && json_get_u64(planted, "address") < 4 * GIB)
        return DRILL_NOT_RUN;
    JSON_EACH (evidence, json_object_get(outcome, "evidence"))
        if (has_all_of(evidence, planted) && (!sm || json_equal(sm, json_object_get(evidence, "sm"))))
            return DRILL_LOCATED;
    return DRILL_MISPLACED;
}

DrillResult drill_judge(const json_t *inject, const json_t *outcome)
{
    const bool failed = member_is(outcome, "status", "fail"), warned = member_is(outcome, "status", "warn");
    const bool lost_launch = member_is(inject, "kind", "lost_launch");
    // A check that only warns of a part that is not installed has found nothing wrong in the rest.
    if (member_is(outcome, "reason", "not_installed") && !failed)
        return warned ? DRILL_MISSED : DRILL_NOT_INSTALLED;
    if (member_is(outcome, "status", "pass"))
        return DRILL_MISSED;
    // The check began, and then said that it had not compared all that it should have.
    const bool gave_up =
        member_is(outcome, "reason", "unavailable") || member_is(outcome, "reason", "earlier_failure");
    if (lost_launch && gave_up && json_get_number(outcome, "duration_ms") > 0)
        return DRILL_DETECTED;
    if (!failed && !warned)
        return member_is(outcome, "reason", "unsupported") ? DRILL_UNSUPPORTED : DRILL_NOT_RUN;
    if (member_is(inject, "kind", "slow")) // a site's floor makes it a failure
        return json_get_integer(outcome, "mismatches") == 0 ? DRILL_DETECTED : DRILL_MISSED;
    // Two GPUs that both get wrong data from each other only warn, but they still have the evidence.
    if (!failed &&
        !(member_is(inject, "check", "p2p") && json_array_size(json_object_get(outcome, "evidence")) > 0))
        return DRILL_MISSED;
    return lost_launch || member_is(inject, "kind", "crash") || member_is(inject, "kind", "hang")
               ? DRILL_DETECTED
               : judge_place(inject, outcome);
}
