// Which nodes gpuvet pairs tests together, and which it blames.
#include "api/client/pairing.h"
#include "tests/unit/check_harness.h"

// A cluster is a string with a letter for each node:
//   .  healthy      x  fails with any partner      1  fails in the first round only
//   b  busy         s  runs at half the rate       l  busy from the second round on
//   c  sends wrong data, so that its partner's daemon reports the failure
//   w  its own GPU computes wrong results from the second round on
static Side side_of(char own, char partner, int round)
{
    const char both[] = {own, partner, '\0'};
    if (own == 'b' || (own == 'l' && round > 1))
        return (Side){OUTCOME_INCONCLUSIVE, 0, xstrdup("busy")};
    if (strchr(both, 'c'))
        return (Side){OUTCOME_FAIL, 0, xstrdup("wrong values"), partner == 'c'};
    if (strpbrk(both, round == 1 ? "xb1" : "xblw"))
        return (Side){OUTCOME_FAIL, 0, xstrdup("it failed"), own == 'w' && round > 1 && !strchr("bl", partner)};
    return (Side){OUTCOME_PASS, strchr(both, 's') ? 50 : 100, xstrdup("passed")};
}

typedef struct Played {
    char standings[4096]; // Bad, ? for suspect, - for untested, Slow, Intermittent, and . for good
    Outcome verdict;
    int rounds;
} Played;

static Played play(const char *cluster)
{
    AUTO_JSON names = json_array();
    for (const char *node = cluster; *node; node++)
        json_array_append_new(names, json_stringn(node, 1));
    CLEANUP(pairing_dispose) Pairing pairing = pairing_new(names, 30);
    Played played = {0};
    for (; pairing_plan(&pairing); played.rounds++) {
        for (Pair *pair = pairing.pairs + pairing.round_start; pair < pairing.pairs + pairing.pair_count;
             pair++)
            for (int side = 0; side < 2; side++)
                pair->sides[side] =
                    side_of(*pair->members[side]->name, *pair->members[!side]->name, pair->round);
        pairing_judge(&pairing);
    }
    for (size_t i = 0; i < pairing.member_count; i++) {
        const Member *member = &pairing.members[i];
        played.standings[i] = "B?-SI."[member->standing];
        for (size_t j = 1; j < member->pair_count; j++)
            assert_true(member->pairs[j]->round > member->pairs[j - 1]->round);
    }
    played.verdict = pairing_verdict(&pairing);
    return played;
}

static void test_small_clusters(void **state)
{
    static const struct {
        const char *cluster, *standings;
        Outcome verdict;
        int rounds;
    } cases[] = {
        {"..", "..", OUTCOME_PASS, 1},
        {".....", ".....", OUTCOME_PASS, 2},
        {"..x.", "..B.", OUTCOME_FAIL, 2},
        {"..xx", "..BB", OUTCOME_FAIL, 2},
        {"..x", "..B", OUTCOME_FAIL, 3}, // the odd one too must fail twice
        {"x..", "B..", OUTCOME_FAIL, 4},
        {"x.x.", "B.B.", OUTCOME_FAIL, 3}, // no good pair at first
        {"..xxxxxx", "..BBBBBB", OUTCOME_FAIL, 4},
        {".x", "??", OUTCOME_INCONCLUSIVE, 1},
        {"xxx.", "????", OUTCOME_INCONCLUSIVE, 3},
        {"..1.", "..II", OUTCOME_WARN, 2},
        {"..b.", "..-.", OUTCOME_INCONCLUSIVE, 2},
        {"b.", "--", OUTCOME_INCONCLUSIVE, 1},
        {"b..b", "-..-", OUTCOME_INCONCLUSIVE, 2},
        {"..bx", "..-B", OUTCOME_FAIL, 3}, // waiting for a busy partner is no first failure
        {"l.x.", "..B.", OUTCOME_FAIL, 3}, // a good partner drops out
        {"..xl", "..B?", OUTCOME_FAIL, 2},
        {"w...x.", "B...B.", OUTCOME_FAIL, 3}, // a good partner turns bad
        {".w..x.", ".B..B.", OUTCOME_FAIL, 3},
        {"..c.", "..B.", OUTCOME_FAIL, 3},
        {"....s.", "....S.", OUTCOME_WARN, 2},
        {"..s.", "....", OUTCOME_PASS, 1}, // two pairs have no median
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        const Played played = play(cases[i].cluster);
        if (!streq(played.standings, cases[i].standings) || played.verdict != cases[i].verdict ||
            played.rounds != cases[i].rounds)
            fail_msg("%s gave %s and verdict %d after %d rounds", cases[i].cluster, played.standings,
                     played.verdict, played.rounds);
    }
}

// Every cluster of six nodes of these kinds.
static void test_only_the_guilty_are_blamed(void **state)
{
    static const char kinds[] = ".xsb1l";
    for (size_t number = 0; number < (size_t)6 * 6 * 6 * 6 * 6 * 6; number++) {
        char cluster[7] = "";
        for (size_t i = 0, rest = number; i < 6; i++, rest /= 6)
            cluster[i] = kinds[rest % 6];
        const Played played = play(cluster);
        for (size_t i = 0; i < 6; i++) {
            const char standing = played.standings[i];
            if ((standing == 'B' && cluster[i] != 'x') || (standing == 'S' && cluster[i] != 's') ||
                (cluster[i] == 'x' && !strchr("B?-", standing)) || (cluster[i] == 'b' && standing != '-'))
                fail_msg("%s gave %s", cluster, played.standings);
        }
    }
}

static void test_4000_nodes(void **state)
{
    char cluster[4001] = "", expected[4001] = "";
    for (size_t i = 0; i < 4000; i++) {
        cluster[i] = i % 37 ? '.' : 'x';
        expected[i] = i % 37 ? '.' : 'B';
    }
    Played played = play(cluster);
    assert_string_equal(played.standings, expected);
    assert_int_equal(played.rounds, 2);

    // Two good nodes cannot retest all the others.
    memset(cluster + 3, 'x', 3997);
    cluster[0] = '.';
    played = play(cluster);
    assert_int_equal(played.rounds, MOST_ROUNDS);
    assert_int_equal(played.standings[3], 'B');
    assert_int_equal(played.standings[3999], '?');
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_small_clusters),
                                       cmocka_unit_test(test_only_the_guilty_are_blamed),
                                       cmocka_unit_test(test_4000_nodes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
