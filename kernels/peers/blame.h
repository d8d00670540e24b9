// Says from the pattern of bad links whether one link, one GPU or the switch is at fault. Every member of a
// team has the same table of links and comes to the same answer, and each reports only what is put on its own
// GPU.
#pragma once

#include "kernels/framework/run.h"
#include "kernels/peers/path.h"

// One direction between two GPUs.
typedef struct PeerLink {
    Path path;
    bool tested;
    bool refused;       // NVLink joins the two, but the receiver could not open the sender's memory
    uint64_t wrong[2];  // words, in the first pass and in its replay
    double bytes_per_s; // the better of the two passes; 0 when it is not to be judged
    double usual;       // the median of the links that have the same path
} PeerLink;

typedef struct PeerLinks {
    size_t size;
    PeerLink from_to[TEAM_MOST][TEAM_MOST];
} PeerLinks;

// NOLINTBEGIN(bugprone-macro-parentheses): `from` and `to` are names
#define FOR_EACH_PEER_LINK(from, to, links)             \
    for (size_t from = 0; from < (links)->size; from++) \
        for (size_t to = 0; to < (links)->size; to++)
// NOLINTEND(bugprone-macro-parentheses)

// Works out each link's `usual`, and returns whether any link is wrong or slow.
bool blame_has_suspects(PeerLinks *links);
// After that. `evidence` is a list of all members' wrong words.
void blame_report(Run *run, const PeerLinks *links, const json_t *evidence);
