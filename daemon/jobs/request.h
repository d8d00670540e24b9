// A job as it was asked for, validated and with its defaults filled in.
#pragma once

#include "daemon/jobs/scheduler.h"
#include "daemon/node/gpu.h"
#include "daemon/settings/suites.h"
#include "kernels/framework/fault.h"

extern const char *const priority_names[];

enum { MAX_DEVICE_NAMES = 256, MAX_LABELS = 32, MAX_LABEL_KEY = 128, MAX_LABEL_VALUE = 1024 };

typedef struct PlannedCheck {
    const Check *check;
    json_t *params; // NULL for a caller's kernel: parsed, they would take 25 times the memory of params_text
    char *params_text;
    double duration_s; // 0 unless it runs for a time
    bool intrusive;
    RunnerKind runner; // a fresh one keeps the caller's code, or NCCL, away from the resident context
    // It depends on the caller's code or on other nodes. So it says nothing of this GPU's health, and is not
    // retried.
    bool is_foreign;
    bool ad_hoc;   // the caller gave it parameters, outside a suite
    bool has_seed; // of its own, in place of the job's
    uint64_t seed;
    bool is_replay;       // of a run that failed: see replay.h
    uint64_t fingerprint; // of the params that are not kept
} PlannedCheck;

typedef struct JobRequest {
    char *suite;        // NULL for a list of checks
    PlannedCheck *plan; // in the order they run: those that need a fresh runner come last
    size_t count;
    json_t *devices;  // names, or NULL for all
    bool all_devices; // it is for the whole node, even if `devices` names them
    uint64_t seed;
    Priority priority;
    Micros timeout;
    bool timeout_given;
    json_t *labels;
    bool share;
    bool clear_on_pass;
    Micros repeat;  // for how long to run its checks again and again, or 0
    json_t *inject; // NULL unless it is a drill
    const Check *drilled;
    Fault fault;

    char *text;   // the body with its seed and without its devices, for the store
    size_t bytes; // of all its texts
    char fingerprint[24];

    bool intrusive, together;
    bool timed;   // it runs for a duration
    bool is_gate; // the suite is gate or deep: a standing failure fails it, and its pass can end findings
} JobRequest;

// `body` may be NULL, as {} is. This keeps no large part of it, and may run on any thread.
int request_read(const json_t *body, const json_t *suites, JobRequest *request, Error *error);
// Adds checks, given as in a body, as replays. Unless the caller chose the timeout, that grows to fit.
int request_add_replays(JobRequest *request, const json_t *entries, Error *error);
// Takes the links out of a gate that has only one GPU.
void request_fit_to_one_gpu(JobRequest *request);
uint64_t request_seed_of(const JobRequest *request, size_t step);
// Its checks as a body would list them, with every parameter.
json_t *request_plan_document(const JobRequest *request);
// Whether it is a drill that crashes or hangs its runner.
bool request_ends_runner(const JobRequest *request);
void request_dispose(JobRequest *request);
