// The node's GPUs, the findings that are the node's own, and keeping both in the store.
#pragma once

#include <systemd/sd-id128.h>

#include "daemon/node/discovery.h"
#include "daemon/node/gpu.h"
#include "daemon/node/kernel_log.h"
#include "daemon/node/ports.h"
#include "daemon/store/store.h"

// Who is acting, for the events that follow from it.
typedef struct Actor {
    const char *by;     // "uid 1000" or "token"; NULL for the daemon itself
    const char *reason; // or NULL
} Actor;

struct Node {
    Loop *loop;
    const Settings *settings;
    Store *store;
    char name[256], boot_id[SD_ID128_STRING_MAX];

    Gpu **known; // every GPU this node has had
    size_t known_count;
    Gpu *slots[MAX_GPUS]; // by index; the slot of a removed card is NULL
    int driver_count;     // how many GPUs the driver counts; it numbers those slots
    Health *health;
    Discovery discovery;
    KernelLog kernel_log;
    Ports ports;

    Actor actor;              // only while the action lasts
    json_t *awaiting_restart; // the settings that the last reload could not change, in words; or NULL

    bool unsaved;    // the node's own document
    json_t *events;  // [[device, event]] that are not written yet
    Micros save_due; // for changes that come without an event
};

// NOLINTBEGIN(bugprone-macro-parentheses): `gpu` is a name
#define FOR_EACH_GPU(gpu, node) \
    for (Gpu *gpu = node_next_gpu(node, 0); gpu; gpu = node_next_gpu(node, gpu->index + 1))
// NOLINTEND(bugprone-macro-parentheses)

static inline Moment moment_now(void)
{
    return (Moment){.now = clock_now(), .wall = clock_wall()};
}

// Set `loop`, `settings` and `store` first.
void node_start(Node *node);
void node_supervise(Node *node);
bool node_has_children(const Node *node);
void node_dispose(Node *node);

// The first GPU whose index is `from` or more.
Gpu *node_next_gpu(const Node *node, int from);
// By index, UUID, PCI address, /dev/nvidiaN or the UUID of one of its MIG instances. The message lists what
// there is.
int node_find_gpu(const Node *node, const json_t *name, Gpu **found, Error *error);

// In the order of their indices, each once however often it is named.
typedef struct GpuChoice {
    Gpu *gpus[MAX_GPUS];
    size_t count;
    bool all;
} GpuChoice;
// `names` is a list for node_find_gpu, in which "all" and ranges such as "0-3" may stand; or NULL, which is all
// too.
int node_choose_gpus(const Node *node, const json_t *names, GpuChoice *choice, Error *error);

// Among all that the node has had, or NULL.
Gpu *node_known_gpu(const Node *node, const char *uuid);
// It has no slot yet. `saved` is a document that gpu_save made, or NULL.
Gpu *node_add_known(Node *node, const Identity *identity, json_t *saved);
// Moves it to `index`, and leaves any GPU that was there with no slot. NO_SLOT puts it after all the others.
void node_give_slot(Gpu *gpu, int index);
void node_retire(Gpu *gpu, const char *why);

// node_store.c
void node_restore(Node *node);
void node_save(Node *node);
// For a new database, or after a write that failed.
void node_forget_saved(Node *node);
// Adds to the history and the log, synced to disk together with the state. `gpu` is NULL for the node.
void node_record(Node *node, Gpu *gpu, const char *type, const char *format, ...) PRINTF_LIKE(4, 5);
void node_add_event(Node *node, Gpu *gpu, const char *type, const char *message, const Finding *finding);
