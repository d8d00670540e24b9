// Carries out the daemon's orders: runs their checks, in one thread or two, and reports on them.
#pragma once

#include <pthread.h>

#include "daemon/ipc/channel.h"
#include "kernels/framework/rig.h"

typedef struct Runner {
    Rig rig;

    // Recursive. It guards what follows, and is held while a guest job runs.
    pthread_mutex_t lock;
    Channel daemon;
    json_t *waiting; // a run message that came while no guest could be let in
    json_t *met;     // the answer to the latest meeting
} Runner;

// Carries out a run message, up to and including its `done`. After a crash it exits instead.
void order_execute(Runner *runner, const json_t *message);
