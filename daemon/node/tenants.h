// Whether any process but ours is on a GPU.
#pragma once

#include <sys/types.h>

#include "daemon/sensor/readings.h"

// A GPU's own runner and a fresh one, when the sensor was asked and when it answered.
enum { MAX_OWN_PROCESSES = 4 };

typedef struct Ours {
    pid_t pids[MAX_OWN_PROCESSES]; // 0 for none
    unsigned contexts;             // how many of them are known to hold a context
    unsigned unsettled;            // how many are starting or ending, and so may hold one
    bool allocating;               // an intrusive check may hold any amount of memory
    bool has_visitors;             // the runners of other GPUs may have its memory open
} Ours;

// A process counts as ours if it was ours when the sensor was asked, or when it answered.
Ours tenants_merge_ours(Ours asked, Ours answered);

// `processes` is the sensor's list, or NULL. `had_tenant` is what the last look found. Returns the tenant in
// words, for the caller to free, or NULL.
char *tenants_find(const json_t *processes, const Sample *sample, Ours ours, bool had_tenant);
