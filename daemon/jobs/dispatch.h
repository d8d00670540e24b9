// Orders to runners, and what comes back for them. An order is some steps of one task.
#pragma once

#include "daemon/jobs/job.h"

void dispatch_init(Runner *runner, Gpu *gpu);
// Orders the task's next steps, upon which it is TASK_RUNNING until the order ends. If it has to wait for a
// runner or for the job's other GPUs, call this again. If the runner will not start, its steps are skipped.
void dispatch_next(Task *task);
// Passes a task's stop on to its runner, and kills that when it does not obey.
void dispatch_stop(Task *task);
// Ends the process and its orders, blaming none.
void dispatch_kill(Runner *runner);
