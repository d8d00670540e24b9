// The daemon's own probe of each GPU, which never goes ahead of a job that could run.
#pragma once

#include "daemon/jobs/job.h"

void periodic_attend(Daemon *daemon);
