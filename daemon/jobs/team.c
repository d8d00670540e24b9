#include "daemon/jobs/team.h"

size_t team_gather(Job *job, size_t step, Task **members)
{
    size_t count = 0;
    FOR_EACH_TASK (task, job) {
        if (task->state >= TASK_CLOSING || task->steps[step].result)
            continue;
        if (task->state != TASK_READY || task_next_step(task) < step || task->stop.message ||
            !runner_is_ready(&task->target->runners[job->request.plan[step].runner].link))
            return 0;
        members[count++] = task;
    }
    return count;
}

json_t *team_form(Task *const *members, size_t count, size_t step)
{
    json_t *list = json_array();
    for (size_t rank = 0; rank < count; rank++) {
        Task *task = members[rank];
        Gpu *gpu = task->gpu;
        gpu->has_visitors = count > 1;
        task->seat = (Seat){.taken = true, .rank = rank};
        task->steps[step].team_size = task->job->team_size = count;
        json_array_append_new(list, json_pack("{ss si ss sO*}", "uuid", gpu->identity.uuid, "index",
                                              task->index, "pci_bus_id", gpu->identity.pci_bus_id, "nvlinks",
                                              gpu->sensor.nvlinks));
    }
    return list;
}

// Once every member has come or has left, each that came hears what all of them brought.
static void end_meeting_if_complete(Job *job)
{
    FOR_EACH_TASK (task, job)
        if (task->seat.taken && !task->seat.offer)
            return;
    AUTO_JSON message = json_pack("{ss}", "type", "met");
    json_t *values = json_ensure(message, "values", json_array);
    while (json_array_size(values) < job->team_size)
        json_array_append_new(values, json_null());
    FOR_EACH_TASK (task, job)
        if (task->seat.taken)
            json_array_set(values, task->seat.rank, task->seat.offer);
    AUTO_FREE char *text = json_print(message);
    FOR_EACH_TASK (task, job) {
        json_replace(&task->seat.offer, NULL);
        if (!task->seat.taken || !task->runner->link.child.open)
            continue;
        buffer_printf(&task->runner->link.child.channel.outgoing, "%s\n", text);
        child_flush(&task->runner->link.child);
    }
}

bool team_offer(Task *task, json_t *value)
{
    if (!task->seat.taken || task->seat.offer)
        return false;
    task->seat.offer = json_incref(value);
    end_meeting_if_complete(task->job);
    return true;
}

void team_leave(Task *task)
{
    if (!task->seat.taken)
        return;
    json_decref(task->seat.offer);
    task->seat = (Seat){0};
    end_meeting_if_complete(task->job);
}
