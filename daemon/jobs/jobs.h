// The life of jobs, from accepting them to ending them.
#pragma once

#include "daemon/jobs/job.h"

enum { DURATION_BUCKETS = 9 };
extern const double duration_bucket_bounds[DURATION_BUCKETS];

typedef struct JobCounts {
    uint64_t by_verdict[VERDICT_FAIL + 1], by_duration[DURATION_BUCKETS];
    double seconds;
} JobCounts;

// Who asked for a job, for its metrics.
typedef enum Origin { ORIGIN_REQUEST, ORIGIN_DRILL, ORIGIN_PERIODIC, ORIGINS } Origin;

typedef struct Jobs {
    TAILQ_HEAD(, Job) active;
    size_t count;
    int64_t last_seq, last_order;
    unsigned ended_since_pruning;
    Micros pruning_due;
    JobCounts counts[ORIGINS];
} Jobs;

// Queues those that are stored, stops those that are late, and ends those whose GPUs are all done.
void jobs_attend(Daemon *daemon);
void jobs_interrupt(Daemon *daemon);
bool jobs_any_started(const Daemon *daemon);
void jobs_free(Daemon *daemon);

// Whether the GPUs are listed and the jobs from before this start are back in the queue.
bool jobs_are_open(const Daemon *daemon);
uint64_t jobs_random_seed(void);
// Validates a body and makes a job of it, which is the caller's until jobs_submit.
int jobs_prepare(Daemon *daemon, json_t *body, Job **job, Error *error);
// Stores it, and then queues it: watch `admitted` and `refusal`. -EAGAIN when the queue is full.
int jobs_submit(Job *job, Error *error);
// Queues a job that need not be stored first.
void jobs_enqueue(Job *job);

// Among those that are not yet at rest in the store. The reference is borrowed.
Job *jobs_find(const Daemon *daemon, const char *id);
Job *jobs_find_by_key(const Daemon *daemon, const char *idempotency_key);
