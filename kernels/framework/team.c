#include "kernels/framework/team.h"

#include "kernels/framework/run.h"

const char *team_uuid(const Run *run, size_t rank)
{
    return json_get_text(json_array_get(run->team.members, rank), "uuid");
}

int team_index(const Run *run, size_t rank)
{
    return (int)json_get_integer(json_array_get(run->team.members, rank), "index");
}

int team_meet(Run *run, json_t *mine, json_t **all)
{
    AUTO_JSON offer = mine;
    *all = run_ready(run) == 0 ? run->meet(run, offer) : NULL;
    if (run_checkpoint(run) < 0)
        json_replace(all, NULL);
    return run_ready(run);
}

int team_meet_all(Run *run, json_t *mine, json_t **all)
{
    AUTO_JSON values = NULL;
    TRY(team_meet(run, mine, &values));
    JSON_EACH (value, values)
        if (json_is_null(value))
            return run_skip(run, SKIP_EARLIER_FAILURE, "GPU %d dropped out", team_index(run, value_at));
    if (all)
        *all = json_incref(values);
    return 0;
}

void *team_share(Run *run, uint64_t bytes, SharedHandle *handle)
{
    run_claim_memory(run, MEMORY_DEVICE, bytes);
    return run->team.shared[run->team.rank] = device_share(run->device, bytes, handle);
}

void *team_open(Run *run, size_t rank, const SharedHandle *handle, Error *why_not)
{
    return run->team.shared[rank] = device_open_shared(run->device, handle, why_not);
}

static bool anyone_is_left(const json_t *values)
{
    JSON_EACH (value, values)
        if (!json_is_null(value))
            return true;
    return false;
}

// A member that brings null to a meeting looks to the others like one that has left.
void team_close(Run *run)
{
    Team *team = &run->team;
    // After a fault the process ends, and the driver keeps its memory for those who have it open.
    if (!team->shared[team->rank] || run->device->status == -EFAULT)
        return;
    for (size_t rank = 0; rank < team->size; rank++)
        if (rank != team->rank && team->shared[rank])
            device_close_shared(run->device, team->shared[rank], false);
    for (bool waiting = true; waiting;) {
        AUTO_JSON values = run->meet(run, json_null());
        waiting = anyone_is_left(values);
    }
    device_close_shared(run->device, team->shared[team->rank], true);
}
