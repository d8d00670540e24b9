// One execution of one check on one device. The framework owns time, seed, memory and cancellation; report.h
// has what the check says back.
#pragma once

#include "kernels/framework/check.h"
#include "kernels/framework/fault.h"
#include "kernels/framework/report.h"
#include "kernels/framework/rig.h"
#include "kernels/framework/team.h"

// Outputs hold this before a kernel writes them. As a float it is -6e18, which no check computes.
#define POISON 0xdeadbeefU
#define POISON_64 0xdeadbeefdeadbeefULL

enum { RUN_MARKS = DEVICE_MARKS / 2, FEW_MARKS = 4, RUN_EVERYTHING = -1 };

typedef struct Output Output;

typedef struct Allocation {
    Memory where;
    void *memory;
    uint64_t device_bytes;
} Allocation;

struct Run {
    // Set by whoever executes the run.
    const Check *check;
    const json_t *params;
    Rig *rig;
    uint64_t seed;
    Fault fault;
    // Called whenever the device has made progress. A negative result stops the check.
    int (*checkpoint)(Run *run);
    // For team_meet. It may return NULL after a stop.
    json_t *(*meet)(Run *run, json_t *mine);
    void *owner;
    Team team;
    const char *interface; // for work across nodes; NULL or empty when that is off
    bool share;            // the GPU may have a tenant
    unsigned first_mark;   // of the device's, so that runs that overlap keep theirs apart

    bool intrusive;
    Device *device;
    Report report;
    Micros started, ended;
    double progress; // 0 to 1; a long check keeps it current
    double grace_s;  // at a checkpoint: how much longer than usual the next one may take to come
    int status;
    Micros set_aside_at;
    Output *outputs; // see output.h
    size_t output_count;
    Allocation *allocations;
    size_t allocation_count;
};

// Run the check. Afterwards the memory is free and run_result has the outcome. Between the two, other runs that
// are not intrusive may be started, if the check has a `conclude`.
void run_start(Run *run);
void run_finish(Run *run);
// The check's entry in a job's results. Before the end it is what has been found so far.
json_t *run_result(const Run *run);
void run_dispose(Run *run);

uint64_t run_integer(const Run *run, const char *param);
double run_number(const Run *run, const char *param);
// A PARAM_SET as a bit mask over its choices.
unsigned run_set(const Run *run, const char *param);

// Freed when the check ends. NULL after an error: call run_ready before touching host memory. That may still
// hold an earlier run's right answer, so it comes poisoned: all of it up to RUN_POISONED_WORDS, and beyond that
// as many words, evenly spread.
enum { RUN_POISONED_WORDS = 8192 };
void *run_allocate(Run *run, Memory where, uint64_t bytes);
// For memory that is allocated in another way: makes it the run's error if there is no room for it.
void run_claim_memory(Run *run, Memory where, uint64_t bytes);
// Frees what run_allocate gave before the check ends. No queued work may still use it.
void run_free(Run *run, void *memory);
// How much device memory the check may take now: what is free, less the headroom that lets a tenant start to
// make its context; or half of what is free when sharing, or when it is the host's. run_allocate refuses more.
// A tenant can allocate in earnest only once the run has ended, so a check that holds gigabytes keeps no more
// than about 15 ms of work queued.
uint64_t run_memory_budget(Run *run);
// The error or the stop so far, without waiting.
int run_ready(const Run *run);

// Wait for all queued work, or for that before a mark. Each tells the daemon that the GPU is alive and lets it
// stop the check, so a long check waits at least every 100 ms.
int run_wait(Run *run);
int run_wait_mark(Run *run, unsigned mark);
// The two halves of a wait, for a check that reports in between: then the daemon hears of a wrong value at
// once, and a stop cannot lose it. `mark` may be RUN_EVERYTHING.
int run_wait_done(Run *run, int mark);
int run_checkpoint(Run *run);
// Leaves the GPU idle for a time, with a wait every so often.
int run_pause(Run *run, double seconds);
void run_mark(Run *run, unsigned mark);
double run_seconds_between(Run *run, unsigned first, unsigned second);

double run_elapsed(const Run *run);
// For `do ... while (run_another_round(run))` with DURATION_PARAM: moves on to a fresh seed, unless the time is
// up or something was wrong.
bool run_another_round(Run *run);

// Ends the check as skipped: `return run_skip(run, SKIP_UNSUPPORTED, ...)`.
int run_skip(Run *run, SkipReason reason, const char *format, ...) PRINTF_LIKE(3, 4);
