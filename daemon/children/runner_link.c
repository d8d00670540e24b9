#include "daemon/children/runner_link.h"

#include <stdio.h>

#include "daemon/runner/protocol.h"

enum { LOOKS_IN_A_TIMEOUT = 10 };

bool runner_is_ready(const RunnerLink *runner)
{
    return runner->child.open && runner->child.greeted;
}

static void refuse(RunnerLink *runner, RunnerStart start, const char *why)
{
    error_format(&start.why, "%s", why);
    child_give_up(&runner->child);
    runner->started(runner->owner, &start);
}

static void on_lost(void *owner, const char *what)
{
    RunnerLink *runner = owner;
    if (runner->child.greeted)
        runner->failed(runner->owner, MISHAP_LOST, what);
    else
        refuse(runner, (RunnerStart){START_REFUSED, SKIP_UNAVAILABLE}, what);
}

static bool on_message(void *owner, const char *type, const json_t *message)
{
    RunnerLink *runner = owner;
    if (runner->child.greeted)
        return runner->message(runner->owner, type, message);
    const char *reason, *why;
    RunnerStart start = {START_REFUSED};
    if (streq(type, "ready")) {
        runner->child.greeted = true;
        child_trust(&runner->child);
        runner->started(runner->owner, &(RunnerStart){START_READY});
        return true;
    }
    if (!streq(type, "unavailable") || json_unpack((json_t *)message, "{ss ss s?i}", "reason", &reason,
                                                   "message", &why, "cuda_error", &start.cuda_error) < 0)
        return false;
    const int named = name_index(skip_reason_names, reason);
    start.reason = named < 0 ? SKIP_UNAVAILABLE : (SkipReason)named;
    refuse(runner, start, why);
    return true;
}

void runner_link_init(RunnerLink *runner, Loop *loop)
{
    runner->child = (Child){loop, "the runner", on_message, on_lost, runner};
}

void runner_link_start(RunnerLink *runner, bool emulated, const char *uuid)
{
    const char *const argv[] = {RUNNER_PROGRAM, emulated ? "emulated" : "cuda", uuid, NULL};
    snprintf(runner->uuid, sizeof runner->uuid, "%s", uuid);
    child_start(&runner->child, argv);
}

// Silence is not the GPU's doing while the host holds the process up, so that time does not count.
static bool is_overdue(RunnerLink *runner, Micros limit)
{
    Child *child = &runner->child;
    const Micros now = loop_time(child->loop), since_look = now - runner->looked_at;
    if (MIN(child_silent_for(child), since_look) < limit / LOOKS_IN_A_TIMEOUT)
        return false;
    const ProcessState state = process_state(child->pid);
    if (runner->looked_at >= child->heard_at)
        child->heard_at += process_held_up(runner->process, state, since_look);
    runner->process = state;
    runner->looked_at = now;
    return child_silent_for(child) > limit;
}

void runner_link_watch(RunnerLink *runner, const Settings *settings, bool working)
{
    if (!runner->child.open)
        return;
    if (working && is_overdue(runner, settings->hang_timeout)) {
        const bool stopped = runner->process.stopped;
        AUTO_FREE char *what = xasprintf("no progress for %g s%s", micros_to_seconds(settings->hang_timeout),
                                         stopped ? ", with the runner stopped by the host" : "");
        child_kill(&runner->child);
        runner->failed(runner->owner, stopped ? MISHAP_LOST : MISHAP_HANG, what);
    } else if (!runner->child.greeted && is_overdue(runner, settings->driver_timeout)) {
        refuse(runner, (RunnerStart){START_TIMED_OUT, SKIP_UNAVAILABLE},
               "the driver does not answer the runner");
    }
}
