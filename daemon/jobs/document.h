// A job as callers and the store see it.
#pragma once

#include "daemon/jobs/job.h"

json_t *job_document(const Job *job);
// The same as text, for the caller to free.
NEVER_NULL char *job_text(const Job *job);
// One entry of its "results".
json_t *task_document(const Task *task);
