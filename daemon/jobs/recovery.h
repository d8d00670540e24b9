// Jobs that the last daemon left unfinished. Those that were running are interrupted; those that were queued
// are queued again once the GPUs are listed.
#pragma once

#include "daemon/jobs/job.h"

typedef struct Recovery {
    json_t *to_requeue;  // their rows; NULL once they are back in the queue
    json_t *interrupted; // [[seq, document]] whose end is not in the store yet
    size_t being_written;
    Micros retry_at;
} Recovery;

void recovery_start(Daemon *daemon);
void recovery_attend(Daemon *daemon);
void recovery_free(Recovery *recovery);
