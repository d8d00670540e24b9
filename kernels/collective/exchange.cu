#include "kernels/device/kernel.h"

enum { TALLY_RANKS = 512, TALLY_WORDS = 8 };

// What one operation moves. Every rank can work out what every other sends.
typedef struct {
    uint64_t seed;
    uint32_t ranks;
    uint32_t block;  // words from one sender; all of the output if it is a sum
    uint32_t first;  // the sender of the output's first block
    uint32_t offset; // where in a sender's input the block for this rank starts
    bool summed, floats;
} Traffic;

typedef struct {
    uint64_t compared, wrong;
    struct {
        uint32_t word, expected, actual;
    } evidence[TALLY_WORDS];
    uint8_t wrong_from[TALLY_RANKS];
} ExchangeTally;

// Floats are whole numbers so small that every partial sum is below 2^24, and so exact in any order.
DEVICE_FUNCTION uint32_t sent_number(const Traffic *traffic, uint32_t sender, uint32_t word)
{
    const uint32_t bits = (uint32_t)draw(traffic->seed, (uint64_t)sender << 32 | word);
    const uint32_t largest = (1U << 24) / traffic->ranks;
    return traffic->floats ? (uint32_t)((uint64_t)bits * 2 * largest >> 32) - largest : bits;
}

DEVICE_FUNCTION uint32_t as_word(const Traffic *traffic, uint32_t number)
{
    const float value = (float)(int32_t)number;
    if (traffic->floats)
        memcpy(&number, &value, sizeof number);
    return number;
}

DEVICE_FUNCTION uint32_t sender_of(const Traffic *traffic, uint32_t word)
{
    return traffic->first + word / traffic->block;
}

DEVICE_FUNCTION uint32_t expected_word(const Traffic *traffic, uint32_t word)
{
    if (!traffic->summed)
        return sent_number(traffic, sender_of(traffic, word), traffic->offset + word % traffic->block);
    uint32_t sum = 0;
    for (uint32_t sender = 0; sender < traffic->ranks; sender++)
        sum += sent_number(traffic, sender, word);
    return as_word(traffic, sum);
}

typedef struct {
    Traffic traffic;
    uint32_t *words;
    uint32_t count, rank;
    ExchangeTally *tally;
} ExchangeArgs;

KERNEL(write_input, ExchangeArgs)
{
    for (uint64_t word = thread_id(thread); word < args->count; word += thread_count(thread))
        args->words[word] = as_word(&args->traffic, sent_number(&args->traffic, args->rank, (uint32_t)word));
}

KERNEL(verify_output, ExchangeArgs)
{
    ExchangeTally *tally = args->tally;
    uint64_t compared = 0;
    for (uint64_t word = thread_id(thread); word < args->count; word += thread_count(thread), compared++) {
        const uint32_t actual = args->words[word], expected = expected_word(&args->traffic, (uint32_t)word);
        if (actual == expected)
            continue;
        tally->wrong_from[sender_of(&args->traffic, (uint32_t)word)] = 1;
        const uint64_t slot = count_up(&tally->wrong, 1);
        if (slot < TALLY_WORDS) {
            tally->evidence[slot].word = (uint32_t)word;
            tally->evidence[slot].expected = expected;
            tally->evidence[slot].actual = actual;
        }
    }
    if (compared > 0)
        count_up(&tally->compared, compared);
}
