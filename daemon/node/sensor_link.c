#include "daemon/node/sensor_link.h"

#include <stdlib.h>

#include "daemon/loop/log.h"
#include "daemon/node/node.h"
#include "daemon/sensor/protocol.h"
#include "daemon/sensor/readings.h"

// While an intrusive check runs.
#define TENANTS_EVERY (10 * MILLISECOND)
#define LOAD_EVERY (500 * MILLISECOND)

static void give_up(void *owner, const char *why)
{
    Gpu *gpu = owner;
    if (!streq(gpu->sensor.trouble.text, why))
        log_about(LOG_WARNING, NULL, gpu->identity.uuid, "GPU %d: %s", gpu->index, why);
    error_format(&gpu->sensor.trouble, "%s", why);
    child_give_up(&gpu->sensor.child);
}

// A message of any type, as sensor/protocol.h has them. A member that it lacks is 0 or NULL.
typedef struct Message {
    const char *scope, *why;
    json_int_t id, xid;
    int xid_events;
    json_t *readings, *processes, *instances, *nvlinks;
} Message;

static bool take_readings(Gpu *gpu, const Message *message)
{
    SensorLink *sensor = &gpu->sensor;
    if (!json_is_object(message->readings) || (message->processes && !json_is_array(message->processes)) ||
        sensor->answered == sensor->asked || message->id != sensor->answered + 1)
        return false;
    sensor->answered++;
    sensor->waiting_since = loop_time(gpu->node->loop);
    sensor->sample = sample_from_json(message->readings);
    json_replace(&sensor->processes, json_incref(message->processes));
    if (message->nvlinks)
        json_replace(&sensor->nvlinks, json_incref(message->nvlinks));
    const Ours ours_now = gpu_our_processes(gpu), ours = tenants_merge_ours(sensor->ours, ours_now);
    const RunnerLink *fresh = gpu->runners[RUNNER_FRESH];
    AUTO_FREE char *before = sensor->tenant;
    sensor->tenant = tenants_find(sensor->processes, &sensor->sample, ours, before != NULL);
    instances_take(&sensor->instances, message->instances, ours, fresh ? fresh->uuid : NULL);
    sensor->ours = ours_now;
    if (streq(message->scope, "tenants"))
        return true;
    if (streq(message->scope, "due")) {
        sensor->read_at = clock_now();
        sensor->timeouts = 0;
        sensor->trouble.text[0] = '\0';
        child_trust(&sensor->child);
    }
    // A long check has idle phases, in which the link may slow down.
    gpu_take_sample(gpu, streq(message->scope, "load") && gpu->use == USE_FULLY_LOADED);
    return true;
}

static bool on_message(void *owner, const char *type, const json_t *sent)
{
    Gpu *gpu = owner;
    Message message = {0};
    if (json_unpack((json_t *)sent, "{s?s s?s s?I s?I s?b s?o s?o s?o s?o}", "scope", &message.scope, "message",
                    &message.why, "id", &message.id, "xid", &message.xid, "xid_events", &message.xid_events,
                    "readings", &message.readings, "processes", &message.processes, "instances",
                    &message.instances, "nvlinks", &message.nvlinks) < 0)
        return false;
    if (streq(type, "readings"))
        return take_readings(gpu, &message);
    if (streq(type, "ready") && !gpu->sensor.child.greeted) {
        gpu->sensor.child.greeted = true;
        gpu->sensor.xid_events = message.xid_events;
    } else if (streq(type, "xid")) {
        gpu_take_xid(gpu, &(Xid){(unsigned)message.xid, XID_FROM_NVML,
                                 .line_follows = gpu->node->kernel_log.source != NULL});
    } else if (streq(type, "unavailable") && message.why) {
        give_up(gpu, message.why);
        // Whether the GPU is gone, or only its driver, is for the listing to say.
        discovery_repeat(gpu->node);
    } else {
        return false;
    }
    return true;
}

void sensor_link_init(Gpu *gpu)
{
    gpu->sensor.child = (Child){gpu->node->loop, "the sensor", on_message, give_up, gpu};
}

void sensor_link_dispose(SensorLink *sensor)
{
    child_dispose(&sensor->child);
    json_decref(sensor->processes);
    json_decref(sensor->nvlinks);
    free(sensor->tenant);
}

int64_t sensor_ask(Gpu *gpu, const char *scope)
{
    SensorLink *sensor = &gpu->sensor;
    if (!sensor->child.open)
        return 0;
    if (sensor->asked == sensor->answered) {
        sensor->waiting_since = loop_time(gpu->node->loop);
        sensor->ours = gpu_our_processes(gpu);
    }
    child_send(&sensor->child, json_pack("{ss ss sI sO*}", "type", "sample", "scope", scope, "id",
                                         (json_int_t)++sensor->asked, "condition", gpu->condition));
    return sensor->asked;
}

Answer sensor_answer(const Gpu *gpu, int64_t ticket)
{
    const SensorLink *sensor = &gpu->sensor;
    if (ticket <= sensor->forgotten)
        return ANSWER_NEVER;
    if (ticket <= sensor->answered)
        return ANSWER_GIVEN;
    return sensor->child.open ? ANSWER_PENDING : ANSWER_NEVER;
}

const Sample *sensor_fresh_readings(const Gpu *gpu)
{
    const SensorLink *sensor = &gpu->sensor;
    const Micros limit = 3 * gpu->node->settings->sample_interval + SECOND;
    return sensor->child.open && sensor->read_at && clock_now() - sensor->read_at < limit ? &sensor->sample
                                                                                          : NULL;
}

static void start(Gpu *gpu)
{
    SensorLink *sensor = &gpu->sensor;
    sensor->read_at = sensor->next_due = 0;
    sensor->forgotten = sensor->answered = sensor->asked;
    child_start(&sensor->child, (const char *[]){SENSOR_PROGRAM, gpu->emulated ? "emulated" : "nvml",
                                                 gpu->identity.uuid, gpu->identity.pci_bus_id, NULL});
}

static void ask_when_due(Gpu *gpu, const char *scope, Micros *due, Micros every)
{
    const Micros now = clock_now();
    if (now < *due || gpu->sensor.asked > gpu->sensor.answered)
        return;
    *due = now + every;
    sensor_ask(gpu, scope);
}

void sensor_link_poll(Gpu *gpu)
{
    SensorLink *sensor = &gpu->sensor;
    const Settings *settings = gpu->node->settings;
    if (!gpu_is_attached(gpu))
        child_kill(&sensor->child);
    else if (child_can_start(&sensor->child))
        start(gpu);
    if (!sensor->child.open)
        return;
    if (sensor->asked > sensor->answered &&
        loop_time(gpu->node->loop) - sensor->waiting_since > settings->driver_timeout) {
        // One late answer may be the host's fault. If a fresh sensor is late too, the driver is to blame.
        give_up(gpu, "the driver does not answer the sensor");
        if (++sensor->timeouts >= 2)
            gpu_blame_driver(gpu, "sensor");
        return;
    }
    ask_when_due(gpu, "due", &sensor->next_due, settings->sample_interval);
    if (gpu->use >= USE_LOADED)
        ask_when_due(gpu, "load", &sensor->next_load, LOAD_EVERY);
    if (gpu->use >= USE_INTRUSIVE)
        ask_when_due(gpu, "tenants", &sensor->next_tenants, TENANTS_EVERY);
}
