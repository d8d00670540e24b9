// Writing jobs to the store as they go, and pruning it.
#pragma once

#include "daemon/jobs/job.h"

// Writes the job as it is now. A failure in it is synced to disk.
void keeping_save(Job *job);
// Writes it if something that matters has changed, or a write has to be tried again.
void keeping_attend(Job *job);
void keeping_prune(Daemon *daemon);
// For a new database.
void keeping_save_all(Daemon *daemon);
// Has the next pass try again whatever could not be written.
void keeping_retry(Daemon *daemon);
