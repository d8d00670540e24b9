#include "daemon/jobs/instance.h"

static bool is_asked_for(const JobRequest *request, const Gpu *gpu, const Instance *instance)
{
    JSON_EACH (name, request->devices) {
        AUTO_FREE char *text = json_is_string(name) ? xstrdup(json_string_value(name)) : json_print(name);
        if (identity_matches(&gpu->identity, gpu->index, text) ||
            instances_find(&gpu->sensor.instances, text) == instance)
            return true;
    }
    return request->all_devices;
}

int instance_place(const JobRequest *request, Target *target, Places *places, Error *error)
{
    const Instances *instances = &target->gpu->sensor.instances;
    for (size_t i = 0; i < MAX(instances->count, 1); i++) {
        const Instance *instance = instances->count ? &instances->list[i] : NULL;
        if (instance && !is_asked_for(request, target->gpu, instance))
            continue;
        if (places->count == MAX_GPUS)
            return error_set(error, -EINVAL, "devices: a job takes at most %d GPUs and MIG instances",
                             MAX_GPUS);
        places->list[places->count++] = (Place){target, instance};
    }
    return 0;
}

void instance_adopt(Task *task, const Instance *instance)
{
    Job *job = task->job;
    task->instance = xstrdup(instance->uuid);
    json_object_set_new(task->device, "instance", json_text(instance->uuid));
    json_object_set_new(task->device, "name", json_text(instance->name));
    task->claim->apart = true;
    job->booking.may_be_guest = false; // its host's runner would be on another instance
    for (size_t i = 0; i < job->request.count; i++)
        if (task_check(task, i)->team)
            task->steps[i].result =
                result_skipped(task_check(task, i)->name, SKIP_UNSUPPORTED,
                               "a check that compares or joins GPUs does not run on MIG instances");
}

static const Instance *instance_of(const Task *task)
{
    return instances_find(&task->gpu->sensor.instances, task->instance);
}

const char *instance_tenant(const Task *task)
{
    const Instance *instance = instance_of(task);
    return instance && *instance->tenant.text ? instance->tenant.text : NULL;
}

const char *instance_obstacle(const Task *task)
{
    const Instance *instance = instance_of(task);
    if (!instance)
        return "the MIG instance no longer exists";
    return instance->readable ? NULL : "the driver does not say whether the MIG instance has a tenant";
}

// True if the evidence lists every wrong value, or if all came from one SM and a replay found them there again.
static bool singles_out_a_place(const Result *result)
{
    const json_t *sm = json_object_get(json_array_get(result->evidence, 0), "sm");
    const json_t *replay = json_object_get(result->metrics, "replay");
    bool one_sm = json_get_flag(replay, "follows_sm");
    JSON_EACH (piece, result->evidence)
        one_sm &= json_equal(json_object_get(piece, "sm"), sm);
    const size_t listed = json_array_size(result->evidence);
    return one_sm || (listed > 0 && (size_t)result->mismatches <= listed);
}

void instance_temper(const Task *task, Result *result)
{
    if (result->status != CHECK_FAIL)
        return;
    const bool stands = singles_out_a_place(result);
    AUTO_FREE char *message =
        xasprintf("%s, on %s%s", result->message ? result->message : "a wrong result", task->instance,
                  stands ? "" : "; this check has not been validated under MIG");
    result_change(result, stands ? CHECK_FAIL : CHECK_WARN, SKIP_NONE, message);
}
