#include "daemon/operator.h"

#include "base/field.h"
#include "daemon/sensor/readings.h"
#include "kernels/framework/fault.h"

void operator_release(Jobs *jobs, Gpu *gpu, Micros duration)
{
    gpu->released_until = duration ? clock_now() + duration : UNTIL_RESUMED;
    gpu->worked_at = gpu->excused_at = 0;
    health_released(gpu->health);
    if (duration)
        node_record(gpu->node, gpu, "released", "for %g s", micros_to_seconds(duration));
    else
        node_record(gpu->node, gpu, "released", "until it is resumed");
    AUTO_FREE char *why = xasprintf("GPU %d was released", gpu->index);
    const Queue *queue = &jobs_target(jobs, gpu)->queue;
    const Claim *running[] = {queue->running, queue->guest};
    for (size_t i = 0; i < ARRAY_LENGTH(running); i++)
        if (running[i])
            job_stop(((const Task *)running[i]->owner)->job, JOB_CANCELLED, SKIP_RELEASED, why);
}

void operator_resume(Jobs *jobs, Gpu *gpu)
{
    if (!gpu->released_until)
        return;
    Target *target = jobs_target(jobs, gpu);
    gpu->released_until = target->queue.next_probe = 0;
    child_trust(&gpu->sensor.child);
    child_trust(&target->runners[RUNNER_RESIDENT].link.child);
    health_resumed(gpu->health);
    discovery_repeat(gpu->node);
    node_record(gpu->node, gpu, "resumed", "gpuvet has the GPU again");
}

size_t operator_clear(Node *node, Gpu *gpu, const char *code)
{
    const size_t count = health_clear(gpu ? gpu->health : node->health, code);
    // The operator accepts the present speed, as after a change of the power limit.
    if (gpu && count > 0 && (!code || streq(code, "slow")))
        json_object_clear(gpu->rate_history);
    if (gpu && gpu->presence == PRESENCE_MISSING && (!code || streq(code, "gpu_missing")))
        node_retire(gpu, "the card was removed");
    *(gpu ? &gpu->unsaved : &node->unsaved) = true; // it may have ended only a silence
    if (gpu)
        gpu->sensor.next_due = 0;
    discovery_repeat(node);
    loop_poke(node->loop);
    return count;
}

void operator_silence(Node *node, Gpu *gpu, const char *code, const char *subject, Micros duration)
{
    health_silence(gpu ? gpu->health : node->health, code, subject, clock_wall() + duration);
    node_record(node, gpu, "silenced", "%s%s%s, for %.15g s", code, subject ? " " : "", subject ? subject : "",
                micros_to_seconds(duration));
}

int operator_emulate(Gpu *gpu, const json_t *condition, Error *error)
{
    const json_t *fault, *tenant, *values;
    const Field fields[] = {{"fault", &fault}, {"tenant", &tenant}, {"readings", &values}, {0}};
    TRY(field_members("the condition", condition, fields, error));
    TRY(field_flag("tenant", tenant, &(bool){false}, error));
    if (!field_absent(fault))
        TRY(fault_read("fault", fault, &(const Check *){NULL}, &(Fault){0}, error));
    TRY(readings_validate(values, error));
    json_replace(&gpu->condition, json_deep_copy(condition));
    sensor_ask(gpu, "due");
    return 0;
}
