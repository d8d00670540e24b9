#include "kernels/device/kernel.h"

enum { TILE_BLOCK = 256 };

typedef struct {
    uint32_t *to;
    const uint32_t *from;
    uint32_t count, length;
    uint32_t idle; // threads before the first word, so that each warp reads one whole line
} RepeatArgs;

KERNEL(repeat_words, RepeatArgs)
{
    const uint32_t i = (uint32_t)thread_id(thread) - args->idle;
    if (i < args->count)
        args->to[i] = args->from[i % args->length];
}
