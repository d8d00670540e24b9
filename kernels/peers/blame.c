#include "kernels/peers/blame.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/words.h"

// A healthy link carries about 0.8 of what its NVLinks allow, and PCIe in their place at most a quarter.
#define LEAST_OF_PATH (1.0 / 3)
#define LEAST_OF_USUAL 0.7

// Worst first.
typedef enum Symptom { SYMPTOM_WRONG, SYMPTOM_REFUSED, SYMPTOM_SLOW, SYMPTOMS } Symptom;

typedef enum Culprit { CULPRIT_LINK, CULPRIT_GPU, CULPRIT_SWITCH, CULPRIT_UNKNOWN } Culprit;
static const char *const culprit_names[] = {"link", "gpu", "switch", "unknown"};

typedef struct Blame {
    Symptom symptom;
    Culprit culprit;
    size_t gpu; // the rank of CULPRIT_GPU
    size_t bad, clean;
} Blame;

// The bad links that are put on this member.
typedef struct Share {
    size_t count, from, to; // the first of them
    uint64_t wrong;
    bool came_back; // one of them was wrong in the replay too
} Share;

static double least_rate(const PeerLink *link)
{
    return MAX(LEAST_OF_PATH * link->path.bytes_per_s, LEAST_OF_USUAL * link->usual);
}

static bool shows(const PeerLink *link, Symptom symptom)
{
    if (symptom == SYMPTOM_SLOW)
        return link->bytes_per_s > 0 && link->bytes_per_s < least_rate(link);
    return symptom == SYMPTOM_REFUSED ? link->refused : link->wrong[0] + link->wrong[1] > 0;
}

// Through a switch, a GPU that has lost NVLinks is still held against the others.
static bool is_alike(const PeerLink *link, Path path)
{
    return link->bytes_per_s > 0 && link->path.via == path.via &&
           (path.via != VIA_NVLINK || link->path.nvlinks == path.nvlinks);
}

static void set_usual(PeerLinks *links, Path path)
{
    AUTO_FREE double *rates = xcalloc(links->size * links->size, sizeof *rates);
    size_t count = 0;
    FOR_EACH_PEER_LINK (from, to, links)
        if (is_alike(&links->from_to[from][to], path))
            rates[count++] = links->from_to[from][to].bytes_per_s;
    const double usual = median_of(rates, count);
    FOR_EACH_PEER_LINK (from, to, links)
        if (is_alike(&links->from_to[from][to], path))
            links->from_to[from][to].usual = usual;
}

bool blame_has_suspects(PeerLinks *links)
{
    bool any = false;
    FOR_EACH_PEER_LINK (from, to, links)
        links->from_to[from][to].usual = 0;
    FOR_EACH_PEER_LINK (from, to, links) {
        const PeerLink *link = &links->from_to[from][to];
        if (link->bytes_per_s > 0 && link->usual == 0)
            set_usual(links, link->path);
        any |= shows(link, SYMPTOM_WRONG) || shows(link, SYMPTOM_SLOW);
    }
    return any;
}

// If two GPUs have a part in every bad link, those are the two directions of one link.
static Blame find_culprit(const PeerLinks *links, Symptom symptom)
{
    Blame blame = {symptom};
    size_t parts[TEAM_MOST] = {0}, switched = 0, in_all = 0;
    FOR_EACH_PEER_LINK (from, to, links) {
        const PeerLink *link = &links->from_to[from][to];
        const bool bad = shows(link, symptom);
        blame.bad += bad;
        blame.clean += link->tested && !bad;
        switched += bad && link->path.via == VIA_NVSWITCH;
        parts[from] += bad;
        parts[to] += bad && to != from;
    }
    for (size_t rank = 0; rank < links->size; rank++)
        if (parts[rank] == blame.bad)
            in_all++, blame.gpu = rank;
    if (in_all > 0)
        blame.culprit = in_all == 1 ? CULPRIT_GPU : CULPRIT_LINK;
    else
        blame.culprit = switched == blame.bad ? CULPRIT_SWITCH : CULPRIT_UNKNOWN;
    return blame;
}

// Unless one GPU is to blame, a bad link is put on its receiver.
static size_t answers_for(const Blame *blame, size_t to)
{
    return blame->culprit == CULPRIT_GPU ? blame->gpu : to;
}

static void take_evidence(Run *run, const json_t *evidence, size_t from, size_t to)
{
    JSON_EACH (piece, evidence)
        if (streq(json_get_text(piece, "from"), team_uuid(run, from)) &&
            streq(json_get_text(piece, "to"), team_uuid(run, to)))
            report_evidence(&run->report, json_incref(piece));
}

static Share share_of(Run *run, const PeerLinks *links, const Blame *blame, const json_t *evidence)
{
    Share share = {0};
    FOR_EACH_PEER_LINK (from, to, links) {
        const PeerLink *link = &links->from_to[from][to];
        if (!shows(link, blame->symptom) || answers_for(blame, to) != run->team.rank)
            continue;
        if (share.count++ == 0)
            share.from = from, share.to = to;
        share.wrong += MAX(link->wrong[0], link->wrong[1]);
        share.came_back |= link->wrong[0] > 0 && link->wrong[1] > 0;
        if (blame->symptom == SYMPTOM_WRONG)
            take_evidence(run, evidence, from, to);
    }
    return share;
}

static void describe_symptom(Buffer *text, const Run *run, const PeerLink *link, Symptom symptom, Share share)
{
    const int from = team_index(run, share.from), to = team_index(run, share.to);
    const uint64_t wrong = MAX(link->wrong[0], link->wrong[1]);
    if (symptom == SYMPTOM_WRONG)
        buffer_printf(text, "%" PRIu64 " wrong word%s came from GPU %d to GPU %d, %s", wrong,
                      wrong == 1 ? "" : "s", from, to,
                      share.came_back ? "and the fault came back in a replay" : "in only one of two tries");
    else if (symptom == SYMPTOM_REFUSED)
        buffer_printf(text,
                      "NVLink joins GPU %d to GPU %d, but the driver refuses peer access, so their data has to "
                      "go through the host",
                      from, to);
    else
        buffer_printf(text, "slow: copies from GPU %d to GPU %d ran at %s, and should reach at least %s", from,
                      to, words_of_rate("bytes_per_s", link->bytes_per_s).text,
                      words_of_rate("bytes_per_s", least_rate(link)).text);
}

static void describe_culprit(Buffer *text, const Blame *blame)
{
    if (blame->culprit == CULPRIT_LINK)
        buffer_puts(text, blame->clean > 0 ? "; only this link is affected"
                                           : "; there is no good link to compare it with");
    else if (blame->culprit == CULPRIT_GPU && blame->bad > 1)
        buffer_printf(text, "; all %zu affected links are this GPU's", blame->bad);
    else if (blame->culprit != CULPRIT_GPU)
        buffer_printf(text, "; %zu of the %zu links are affected, with no GPU in common%s", blame->bad,
                      blame->bad + blame->clean,
                      blame->culprit == CULPRIT_SWITCH ? ", which points to the NVSwitch" : "");
}

// This check has not met a real link. So wrong data fails a GPU only if it comes back and another link is
// clean, which shows that the check itself works on this node. A GPU's copies to itself need no such proof.
static void report_share(Run *run, const PeerLinks *links, const Blame *blame, Share share)
{
    const PeerLink *link = &links->from_to[share.from][share.to];
    AUTO_BUFFER text = {0};
    describe_symptom(&text, run, link, blame->symptom, share);
    describe_culprit(&text, blame);
    report_detail(&run->report, "blame", json_string(culprit_names[blame->culprit]));
    if (share.count == 1 && blame->culprit != CULPRIT_GPU)
        report_peer(&run->report, team_uuid(run, share.from));
    if (blame->symptom == SYMPTOM_WRONG && share.came_back &&
        (blame->clean > 0 || link->path.via == VIA_ITSELF))
        report_wrong(&run->report, share.wrong, "%s", text.data);
    else
        report_doubt(&run->report, "%s", text.data);
}

void blame_report(Run *run, const PeerLinks *links, const json_t *evidence)
{
    for (size_t from = 0; from < links->size; from++) {
        const PeerLink *link = &links->from_to[from][run->team.rank];
        if (shows(link, SYMPTOM_WRONG))
            report_left_out(&run->report, team_uuid(run, from), "wrong data came from it");
        else if (link->tested)
            report_tested(&run->report, team_uuid(run, from));
    }
    for (Symptom symptom = 0; symptom < SYMPTOMS; symptom++) {
        const Blame blame = find_culprit(links, symptom);
        const Share share = share_of(run, links, &blame, evidence);
        if (share.count > 0) {
            report_share(run, links, &blame, share);
            return;
        }
    }
}
