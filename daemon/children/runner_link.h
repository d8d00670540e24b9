// The daemon's side of a runner: starts it, and decides when it has hung.
#pragma once

#include "daemon/children/child.h"
#include "daemon/children/process.h"
#include "daemon/settings/settings.h"
#include "kernels/framework/outcome.h"

typedef enum Mishap {
    MISHAP_NONE,
    MISHAP_CRASH, // the GPU faulted
    MISHAP_HANG,
    MISHAP_LOST, // the process died or talked nonsense, which is no fault of the GPU's
} Mishap;

// How a runner's last start went.
typedef enum StartOutcome { START_READY, START_REFUSED, START_TIMED_OUT } StartOutcome;

typedef struct RunnerStart {
    StartOutcome outcome;
    SkipReason reason; // these three say why it is not ready
    int cuda_error;    // the driver's number, or 0
    Error why;
} RunnerStart;

typedef struct RunnerLink {
    void (*started)(void *owner, const RunnerStart *start);
    // Any message after the greeting. Returns false for one that makes no sense, which ends the runner.
    bool (*message)(void *owner, const char *type, const json_t *message);
    // It hung or was lost, and has been killed.
    void (*failed)(void *owner, Mishap mishap, const char *what);
    void *owner;

    Child child;
    char uuid[48];        // of what it was last started for
    ProcessState process; // at `looked_at`, in loop_time, while it is silent
    Micros looked_at;
} RunnerLink;

// The caller has set the members down to `owner`.
void runner_link_init(RunnerLink *runner, Loop *loop);
void runner_link_start(RunnerLink *runner, bool emulated, const char *uuid);
// Holds it to its deadlines. `working`: it has an order.
void runner_link_watch(RunnerLink *runner, const Settings *settings, bool working);
bool runner_is_ready(const RunnerLink *runner);
