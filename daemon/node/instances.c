#include "daemon/node/instances.h"

#include <strings.h>

// The driver keeps a little of an idle instance's memory, which is less than a context takes.
#define LEAST_IDLE_BYTES (64.0 * MIB)
enum { IDLE_PART_OF_MEMORY = 512 };

// In a container the driver leaves other containers' processes out of the list.
static char *find_tenant(const json_t *entry, const json_t *processes, Ours ours, bool had_tenant)
{
    const Sample sample = sample_from_json(entry);
    const double used = sample.memory_used_bytes.value;
    char *tenant = tenants_find(processes, &sample, ours, had_tenant);
    if (!tenant && ours.contexts + ours.unsettled == 0 &&
        used > MAX(LEAST_IDLE_BYTES, sample.memory_total_bytes.value / IDLE_PART_OF_MEMORY))
        return xasprintf("an unlisted process (%.0f MiB)", used / (double)MIB);
    return tenant;
}

void instances_take(Instances *instances, const json_t *reported, Ours ours, const char *opened)
{
    Instances fresh = {0};
    JSON_EACH (entry, reported) {
        const char *uuid, *name;
        json_t *processes = NULL;
        if (fresh.count == MAX_INSTANCES ||
            json_unpack(entry, "{ss ss s?o}", "uuid", &uuid, "name", &name, "processes", &processes) < 0)
            continue;
        const Instance *before = instances_find(instances, uuid);
        Instance *instance = &fresh.list[fresh.count++];
        snprintf(instance->uuid, sizeof instance->uuid, "%s", uuid);
        snprintf(instance->name, sizeof instance->name, "%s", name);
        instance->readable = json_is_array(processes);
        AUTO_FREE char *tenant = find_tenant(entry, processes, streq(uuid, opened) ? ours : (Ours){0},
                                             before && *before->tenant.text);
        error_format(&instance->tenant, "%s", tenant ? tenant : "");
    }
    *instances = fresh;
}

const Instance *instances_find(const Instances *instances, const char *name)
{
    AUTO_FREE char *word = only_word(name);
    for (size_t i = 0; word && i < instances->count; i++)
        if (strcasecmp(instances->list[i].uuid, word) == 0)
            return &instances->list[i];
    return NULL;
}

json_t *instances_document(const Instances *instances)
{
    json_t *list = instances->count ? json_array() : NULL;
    for (const Instance *instance = instances->list; instance < instances->list + instances->count; instance++)
        json_array_append_new(list,
                              json_pack("{so so sb}", "uuid", json_text(instance->uuid), "name",
                                        json_text(instance->name), "tenant", *instance->tenant.text != 0));
    return list;
}
