// Who gets a GPU next. Each GPU runs one job at a time, by priority and then by age.
#pragma once

#include "daemon/jobs/job.h"

// Puts a task in its GPU's queue; and takes a stopped job's out again, with their checks skipped.
void queue_add(Task *task);
void queue_withdraw(Job *job);

// Moves the tasks that have a GPU along.
void queue_advance(Daemon *daemon);
// Starts those whose turn it is, and ends the runners that nothing needs.
void queue_fill(Daemon *daemon);
// Starts a queued task on its idle GPU, whoever is waiting there for another GPU.
void queue_begin_now(Task *task);

bool queue_goes_before(const Job *job, const Job *other);
// Whether `arriving` stops `running`, and whether it instead runs between its phases.
bool queue_preempts(const JobRequest *arriving, const JobRequest *running);
bool queue_may_be_guest(const JobRequest *arriving, const JobRequest *running);
