#include "daemon/jobs/target.h"

#include <stdlib.h>

#include "daemon/jobs/dispatch.h"
#include "daemon/jobs/task.h"

Target *target_new(Gpu *gpu)
{
    Target *target = xcalloc(1, sizeof *target);
    target->gpu = gpu;
    TAILQ_INIT(&target->queue.waiting);
    for (size_t kind = 0; kind < RUNNER_KINDS; kind++)
        dispatch_init(&target->runners[kind], gpu);
    return target;
}

void target_free(Target *target)
{
    for (size_t kind = 0; kind < RUNNER_KINDS; kind++) {
        dispatch_kill(&target->runners[kind]);
        child_dispose(&target->runners[kind].link.child);
    }
    free(target);
}

static Task *task_of(const Claim *claim)
{
    return claim ? claim->owner : NULL;
}

void target_advance(Target *target)
{
    const Queue *queue = &target->queue;
    Gpu *gpu = target->gpu;
    if (!gpu_is_attached(gpu))
        dispatch_kill(&target->runners[RUNNER_RESIDENT]);
    for (Runner *runner = target->runners; runner < target->runners + RUNNER_KINDS; runner++)
        runner_link_watch(&runner->link, gpu->node->settings, runner->orders[0]);
    Task *tasks[] = {task_of(queue->guest), task_of(queue->running)};
    for (size_t i = 0; i < ARRAY_LENGTH(tasks); i++)
        if (tasks[i])
            task_advance(tasks[i]);
    if (tasks[1] && tasks[1]->state == TASK_DONE) {
        gpu->was_tested = true;
        gpu->has_visitors = false;
    }
    gpu->use = task_use(task_of(queue->running));
}

static bool needs_resident_runner(const Claim *claim)
{
    const Task *task = task_of(claim);
    const size_t step = task ? task_next_step(task) : 0;
    return task &&
           (step == task->job->request.count || task->job->request.plan[step].runner == RUNNER_RESIDENT);
}

void target_drop_context(Target *target)
{
    if (!gpu_keeps_context(target->gpu) && !needs_resident_runner(target->queue.running) &&
        !needs_resident_runner(target->queue.guest))
        dispatch_kill(&target->runners[RUNNER_RESIDENT]);
}

// The probe also brings the persistent context back, after a crash or once a tenant has left.
bool target_wants_probe(const Target *target)
{
    const Gpu *gpu = target->gpu;
    const Child *runner = &target->runners[RUNNER_RESIDENT].link.child;
    return gpu_is_attached(gpu) && sensor_fresh_readings(gpu) && !gpu_why_unprobed(gpu) &&
           (runner->open || child_can_start(runner)) &&
           scheduler_wants_probe(&target->queue, clock_now(),
                                 gpu->wants_probe || (!runner->open && gpu_keeps_context(gpu)));
}
