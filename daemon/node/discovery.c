#include "daemon/node/discovery.h"

#include "daemon/loop/log.h"
#include "daemon/node/node.h"
#include "daemon/node/roster.h"
#include "daemon/sensor/protocol.h"

// Without persistence mode the driver can take minutes to attach a node's GPUs. It is called hung only after
// this many times driver_timeout_s.
enum { SLOW_START_TIMEOUTS = 10 };

static Micros longest_wait(const Node *node)
{
    return SLOW_START_TIMEOUTS * node->settings->driver_timeout;
}

static Micros slow_for(const Node *node)
{
    return node->discovery.slow_since ? loop_time(node->loop) - node->discovery.slow_since : 0;
}

static void note_trouble(Discovery *discovery, const char *trouble)
{
    if (*trouble && !streq(discovery->trouble.text, trouble))
        log_line(LOG_WARNING, "%s", trouble);
    error_format(&discovery->trouble, "%s", trouble);
    discovery->settled = true;
}

static void conclude(Node *node, const char *trouble, bool again)
{
    Discovery *discovery = &node->discovery;
    note_trouble(discovery, trouble);
    discovery->wanted = again;
    if (!again)
        child_trust(&discovery->child);
    child_give_up(&discovery->child);
}

static void take_listing(Node *node, Listing *listing)
{
    Discovery *discovery = &node->discovery;
    if (listing_count(listing, LISTED_SLOW) == 0)
        discovery->slow_since = 0;
    else if (!discovery->slow_since)
        discovery->slow_since = loop_time(node->loop);
    health_end(node->health, "driver_hang", NULL);
    const bool whole = roster_take_listing(node, listing, slow_for(node) > longest_wait(node));
    kernel_log_deliver_held(node);
    conclude(node, listing_count(listing, LISTED_FULLY) ? "" : "the driver lists no GPU", !whole);
}

static bool on_message(void *owner, const char *type, const json_t *message)
{
    Node *node = owner;
    Listing listing;
    const char *why = NULL;
    json_t *devices = NULL;
    json_unpack((json_t *)message, "{s?o s?s}", "devices", &devices, "message", &why);
    if (streq(type, "unavailable") && why) {
        roster_check_bus(node);
        conclude(node, why, true);
        return true;
    }
    if (!streq(type, "devices") || !listing_read(devices, &listing))
        return false;
    take_listing(node, &listing);
    return true;
}

static void on_lost(void *node, const char *why)
{
    conclude(node, why, true);
}

static void list_emulated(Node *node)
{
    AUTO_JSON identities = json_array();
    for (int i = 0; i < node->settings->emulate; i++)
        json_array_append_new(
            identities, json_pack("{so ss so si}", "uuid", json_sprintf("EMU-00000000-0000-0000-0000-%012d", i),
                                  "name", "Emulated device", "pci_bus_id",
                                  json_sprintf(EMULATED_PCI_DOMAIN "%02x:00.0", i), "minor", i));
    Listing listing = {0};
    listing_read(identities, &listing);
    take_listing(node, &listing);
}

void discovery_start(Node *node)
{
    node->discovery.child = (Child){node->loop, "the process that lists the GPUs", on_message, on_lost, node};
    discovery_repeat(node);
    discovery_list_if_wanted(node);
}

void discovery_repeat(Node *node)
{
    node->discovery.wanted = true;
}

// Listing opens every GPU, and a released GPU must not be opened.
static bool any_released(const Node *node)
{
    FOR_EACH_GPU (gpu, node)
        if (gpu->released_until)
            return true;
    return false;
}

void discovery_list_if_wanted(Node *node)
{
    Discovery *discovery = &node->discovery;
    const Micros patience = node->settings->driver_timeout;
    if (!discovery->wanted)
        return;
    if (node->settings->emulate) {
        list_emulated(node);
    } else if (node->loop->stopping || any_released(node)) {
        child_kill(&discovery->child);
        discovery->settled = true;
    } else if (child_can_start(&discovery->child)) {
        // A slow GPU is given as much time again as it has taken so far.
        const Micros for_each = MIN(MAX(patience / 2, slow_for(node)), longest_wait(node) / 2);
        AUTO_FREE char *seconds = xasprintf("%d", (int)MAX(for_each / SECOND, 1));
        child_start(&discovery->child, (const char *[]){SENSOR_PROGRAM, "list", seconds, NULL});
    } else if (discovery->child.open && child_silent_for(&discovery->child) > patience) {
        note_trouble(discovery, "the driver does not answer when asked for its GPUs");
    }
    const bool overdue = discovery->child.open && child_silent_for(&discovery->child) > longest_wait(node);
    if (overdue)
        child_kill(&discovery->child);
    if (overdue || child_dying_for(&discovery->child) > patience)
        health_raise(node->health, moment_now(), "driver_hang", NULL, NULL,
                     "the driver call that lists the GPUs does not return");
}
