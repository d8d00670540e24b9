// A job that has not been put to rest in the store: one task for each GPU, one step for each check.
#pragma once

#include "daemon/jobs/request.h"
#include "daemon/jobs/result.h"
#include "daemon/jobs/series.h"
#include "daemon/jobs/target.h"
#include "daemon/store/records.h"

typedef struct Job Job;

typedef enum JobState { JOB_QUEUED, JOB_RUNNING, JOB_DONE, JOB_CANCELLED, JOB_INTERRUPTED } JobState;
extern const char *const job_state_names[];

// Worst last.
typedef enum Verdict { VERDICT_PASS, VERDICT_WARN, VERDICT_INCONCLUSIVE, VERDICT_FAIL } Verdict;
extern const char *const verdict_names[];

// Who asked for a job.
typedef enum Origin { ORIGIN_REQUEST, ORIGIN_DRILL, ORIGIN_PERIODIC, ORIGIN_PATROL, ORIGIN_PREFLIGHT } Origin;

// What follows from who asked.
typedef struct Policy {
    Origin origin;
    const char *flag; // the member that marks its document, or NULL
    // Somebody waits for it. So it counts against the queue_limit, waits for a tenant to leave, and is in the
    // store from before it runs. Other jobs are called off when they cannot run, and kept only if they go
    // wrong.
    bool has_caller;
    // One of the node's tenants asked. It cannot choose to go first or to hold a GPU, and learns no process
    // names.
    bool for_tenant;
    Shelf shelf, failure_shelf; // the second for a failure that no finding names
    // It only fills time that nobody wants. It stops for any other job, its speed is not judged, and it is kept
    // only if it fails or a finding names it.
    bool is_filler;
} Policy;

// Which try a check is on.
typedef enum Attempt {
    ATTEMPT_FIRST,
    ATTEMPT_AFTER_FAULT, // the GPU crashed or hung in the first
    ATTEMPT_AFTER_LOSS,  // the first lost its runner, through no fault of the GPU's
    ATTEMPT_TIMED_AGAIN, // the first was slow
} Attempt;

typedef struct Step {
    Result *result;  // once it is over
    Result *partial; // while it runs
    Result *slow;    // the first result, while it is timed again
    double fraction;
    Series series;
    Attempt attempt;
    char *first_mishap;
    size_t team_size; // in its latest attempt; 0 unless the check has `team`
} Step;

typedef enum TaskState {
    TASK_WAITING,   // for the store, or in its GPU's queue
    TASK_SCREENING, // looking for tenants
    TASK_READY,     // needs a runner for its next step
    TASK_RUNNING,
    TASK_AFTERMATH, // its order has ended: waits until a killed runner is gone, and looks for tenants again
    TASK_CLOSING,   // reads the error counters again
    TASK_DONE,
} TaskState;

// Why something is being stopped: a skip's reason and message.
typedef struct Stop {
    SkipReason reason;
    char *message; // NULL when it is not
} Stop;

// The findings that count against a task or a job.
typedef struct Objections {
    json_t *documents; // NULL for none
    Verdict verdict;
    char *worst; // in words
} Objections;

// A task's place in its job's team: see team.h.
typedef struct Seat {
    bool taken;
    size_t rank;
    json_t *offer; // while it waits in a meeting
} Seat;

typedef struct Task {
    Job *job;
    Target *target;
    Gpu *gpu;       // the target's card
    char *instance; // the UUID of its MIG instance, or NULL for the whole card
    Claim *claim;
    int index;      // the GPU's, when the job was made
    json_t *device; // its reference, likewise
    Step *steps;    // as job->request.plan
    Objections objections;

    TaskState state;
    Micros state_since;
    Stop stop;
    int64_t ticket; // its open question to the sensor
    Micros asked_at;
    unsigned refusals_seen;
    Sample counters_before;
    Micros counters_at;

    Runner *runner;
    Order *order;
    Seat seat;
    size_t step; // the one that is running, or that the mishap came in
    Mishap mishap;
    char *mishap_text;
} Task;

// How far a job is stored.
typedef enum Stored {
    STORED_NOT_YET,
    STORED_NEVER,     // the first write failed, so it does not run
    STORED_BEGINNING, // it may be acknowledged, and run
    STORED_END,       // its end may be told; if that could not be written, it is `unsaved` too
} Stored;

// What has changed since it was last written.
typedef enum Unsaved { UNSAVED_NOTHING, UNSAVED_PROGRESS, UNSAVED_FAILURE } Unsaved;

struct Job {
    TAILQ_ENTRY(Job) link; // in jobs.active
    unsigned references;
    Node *node;
    char id[sizeof "01234567-89ab-cdef-0123-456789abcdef"];
    JobRequest request;
    const Policy *policy;
    Booking booking;
    char *idempotency_key;
    char *caller; // as an Actor names it; NULL for our own jobs, and after a restart
    Task *tasks;
    size_t task_count, team_size;
    Objections objections; // the node's

    JobState state, end_state; // the second is JOB_RUNNING until something decides it
    bool displaced;            // from some of its GPUs, by another job
    Micros created_wall, started_wall, finished_wall, started, finished, deadline;
    Micros replays_from; // when its replays were chosen
    uint64_t earlier_rounds;
    uint64_t version;    // grows whenever its document changes
    Micros history_time; // of its end; see jobs.c
    Verdict verdict;
    char *final_text;
    struct {
        json_t *text;
        uint64_t version;
        Micros renewal; // when the next may be made
    } event;            // the latest that its streams have sent, which all of them share

    Stored stored;
    Unsaved unsaved;
    char *refusal;   // why it is STORED_NEVER
    unsigned writes; // that are under way
    Micros save_due;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `task` is a name
#define FOR_EACH_TASK(task, job) \
    for (Task *task = (job)->tasks; task < (job)->tasks + (job)->task_count; task++)
// NOLINTEND(bugprone-macro-parentheses)

// Takes the request, and may run on any thread. The one reference is the caller's. A drill is one whoever asks.
Job *job_new(Node *node, JobRequest *request, Origin origin);
// Gives it its tasks.
void job_place(Job *job, const Places *places);
Job *job_ref(Job *job);
void job_unref(Job *job);

bool job_has_ended(const Job *job);
// Whether a finding of one of its GPUs names it.
bool job_is_evidence(const Job *job);
// Puts its tasks in their GPUs' queues.
void job_admit(Job *job);
// Its document has changed.
void job_touch(Job *job, Unsaved change);
// Ends it as soon as its GPUs have let go; what has not run is skipped for `reason`. The first stop stands.
void job_stop(Job *job, JobState end_state, SkipReason reason, const char *message);
// Takes the finding's document.
void objections_add(Objections *objections, Severity severity, const char *code, const char *message,
                    json_t *document);

void task_stop(Task *task, SkipReason reason, const char *message);
// Of its GPU or its MIG instance.
const char *task_uuid(const Task *task);
// The process on either, in words that the job's caller may read; or NULL.
const char *task_tenant(const Task *task);
void task_enter(Task *task, TaskState state);
// The first step that has no result; the plan's length when there is none.
size_t task_next_step(const Task *task);
const Check *task_check(const Task *task, size_t step);
// The result to show: the final one, or a wrong value that was found on the way; or NULL.
const Result *step_outcome(const Step *step);
// Makes it as it was before it ran.
void step_forget(Step *step);
