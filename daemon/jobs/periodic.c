#include "daemon/jobs/periodic.h"

#include "daemon/daemon.h"
#include "daemon/jobs/queue.h"

// The probe also brings the persistent context back, after a crash or once a tenant has left.
static bool probe_is_due(const Gpu *gpu)
{
    const Child *runner = &gpu->runner.child;
    if (gpu->task || !gpu_is_attached(gpu) || !sensor_fresh_readings(gpu) || gpu_why_unprobed(gpu))
        return false;
    if (!runner->open && !child_can_start(runner))
        return false;
    const Micros now = clock_now();
    return now >= gpu->next_probe ||
           (!runner->open && gpu_keeps_context(gpu) && now >= gpu->last_probe + SECOND);
}

static void probe(Gpu *gpu)
{
    const Settings *settings = gpu->daemon->settings;
    gpu->last_probe = clock_now();
    gpu->next_probe = gpu->last_probe + settings->probe_interval;
    JobRequest request;
    if (request_read(NULL, settings->suites, jobs_random_seed(), &request, &(Error){0}) < 0)
        must(NULL);
    request.timeout = MAX(request.timeout, 3 * (settings->driver_timeout + settings->hang_timeout));
    Job *job = job_new(gpu->daemon, &request, &gpu, 1);
    job->periodic = true;
    jobs_enqueue(job);
    queue_begin_now(job->tasks);
    job_unref(job);
}

void periodic_attend(Daemon *daemon)
{
    FOR_EACH_GPU (gpu, daemon)
        if (probe_is_due(gpu))
            probe(gpu);
}
