#include "daemon/gpus/node.h"

#include <stdlib.h>
#include <strings.h>

#include "base/field.h"
#include "daemon/daemon.h"
#include "daemon/gpus/device_name.h"

Gpu *node_next_gpu(const Daemon *daemon, int from)
{
    for (int index = from; index < MAX_GPUS; index++)
        if (daemon->node.slots[index])
            return daemon->node.slots[index];
    return NULL;
}

int node_find_gpu(const Daemon *daemon, const json_t *name, Gpu **found, Error *error)
{
    AUTO_FREE char *text = json_is_string(name) ? xstrdup(json_string_value(name)) : json_print(name);
    AUTO_BUFFER indices = {0};
    FOR_EACH_GPU (gpu, daemon) {
        if (device_name_matches(text, gpu->index, gpu->identity)) {
            *found = gpu;
            return 0;
        }
        buffer_printf(&indices, "%s%d", indices.length ? ", " : "", gpu->index);
    }
    field_explain("the device", name, error,
                  "the index (%s), UUID, PCI address or /dev/nvidiaN of a GPU of this node",
                  indices.length ? indices.data : "there is none");
    return -ENOENT;
}

Gpu *node_add_known(Daemon *daemon, const json_t *saved)
{
    Node *node = &daemon->node;
    node->known = xrealloc(node->known, (node->known_count + 1) * sizeof(Gpu *));
    return node->known[node->known_count++] = gpu_new(daemon, saved);
}

Gpu *node_known_gpu(const Daemon *daemon, const char *uuid)
{
    for (size_t i = 0; i < daemon->node.known_count; i++)
        if (strcasecmp(daemon->node.known[i]->uuid, uuid) == 0)
            return daemon->node.known[i];
    return NULL;
}

Gpu *node_adopt(Daemon *daemon, const json_t *identity)
{
    Gpu *gpu = node_known_gpu(daemon, json_get_text(identity, "uuid"));
    if (gpu) {
        gpu->unsaved |= !json_equal(gpu->identity, identity);
        gpu_set_identity(gpu, identity);
        return gpu;
    }
    AUTO_JSON saved = json_pack("{sO}", "identity", identity);
    return node_add_known(daemon, saved);
}

void node_give_slot(Gpu *gpu, int index)
{
    Gpu **slots = gpu->daemon->node.slots;
    if (index == NO_SLOT)
        for (index = MAX_GPUS; index > 0 && !slots[index - 1]; index--)
            ;
    if (index >= MAX_GPUS)
        return;
    slots[index] = gpu;
    gpu->index = index;
    gpu->retired = false;
    gpu->unsaved = true;
}

void node_retire(Gpu *gpu, const char *why)
{
    node_record(gpu->daemon, gpu, "retired", "%s", why);
    if (gpu->index != NO_SLOT)
        gpu->daemon->node.slots[gpu->index] = NULL;
    gpu->index = NO_SLOT;
    gpu->retired = true;
}

void node_attend(Daemon *daemon)
{
    discovery_attend(daemon);
    kernel_log_attend(daemon);
    for (size_t i = 0; i < daemon->node.known_count; i++)
        gpu_attend(daemon->node.known[i]);
}

void node_take_settings(Daemon *daemon)
{
    FOR_EACH_GPU (gpu, daemon)
        gpu->next_probe = gpu->sensor.next_due = 0;
    discovery_repeat(daemon);
}

bool node_has_children(const Daemon *daemon)
{
    for (size_t i = 0; i < daemon->node.known_count; i++)
        if (gpu_any_child(daemon->node.known[i]))
            return true;
    return daemon->node.discovery.child.pid != 0;
}

void node_free(Daemon *daemon)
{
    Node *node = &daemon->node;
    for (size_t i = 0; i < node->known_count; i++)
        gpu_free(node->known[i]);
    child_dispose(&node->discovery.child);
    kernel_log_close(&node->kernel_log);
    health_free(node->health);
    json_decref(node->events);
    free(node->known);
}
