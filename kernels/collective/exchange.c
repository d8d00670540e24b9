#include "kernels/collective/exchange.h"

#include "kernels/collective/exchange.cu"
#include "kernels/collective/member.h"
#include "kernels/collective/nccl.h"

#define LEAST_DELAY_S 0.1
enum { TIMINGS = 4, MOST_PARTNERS = 16, WORDS_ALIGNED = 4, THREADS = 256, BLOCKS_PER_SM = 4 };
_Static_assert((int)TALLY_RANKS >= (int)MOST_RANKS, "the tally has a flag for each rank");

const char *const operation_names[] = {"all_to_all",       "pairs", "all_gather", "all_reduce",
                                       "all_reduce_int32", NULL};

int exchange_open(Exchange *exchange, Group *group, uint64_t bytes)
{
    Run *run = group->run;
    // NCCL is fastest on blocks that start at a multiple of 16 bytes.
    const uint64_t block = MAX(bytes / sizeof(uint32_t) / group->size / WORDS_ALIGNED, 1) * WORDS_ALIGNED;
    *exchange = (Exchange){group, (uint32_t)block};
    exchange->in = run_allocate(run, MEMORY_DEVICE, block * group->size * sizeof(uint32_t));
    exchange->out = run_allocate(run, MEMORY_DEVICE, block * group->size * sizeof(uint32_t));
    exchange->tally = run_allocate(run, MEMORY_DEVICE, sizeof(ExchangeTally));
    exchange->seen = run_allocate(run, MEMORY_HOST, sizeof(ExchangeTally));
    return run_ready(run);
}

double exchange_bus_bytes(const Exchange *exchange, Operation operation)
{
    const double blocks = operation == OPERATION_PAIRS ? 1 : (double)exchange->group->size - 1;
    return (operation >= OPERATION_ALL_REDUCE ? 2 : 1) * blocks * exchange->block * sizeof(uint32_t);
}

static uint32_t output_words(const Exchange *exchange)
{
    return exchange->block * (exchange->operation == OPERATION_PAIRS ? 1 : (uint32_t)exchange->group->size);
}

static Traffic traffic_of(const Exchange *exchange, size_t partner)
{
    const Operation operation = exchange->operation;
    const bool summed = operation >= OPERATION_ALL_REDUCE;
    return (Traffic){
        .ranks = (uint32_t)exchange->group->size,
        .block = summed ? output_words(exchange) : exchange->block,
        .first = (uint32_t)partner,
        .offset = operation == OPERATION_ALL_TO_ALL ? (uint32_t)exchange->group->rank * exchange->block : 0,
        .summed = summed,
        .floats = operation == OPERATION_ALL_REDUCE,
    };
}

static json_t *place_of(const Exchange *exchange, const Traffic *traffic, uint32_t word)
{
    return json_pack(
        "{ss sI sO*}", "operation", operation_names[exchange->operation], "element", (json_int_t)word, "from",
        traffic->summed ? NULL : json_array_get(exchange->group->members, sender_of(traffic, word)));
}

static int queue_nccl(const Exchange *exchange, const Traffic *traffic, Error *error)
{
    if (traffic->summed)
        return nccl_all_reduce(exchange->in, exchange->out, traffic->block, traffic->floats, error);
    if (exchange->operation == OPERATION_ALL_GATHER)
        return nccl_all_gather(exchange->in, exchange->out, traffic->block, error);
    return nccl_swap(exchange->in, exchange->out, traffic->block, traffic->first,
                     output_words(exchange) / traffic->block, error);
}

// The operation lies between the marks 2 * `turn` and the next.
static int queue_turn(Exchange *exchange, const Traffic *traffic, unsigned turn, Error *error)
{
    Run *run = exchange->group->run;
    const Shape shape = shape_of(BLOCKS_PER_SM * run->device->info.sm_count, THREADS);
    const uint32_t words = output_words(exchange);
    LAUNCH(run->device, write_input, shape, *traffic, exchange->in,
           exchange->operation == OPERATION_ALL_GATHER ? exchange->block : words,
           (uint32_t)exchange->group->rank);
    device_fill(run->device, exchange->out, POISON, words);
    run_mark(run, 2 * turn);
    if (exchange->delays && turn > 0)
        fault_slow(run, MAX(1.5 * exchange_bus_bytes(exchange, exchange->operation) / LEAST_BYTES_PER_S,
                            LEAST_DELAY_S));
    TRY(queue_nccl(exchange, traffic, error));
    run_mark(run, 2 * turn + 1);
    if (exchange->plants && !exchange->planted) {
        // In a drill on every GPU, the same word on each would look like one bad sender.
        const uint32_t word =
            (uint32_t)((fault_place(run, words) + exchange->group->rank * exchange->block) % words);
        fault_plant(run, exchange->out + word, sizeof(uint32_t), POISON);
        exchange->planted = place_of(exchange, traffic, word);
    }
    LAUNCH(run->device, verify_output, shape, *traffic, exchange->out, words, .tally = exchange->tally);
    exchange->expected += words;
    return 0;
}

// After an abort the check may have ended, and its memory with it.
static int wait_for_device(const Exchange *exchange, Error *error)
{
    const int status = run_wait_done(exchange->group->run, RUN_EVERYTHING);
    TRY(nccl_check(error));
    return status;
}

static void take_tally(Exchange *exchange, const Traffic *traffic, json_t *found)
{
    const ExchangeTally *seen = exchange->seen;
    exchange->compared += seen->compared;
    json_object_set_new(
        found, "wrong",
        json_integer(json_get_integer(found, "wrong") + (uint32_t)MIN(seen->wrong, UINT32_MAX)));
    for (size_t sender = 0; sender < traffic->ranks && !traffic->summed; sender++)
        if (seen->wrong_from[sender])
            json_array_append_new(json_ensure(found, "from", json_array), json_integer((json_int_t)sender));
    for (uint64_t i = 0; i < MIN(seen->wrong, TALLY_WORDS); i++) {
        json_t *evidence = place_of(exchange, traffic, seen->evidence[i].word);
        json_object_set_new(evidence, "expected", json_hex(seen->evidence[i].expected, 8));
        json_object_set_new(evidence, "actual", json_hex(seen->evidence[i].actual, 8));
        json_array_append_new(exchange->evidence, evidence);
    }
}

// NCCL buffers what it sends, so a rank that is ahead finds one turn very short and the next one long.
static double mean_of_two(Run *run, unsigned turn)
{
    return (run_seconds_between(run, 2 * turn, 2 * turn + 1) +
            run_seconds_between(run, 2 * turn + 2, 2 * turn + 3)) /
           2;
}

// The first turn is not timed: NCCL connects in it, and it brings the ranks into step. Every turn has new data.
static int take_turns(Exchange *exchange, size_t partner, json_t *found, double *seconds, Error *error)
{
    Run *run = exchange->group->run;
    Traffic traffic = traffic_of(exchange, partner);
    const size_t pair = exchange->operation == OPERATION_PAIRS ? partner + exchange->group->rank : 0;
    device_fill(run->device, exchange->tally, 0, sizeof(ExchangeTally) / sizeof(uint32_t));
    for (unsigned turn = 0; turn <= TIMINGS; turn++) {
        traffic.seed = draw(exchange->seed, pair << 8 | turn);
        TRY(queue_turn(exchange, &traffic, turn, error));
    }
    device_copy(run->device, exchange->seen, exchange->tally, sizeof(ExchangeTally));
    TRY(wait_for_device(exchange, error));
    take_tally(exchange, &traffic, found);
    *seconds = MIN(mean_of_two(run, 1), mean_of_two(run, 3));
    return 0;
}

// In each round the two ranks of a pair add up to the same number. Across nodes only pairs that use the network
// are timed, so that all times compare. A slow partner spoils one of a rank's times, and the lower median
// ignores that; a slow rank has only slow times.
static int take_pairs(Exchange *exchange, json_t *found, double *seconds, Error *error)
{
    const Group *group = exchange->group;
    const size_t rounds = MIN(group->size, MOST_PARTNERS);
    double times[MOST_PARTNERS];
    size_t count = 0;
    for (size_t round = 0; round < rounds; round++) {
        const size_t partner = (round * group->size / rounds + group->size - group->rank) % group->size;
        if (partner == group->rank ||
            (group->spans_nodes && group_node_of(group, partner) == group_node_of(group, group->rank)))
            continue;
        TRY(take_turns(exchange, partner, found, seconds, error));
        times[count++] = *seconds;
    }
    *seconds = lower_median_of(times, count);
    return 0;
}

int exchange_work(void *argument, json_t *found, Error *error)
{
    Exchange *exchange = argument;
    double seconds = 0;
    exchange->expected = exchange->compared = 0;
    json_replace(&exchange->evidence, json_array());
    json_replace(&exchange->planted, NULL);
    TRY(exchange->operation == OPERATION_PAIRS ? take_pairs(exchange, found, &seconds, error)
                                               : take_turns(exchange, 0, found, &seconds, error));
    json_object_set_new(found, "seconds", json_measure(seconds));
    return 0;
}
