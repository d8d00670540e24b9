#include "kernels/peers/traffic.h"

#include <inttypes.h>

#include "kernels/memtest/sweep.h"
#include "kernels/peers/traffic.cu"

_Static_assert((int)CROSS_MOST_STRETCHES >= (int)TEAM_MOST, "one launch reaches every peer");

// The first copy wakes a link that has gone to sleep.
enum { COPIES = 3 };
// The host's cores have to do the work of every link.
#define MOST_EMULATED_BYTES (64 * KIB)
// A healthy NVLink carries about this share of its rate as data. Drills and emulated links start from it.
#define USUAL_SHARE 0.8
#define DRILLED_SPEED 0.1

// Whose memory a kernel works on: this GPU's before the others do, theirs, or this GPU's afterwards.
typedef enum Side { SIDE_PREPARED, SIDE_REMOTE, SIDE_RECEIVED } Side;

static const char *const way_names[] = {"copy", "load", "store", "atomic"};

static size_t findings_bytes(const Traffic *traffic)
{
    return (1 + WAYS * traffic->run->team.size) * sizeof(Findings);
}

static size_t findings_at(Way way, size_t rank)
{
    return 1 + rank * WAYS + way;
}

static uint64_t in_whole_blocks(uint64_t words)
{
    return divide_up(words, CROSS_WORDS_PER_BLOCK) * CROSS_WORDS_PER_BLOCK;
}

int traffic_open(Traffic *traffic, Run *run, SharedHandle *handle)
{
    const uint64_t bytes =
        MIN(run_integer(run, "bytes"), run->device->info.emulated ? MOST_EMULATED_BYTES : UINT64_MAX);
    traffic->run = run;
    traffic->copy_words = in_whole_blocks(divide_up(bytes, WORD_BYTES));
    traffic->slice_words = in_whole_blocks(divide_up(traffic->copy_words, run->team.size));
    traffic->landing = run_allocate(run, MEMORY_DEVICE, traffic->copy_words * WORD_BYTES);
    traffic->on_device = run_allocate(run, MEMORY_DEVICE, findings_bytes(traffic));
    traffic->found = run_allocate(run, MEMORY_HOST, findings_bytes(traffic));
    team_share(run, (traffic->copy_words + (WAYS - 1) * run->team.size * traffic->slice_words) * WORD_BYTES,
               handle);
    return run_ready(run);
}

static uint64_t words_of(const Traffic *traffic, Way way)
{
    return way == WAY_COPY ? traffic->copy_words : traffic->slice_words;
}

// The part of `owner`'s memory that `user` reaches in this way. Each part has data of its own.
static Stretch stretch_of(const Traffic *traffic, Way way, size_t owner, size_t user)
{
    const Team *team = &traffic->run->team;
    const uint64_t first =
        way == WAY_COPY ? 0 : traffic->copy_words + ((way - 1) * team->size + user) * traffic->slice_words;
    return (Stretch){(TwoWords *)((uint64_t *)team->shared[owner] + first),
                     draw(draw(traffic->seed, owner), first), traffic->on_device};
}

// PCIe does not carry a GPU's atomics.
static Way ways_over(Path path)
{
    return path.via == VIA_PCIE ? WAY_ATOMIC : WAYS;
}

static void launch(const Traffic *traffic, const CrossArgs *args)
{
    if (args->count == 0)
        return;
    device_launch(traffic->run->device, &cross_links,
                  shape_of((uint32_t)(args->words / CROSS_WORDS_PER_BLOCK) * args->count, CROSS_BLOCK), args);
    if (args->crossing != CROSS_WRITE)
        traffic->run->report.expected += args->words * args->count;
}

// One launch for the slices of all peers.
static void cross_slices(const Traffic *traffic, Side side, Way way, Crossing crossing)
{
    const size_t own = traffic->run->team.rank;
    CrossArgs args = {.words = traffic->slice_words, .crossing = crossing};
    for (const Peer *peer = traffic->peers; peer < traffic->peers + traffic->peer_count; peer++) {
        if (way >= ways_over(peer->path))
            continue;
        Stretch *stretch = &args.stretches[args.count++];
        *stretch = side == SIDE_REMOTE ? stretch_of(traffic, way, peer->rank, own)
                                       : stretch_of(traffic, way, own, peer->rank);
        stretch->findings += side == SIDE_PREPARED ? 0 : findings_at(way, peer->rank);
    }
    launch(traffic, &args);
}

static void cross_copy(const Traffic *traffic, Stretch stretch, Crossing crossing)
{
    launch(traffic, &(CrossArgs){{stretch}, traffic->copy_words, 1, crossing});
}

static void poison(const Traffic *traffic, void *memory, uint64_t words)
{
    device_fill(traffic->run->device, memory, POISON, 2 * words);
}

// Waits, and leaves in `found` what the kernels since the last call found.
static int fetch_findings(Traffic *traffic)
{
    Run *run = traffic->run;
    memset(traffic->found, 0, findings_bytes(traffic)); // or a lost copy would count the last ones again
    device_copy(run->device, traffic->found, traffic->on_device, findings_bytes(traffic));
    device_fill(run->device, traffic->on_device, 0, findings_bytes(traffic) / sizeof(uint32_t));
    TRY(run_wait(run));
    for (size_t i = 0; i < findings_bytes(traffic) / sizeof(Findings); i++)
        run->report.compared += traffic->found[i].compared;
    return 0;
}

static void add_sightings(json_t *list, const Findings *found, json_t *place)
{
    AUTO_JSON shared = place;
    for (uint64_t i = 0; i < MIN(found->wrong, SWEEP_SIGHTINGS) && json_array_size(list) < REPORT_MAX_EVIDENCE;
         i++)
        json_array_append_new(list, sweep_evidence(shared, &found->sightings[i]));
}

static int prepare(Traffic *traffic)
{
    Run *run = traffic->run;
    const size_t own = run->team.rank;
    device_fill(run->device, traffic->on_device, 0, findings_bytes(traffic) / sizeof(uint32_t));
    poison(traffic, stretch_of(traffic, WAY_STORE, own, 0).pairs, run->team.size * traffic->slice_words);
    for (Crossing crossing = CROSS_WRITE; crossing <= CROSS_READ; crossing++) {
        cross_copy(traffic, stretch_of(traffic, WAY_COPY, own, own), crossing);
        cross_slices(traffic, SIDE_PREPARED, WAY_LOAD, crossing);
        cross_slices(traffic, SIDE_PREPARED, WAY_ATOMIC, crossing);
    }
    TRY(fetch_findings(traffic));
    const uint64_t wrong = traffic->found->wrong;
    for (uint64_t i = 0; i < MIN(wrong, SWEEP_SIGHTINGS); i++)
        report_evidence(&run->report, sweep_evidence(NULL, &traffic->found->sightings[i]));
    report_wrong(&run->report, wrong, "%" PRIu64 " wrong word%s in its own memory, before any data was sent",
                 wrong, wrong == 1 ? "" : "s");
    if (wrong > 0 || run->report.compared != run->report.expected)
        return run_skip(run, SKIP_UNAVAILABLE, "the data to send could not be verified");
    return 0;
}

static json_t *place_of(const Traffic *traffic, const Peer *sender, Way way)
{
    const Run *run = traffic->run;
    return json_pack("{ss ss ss}", "from", team_uuid(run, sender->rank), "to", team_uuid(run, run->team.rank),
                     "way", way_names[way]);
}

// A drill spoils what comes from one peer, or from all.
static bool is_drilled(const Traffic *traffic, const Peer *sender)
{
    const uint64_t named = traffic->run->fault.peer;
    if (named == FAULT_ANYWHERE)
        return sender == &traffic->peers[traffic->peer_count - 1];
    return named == FAULT_EVERY_PEER || named == (uint64_t)team_index(traffic->run, sender->rank);
}

// A drill's places are the words of a copy, and then those of each slice.
static void plant(const Traffic *traffic, const Peer *sender, Way way, void *words)
{
    Run *run = traffic->run;
    if (!fault_in_data(run) || !is_drilled(traffic, sender))
        return;
    const uint64_t first = way == WAY_COPY ? 0 : traffic->copy_words + (way - 1) * traffic->slice_words;
    const uint64_t place =
        fault_place(run, traffic->copy_words + (ways_over(sender->path) - 1) * traffic->slice_words);
    if (place < first || place - first >= words_of(traffic, way))
        return;
    fault_plant(run, (uint64_t *)words + (place - first), WORD_BYTES, POISON_64);
    report_planted(&run->report, sweep_place(place_of(traffic, sender, way), place - first));
}

static int load_store_and_flip(const Traffic *traffic)
{
    const size_t own = traffic->run->team.rank;
    const Peer *const end = traffic->peers + traffic->peer_count;
    for (const Peer *peer = traffic->peers; peer < end; peer++)
        plant(traffic, peer, WAY_LOAD, stretch_of(traffic, WAY_LOAD, peer->rank, own).pairs);
    cross_slices(traffic, SIDE_REMOTE, WAY_LOAD, CROSS_READ);
    cross_slices(traffic, SIDE_REMOTE, WAY_STORE, CROSS_WRITE);
    cross_slices(traffic, SIDE_REMOTE, WAY_ATOMIC, CROSS_FLIP);
    TRY(run_wait(traffic->run));
    TRY(team_meet_all(traffic->run, json_true(), NULL));
    for (const Peer *peer = traffic->peers; peer < end; peer++)
        for (Way way = WAY_STORE; way < WAYS; way++)
            plant(traffic, peer, way, stretch_of(traffic, way, own, peer->rank).pairs);
    cross_slices(traffic, SIDE_RECEIVED, WAY_STORE, CROSS_READ);
    cross_slices(traffic, SIDE_RECEIVED, WAY_ATOMIC, CROSS_READ_FLIPPED);
    return 0;
}

// The share of its speed that a link keeps.
static double drilled_speed(const Traffic *traffic, const Peer *sender)
{
    const Fault *fault = &traffic->run->fault;
    if (fault->kind != FAULT_SLOW || !is_drilled(traffic, sender))
        return 1;
    return fault->speed > 0 ? fault->speed : DRILLED_SPEED;
}

static int copy_from(const Traffic *traffic, Peer *sender)
{
    Run *run = traffic->run;
    const uint64_t bytes = traffic->copy_words * WORD_BYTES;
    const double usual = USUAL_SHARE * sender->path.bytes_per_s, speed = drilled_speed(traffic, sender);
    const Stretch source = stretch_of(traffic, WAY_COPY, sender->rank, run->team.rank);
    const Stretch arrived = {(TwoWords *)traffic->landing, source.seed,
                             traffic->on_device + findings_at(WAY_COPY, sender->rank)};
    for (unsigned copy = 0; copy < COPIES; copy++) {
        poison(traffic, traffic->landing, traffic->copy_words);
        run_mark(run, 2 * copy);
        device_copy(run->device, traffic->landing, source.pairs, bytes);
        if (speed < 1 && usual > 0)
            fault_slow(run, (double)bytes / usual * (1 / speed - 1));
        run_mark(run, 2 * copy + 1);
        if (copy == 0)
            plant(traffic, sender, WAY_COPY, traffic->landing);
        cross_copy(traffic, arrived, CROSS_READ);
    }
    TRY(run_wait(run));
    double seconds = run_seconds_between(run, 0, 1);
    for (unsigned copy = 1; copy < COPIES; copy++)
        seconds = MIN(seconds, run_seconds_between(run, 2 * copy, 2 * copy + 1));
    sender->bytes_per_s = run->device->info.emulated && usual > 0 ? usual * speed : (double)bytes / seconds;
    return 0;
}

// In each turn every GPU sends one copy and receives one, so no two copies share a GPU's links in one
// direction.
static int copy_in_turns(Traffic *traffic)
{
    const Team *team = &traffic->run->team;
    Peer *next = traffic->peers;
    for (size_t turn = 1; turn < MAX(team->size, 2); turn++) {
        TRY(team_meet_all(traffic->run, json_true(), NULL));
        if (next < traffic->peers + traffic->peer_count && next->rank == (team->rank + turn) % team->size)
            TRY(copy_from(traffic, next++));
    }
    return 0;
}

int traffic_pass(Traffic *traffic, uint64_t seed)
{
    traffic->seed = seed;
    TRY(prepare(traffic));
    TRY(team_meet_all(traffic->run, json_true(), NULL));
    TRY(load_store_and_flip(traffic));
    TRY(copy_in_turns(traffic));
    TRY(fetch_findings(traffic));
    for (Peer *peer = traffic->peers; peer < traffic->peers + traffic->peer_count; peer++) {
        peer->wrong = 0;
        for (Way way = 0; way < WAYS; way++) {
            const Findings *found = &traffic->found[findings_at(way, peer->rank)];
            peer->wrong += MIN(found->wrong, INT32_MAX);
            if (found->wrong > 0 && !peer->was_wrong)
                add_sightings(traffic->evidence, found, place_of(traffic, peer, way));
        }
        peer->was_wrong |= peer->wrong > 0;
    }
    return 0;
}
