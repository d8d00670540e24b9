// The ranks of a collective, on one node or several, and how they take each step together. A step that cannot
// be finished ends the check on every rank, as skipped and with the names of those that held it up.
#pragma once

#include "kernels/collective/roll_call.h"

typedef struct Group {
    Run *run;
    bool spans_nodes;
    RollCall call;   // if it does
    json_t *members; // see member.h
    size_t rank, size;
} Group;

// A step. It may add to `found`, an object.
typedef int (*Work)(void *argument, json_t *found, Error *error);

// `terms` must be the same on all nodes. The run takes node 0's seed. Call group_leave whatever this returns.
int group_join(Group *group, Run *run, const json_t *terms);
void group_leave(Group *group);

// Runs `work` on another thread, until all ranks have done theirs or `limit_s` is over. `all` then has each
// rank's `found`. `what` is for messages, such as "all_reduce". After an error the thread may live on, inside
// NCCL, so `argument` must last as long as the process.
int group_step(Group *group, const char *what, double limit_s, Work work, void *argument, json_t **all);

// Reports some of the members as a metric, and returns their names, which the caller frees.
NEVER_NULL char *group_report(const Group *group, const char *metric, const bool *chosen);
int64_t group_node_of(const Group *group, size_t rank);
