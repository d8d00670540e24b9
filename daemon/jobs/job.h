// A job that has not been put to rest in the store: one task for each GPU, one step for each check.
#pragma once

#include <systemd/sd-id128.h>

#include "daemon/gpus/gpu.h"
#include "daemon/jobs/request.h"
#include "daemon/jobs/series.h"
#include "daemon/jobs/verdict.h"

typedef struct Job Job;

typedef enum JobState { JOB_QUEUED, JOB_RUNNING, JOB_DONE, JOB_CANCELLED, JOB_INTERRUPTED } JobState;
extern const char *const job_state_names[];

typedef struct Step {
    json_t *result;  // the check's entry, once it has one
    json_t *partial; // while it runs
    double fraction;
    Series series;
    unsigned mishaps; // crashes and hangs so far
    char *first_mishap;
    bool gpu_to_blame;    // for the first one
    bool measuring_again; // its result stands unless the new one is complete
    bool measured_twice;
} Step;

typedef enum TaskState {
    TASK_WAITING,   // in its GPU's queue
    TASK_SCREENING, // looking for tenants
    TASK_READY,     // needs a runner for its next step
    TASK_GATHERING, // waits for the job's other GPUs, to share a throwaway runner
    TASK_RUNNING,
    TASK_AFTERMATH, // its runner has ended: waits until it is gone, and looks for tenants again
    TASK_CLOSING,   // reads the error counters again
    TASK_DONE,
} TaskState;

// Why something is being stopped: a skip's reason and message.
typedef struct Stop {
    const char *reason; // NULL when it is not
    char *message;
} Stop;

struct Task {
    TAILQ_ENTRY(Task) link; // in gpu->waiting
    Job *job;
    Gpu *gpu;
    json_t *device; // as the GPU was when the job was made
    Step *steps;    // as job->request.plan
    json_t *findings;

    TaskState state;
    Micros state_since;
    bool alone; // measures again, with none of the job's other GPUs at work
    Stop stop;
    int64_t ticket; // its open question to the sensor
    Micros asked_at;
    unsigned refusals_seen;
    json_t *counters_before;
    Micros counters_at;

    RunnerLink *runner;
    Order *order;
    size_t step; // the one that is running, or that the mishap came in
    Mishap mishap;
    char *mishap_text;
};

struct Job {
    TAILQ_ENTRY(Job) link; // in jobs.active
    unsigned references;
    Daemon *daemon;
    char id[SD_ID128_UUID_STRING_MAX];
    int64_t seq;
    JobRequest request;
    json_t *body; // as it was sent; NULL for the daemon's own probes
    char *idempotency_key, fingerprint[24];
    bool periodic, preflight;
    Task *tasks;
    size_t task_count;
    json_t *findings; // the node's

    JobState state, end_state; // the second is what a stop makes it
    Stop stop;
    Micros created_wall, started_wall, finished_wall, started, finished, deadline;
    uint64_t version; // grows whenever its document changes

    // It is acknowledged once `admitted`, and its end is told once `settled`: both wait for the store.
    bool admitted, settled, stored;
    char *refusal; // why it could not be stored, and so never ran
    bool unsaved, failure_unsynced;
    unsigned writes;
    Micros save_due;
    Verdict verdict;
    char *final_text;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `task` is a name
#define FOR_EACH_TASK(task, job) \
    for (Task *task = (job)->tasks; task < (job)->tasks + (job)->task_count; task++)
// NOLINTEND(bugprone-macro-parentheses)

// Takes the request. The one reference is the caller's.
Job *job_new(Daemon *daemon, JobRequest *request, Gpu *const *gpus, size_t count);
Job *job_ref(Job *job);
void job_unref(Job *job);

bool job_has_ended(const Job *job);
// Neither a drill nor the caller's own code says anything of a GPU's health.
bool job_counts_for_health(const Job *job, size_t step);
// When its first task leaves the queue.
void job_start(Job *job);
// Ends it as soon as its GPUs have let go; what has not run is skipped for `reason`. The first stop stands.
void job_stop(Job *job, JobState end_state, const char *reason, const char *message);
void stop_set(Stop *stop, const char *reason, const char *message);
