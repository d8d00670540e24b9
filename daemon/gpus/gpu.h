// All that the daemon knows of one GPU. It is keyed by UUID and never freed while the daemon runs.
#pragma once

#include <sys/queue.h>

#include "daemon/gpus/runner_link.h"
#include "daemon/gpus/sensor_link.h"
#include "daemon/health/health.h"

typedef struct Task Task;
TAILQ_HEAD(TaskQueue, Task);

enum { NO_SLOT = -1 };

struct Gpu {
    Daemon *daemon;
    char *uuid, *pci_bus_id;
    json_t *identity; // as in sensor/protocol.h
    int index;        // or NO_SLOT: not seen in this boot yet, or retired
    bool retired;     // replaced or removed; its findings are kept in case it comes back
    bool emulated, missing;
    bool seen_on_bus; // a container or a sandbox may not show the bus
    bool released;
    Micros released_until; // 0: until it is resumed
    json_t *condition;     // an emulated device's

    Health *health;
    XidPairing xids;
    Micros drilled_until;             // Xids until then are a drill's doing
    Micros verified_at, checked_wall; // the last verified work
    Micros excused_at;                // the last time that fresh readings were enough
    json_t *last_checks;              // {CHECK: {result, at}}
    json_t *last_rates;               // {CHECK: rates}, from runs that compare across a fleet
    json_t *rate_history;             // see jobs/speed.h
    bool unsaved;

    SensorLink sensor;
    RunnerLink runner, throwaway;
    const RunnerLink *visitor; // the throwaway runner that was last given this GPU, whichever GPU owns it
    struct TaskQueue waiting;
    Task *task, *guest;
    bool has_had_task; // one has come to its end
    Micros next_probe, last_probe;
};

// From its identity, or from a document that gpu_save made.
Gpu *gpu_new(Daemon *daemon, const json_t *saved);
json_t *gpu_save(const Gpu *gpu);
void gpu_free(Gpu *gpu);
void gpu_set_identity(Gpu *gpu, const json_t *identity);

void gpu_attend(Gpu *gpu);
// Whether we may have processes on it.
bool gpu_is_attached(const Gpu *gpu);
// One of our processes on it, or NULL.
const Child *gpu_any_child(const Gpu *gpu);
bool gpu_is_hung(const Gpu *gpu);
void gpu_blame_driver(Gpu *gpu, const char *process);

Ours gpu_our_processes(const Gpu *gpu);
// These go by the sensor's last word.
bool gpu_has_tenant(const Gpu *gpu);
bool gpu_is_in_mig_mode(const Gpu *gpu);
// In exclusive or prohibited mode: an idle context would lock tenants out, or cannot be had.
bool gpu_is_exclusive(const Gpu *gpu);
// Whether it holds a context between jobs.
bool gpu_keeps_context(const Gpu *gpu);
// Why there is no periodic probe by design, or NULL.
const char *gpu_why_unprobed(const Gpu *gpu);
