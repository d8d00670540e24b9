// What a check with `team` knows of the job's other GPUs. Each has a runner of its own, so that a crash stays
// with its GPU. The members talk in meetings, and can open each other's memory.
#pragma once

#include "base/json.h"
#include "kernels/device/device.h"

enum { TEAM_MOST = 64 };

typedef struct Run Run;

typedef struct Team {
    size_t rank, size;
    const json_t *members;   // by rank, as in daemon/runner/protocol.h
    void *shared[TEAM_MOST]; // by rank: this member's own memory, and what it has opened of the others'
} Team;

const char *team_uuid(const Run *run, size_t rank);
// The GPU's number on the node, for messages.
int team_index(const Run *run, size_t rank);

// Takes `mine`, and waits until every member has come to this meeting or has left: it has ended, crashed, hung
// or been stopped. Then `all` has what each one brought, by rank, and null for those that have left. The wait
// does not count as a hang. After an error or a stop, `all` is NULL.
int team_meet(Run *run, json_t *mine, json_t **all);
// The same for a check that cannot go on without a member. It is then skipped as `earlier_failure`, which has
// the daemon try it once more. `all` may be NULL.
int team_meet_all(Run *run, json_t *mine, json_t **all);

// Allocates the one piece of device memory that the others can open, until the check ends. NULL after an error.
void *team_share(Run *run, uint64_t bytes, SharedHandle *handle);
// Opens another member's. NULL when the driver refuses, which is no error.
void *team_open(Run *run, size_t rank, const SharedHandle *handle, Error *why_not);
// For the framework, once the device is idle: closes what was opened, and frees this member's memory when the
// others have done the same.
void team_close(Run *run);
