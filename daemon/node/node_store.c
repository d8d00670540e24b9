// The node in the store: each GPU's state, the node's own, and the history of events.
#include "daemon/loop/log.h"
#include "daemon/node/node.h"
#include "daemon/store/records.h"

#define LAZY_SAVE_EVERY SECOND
enum { MAX_UNWRITTEN_EVENTS = 1000 };

// An emulated node's state must never pass for the real one's.
static const char *node_record_name(const Node *node)
{
    return node->settings->emulate ? "emulated node" : "node";
}

void node_add_event(Node *node, Gpu *gpu, const char *type, const char *message, const Finding *finding)
{
    const char *uuid = gpu ? gpu->identity.uuid : NULL;
    AUTO_FREE char *subject =
        gpu && gpu->index != NO_SLOT ? xasprintf("GPU %d", gpu->index) : xstrdup(gpu ? uuid : "node");
    const Actor *actor = &node->actor;
    AUTO_FREE char *who = actor->by ? xasprintf(" (by %s%s%s)", actor->by, actor->reason ? ": " : "",
                                                actor->reason ? actor->reason : "")
                                    : xstrdup("");
    int priority = LOG_NOTICE;
    if (finding && streq(type, "raised"))
        priority = finding->severity == SEVERITY_FAIL ? LOG_ERR : LOG_WARNING;
    log_about(priority, finding ? finding->job : NULL, uuid, "%s: %s: %s%s", subject, type, message, who);
    json_t *event = json_pack("{so ss so so* so* ss* ss*}", "at", json_time(clock_wall()), "type", type,
                              "message", json_text(message), "device", gpu ? gpu_reference(gpu) : NULL,
                              "finding", finding ? finding_document_for_operator(finding) : NULL, "by",
                              actor->by, "reason", actor->reason);
    json_array_append_new(node->events, json_pack("[s?o]", uuid, event));
    *(gpu ? &gpu->unsaved : &node->unsaved) = true;
    node->save_due = 0;
    loop_poke(node->loop);
}

void node_record(Node *node, Gpu *gpu, const char *type, const char *format, ...)
{
    AUTO_FREE char *message = FORMATTED(format);
    node_add_event(node, gpu, type, message, NULL);
}

void node_forget_saved(Node *node)
{
    node->unsaved = true;
    for (size_t i = 0; i < node->known_count; i++)
        node->known[i]->unsaved = true;
}

typedef struct Saving {
    Node *node;
    json_t *events;
} Saving;

// What could not be written stays in force, and is tried again.
static void on_saved(void *owner, const char *failure)
{
    AUTO_FREE Saving *saving = owner;
    AUTO_JSON events = saving->events;
    Node *node = saving->node;
    if (failure) {
        node_forget_saved(node);
        json_array_extend(events, node->events);
        while (json_array_size(events) > MAX_UNWRITTEN_EVENTS)
            json_array_remove(events, 0);
        json_replace(&node->events, json_incref(events));
    }
    loop_poke(saving->node->loop);
}

void node_save(Node *node)
{
    if (clock_now() < node->save_due && !node->loop->stopping)
        return;
    AUTO_JSON statements = json_array();
    for (size_t i = 0; i < node->known_count; i++) {
        Gpu *gpu = node->known[i];
        AUTO_JSON document = gpu->unsaved ? gpu_save(gpu) : NULL;
        if (document)
            records_add_state(statements, gpu->identity.uuid, document);
        gpu->unsaved = false;
    }
    if (node->unsaved) {
        AUTO_JSON document =
            json_pack("{ss so}", "boot_id", node->boot_id, "health", health_save(node->health));
        json_object_update_new(document, kernel_log_save(&node->kernel_log));
        records_add_state(statements, node_record_name(node), document);
        node->unsaved = false;
    }
    if (json_array_size(statements) == 0)
        return;
    JSON_EACH (entry, node->events)
        records_add_event(statements, row_text(entry, 0), json_array_get(entry, 1));
    Saving *saving = xcalloc(1, sizeof *saving);
    *saving = (Saving){node, node->events};
    node->events = json_array();
    node->save_due = clock_now() + LAZY_SAVE_EVERY;
    store_write(node->store, json_incref(statements), json_array_size(saving->events) > 0, on_saved, saving);
}

static void on_finding(void *node, const char *what, const Finding *finding)
{
    node_add_event(node, NULL, what, finding->message, finding);
}

static void restore_gpu(Node *node, json_t *saved)
{
    Identity identity;
    json_t *card = NULL;
    int emulated = false;
    json_unpack(saved, "{so s?b}", "identity", &card, "emulated", &emulated);
    if (!identity_read(card, &identity) || emulated != (node->settings->emulate > 0))
        return;
    Gpu *gpu = node_add_known(node, &identity, saved);
    const int slots = gpu->emulated ? node->settings->emulate : MAX_GPUS;
    if (gpu->index >= 0 && gpu->index < slots && !node->slots[gpu->index]) {
        node->slots[gpu->index] = gpu;
        gpu->presence = PRESENCE_LISTED;
    } else {
        gpu->index = NO_SLOT;
    }
    health_set_index(gpu->health, gpu->index);
}

void node_restore(Node *node)
{
    node->events = json_array();
    AUTO_JSON rows = records_states(node->store);
    AUTO_JSON own = NULL;
    JSON_EACH (row, rows) {
        AUTO_JSON saved = row_document(row, 1);
        if (streq(row_text(row, 0), node_record_name(node)))
            json_replace(&own, json_incref(saved));
        else
            restore_gpu(node, saved);
    }
    json_t *health = NULL;
    const char *boot_id = NULL;
    json_unpack(own, "{s?o s?s}", "health", &health, "boot_id", &boot_id);
    node->health = health_new(health, node->boot_id, (HealthListener){on_finding, node});
    kernel_log_open(node, streq(boot_id, node->boot_id) ? own : NULL);
}
