#include "daemon/node/status.h"

#include "daemon/node/node.h"

const char *const status_names[] = {"healthy", "degraded", "unknown", "failed", NULL};
const char *const gpu_state_names[] = {"starting", "idle", "testing", "busy",
                                       "released", "hung", "missing", NULL};

static const Status by_severity[] = {[SEVERITY_NONE] = STATUS_HEALTHY,
                                     [SEVERITY_WARN] = STATUS_DEGRADED,
                                     [SEVERITY_UNKNOWN] = STATUS_UNKNOWN,
                                     [SEVERITY_FAIL] = STATUS_FAILED};

bool node_finding_affects(const Finding *finding, bool all_gpus)
{
    static const char *const about_absent_gpus[] = {"gpus_missing", "gpus_unlisted", "gpu_off_bus", NULL};
    return all_gpus || name_index(about_absent_gpus, finding->code) < 0;
}

static bool is_within(Micros then, Micros limit)
{
    return then != 0 && clock_now() - then < limit;
}

static const char *why_unknown(const Gpu *gpu)
{
    const Settings *settings = gpu->node->settings;
    if (gpu->released_until)
        return "the GPU is released";
    if (gpu->presence == PRESENCE_UNLISTED)
        return "the driver has not listed the GPU yet";
    if (health_severity(gpu->health) == SEVERITY_UNKNOWN)
        return health_first(gpu->health)->message;
    if (!sensor_fresh_readings(gpu) && *gpu->sensor.trouble.text)
        return gpu->sensor.trouble.text;
    if (!sensor_fresh_readings(gpu))
        return gpu->sensor.read_at ? "the readings are stale" : "there are no readings yet";
    if (gpu_lacks_cuda(gpu))
        return gpu->last_start.why.text;
    // Once the reason not to probe has gone, the next probe is given time to start.
    if (is_within(gpu->worked_at, 3 * settings->probe_interval) ||
        (is_within(gpu->excused_at, settings->driver_timeout) && !*gpu->last_start.why.text) ||
        gpu_why_unprobed(gpu))
        return NULL;
    if (*gpu->last_start.why.text)
        return gpu->last_start.why.text;
    return gpu->worked_at ? "no work was verified for three probe intervals" : "no work has been verified yet";
}

Status gpu_status(const Gpu *gpu, const char **reason)
{
    const Status by_findings = by_severity[health_severity(gpu->health)];
    *reason = by_findings == STATUS_FAILED ? NULL : why_unknown(gpu);
    return *reason ? STATUS_UNKNOWN : by_findings;
}

static const char *why_node_unknown(const Node *node, bool all_gpus)
{
    const Discovery *discovery = &node->discovery;
    if (!store_is_open(node->store))
        return "the store cannot be read, so latched findings are not known";
    for (const Finding *finding = health_first(node->health); finding; finding = finding->next)
        if (finding->severity == SEVERITY_UNKNOWN && node_finding_affects(finding, all_gpus))
            return finding->message;
    if (node_next_gpu(node, 0))
        return NULL;
    return *discovery->trouble.text ? discovery->trouble.text : "no GPU has been found yet";
}

Status node_status(const Node *node, const GpuChoice *choice, const char **reason)
{
    *reason = why_node_unknown(node, choice->all);
    Status worst = *reason ? STATUS_UNKNOWN : (store_trouble(node->store) ? STATUS_DEGRADED : STATUS_HEALTHY);
    for (const Finding *finding = health_first(node->health); finding; finding = finding->next)
        if (node_finding_affects(finding, choice->all))
            worst = MAX(worst, by_severity[finding->severity]);
    for (size_t i = 0; i < choice->count; i++) {
        const char *why;
        const Status status = gpu_status(choice->gpus[i], &why);
        if (status > worst)
            worst = status, *reason = why;
    }
    if (worst != STATUS_UNKNOWN)
        *reason = NULL;
    return worst;
}

GpuState gpu_state(const Gpu *gpu)
{
    if (gpu->presence == PRESENCE_MISSING)
        return GPU_MISSING;
    if (gpu_is_hung(gpu))
        return GPU_HUNG;
    if (gpu->released_until)
        return GPU_RELEASED;
    if (gpu->use >= USE_LIGHT)
        return GPU_TESTING;
    if (gpu_has_tenant(gpu))
        return GPU_BUSY;
    return gpu->sensor.read_at && (gpu->was_tested || gpu_why_unprobed(gpu)) ? GPU_IDLE : GPU_STARTING;
}

static json_t *findings_document(const Health *health, bool all_gpus, json_t *(*describe)(const Finding *))
{
    json_t *list = json_array();
    for (const Finding *finding = health_first(health); finding; finding = finding->next)
        if (node_finding_affects(finding, all_gpus))
            json_array_append_new(list, describe(finding));
    return list;
}

static json_t *gpu_health_document(const Gpu *gpu, json_t *(*describe)(const Finding *))
{
    const char *reason;
    const Status status = gpu_status(gpu, &reason);
    json_t *document = gpu_reference(gpu);
    json_object_update_new(
        document,
        json_pack("{ss so* ss so so ss* so}", "status", status_names[status], "reason",
                  reason ? json_text(reason) : NULL, "state", gpu_state_names[gpu_state(gpu)], "checked_at",
                  json_time(gpu->checked_wall), "verified_at", json_time(gpu->record.verified_at), "not_probed",
                  gpu_why_unprobed(gpu), "findings", findings_document(gpu->health, true, describe)));
    return document;
}

json_t *node_health_document(const Node *node, const GpuChoice *choice, Status *status)
{
    const char *reason, *trouble = store_trouble(node->store);
    *status = node_status(node, choice, &reason);
    json_t *devices = json_array();
    for (size_t i = 0; i < choice->count; i++)
        json_array_append_new(devices, gpu_health_document(choice->gpus[i], finding_document));
    return json_pack("{ss so* so sO* so* so so so*}", "status", status_names[*status], "reason",
                     reason ? json_text(reason) : NULL, "node", json_text(node->name), "awaiting_restart",
                     node->awaiting_restart, "store_error", trouble ? json_text(trouble) : NULL, "findings",
                     findings_document(node->health, choice->all, finding_document), "devices", devices,
                     "ports", ports_document(node));
}

json_t *gpu_document(const Gpu *gpu)
{
    const Sample *fresh = sensor_fresh_readings(gpu);
    json_t *document = gpu_health_document(gpu, finding_document_for_operator), *sources = json_array();
    if (gpu->sensor.child.open && gpu->sensor.xid_events)
        json_array_append_new(sources, json_string("nvml"));
    if (gpu->node->kernel_log.source)
        json_array_append_new(sources, json_string("kernel_log"));
    json_object_update_missing(document, gpu->identity.document);
    json_object_update_new(document, record_document(&gpu->record));
    json_object_update_new(document, json_pack("{so sO* sb sb so so sO*}", "readings",
                                               fresh ? sample_to_json(fresh) : json_object(), "processes",
                                               fresh ? gpu->sensor.processes : NULL, "tenant",
                                               gpu_has_tenant(gpu), "context", gpu_has_context(gpu), "xids",
                                               json_deep_copy(health_xid_counts(gpu->health)), "xid_sources",
                                               sources, "emulation", gpu->condition));
    json_object_set_new(document, "instances", instances_document(&gpu->sensor.instances));
    return document;
}
