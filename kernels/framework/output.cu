#include "kernels/device/kernel.h"

enum { TALLY_EVIDENCE = 8, COMPARE_BLOCK = 256 };

typedef struct {
    uint64_t compared, wrong;
    struct {
        uint64_t word;
        uint32_t actual;
    } evidence[TALLY_EVIDENCE];
} Tally;

typedef struct {
    const uint32_t *actual, *tile;
    uint64_t first, end;
    uint32_t tile_length;
    Tally *tally;
} CompareArgs;

// A thread keeps to one word of the tile, and follows it through the repeats.
KERNEL(compare_tiles, CompareArgs)
{
    const uint64_t word_of_tile = thread_id(thread);
    if (word_of_tile >= args->tile_length)
        return;
    const uint32_t expected = args->tile[word_of_tile];
    uint64_t compared = 0;
    for (uint64_t word = args->first + word_of_tile; word < args->end;) {
        uint32_t actual[8];
        UNROLL
        for (unsigned i = 0; i < 8; i++) {
            const uint64_t at = word + (uint64_t)i * args->tile_length;
            actual[i] = at < args->end ? args->actual[at] : expected;
        }
        UNROLL
        for (unsigned i = 0; i < 8; i++, word += args->tile_length) {
            compared += word < args->end;
            if (actual[i] == expected)
                continue;
            const uint64_t slot = count_up(&args->tally->wrong, 1);
            if (slot < TALLY_EVIDENCE) {
                args->tally->evidence[slot].word = word;
                args->tally->evidence[slot].actual = actual[i];
            }
        }
    }
    count_up(&args->tally->compared, compared);
}
