#include "api/client/pairing.h"

#include <stdlib.h>

// With three partners each, four nodes have all met, so two good ones among them have found each other.
enum { MOST_UNPROVEN_PARTNERS = 3, LEAST_FOR_MEDIAN = 3 };

Pairing pairing_new(const json_t *names, double tolerance)
{
    const size_t count = json_array_size(names);
    Pairing pairing = {xcalloc(count, sizeof(Member)), xcalloc(count / 2 * MOST_ROUNDS, sizeof(Pair)), count,
                       .tolerance = tolerance};
    JSON_EACH (name, names)
        pairing.members[name_at] = (Member){json_string_value(name), NODE_UNTESTED};
    return pairing;
}

void pairing_dispose(Pairing *pairing)
{
    for (size_t i = 0; i < pairing->pair_count; i++)
        for (int side = 0; side < 2; side++)
            free(pairing->pairs[i].sides[side].message);
    free(pairing->pairs);
    free(pairing->members);
}

static Pair *member_last_pair(const Member *member)
{
    return member->pairs[member->pair_count - 1];
}

Member *member_partner(const Member *member, const Pair *pair)
{
    return pair->members[pair->members[0] == member];
}

static size_t count_outcomes(const Member *member, Outcome outcome)
{
    size_t count = 0;
    for (size_t i = 0; i < member->pair_count; i++)
        count += member->pairs[i]->outcome == outcome;
    return count;
}

static bool is_free(const Pairing *pairing, const Member *member)
{
    return !member->excuse && (!member->pair_count || member_last_pair(member)->round < pairing->round);
}

static bool needs_test(const Member *member)
{
    return member->standing == NODE_UNTESTED || member->standing == NODE_SUSPECT;
}

// Whether `other` will do as the partner of `member`.
typedef bool Suits(const Member *member, const Member *other);

// Not the same one twice running, in case the fault is the partner's.
static bool is_good_partner(const Member *member, const Member *other)
{
    return other->standing == NODE_GOOD &&
           (!member->pair_count || member_partner(member, member_last_pair(member)) != other);
}

static bool may_try_again(const Member *member)
{
    return count_outcomes(member, OUTCOME_FAIL) + count_outcomes(member, OUTCOME_WARN) < MOST_UNPROVEN_PARTNERS;
}

// Two unproven nodes that pass are both good, and can then serve as partners.
static bool is_new_unproven_partner(const Member *member, const Member *other)
{
    bool met = other == member;
    for (size_t i = 0; i < member->pair_count; i++)
        met |= member_partner(member, member->pairs[i]) == other;
    return !met && needs_test(other) && may_try_again(member) && may_try_again(other);
}

static void pair_up(Pairing *pairing, Suits *suits)
{
    Member *const end = pairing->members + pairing->member_count;
    for (Member *member = pairing->members; member < end; member++) {
        if (!needs_test(member) || !is_free(pairing, member))
            continue;
        Member *other = pairing->members;
        while (other < end && !(is_free(pairing, other) && suits(member, other)))
            other++;
        if (other == end)
            continue;
        Pair *pair = &pairing->pairs[pairing->pair_count++];
        *pair = (Pair){{member, other}, .round = pairing->round, .outcome = OUTCOME_INCONCLUSIVE};
        member->pairs[member->pair_count++] = other->pairs[other->pair_count++] = pair;
    }
}

static bool has_passed(const Member *member)
{
    return member->standing == NODE_GOOD || member->standing == NODE_INTERMITTENT;
}

// When a pair's trouble is neither node's, the fault comes and goes, or lies on the path between them.
static void mark_intermittent(Pairing *pairing)
{
    for (Pair *pair = pairing->pairs; pair < pairing->pairs + pairing->pair_count; pair++)
        if ((pair->outcome == OUTCOME_FAIL || pair->outcome == OUTCOME_WARN) && has_passed(pair->members[0]) &&
            has_passed(pair->members[1]))
            pair->members[0]->standing = pair->members[1]->standing = NODE_INTERMITTENT;
}

bool pairing_plan(Pairing *pairing)
{
    pairing->round_start = pairing->pair_count;
    if (++pairing->round <= MOST_ROUNDS) {
        pair_up(pairing, is_good_partner);
        pair_up(pairing, is_new_unproven_partner);
    }
    if (pairing->pair_count > pairing->round_start)
        return true;
    mark_intermittent(pairing);
    return false;
}

// A node that waited in vain for a partner that could not take part has not failed.
static void combine_sides(Pair *pair)
{
    pair->outcome = MAX(pair->sides[0].outcome, pair->sides[1].outcome);
    for (int side = 0; side < 2; side++) {
        if (pair->sides[side].outcome == OUTCOME_INCONCLUSIVE) {
            pair->outcome = OUTCOME_INCONCLUSIVE;
            pair->members[side]->excuse = pair->sides[side].message;
        }
    }
    pair->rate = pair->outcome <= OUTCOME_WARN ? MIN(pair->sides[0].rate, pair->sides[1].rate) : 0;
}

// A good partner whose own daemon reports the failure may have gone bad, so both nodes are tested again. That
// is granted once, because a node that sends wrong data makes every partner fail.
static void doubt_partner(const Pair *pair)
{
    const bool accused = pair->sides[1].own_fault;
    if (pair->outcome == OUTCOME_FAIL && pair->sides[0].own_fault != accused &&
        count_outcomes(pair->members[!accused], OUTCOME_FAIL) <= 2)
        pair->members[accused]->standing = NODE_SUSPECT;
}

static double median_rate(const Pairing *pairing)
{
    AUTO_FREE double *rates = xcalloc(pairing->pair_count, sizeof *rates);
    size_t count = 0;
    for (size_t i = 0; i < pairing->pair_count; i++)
        if (pairing->pairs[i].rate > 0)
            rates[count++] = pairing->pairs[i].rate;
    return count >= LEAST_FOR_MEDIAN ? median_of(rates, count) : 0;
}

static Standing standing_after(const Member *member, const Pair *pair)
{
    if (pair->outcome == OUTCOME_INCONCLUSIVE || member->standing == NODE_GOOD)
        return member->standing;
    if (pair->outcome == OUTCOME_PASS)
        return NODE_GOOD;
    if (member_partner(member, pair)->standing != NODE_GOOD || count_outcomes(member, pair->outcome) < 2)
        return NODE_SUSPECT;
    return pair->outcome == OUTCOME_FAIL ? NODE_BAD : NODE_SLOW;
}

void pairing_judge(Pairing *pairing)
{
    Pair *const first = pairing->pairs + pairing->round_start;
    Pair *const end = pairing->pairs + pairing->pair_count;
    for (Pair *pair = first; pair < end; pair++)
        combine_sides(pair);
    const double median = median_rate(pairing);
    for (Pair *pair = first; pair < end; pair++) {
        pair->median = median;
        if (pair->outcome == OUTCOME_PASS && pair->rate < median * (1 - pairing->tolerance / 100))
            pair->outcome = OUTCOME_WARN;
        doubt_partner(pair);
        for (int side = 0; side < 2; side++)
            pair->members[side]->standing = standing_after(pair->members[side], pair);
    }
}

// Slowness never counts for more than a warning.
Outcome pairing_verdict(const Pairing *pairing)
{
    static const Outcome by_standing[] = {
        [NODE_BAD] = OUTCOME_FAIL,  [NODE_SUSPECT] = OUTCOME_WARN,      [NODE_UNTESTED] = OUTCOME_INCONCLUSIVE,
        [NODE_SLOW] = OUTCOME_WARN, [NODE_INTERMITTENT] = OUTCOME_WARN, [NODE_GOOD] = OUTCOME_PASS};
    Outcome worst = OUTCOME_PASS;
    for (const Member *member = pairing->members; member < pairing->members + pairing->member_count; member++) {
        const bool unresolved = member->standing == NODE_SUSPECT && count_outcomes(member, OUTCOME_FAIL) > 0;
        worst = MAX(worst, unresolved ? OUTCOME_INCONCLUSIVE : by_standing[member->standing]);
    }
    return worst;
}
