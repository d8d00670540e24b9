#include "daemon/gpus/discovery.h"

#include "daemon/daemon.h"
#include "daemon/gpus/pci_bus.h"
#include "daemon/log.h"
#include "daemon/sensor/protocol.h"

bool discovery_is_identity(const json_t *identity)
{
    return json_get_text(identity, "uuid") && json_get_text(identity, "pci_bus_id") &&
           json_get_text(identity, "name");
}

static bool is_listed(const json_t *identities, const Gpu *gpu)
{
    JSON_EACH (identity, identities)
        if (streq(json_get_text(identity, "uuid"), gpu->uuid))
            return true;
    return false;
}

// A new UUID at a known address is a replaced card, which takes over the old one's slot.
static void place(Daemon *daemon, const json_t *identities, const json_t *identity)
{
    Gpu *gpu = node_adopt(daemon, identity);
    int slot = NO_SLOT;
    for (size_t i = 0; i < daemon->node.known_count; i++) {
        Gpu *old = daemon->node.known[i];
        if (old->retired || !streq(old->pci_bus_id, gpu->pci_bus_id) || is_listed(identities, old))
            continue;
        slot = old->index;
        AUTO_FREE char *why = xasprintf("replaced by %s", gpu->uuid);
        node_retire(old, why);
    }
    if (gpu->index == NO_SLOT)
        node_give_slot(gpu, slot);
    if (gpu->missing)
        child_trust(&gpu->sensor.child);
    gpu->missing = false;
    const bool on_bus = pci_has_device(PCI_DEVICES, gpu->pci_bus_id);
    gpu->unsaved |= gpu->seen_on_bus != on_bus;
    gpu->seen_on_bus = on_bus;
}

static void miss(Gpu *gpu)
{
    if (pci_has_other_driver(PCI_DEVICES, gpu->pci_bus_id)) {
        node_retire(gpu, "another driver has it");
        return;
    }
    if (gpu->index == NO_SLOT)
        node_give_slot(gpu, NO_SLOT);
    gpu->missing = true;
    health_raise(gpu->health, daemon_moment(), "gpu_missing", NULL, NULL, "the GPU at %s is gone",
                 gpu->pci_bus_id);
}

// The driver does not start without a GPU, so it cannot tell of the last one's loss.
static void miss_all_if_gone(Daemon *daemon)
{
    if (!pci_lacks_gpus(PCI_DEVICES))
        return;
    for (size_t i = 0; i < daemon->node.known_count; i++)
        if (daemon->node.known[i]->seen_on_bus && !daemon->node.known[i]->retired)
            miss(daemon->node.known[i]);
}

// Returns whether the node is whole.
static bool take_listing(Daemon *daemon, const json_t *identities)
{
    Node *node = &daemon->node;
    JSON_EACH (identity, identities)
        place(daemon, identities, identity);
    bool whole = true;
    for (size_t i = 0; i < node->known_count && !daemon->settings->emulate; i++) {
        if (!node->known[i]->retired && !is_listed(identities, node->known[i])) {
            miss(node->known[i]);
            whole = false;
        }
    }
    int expected = daemon->settings->expected_gpus;
    if (expected == EXPECT_AS_ON_BUS)
        expected = daemon->settings->emulate ? 0 : pci_count_gpus(PCI_DEVICES);
    const int found = (int)json_array_size(identities);
    if (found < expected)
        health_raise(node->health, daemon_moment(), "gpus_missing", NULL, NULL, "%d of %d expected GPUs answer",
                     found, expected);
    else
        health_end(node->health, "gpus_missing");
    return whole && found >= MAX(expected, 1);
}

static void conclude(Daemon *daemon, const char *trouble, bool again)
{
    Discovery *discovery = &daemon->node.discovery;
    if (*trouble && !streq(discovery->trouble.text, trouble))
        log_line(LOG_WARNING, "%s", trouble);
    error_format(&discovery->trouble, "%s", trouble);
    discovery->settled = true;
    discovery->wanted = again;
    child_kill(&discovery->child);
    if (!again)
        child_trust(&discovery->child);
    child_back_off(&discovery->child);
}

static bool on_message(void *owner, const char *type, const json_t *message)
{
    Daemon *daemon = owner;
    const json_t *identities = json_object_get(message, "devices");
    const char *why = json_get_text(message, "message");
    if (streq(type, "unavailable") && why) {
        miss_all_if_gone(daemon);
        conclude(daemon, why, true);
        return true;
    }
    if (!streq(type, "devices") || !json_is_array(identities) || json_array_size(identities) > MAX_GPUS)
        return false;
    JSON_EACH (identity, identities)
        if (!discovery_is_identity(identity))
            return false;
    daemon->node.discovery.timeouts = 0;
    health_end(daemon->node.health, "driver_hang");
    const bool whole = take_listing(daemon, identities);
    conclude(daemon, json_array_size(identities) ? "" : "the driver lists no GPU", !whole);
    return true;
}

static void on_lost(void *daemon, const char *how)
{
    AUTO_FREE char *why = xasprintf("the process that lists the GPUs %s", how);
    conclude(daemon, why, true);
}

// Their PCI domain is one that no real machine has, so that no real Xid is taken for theirs.
static void list_emulated(Daemon *daemon)
{
    AUTO_JSON identities = json_array();
    for (int i = 0; i < daemon->settings->emulate; i++)
        json_array_append_new(identities, json_pack("{so ss so si}", "uuid",
                                                    json_sprintf("EMU-00000000-0000-0000-0000-%012d", i),
                                                    "name", "Emulated device", "pci_bus_id",
                                                    json_sprintf("eeee:%02x:00.0", i), "minor", i));
    take_listing(daemon, identities);
    conclude(daemon, "", false);
}

void discovery_start(Daemon *daemon)
{
    static const ChildHandlers handlers = {on_message, on_lost};
    daemon->node.discovery =
        (Discovery){.child = {.daemon = daemon, .handlers = &handlers, .owner = daemon}, .wanted = true};
    discovery_attend(daemon);
}

void discovery_repeat(Daemon *daemon)
{
    daemon->node.discovery.wanted = true;
}

// Listing opens every GPU, which a released one must be spared.
static bool any_released(const Daemon *daemon)
{
    FOR_EACH_GPU (gpu, daemon)
        if (gpu->released)
            return true;
    return false;
}

void discovery_attend(Daemon *daemon)
{
    Discovery *discovery = &daemon->node.discovery;
    const Micros patience = daemon->settings->driver_timeout;
    if (!discovery->wanted)
        return;
    if (daemon->settings->emulate) {
        list_emulated(daemon);
    } else if (daemon->stopping || any_released(daemon)) {
        child_kill(&discovery->child);
        discovery->settled = true;
    } else if (child_can_start(&discovery->child)) {
        // Half of its time is for the driver to start, and half for each GPU to answer.
        AUTO_FREE char *seconds = xasprintf("%d", (int)MAX(patience / SECOND / 2, 1));
        child_start(&discovery->child, (const char *[]){SENSOR_PROGRAM, "list", seconds, NULL});
    } else if (discovery->child.open && child_silent_for(&discovery->child) > patience) {
        discovery->timeouts++;
        conclude(daemon, "the driver does not answer when asked for its GPUs", true);
    }
    if (discovery->timeouts >= 2 || child_dying_for(&discovery->child) > patience)
        health_raise(daemon->node.health, daemon_moment(), "driver_hang", NULL, NULL,
                     "the driver call that lists the GPUs does not return");
}
