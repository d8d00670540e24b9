#include "daemon/node/tenants.h"

// More than any idle context of ours holds.
#define UNEXPLAINED_MEMORY GIB

Ours tenants_merge_ours(Ours asked, Ours answered)
{
    return (Ours){{asked.pids[0], asked.pids[1], answered.pids[0], answered.pids[1]},
                  MAX(asked.contexts, answered.contexts),
                  MAX(asked.unsettled, answered.unsettled),
                  asked.allocating || answered.allocating,
                  asked.has_visitors || answered.has_visitors};
}

// An entry of the sensor's list. A member that it lacks is 0 or NULL.
typedef struct Process {
    json_int_t pid;
    const char *name;
    double memory_bytes;
    int idle;
} Process;

static bool is_ours(const Ours *ours, int64_t pid)
{
    for (size_t i = 0; i < MAX_OWN_PROCESSES; i++)
        if (pid != 0 && pid == ours->pids[i])
            return true;
    return false;
}

// Some drivers list a process on every GPU whose memory it has opened, with 0 MiB.
char *tenants_find(const json_t *processes, const Sample *sample, Ours ours, bool had_tenant)
{
    unsigned recognised = 0, others = 0;
    double listed_bytes = 0;
    Process other = {0};
    JSON_EACH (entry, processes) {
        Process process = {0};
        json_unpack(entry, "{s?I s?F s?b s?s}", "pid", &process.pid, "memory_bytes", &process.memory_bytes,
                    "idle", &process.idle, "name", &process.name);
        listed_bytes += process.memory_bytes;
        if (is_ours(&ours, process.pid))
            recognised++;
        else if (!process.idle && !(ours.has_visitors && process.memory_bytes < (double)MIB))
            others++, other = process;
    }
    // In a container our own process is listed under another pid. So for each of ours that we do not find, one
    // stranger is taken to be ours. One that is starting or ending may not be listed at all, and is counted in
    // whichever way leaves the last answer unchanged.
    const unsigned listed = ours.contexts + (had_tenant ? 0 : ours.unsettled);
    const unsigned disguised = listed - MIN(recognised, listed);
    if (others > disguised && disguised > 0)
        return xstrdup("another process");
    if (others > disguised)
        return xasprintf("%s (pid %lld)", other.name ? other.name : "another process", other.pid);
    // The list can also leave out the processes of other containers. Their memory gives them away.
    const double unexplained =
        sample->memory_used_bytes.value - sample->memory_page_cache_bytes.value - listed_bytes;
    if (!ours.allocating && unexplained > (double)UNEXPLAINED_MEMORY)
        return xasprintf("an unlisted process (%.0f MiB)", unexplained / (double)MIB);
    return NULL;
}
