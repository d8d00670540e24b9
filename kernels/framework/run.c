#include "kernels/framework/run.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/device/kernel.h"

#define PAUSE_STEP (10 * MILLISECOND)
// A new context takes about 20 MiB before NVML lists its process, and the rest only at its end. By then the
// daemon has stopped us.
#define HEADROOM (128 * MIB)
enum { SMALL_CARDS_HEADROOM_PART = 128, LONG_ALLOCATION_S = 2 };
// Where the GPU's memory is a NUMA node, the system keeps some of it free, and its page cache may fill the
// rest. The driver does not count that as free, but an allocation can take from it.
enum { SYSTEMS_HEADROOM_PART = 64 };
#define FROM_PAGE_CACHE (2 * GIB)

// By Memory. Where the GPU's memory is a NUMA node the system may zero it first, and pinning is slow in some
// virtual machines.
static const double slowest_allocation_bytes_per_s[] = {4e9, 1e8};

uint64_t run_integer(const Run *run, const char *param)
{
    return (uint64_t)json_get_integer(run->params, param);
}

double run_number(const Run *run, const char *param)
{
    return json_get_number(run->params, param);
}

unsigned run_set(const Run *run, const char *param)
{
    const Param *declared = run->check->params;
    while (!streq(declared->name, param))
        declared++;
    unsigned mask = 0;
    JSON_EACH (name, json_object_get(run->params, param))
        mask |= 1U << name_index(declared->choices, json_string_value(name));
    return mask;
}

uint64_t run_memory_budget(Run *run)
{
    uint64_t available = device_free_bytes(run->device), taken = 0;
    for (size_t i = 0; i < run->allocation_count; i++)
        taken += run->allocations[i].device_bytes;
    // Taking all of an integrated GPU's memory would freeze the host.
    if (run->share || run->device->info.coupling == COUPLING_INTEGRATED)
        return available > taken ? (available - taken) / 2 : 0;
    const uint64_t total = run->device->info.memory_bytes;
    if (run->device->info.coupling == COUPLING_C2C)
        return MAX(available - MIN(available, total / SYSTEMS_HEADROOM_PART), FROM_PAGE_CACHE);
    return available - MIN(available, MIN(HEADROOM, total / SMALL_CARDS_HEADROOM_PART));
}

// Nothing can be heard from a check while the driver allocates, so the daemon is told of a long one beforehand.
void run_claim_memory(Run *run, Memory where, uint64_t bytes)
{
    if (where == MEMORY_DEVICE && bytes > run_memory_budget(run))
        device_fail(run->device, -ENOMEM, "%s",
                    run->share ? "a shared job takes at most half of the free memory"
                               : "the check needs more than is free, less the headroom for a tenant");
    const double seconds = (double)bytes / slowest_allocation_bytes_per_s[where];
    run->grace_s = seconds > LONG_ALLOCATION_S ? seconds : 0;
    if (run->intrusive)
        run_checkpoint(run);
    run->grace_s = 0;
}

static void *allocate_afresh(Run *run, Memory where, uint64_t bytes)
{
    run_claim_memory(run, where, bytes);
    void *memory = device_allocate(run->device, where, bytes);
    if (!memory)
        return NULL;
    run->allocations = xrealloc(run->allocations, (run->allocation_count + 1) * sizeof *run->allocations);
    run->allocations[run->allocation_count++] = (Allocation){where, memory, where == MEMORY_DEVICE ? bytes : 0};
    return memory;
}

void *run_allocate(Run *run, Memory where, uint64_t bytes)
{
    if (run_ready(run) < 0)
        return NULL;
    // A throwaway runner gains nothing by keeping memory.
    uint32_t *words = run->check->isolated ? NULL : rig_lend(run->rig, run->intrusive, where, bytes);
    if (!words)
        words = allocate_afresh(run, where, bytes);
    const uint64_t count = words && where == MEMORY_HOST ? bytes / sizeof *words : 0;
    for (uint64_t i = 0, step = divide_up(count, RUN_POISONED_WORDS); i < count; i += step)
        words[i] = POISON;
    return words;
}

// What the rig lent stays until the end.
void run_free(Run *run, void *memory)
{
    for (size_t i = 0; i < run->allocation_count; i++) {
        if (run->allocations[i].memory != memory)
            continue;
        device_free(run->device, run->allocations[i].where, memory);
        run->allocations[i] = run->allocations[--run->allocation_count];
        return;
    }
}

int run_ready(const Run *run)
{
    return run->device->status;
}

static unsigned device_mark_of(const Run *run, unsigned mark)
{
    return run->first_mark + mark;
}

int run_wait_done(Run *run, int mark)
{
    return device_wait(run->device, mark < 0 ? DEVICE_EVERYTHING : (int)device_mark_of(run, (unsigned)mark));
}

// A stop sticks as the device's errors do, so that whatever the check still queues does nothing.
int run_checkpoint(Run *run)
{
    if (run_ready(run) == 0 && run->checkpoint(run) < 0)
        device_fail(run->device, -ECANCELED, "stopped");
    return run_ready(run);
}

int run_wait(Run *run)
{
    run_wait_done(run, RUN_EVERYTHING);
    return run_checkpoint(run);
}

int run_wait_mark(Run *run, unsigned mark)
{
    run_wait_done(run, (int)mark);
    return run_checkpoint(run);
}

int run_pause(Run *run, double seconds)
{
    const Micros until = clock_now() + micros_from_seconds(seconds);
    for (Micros left; run_wait(run) == 0 && (left = until - clock_now()) > 0;)
        usleep((useconds_t)MIN(left, PAUSE_STEP));
    return run_ready(run);
}

void run_mark(Run *run, unsigned mark)
{
    device_mark(run->device, device_mark_of(run, mark));
}

double run_seconds_between(Run *run, unsigned first, unsigned second)
{
    return device_seconds_between(run->device, device_mark_of(run, first), device_mark_of(run, second));
}

double run_elapsed(const Run *run)
{
    return micros_to_seconds((run->ended ? run->ended : clock_now()) - run->started);
}

bool run_another_round(Run *run)
{
    const double duration = run_number(run, "duration_s"), elapsed = run_elapsed(run);
    if (run->report.mismatches > 0 || elapsed >= duration)
        return false;
    run->progress = elapsed / duration;
    run->seed = draw(run->seed, UINT32_MAX);
    return true;
}

int run_skip(Run *run, SkipReason reason, const char *format, ...)
{
    AUTO_FREE char *message = FORMATTED(format);
    report_skip(&run->report, reason, message);
    return -ECANCELED;
}

static void run_begin(Run *run)
{
    run->device = run->rig->device;
    run->started = clock_now();
    run->intrusive = check_is_intrusive(run->check, run->params);
    report_begin(&run->report, run->device->info.emulated);
    device_annotate(run->device, run->check->name);
    fault_begin(run);
}

static void explain_error(Run *run, int status)
{
    const char *cause = run->device->error.text;
    switch (run->device->status) {
    case 0:
    case -ECANCELED:
        if (status < 0 || run_ready(run) < 0)
            run_skip(run, SKIP_CANCELLED, "stopped before its end");
        break;
    case -EFAULT:
        report_crash(&run->report, cause);
        break;
    case -ENOMEM:
        run_skip(run, SKIP_BUSY, "not enough free memory: %s", cause);
        break;
    case -ENOTSUP:
        run_skip(run, SKIP_UNSUPPORTED, "%s", cause);
        break;
    case -ENOPKG:
        run_skip(run, SKIP_NOT_INSTALLED, "%s", cause);
        break;
    default:
        run_skip(run, SKIP_UNAVAILABLE, "%s", cause);
    }
}

static void run_end(Run *run, int status)
{
    Device *device = run->device;
    explain_error(run, status);
    // Work may still be queued on what is about to be freed or lent again.
    device_recover(device);
    if (device_wait(device, DEVICE_EVERYTHING) == -EFAULT)
        report_crash(&run->report, device->error.text);
    team_close(run);
    for (size_t i = 0; i < run->allocation_count; i++)
        device_free(device, run->allocations[i].where, run->allocations[i].memory);
    rig_take_back(run->rig, run->intrusive); // those that were started with it have all that they need
    device->drop_launches = false;
    device_recover(device);
    device_annotate(device, NULL);
    report_end(&run->report);
    run->ended = clock_now();
}

void run_start(Run *run)
{
    run_begin(run);
    run->status = run->check->run(run);
    // Work that an error kept from being queued must not be compared, whoever has recovered from it by then.
    if (run->check->conclude && run_ready(run) < 0)
        explain_error(run, run->status = run_ready(run));
    run->set_aside_at = clock_now();
}

void run_finish(Run *run)
{
    run->started += clock_now() - run->set_aside_at;
    if (run->check->conclude && run->status == 0)
        run->status = run->check->conclude(run);
    run_end(run, run->status);
}

json_t *run_result(const Run *run)
{
    return report_result(&run->report, run->check->name, run_elapsed(run));
}

void run_dispose(Run *run)
{
    report_dispose(&run->report);
    free(run->allocations);
    free(run->outputs);
}
