// Sends known data between every two of the job's GPUs, both ways, by copies, loads, stores and atomics. Each
// GPU stays in its own runner, and reaches the others' memory through CUDA's IPC handles. If any link is wrong
// or slow, all of them are tried again with the same data, and the pattern says where the fault is.
#include <math.h>
#include <stdlib.h>

#include "base/pci.h"
#include "kernels/peers/blame.h"
#include "kernels/peers/traffic.h"

// A shorter copy is mostly the wait for its engine.
#define LEAST_JUDGED_BYTES (32 * MIB)
#define EMULATED_OWN_BYTES_PER_S 1e12

static const Param params[] = {
    {"bytes", "Bytes in each copy", PARAM_INTEGER, 64 << 20, 32, 0x1p30},
    {"loopback", "1 has a GPU send to itself, when the job has only one", PARAM_INTEGER, 0, 0, 1},
    {"force_pcie", "Send over PCIe even where an IOMMU or ACS may make that unsafe", PARAM_FLAG},
    DURATION_PARAM(0),
    {0},
};

typedef struct Test {
    Run *run;
    Traffic traffic;
    PeerLinks links;
    json_t *evidence; // all members'
    Error why_none;   // one reason why a link was left out
} Test;

static void leave_out(Test *test, size_t rank, const char *why)
{
    report_left_out(&test->run->report, team_uuid(test->run, rank), why);
    error_format(&test->why_none, "%s", why);
}

// A copy reads and writes the same memory.
static Path path_to_itself(const Device *device)
{
    return (Path){VIA_ITSELF, .bytes_per_s = device->info.emulated ? EMULATED_OWN_BYTES_PER_S
                                                                   : device->info.memory_bytes_per_s / 2};
}

static bool uses_pcie(const Team *team)
{
    JSON_EACH (one, team->members)
        JSON_EACH (other, team->members)
            if (one_at < other_at && path_between(one, other).via == VIA_PCIE)
                return true;
    return false;
}

// Marks the links that are to be tested, as every other member does. False when there are none.
static bool plan_links(Test *test)
{
    const Run *run = test->run;
    const Team *team = &run->team;
    const bool avoids_hazards =
        !json_get_flag(run->params, "force_pcie") && !run->device->info.emulated && uses_pcie(team);
    const char *hazards[TEAM_MOST] = {0};
    for (size_t rank = 0; rank < team->size && avoids_hazards; rank++)
        hazards[rank] =
            path_pcie_hazard(PCI_DEVICES, json_get_text(json_array_get(team->members, rank), "pci_bus_id"));
    bool any = false;
    test->links.size = team->size;
    FOR_EACH_PEER_LINK (from, to, &test->links) {
        PeerLink *link = &test->links.from_to[from][to];
        if (from == to && team->size > 1)
            continue;
        link->path = from == to
                         ? path_to_itself(run->device)
                         : path_between(json_array_get(team->members, from), json_array_get(team->members, to));
        const size_t unsafe = hazards[to] ? to : from;
        link->tested = link->path.via != VIA_PCIE || !hazards[unsafe];
        any |= link->tested;
        if (link->tested || to != team->rank)
            continue;
        AUTO_FREE char *why = xasprintf("no data was sent over PCIe, which may be unsafe for GPU %d: %s",
                                        team_index(run, unsafe), hazards[unsafe]);
        leave_out(test, from, why);
    }
    return any;
}

static json_t *handle_document(const SharedHandle *handle)
{
    json_t *words = json_array();
    for (size_t i = 0; i < ARRAY_LENGTH(handle->words); i++)
        json_array_append_new(words, json_integer(handle->words[i]));
    return words;
}

static bool open_peer(Test *test, size_t rank, const json_t *words)
{
    SharedHandle handle;
    for (size_t i = 0; i < ARRAY_LENGTH(handle.words); i++)
        handle.words[i] = json_integer_value(json_array_get(words, i));
    Error why_not = {0};
    if (rank == test->run->team.rank || team_open(test->run, rank, &handle, &why_not))
        return true;
    AUTO_FREE char *why =
        xasprintf("the driver gives no peer access to GPU %d: %s", team_index(test->run, rank), why_not.text);
    leave_out(test, rank, why);
    return false;
}

// A link is tested only if each of its GPUs could open the other's memory.
static int open_peers(Test *test)
{
    Run *run = test->run;
    SharedHandle handle;
    AUTO_JSON handles = NULL;
    TRY(traffic_open(&test->traffic, run, &handle));
    TRY(team_meet_all(run, handle_document(&handle), &handles));
    json_t *mine = json_array();
    JSON_EACH (words, handles)
        json_array_append_new(mine, json_boolean(test->links.from_to[words_at][run->team.rank].tested &&
                                                 open_peer(test, words_at, words)));
    AUTO_JSON opened = NULL;
    TRY(team_meet_all(run, mine, &opened));
    FOR_EACH_PEER_LINK (from, to, &test->links) {
        PeerLink *link = &test->links.from_to[from][to];
        const bool reads = json_is_true(json_array_get(json_array_get(opened, to), from));
        link->refused = link->tested && !reads && link->path.via != VIA_PCIE;
        link->tested = reads && json_is_true(json_array_get(json_array_get(opened, from), to));
    }
    return 0;
}

static void list_peers(Test *test)
{
    const Team *team = &test->run->team;
    json_t *direct = json_object(), *paths = json_object();
    for (size_t step = 1; step < MAX(team->size, 2); step++) {
        const size_t rank = (team->rank + step) % team->size;
        const PeerLink *link = &test->links.from_to[rank][team->rank];
        if (link->tested)
            test->traffic.peers[test->traffic.peer_count++] = (Peer){rank, link->path};
        json_object_set_new(direct, team_uuid(test->run, rank), json_boolean(link->tested));
        json_object_set_new(paths, team_uuid(test->run, rank), json_string(via_names[link->path.via]));
    }
    report_detail(&test->run->report, "direct", direct);
    report_detail(&test->run->report, "path", paths);
}

// Copies over PCIe share switches and sockets with each other, so healthy pairs differ widely.
static bool judges_speed(const Run *run, Path path)
{
    return path.via != VIA_PCIE && !run->share &&
           (run->device->info.emulated || run_integer(run, "bytes") >= LEAST_JUDGED_BYTES);
}

// What this member received in the last pass: [sender's rank, wrong words, rate] for each peer.
static json_t *arrivals(Test *test)
{
    json_t *list = json_array(), *rates = json_object();
    for (const Peer *peer = test->traffic.peers; peer < test->traffic.peers + test->traffic.peer_count;
         peer++) {
        const double rate = isfinite(peer->bytes_per_s) ? round(peer->bytes_per_s) : 0;
        json_array_append_new(list, json_pack("[I I o]", (json_int_t)peer->rank, (json_int_t)peer->wrong,
                                              json_measure(judges_speed(test->run, peer->path) ? rate : 0)));
        json_object_set_new(rates, team_uuid(test->run, peer->rank), json_measure(rate));
    }
    report_detail(&test->run->report, "from_bytes_per_s", rates);
    return list;
}

// Makes one pass, and puts what every member received into the table of links.
static int pass(Test *test, uint64_t seed, bool is_replay)
{
    AUTO_JSON all = NULL;
    TRY(traffic_pass(&test->traffic, seed));
    TRY(team_meet_all(
        test->run, json_pack("{so sO}", "arrivals", arrivals(test), "evidence", test->traffic.evidence), &all));
    json_array_clear(test->evidence);
    JSON_EACH (member, all) {
        json_array_extend(test->evidence, json_object_get(member, "evidence"));
        JSON_EACH (arrival, json_object_get(member, "arrivals")) {
            json_int_t from = 0, wrong = 0;
            double rate = 0;
            json_unpack(arrival, "[I I F]", &from, &wrong, &rate);
            PeerLink *link = &test->links.from_to[(size_t)from % TEAM_MOST][member_at];
            link->wrong[is_replay] = (uint64_t)wrong;
            link->bytes_per_s = is_replay ? MAX(link->bytes_per_s, rate) : rate;
        }
    }
    return 0;
}

// The members' clocks differ, so they go on only while all of them want to.
static int agree_on_another_round(Run *run, bool *again)
{
    *again = run_number(run, "duration_s") > 0;
    AUTO_JSON wishes = NULL;
    if (*again)
        TRY(team_meet_all(run, json_boolean(run_another_round(run)), &wishes));
    JSON_EACH (wish, wishes)
        *again &= json_is_true(wish);
    return 0;
}

static int send_rounds(Test *test)
{
    Run *run = test->run;
    for (bool again = true; again;) {
        TRY(pass(test, run->seed, false));
        if (blame_has_suspects(&test->links)) {
            run->fault.kind = run->fault.once ? FAULT_NONE : run->fault.kind;
            TRY(pass(test, run->seed, true));
            if (blame_has_suspects(&test->links))
                break;
        }
        TRY(agree_on_another_round(run, &again));
    }
    return 0;
}

static int run_p2p(Run *run)
{
    if (run->team.size == 1 && !run_integer(run, "loopback"))
        return run_skip(run, SKIP_UNSUPPORTED, "the job has no other GPU that can take part");
    AUTO_FREE Test *test = xcalloc(1, sizeof *test);
    AUTO_JSON own_evidence = json_array();
    AUTO_JSON evidence = json_array();
    test->run = run;
    test->evidence = evidence;
    test->traffic.evidence = own_evidence;
    error_format(&test->why_none, "the other GPUs have no peer access to it");
    if (plan_links(test)) {
        TRY(open_peers(test));
        list_peers(test);
        TRY(send_rounds(test));
        blame_report(run, &test->links, evidence);
    }
    if (run->team.size == 1)
        report_left_out(&run->report, "other_gpus", "the GPU sent to itself");
    if (test->traffic.peer_count == 0 && !run->report.doubted)
        return run_skip(run, SKIP_UNSUPPORTED, "%s", test->why_none.text);
    if (run->fault.kind == FAULT_SLOW && !run->report.doubted &&
        !judges_speed(run, test->traffic.peers[test->traffic.peer_count - 1].path))
        return run_skip(run, SKIP_UNSUPPORTED,
                        "the speed of these copies is not judged, so it cannot be drilled");
    return 0;
}

const Check check_p2p = {
    .name = "p2p",
    .description = "Verifies and times copies, loads, stores and atomics between every two of the job's GPUs",
    .params = params,
    .faults = COMMON_FAULTS | TAKES(FAULT_SLOW),
    .intrusive = true,
    .team = true,
    .run = run_p2p,
};
