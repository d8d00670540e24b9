#include "kernels/collective/blame.h"

#include "kernels/collective/member.h"

static bool saw_wrong(const json_t *found, size_t rank)
{
    return json_get_integer(json_array_get(found, rank), "wrong") > 0;
}

// NCCL hands sums and gathered blocks on from rank to rank, so a wrong value spreads to ranks that did nothing
// wrong, and its sender may be innocent too. Only a rank that is alone with it stands out.
static size_t blame_relayed(const json_t *first, const json_t *replay, bool *blamed)
{
    size_t count = 0, last = 0;
    for (size_t rank = 0; rank < json_array_size(first); rank++)
        if (saw_wrong(first, rank) || saw_wrong(replay, rank))
            count++, last = rank;
    return blamed[last] = count == 1 && saw_wrong(first, last) && saw_wrong(replay, last);
}

static bool came_wrong(const json_t *found, size_t sender, size_t receiver)
{
    JSON_EACH (from, json_object_get(json_array_get(found, receiver), "from"))
        if (json_integer_value(from) == (json_int_t)sender)
            return true;
    return false;
}

// Of a path that was wrong both times, the end that has more such paths is blamed, or else the receiver. One
// bad rank spoils at most its row and column of the matrix; more than that singles out nobody.
static size_t blame_direct(const json_t *first, const json_t *replay, bool *blamed)
{
    const size_t ranks = json_array_size(first);
    size_t paths[2 * MOST_RANKS][2], path_count = 0, ends[MOST_RANKS] = {0}, count = 0;
    for (size_t receiver = 0; receiver < ranks; receiver++) {
        for (size_t sender = 0; sender < ranks; sender++) {
            if (!came_wrong(first, sender, receiver) || !came_wrong(replay, sender, receiver))
                continue;
            if (path_count == 2 * ranks - 1)
                return 0;
            paths[path_count][0] = sender, paths[path_count++][1] = receiver;
            ends[sender]++, ends[receiver]++;
        }
    }
    for (size_t i = 0; i < path_count; i++) {
        const size_t sender = paths[i][0], receiver = paths[i][1];
        const size_t rank = ends[sender] > ends[receiver] ? sender : receiver;
        count += !blamed[rank];
        blamed[rank] = true;
    }
    return count;
}

size_t blame_ranks(const json_t *first, const json_t *replay, bool direct, bool *blamed)
{
    memset(blamed, 0, json_array_size(first) * sizeof *blamed);
    return (direct ? blame_direct : blame_relayed)(first, replay, blamed);
}
