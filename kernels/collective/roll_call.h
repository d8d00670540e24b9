// What team.h is on one node, across nodes. Every rank connects over TCP to the hub, which is node 0's first
// rank. So when NCCL would only hang, every survivor can name who never joined, died or went silent.
//
// To the hub:    hello    node, rank, ranks (on that node), gpu, terms
// From the hub:  refused  message; or
//                missing  members, message; when not all joined in time; or
//                begin    members, rank, seed
// Then by turns: mine     value
//                all      values; by rank, with null for those that are gone
#pragma once

#include "base/channel.h"
#include "kernels/framework/run.h"

typedef struct Link Link;

typedef struct RollCall {
    Run *run;
    Micros patience;
    bool is_hub;
    int listener; // open only until all have joined
    Link *links;  // the hub's to the ranks, or a rank's one to the hub
    size_t link_count;

    // What roll_call_join found out.
    json_t *members; // or, after -ETIMEDOUT, those that are missing
    size_t rank;
    uint64_t seed;
} RollCall;

// `terms` is an object that must be the same on all nodes. It first looks up the root's name, in silence. Call
// roll_call_leave whatever this returns.
int roll_call_join(RollCall *call, Run *run, const json_t *terms, Error *error);
// As team_meet. If the hub is gone, `all` has null for it and nothing else.
int roll_call_meet(RollCall *call, json_t *mine, json_t **all);
void roll_call_leave(RollCall *call);
