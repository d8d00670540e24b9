// One member's part in sending known data over all of a team's links, in four ways, and in verifying what
// arrives. Its shared memory holds the source of the copies, and for each other way a slice for every member.
#pragma once

#include "kernels/framework/run.h"
#include "kernels/memtest/data.h"
#include "kernels/peers/path.h"

typedef enum Way { WAY_COPY, WAY_LOAD, WAY_STORE, WAY_ATOMIC, WAYS } Way;

// A member that this one exchanges data with.
typedef struct Peer {
    size_t rank;
    Path path;
    uint64_t wrong;     // words that came from it in the last pass
    double bytes_per_s; // of the quickest copy from it in that pass
    bool was_wrong;     // in any pass
} Peer;

typedef struct Traffic {
    Run *run;
    Peer peers[TEAM_MOST]; // in the order of their ranks, counted on from this member's
    size_t peer_count;
    json_t *evidence; // the caller's list; it gets some of each peer's first wrong words

    uint64_t copy_words, slice_words, seed;
    uint64_t *landing;           // where copies arrive
    Findings *on_device, *found; // this member's own memory's, and then each peer's for each way
} Traffic;

// Allocates the memory. The caller then opens the others' with team_open, and lists the peers.
int traffic_open(Traffic *traffic, Run *run, SharedHandle *handle);
// Every member has to call it, even one without peers. It ends the check if this GPU's own memory is wrong,
// so that no link is blamed for that.
int traffic_pass(Traffic *traffic, uint64_t seed);
