#include "daemon/jobs/queue.h"

#include "daemon/daemon.h"
#include "daemon/jobs/step.h"
#include "daemon/jobs/task.h"

bool queue_goes_before(const Job *job, const Job *other)
{
    if (job->request.priority != other->request.priority)
        return job->request.priority > other->request.priority;
    return job->seq < other->seq;
}

static bool gives_way(const JobRequest *running)
{
    return running->priority == PRIORITY_LOW && running->intrusive;
}

bool queue_preempts(const JobRequest *arriving, const JobRequest *running)
{
    return gives_way(running) && arriving->intrusive && arriving->priority > PRIORITY_LOW;
}

// A guest shares its host's runner, so a drill that ends the runner must wait.
bool queue_may_be_guest(const JobRequest *arriving, const JobRequest *running)
{
    return gives_way(running) && !arriving->intrusive && arriving->fault.kind != FAULT_CRASH &&
           arriving->fault.kind != FAULT_HANG;
}

void queue_add(Task *task)
{
    struct TaskQueue *waiting = &task->gpu->waiting;
    task_enter(task, TASK_WAITING);
    Task *ahead = TAILQ_LAST(waiting, TaskQueue);
    while (ahead && queue_goes_before(task->job, ahead->job))
        ahead = TAILQ_PREV(ahead, TaskQueue, link);
    if (ahead)
        TAILQ_INSERT_AFTER(waiting, ahead, task, link);
    else
        TAILQ_INSERT_HEAD(waiting, task, link);
    daemon_poke(task->gpu->daemon);
}

void queue_withdraw(Job *job)
{
    FOR_EACH_TASK (task, job) {
        if (task->state != TASK_WAITING)
            continue;
        TAILQ_REMOVE(&task->gpu->waiting, task, link);
        step_skip_pending(task, task->stop.reason, task->stop.message);
        task_enter(task, TASK_DONE);
    }
}

static void advance(Task **seat)
{
    Task *task = *seat;
    if (!task)
        return;
    const TaskState before = task->state;
    task_advance(task);
    if (task->state != before && task->job->request.together)
        daemon_poke(task->gpu->daemon); // a sibling may be waiting for just this
    if (task->state == TASK_DONE) {
        *seat = NULL;
        task->gpu->has_had_task = true;
        daemon_poke(task->gpu->daemon);
    }
}

static void begin(Task *task, Task **seat)
{
    TAILQ_REMOVE(&task->gpu->waiting, task, link);
    *seat = task;
    job_start(task->job);
    task_enter(task, TASK_SCREENING);
    advance(seat);
}

static bool has_its_turn(const Task *task)
{
    return !task->gpu->task && TAILQ_FIRST(&task->gpu->waiting) == task;
}

// A job whose GPUs start together is first in every one of their queues sooner or later, since all queues have
// one order; so two such jobs cannot wait for each other.
static void begin_if_possible(Task *task)
{
    const bool together = task->job->request.together && !task->alone;
    FOR_EACH_TASK (other, task->job) {
        if (together && !has_its_turn(other))
            return;
        if (task->alone && other->state != TASK_WAITING && other->state != TASK_DONE)
            return;
    }
    FOR_EACH_TASK (other, task->job)
        if (together || other == task)
            begin(other, &other->gpu->task);
}

// Whether the GPU is idle for a job that will wait a while yet for another.
static bool waits_for_long(const Task *task)
{
    FOR_EACH_TASK (other, task->job)
        if (task_is_intruding(other->gpu->task))
            return true;
    return false;
}

static void admit_guest(Gpu *gpu)
{
    Task *task;
    TAILQ_FOREACH (task, &gpu->waiting, link) {
        if (gpu->task ? queue_may_be_guest(&task->job->request, &gpu->task->job->request)
                      : !task->job->request.intrusive) {
            begin(task, gpu->task ? &gpu->guest : &gpu->task);
            return;
        }
    }
}

static void preempt(Gpu *gpu)
{
    const Task *task;
    TAILQ_FOREACH (task, &gpu->waiting, link) {
        if (queue_preempts(&task->job->request, &gpu->task->job->request)) {
            AUTO_FREE char *message = xasprintf("stopped for job %s", task->job->id);
            job_stop(gpu->task->job, JOB_INTERRUPTED, "cancelled", message);
            return;
        }
    }
}

static void fill_seats(Gpu *gpu)
{
    Task *first = TAILQ_FIRST(&gpu->waiting);
    if (!first)
        return;
    if (!gpu->task) {
        begin_if_possible(first);
        if (!gpu->task && waits_for_long(first))
            admit_guest(gpu);
    } else if (gives_way(&gpu->task->job->request) && !gpu->task->stop.reason) {
        preempt(gpu);
        if (!gpu->guest && !gpu->task->stop.reason)
            admit_guest(gpu);
    }
}

void queue_advance(Daemon *daemon)
{
    for (size_t i = 0; i < daemon->node.known_count; i++) {
        Gpu *gpu = daemon->node.known[i];
        advance(&gpu->guest);
        advance(&gpu->task);
        if (!gpu->task) {
            gpu->task = gpu->guest;
            gpu->guest = NULL;
        }
    }
}

void queue_begin_now(Task *task)
{
    begin(task, &task->gpu->task);
}

static bool needs_context(const Gpu *gpu)
{
    const bool more_to_come = gpu->task && gpu->task->state < TASK_GATHERING;
    return gpu_keeps_context(gpu) || more_to_come || task_needs_runner(gpu->task) ||
           task_needs_runner(gpu->guest);
}

void queue_fill(Daemon *daemon)
{
    for (size_t i = 0; i < daemon->node.known_count; i++) {
        Gpu *gpu = daemon->node.known[i];
        if (!daemon->stopping)
            fill_seats(gpu);
        if (!needs_context(gpu))
            runner_link_kill(&gpu->runner);
    }
}
