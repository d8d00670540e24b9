#include "daemon/node/gpu.h"

#include <stdlib.h>

#include "daemon/loop/log.h"
#include "daemon/node/node.h"

static void on_finding(void *owner, const char *what, const Finding *finding)
{
    Gpu *gpu = owner;
    node_add_event(gpu->node, gpu, what, finding->message, finding);
}

void gpu_set_identity(Gpu *gpu, const Identity *identity)
{
    gpu->unsaved |= !json_equal(gpu->identity.document, identity->document);
    json_replace(&gpu->identity.document, json_incref(identity->document));
    gpu->identity = *identity;
}

Gpu *gpu_new(Node *node, const Identity *identity, json_t *saved)
{
    const char *boot_id = NULL;
    int index = NO_SLOT, retired = false, seen_on_bus = false, released = false;
    json_int_t until = 0;
    json_t *health = NULL, *rates = NULL, *record = NULL;
    json_unpack(saved, "{s?o s?o s?o s?b s?b s?s s?i s?b s?I}", "health", &health, "rates", &rates, "record",
                &record, "retired", &retired, "seen_on_bus", &seen_on_bus, "boot_id", &boot_id, "index", &index,
                "released", &released, "released_until", &until);
    const bool same_boot = streq(boot_id, node->boot_id);
    Gpu *gpu = xcalloc(1, sizeof *gpu);
    *gpu = (Gpu){
        .node = node,
        .number = node->known_count,
        .identity = *identity,
        .presence = retired ? PRESENCE_RETIRED : PRESENCE_UNLISTED,
        .index = same_boot ? index : NO_SLOT,
        .seen_on_bus = seen_on_bus,
        .emulated = node->settings->emulate > 0,
        .released_until = same_boot && released ? (until ? until : UNTIL_RESUMED) : 0,
        .rate_history = json_object(),
    };
    json_incref(identity->document);
    json_object_update(gpu->rate_history, rates);
    record_load(&gpu->record, record);
    gpu->health = health_new(health, node->boot_id, (HealthListener){on_finding, gpu});
    sensor_link_init(gpu);
    return gpu;
}

json_t *gpu_save(const Gpu *gpu)
{
    return json_pack("{sO sb sb ss si sb sb sI so sO so}", "identity", gpu->identity.document, "seen_on_bus",
                     gpu->seen_on_bus, "emulated", gpu->emulated, "boot_id", gpu->node->boot_id, "index",
                     gpu->index, "retired", gpu->presence == PRESENCE_RETIRED, "released",
                     gpu->released_until != 0, "released_until", (json_int_t)gpu->released_until, "health",
                     health_save(gpu->health), "rates", gpu->rate_history, "record", record_save(&gpu->record));
}

void gpu_free(Gpu *gpu)
{
    sensor_link_dispose(&gpu->sensor);
    health_free(gpu->health);
    json_decref(gpu->identity.document);
    json_decref(gpu->condition);
    json_decref(gpu->rate_history);
    record_dispose(&gpu->record);
    free(gpu);
}

json_t *gpu_reference(const Gpu *gpu)
{
    return json_pack("{so ss ss ss}", "index", gpu->index == NO_SLOT ? json_null() : json_integer(gpu->index),
                     "uuid", gpu->identity.uuid, "name", gpu->identity.name, "kind",
                     gpu->emulated ? "emulated" : "gpu");
}

void gpu_take_sample(Gpu *gpu, bool under_load)
{
    const Identity *identity = &gpu->identity;
    const Sample *siblings[MAX_GPUS];
    GpuContext context = {identity->name,
                          {[VERSION_DRIVER] = identity->driver, [VERSION_VBIOS] = identity->vbios},
                          &gpu->node->settings->expected,
                          siblings,
                          .under_load = under_load};
    FOR_EACH_GPU (other, gpu->node) {
        if (other == gpu || !gpu_is_attached(other) || !streq(other->identity.name, identity->name))
            continue;
        const Sample *sample = sensor_fresh_readings(other);
        if (sample)
            siblings[context.sibling_count++] = sample;
        context.awaits_siblings |= !sample;
    }
    health_take_sample(gpu->health, moment_now(), &gpu->sensor.sample, &context);
}

void gpu_take_xid(Gpu *gpu, const Xid *xid)
{
    const Moment moment = moment_now();
    const bool drill = moment.now < gpu->drilled_until;
    const XidClass xid_class = xid_classify(xid, gpu->node->settings->xid_classes);
    gpu->unsaved = true;
    if (!xid_is_new(&gpu->xids, xid, moment.now)) {
        health_take_xid_again(gpu->health, moment, xid, xid_class, drill);
        return;
    }
    health_take_xid(gpu->health, moment, xid, xid_class, drill);
    gpu->wants_probe |= xid_class == XID_APPLICATION;
    loop_poke(gpu->node->loop);
}

void gpu_take_runner_start(Gpu *gpu, const RunnerStart *start)
{
    if (start->outcome != START_READY && !streq(gpu->last_start.why.text, start->why.text))
        log_about(LOG_WARNING, NULL, gpu->identity.uuid, "GPU %d: %s", gpu->index, start->why.text);
    gpu->last_start = *start;
    health_take_cuda_start(gpu->health, moment_now(), gpu_has_context(gpu) ? 0 : start->cuda_error);
    if (start->outcome == START_READY)
        gpu->start_timeouts = 0;
    else if (start->outcome == START_TIMED_OUT && ++gpu->start_timeouts >= 2)
        gpu_blame_driver(gpu, "runner");
}

bool gpu_is_attached(const Gpu *gpu)
{
    return gpu->presence == PRESENCE_LISTED && !gpu->released_until && !gpu->node->loop->stopping;
}

const Child *gpu_any_child(const Gpu *gpu)
{
    for (size_t i = 0; i < RUNNER_KINDS; i++)
        if (gpu->runners[i] && gpu->runners[i]->child.pid)
            return &gpu->runners[i]->child;
    return gpu->sensor.child.pid ? &gpu->sensor.child : NULL;
}

bool gpu_has_context(const Gpu *gpu)
{
    return gpu->runners[RUNNER_RESIDENT] && runner_is_ready(gpu->runners[RUNNER_RESIDENT]);
}

static const char *unkillable_process(const Gpu *gpu)
{
    const Micros patience = gpu->node->settings->driver_timeout;
    for (size_t i = 0; i < RUNNER_KINDS; i++)
        if (gpu->runners[i] && child_dying_for(&gpu->runners[i]->child) > patience)
            return "runner";
    return child_dying_for(&gpu->sensor.child) > patience ? "sensor" : NULL;
}

bool gpu_is_hung(const Gpu *gpu)
{
    return gpu->sensor.timeouts > 0 || gpu->start_timeouts > 0 || unkillable_process(gpu);
}

void gpu_blame_driver(Gpu *gpu, const char *process)
{
    health_raise(gpu->health, moment_now(), "driver_hang", NULL, NULL,
                 "a driver call by the %s does not return", process);
}

Ours gpu_our_processes(const Gpu *gpu)
{
    Ours ours = {.allocating = gpu->use >= USE_INTRUSIVE, .has_visitors = gpu->has_visitors};
    for (size_t i = 0; i < RUNNER_KINDS; i++) {
        ours.pids[i] = gpu->runners[i] ? gpu->runners[i]->child.pid : 0;
        if (ours.pids[i] && !gpu->emulated)
            ++*(runner_is_ready(gpu->runners[i]) ? &ours.contexts : &ours.unsettled);
    }
    return ours;
}

bool gpu_has_tenant(const Gpu *gpu)
{
    return gpu->sensor.child.open && gpu->sensor.tenant;
}

bool gpu_is_in_mig_mode(const Gpu *gpu)
{
    return gpu->sensor.sample.mig_enabled.value != 0;
}

bool gpu_is_exclusive(const Gpu *gpu)
{
    return gpu->sensor.sample.compute_mode.value != COMPUTE_DEFAULT;
}

bool gpu_lacks_cuda(const Gpu *gpu)
{
    return gpu->last_start.outcome != START_READY && gpu->last_start.reason != SKIP_BUSY &&
           !gpu_has_context(gpu) && !gpu_is_in_mig_mode(gpu);
}

bool gpu_keeps_context(const Gpu *gpu)
{
    return gpu->node->settings->context == CONTEXT_PERSISTENT && !gpu_is_exclusive(gpu) &&
           !gpu_is_in_mig_mode(gpu);
}

const char *gpu_why_unprobed(const Gpu *gpu)
{
    if (gpu_is_in_mig_mode(gpu))
        return "MIG mode";
    // A probe would lock tenants out, unless CUDA fails to start anyway.
    if (gpu_is_exclusive(gpu) && (!gpu_lacks_cuda(gpu) || gpu_has_tenant(gpu)))
        return "exclusive compute mode";
    const bool open = gpu->runners[RUNNER_RESIDENT] && gpu->runners[RUNNER_RESIDENT]->child.open;
    return gpu_has_tenant(gpu) && !open ? "a tenant, and no context of ours" : NULL;
}

void gpu_supervise(Gpu *gpu)
{
    for (size_t i = 0; i < RUNNER_KINDS; i++)
        if (gpu->runners[i] && !gpu->runners[i]->child.pid && !gpu->runners[i]->child.open)
            gpu->runners[i] = NULL;
    sensor_link_poll(gpu);
    const char *stuck = unkillable_process(gpu);
    if (stuck)
        gpu_blame_driver(gpu, stuck);
    if (sensor_fresh_readings(gpu) && gpu_why_unprobed(gpu))
        gpu->excused_at = clock_now();
    health_tick(gpu->health, moment_now());
}
