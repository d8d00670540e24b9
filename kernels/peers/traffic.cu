#include "kernels/memtest/data.h"

enum { CROSS_BLOCK = 256, CROSS_WORDS_PER_BLOCK = 2 * CROSS_BLOCK, CROSS_MOST_STRETCHES = 64 };

// To flip is to invert each word with an atomic, and to compare what that returns.
typedef enum Crossing { CROSS_WRITE, CROSS_READ, CROSS_FLIP, CROSS_READ_FLIPPED } Crossing;

typedef struct __attribute__((aligned(16))) {
    uint64_t word[2];
} TwoWords;

// Some words of one GPU's memory.
typedef struct {
    TwoWords *pairs;
    uint64_t seed;
    Findings *findings;
} Stretch;

typedef struct {
    Stretch stretches[CROSS_MOST_STRETCHES];
    uint64_t words; // in each; a multiple of CROSS_WORDS_PER_BLOCK
    uint32_t count;
    Crossing crossing;
} CrossArgs;

DEVICE_FUNCTION uint64_t flip(uint64_t *word)
{
#ifdef __CUDACC__
    return atomicXor_system((unsigned long long *)word, ~0ULL);
#else
    return __atomic_fetch_xor(word, UINT64_MAX, __ATOMIC_RELAXED);
#endif
}

// Neighbouring blocks take different stretches, so that all of a GPU's links carry data at once.
KERNEL(cross_links, CrossArgs)
{
    const Stretch stretch = args->stretches[thread.block % args->count];
    const uint64_t pair = (uint64_t)(thread.block / args->count) * CROSS_BLOCK + thread.index;
    const Data written = data_of_seed(stretch.seed);
    const Data data = args->crossing == CROSS_READ_FLIPPED ? data_inverted(written) : written;
    const TwoWords expected = {{data_word(data, 2 * pair), data_word(data, 2 * pair + 1)}};
    TwoWords *const place = stretch.pairs + pair;
    if (args->crossing == CROSS_WRITE) {
        *place = expected;
        return;
    }
    TwoWords actual;
    if (args->crossing == CROSS_FLIP) {
        actual.word[0] = flip(&place->word[0]);
        actual.word[1] = flip(&place->word[1]);
    } else {
        actual = *place;
    }
    if (thread.index == 0)
        count_up(&stretch.findings->compared, CROSS_WORDS_PER_BLOCK);
    UNROLL
    for (unsigned i = 0; i < 2; i++) {
        if (actual.word[i] == expected.word[i])
            continue;
        const Sighting sighting = {2 * pair + i, expected.word[i], actual.word[i],
                                   ((volatile uint64_t *)place->word)[i], thread_sm(thread)};
        findings_add(stretch.findings, sighting);
    }
}
