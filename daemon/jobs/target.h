// What checks run on: a GPU, with its runners and its queue. The card itself is in daemon/node, and
// instance.h says how its MIG instances take turns here.
#pragma once

#include "daemon/jobs/scheduler.h"
#include "daemon/node/node.h"

typedef struct Order Order;

// An order and its guest.
enum { RUNNER_MAX_ORDERS = 2 };

typedef struct Runner {
    RunnerLink link;
    Gpu *gpu;
    unsigned refusals; // failures to start, counted so that a task can tell a new one
    RunnerStart last_start;
    Order *orders[RUNNER_MAX_ORDERS];
    int64_t last_order;
} Runner;

typedef struct Target {
    Gpu *gpu;
    Runner runners[RUNNER_KINDS];
    Queue queue;
} Target;

// Where a job's tasks run.
typedef struct Place {
    Target *target;
    const Instance *instance; // NULL for the whole GPU
} Place;

typedef struct Places {
    Place list[MAX_GPUS];
    size_t count;
} Places;

Target *target_new(Gpu *gpu);
void target_free(Target *target);

// Holds its runners to their deadlines, and moves the tasks that have it along.
void target_advance(Target *target);
// Ends the resident runner, unless it stays between jobs or a task needs it.
void target_drop_context(Target *target);
bool target_wants_probe(const Target *target);
