#include "daemon/jobs/patrol.h"

// Of each check. A round stops at once when it must, so this only sets how often the checks take turns.
#define TURN_S 0.25

// It never opens a context of its own, so it stays off in exclusive and MIG mode. A GPU that has failed has
// nothing more to show.
bool patrol_is_possible(const Gpu *gpu)
{
    return gpu->node->settings->patrol_idle > 0 && gpu_is_attached(gpu) && sensor_fresh_readings(gpu) &&
           !gpu_has_tenant(gpu) && gpu_keeps_context(gpu) && gpu_has_context(gpu) &&
           health_severity(gpu->health) <= SEVERITY_WARN;
}

// The sm_ checks work within the SMs, and leave the GPU's memory free for a program that arrives.
JobRequest patrol_request(const Settings *settings)
{
    json_t *checks = json_array();
    for (const Check *const *check = check_table; *check; check++)
        if (strncmp((*check)->name, "sm_", strlen("sm_")) == 0)
            json_array_append_new(
                checks, json_pack("{ss s{sf}}", "name", (*check)->name, "params", "duration_s", TURN_S));
    AUTO_JSON body = json_pack("{so}", "checks", checks);
    JobRequest request;
    if (request_read(body, settings->suites, &request, &(Error){0}) < 0)
        must(NULL);
    return request;
}

void patrol_count(const Job *job)
{
    const Task *task = job->tasks;
    PatrolCount *count = &task->gpu->record.patrol;
    count->rounds++;
    count->seconds += job->started ? micros_to_seconds(job->finished - job->started) : 0;
    for (size_t i = 0; i < job->request.count; i++)
        if (task->steps[i].result && task->steps[i].result->status != CHECK_FAIL)
            count->values += (double)task->steps[i].result->compared;
}
