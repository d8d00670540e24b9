#include "api/client/pairs_print.h"

#include "api/client/output.h"

enum { MOST_NAMED = 8 };

typedef struct Kind {
    const char *status, *conclusion;
} Kind;

static const Kind kinds[] = {
    [NODE_BAD] = {"bad", ", which is good"},
    [NODE_SUSPECT] = {"suspect", ". Without another test with a good node, the fault may be a partner's"},
    [NODE_UNTESTED] = {"not tested"},
    [NODE_SLOW] = {"slow", ", which is good"},
    [NODE_INTERMITTENT] = {"intermittent", ". The fault did not come back"},
    [NODE_GOOD] = {"good"},
};

// In the node's own words if it saw the trouble, and otherwise in its partner's.
static void describe_trouble(Buffer *text, const Member *member, const Pair *pair)
{
    const bool own = pair->members[1] == member;
    const bool speaker = pair->sides[own].outcome == pair->outcome ? own : !own;
    if (pair->sides[speaker].outcome == pair->outcome)
        buffer_printf(text, "As node %d of the pair, %s reported on %s", speaker, pair->members[speaker]->name,
                      pair->sides[speaker].message);
    else
        buffer_printf(text, "Its all-reduce ran at %s, and the median of the pairs is %s.",
                      words_of_rate("bytes_per_s", pair->rate).text,
                      words_of_rate("bytes_per_s", pair->median).text);
}

// "It failed with gpu04, then failed with gpu01, which is good. gpu03 reported: ..."
static json_t *describe_member(const Member *member)
{
    static const char *const verbs[] = {
        [OUTCOME_PASS] = "passed", [OUTCOME_WARN] = "was slow", [OUTCOME_FAIL] = "failed"};
    AUTO_BUFFER text = {0};
    const Pair *trouble = NULL;
    for (size_t i = 0; i < member->pair_count; i++) {
        const Pair *pair = member->pairs[i];
        if (pair->outcome == OUTCOME_INCONCLUSIVE)
            continue;
        buffer_printf(&text, "%s %s with %s", text.length ? ", then" : "It", verbs[pair->outcome],
                      member_partner(member, pair)->name);
        trouble = pair->outcome == OUTCOME_PASS ? trouble : pair;
    }
    if (!trouble)
        return json_text(member->excuse ? member->excuse : "No partner could be found for it.");
    buffer_printf(&text, "%s. ", kinds[member->standing].conclusion);
    describe_trouble(&text, member, trouble);
    if (member->excuse)
        buffer_printf(&text, " (Later it could not take part: %s)", member->excuse);
    return json_text(text.data);
}

static json_t *list_pairs(const Pairing *pairing)
{
    json_t *pairs = json_array();
    for (const Pair *pair = pairing->pairs; pair < pairing->pairs + pairing->pair_count; pair++)
        json_array_append_new(pairs, json_pack("{si s[ss] ss so}", "round", pair->round, "nodes",
                                               pair->members[0]->name, pair->members[1]->name, "verdict",
                                               outcome_names[pair->outcome], "all_reduce_bus_bytes_per_s",
                                               pair->rate > 0 ? json_measure(pair->rate) : json_null()));
    return pairs;
}

// Adds the nodes of one standing to the list, and to the summary by name if they are few.
static void add_nodes(const Pairing *pairing, Standing standing, json_t *nodes, Buffer *summary)
{
    AUTO_BUFFER names = {0};
    size_t count = 0;
    for (const Member *member = pairing->members; member < pairing->members + pairing->member_count; member++) {
        if (member->standing != standing)
            continue;
        json_array_append_new(nodes,
                              json_pack("{ss ss so*}", "node", member->name, "status", kinds[standing].status,
                                        "message", standing == NODE_GOOD ? NULL : describe_member(member)));
        buffer_list(&names, member->name);
        count++;
    }
    if (count > 0)
        buffer_printf(summary, "%s%s %s %s", summary->length ? "; " : "",
                      count <= MOST_NAMED && standing != NODE_GOOD
                          ? names.data
                          : words_of("%zu of %zu nodes", count, pairing->member_count).text,
                      count == 1 ? "is" : "are", kinds[standing].status);
}

static void print_nodes(const json_t *nodes)
{
    AUTO_JSON table = json_array();
    TABLE_ROW(table, "NODE", "STATUS", "DETAIL");
    const char *above = NULL;
    JSON_EACH (node, nodes) {
        const char *message = json_get_text(node, "message");
        if (message)
            TABLE_ROW(table, text_of(node, "node"), text_of(node, "status"),
                      streq(message, above) ? "(as above)" : message);
        above = message;
    }
    if (json_array_size(table) > 1) {
        table_print(table);
        putchar('\n');
    }
}

Outcome pairs_print(const Pairing *pairing, bool as_json)
{
    const Outcome verdict = pairing_verdict(pairing);
    AUTO_JSON nodes = json_array();
    AUTO_BUFFER summary = {0};
    for (int standing = NODE_BAD; standing <= NODE_GOOD; standing++)
        add_nodes(pairing, (Standing)standing, nodes, &summary);
    if (as_json) {
        AUTO_JSON document = json_pack("{ss ss sO so}", "verdict", outcome_names[verdict], "summary",
                                       summary.data, "nodes", nodes, "pairs", list_pairs(pairing));
        print_document(document);
    } else {
        print_nodes(nodes);
        print_verdict(outcome_names[verdict], summary.data);
    }
    return verdict;
}
