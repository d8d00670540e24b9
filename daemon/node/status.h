// How a GPU and the node stand, from the findings and the age of the evidence. All of it is cached state.
#pragma once

#include "daemon/node/node.h"

// Worst last.
typedef enum Status { STATUS_HEALTHY, STATUS_DEGRADED, STATUS_UNKNOWN, STATUS_FAILED } Status;
extern const char *const status_names[];

typedef enum GpuState {
    GPU_STARTING,
    GPU_IDLE,
    GPU_TESTING,
    GPU_BUSY,
    GPU_RELEASED,
    GPU_HUNG,
    GPU_MISSING
} GpuState;
extern const char *const gpu_state_names[];

// A finding about a missing GPU does not count when the caller asked only for other GPUs.
bool node_finding_affects(const Finding *finding, bool all_gpus);

// For STATUS_UNKNOWN they give a reason.
Status gpu_status(const Gpu *gpu, const char **reason);
Status node_status(const Node *node, const GpuChoice *choice, const char **reason);
GpuState gpu_state(const Gpu *gpu);

// /v1/health, which is open to anyone: no serial numbers, labels or process names.
json_t *node_health_document(const Node *node, const GpuChoice *choice, Status *status);
// An entry of /v1/devices.
json_t *gpu_document(const Gpu *gpu);
