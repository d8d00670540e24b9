// A card: which it is, what its sensor says, and what stands against it. It is keyed by UUID and never freed
// while the daemon runs. What checks run on is a Target, in daemon/jobs, which reports here.
#pragma once

#include "daemon/children/runner_link.h"
#include "daemon/health/health.h"
#include "daemon/node/identity.h"
#include "daemon/node/record.h"
#include "daemon/node/sensor_link.h"

typedef struct Node Node;

enum { NO_SLOT = -1 };
#define UNTIL_RESUMED INT64_MAX

typedef enum Presence {
    PRESENCE_UNLISTED, // known from the store, and not seen in this boot yet
    PRESENCE_LISTED,
    PRESENCE_MISSING,
    PRESENCE_RETIRED, // replaced or removed; its findings are kept in case it comes back
} Presence;

// What our jobs are doing with it, lightest first.
typedef enum Use {
    USE_NONE, // or the periodic probe
    USE_LIGHT,
    USE_INTRUSIVE,
    USE_LOADED,       // intrusive work is well under way, and may have idle phases
    USE_FULLY_LOADED, // the same with none
} Use;

// The resident runner holds the context between jobs. A fresh one ends with its check.
typedef enum RunnerKind { RUNNER_RESIDENT, RUNNER_FRESH, RUNNER_KINDS } RunnerKind;

struct Gpu {
    Node *node;
    size_t number; // among the node's known GPUs
    Identity identity;
    Presence presence;
    int index; // or NO_SLOT, when it is unlisted or retired
    bool emulated;
    bool seen_on_bus;      // a container or a sandbox may not show the bus
    Micros released_until; // 0 unless it is released
    json_t *condition;     // an emulated device's
    SensorLink sensor;

    Health *health;
    XidPairing xids;
    Micros drilled_until;           // Xids until then are blamed on a drill
    Micros worked_at, checked_wall; // the last verified work
    Micros excused_at;              // the last time that it had readings and a reason not to be probed
    bool wants_probe;               // ahead of the next periodic one
    json_t *rate_history;           // see jobs/speed.h
    Record record;
    bool unsaved;

    Use use;
    bool has_visitors;                       // as in Ours, until the task that has it is done
    bool was_tested;                         // a job has had it since the daemon started
    const RunnerLink *runners[RUNNER_KINDS]; // ours that have it open, or NULL
    RunnerStart last_start;                  // the resident one's
    unsigned start_timeouts;                 // in a row
};

// `saved` is a document that gpu_save made, or NULL.
Gpu *gpu_new(Node *node, const Identity *identity, json_t *saved);
json_t *gpu_save(const Gpu *gpu);
void gpu_free(Gpu *gpu);
void gpu_set_identity(Gpu *gpu, const Identity *identity);
// {index, uuid, name, kind}
json_t *gpu_reference(const Gpu *gpu);

// Keeps its sensor up, and raises what follows from a process that will not end.
void gpu_supervise(Gpu *gpu);
// Has its health judge the sensor's latest readings.
void gpu_take_sample(Gpu *gpu, bool under_load);
void gpu_take_xid(Gpu *gpu, const Xid *xid);
void gpu_take_runner_start(Gpu *gpu, const RunnerStart *start);

// Whether we may have processes on it.
bool gpu_is_attached(const Gpu *gpu);
// One of our processes on it, or NULL.
const Child *gpu_any_child(const Gpu *gpu);
bool gpu_has_context(const Gpu *gpu);
bool gpu_is_hung(const Gpu *gpu);
void gpu_blame_driver(Gpu *gpu, const char *process);

Ours gpu_our_processes(const Gpu *gpu);
// These use the sensor's latest answer.
bool gpu_has_tenant(const Gpu *gpu);
bool gpu_is_in_mig_mode(const Gpu *gpu);
// In exclusive or prohibited mode: an idle context would lock tenants out, or cannot be had.
bool gpu_is_exclusive(const Gpu *gpu);
// Whether CUDA failed at its last start, and not because the GPU was busy.
bool gpu_lacks_cuda(const Gpu *gpu);
// Whether it holds a context between jobs.
bool gpu_keeps_context(const Gpu *gpu);
// Why there is no periodic probe by design, or NULL.
const char *gpu_why_unprobed(const Gpu *gpu);
