#include "kernels/memtest/sweep.h"

#include <inttypes.h>

#include "kernels/memtest/sweep.cu"

// With a copy, since the kernel that the driver would use for a fill need not fit beside arithmetic checks.
static void clear_findings(Sweeper *sweeper)
{
    device_copy(sweeper->run->device, sweeper->on_device, sweeper->none, sizeof(Findings));
    sweeper->counted = 0;
}

Sweeper sweeper_open(Run *run)
{
    Sweeper sweeper = {.run = run};
    sweeper.on_device = run_allocate(run, MEMORY_DEVICE, sizeof(Findings));
    sweeper.found = run_allocate(run, MEMORY_HOST, sizeof(Findings));
    sweeper.none = run_allocate(run, MEMORY_HOST, sizeof(Findings));
    if (sweeper.none)
        *sweeper.none = (Findings){0};
    clear_findings(&sweeper);
    // A kernel's first launch loads it, which must not count in anyone's timing.
    for (Access access = 0; access < ACCESSES; access++)
        sweep_queue(&sweeper, (Sweep){access, .shift = 1}, (Region){0}, (Data){0});
    return sweeper;
}

void sweep_queue(Sweeper *sweeper, Sweep sweep, Region region, Data data)
{
    static const Kernel *const kernels[] = {&sweep_write, &sweep_invert, &sweep_read};
    const SweepArgs args = {(Pair *)region.words, region.first / 2, region.end / 2,  data,
                            sweeper->on_device,   sweep.shift,      sweep.descending};
    const uint64_t blocks = divide_up(args.end - args.first, PAIRS_PER_BLOCK);
    device_launch(sweeper->run->device, kernels[sweep.access],
                  shape_of((uint32_t)blocks + sweep.shift, SWEEP_BLOCK), &args);
    if (sweep.access != ACCESS_WRITE)
        sweeper->queued += region.end - region.first;
}

// While the driver scrubs freed memory, a copy to the device waits 2 ms for its turn. So the device's count of
// compared words runs on, and the findings are cleared only after a wrong word.
int sweep_wait(Sweeper *sweeper)
{
    Findings *found = sweeper->found;
    TRY(run_ready(sweeper->run));
    *found = (Findings){0}; // or a lost copy would count the last sweep's words again
    device_copy(sweeper->run->device, found, sweeper->on_device, sizeof(Findings));
    TRY(run_wait_done(sweeper->run, RUN_EVERYTHING));
    found->compared -= MIN(found->compared, sweeper->counted);
    sweeper->counted += found->compared;
    if (found->wrong == 0)
        return 0;
    clear_findings(sweeper);
    return run_wait_done(sweeper->run, RUN_EVERYTHING);
}

json_t *sweep_place(json_t *place, uint64_t word)
{
    json_object_set_new(place, "address", json_hex(word * WORD_BYTES, 10));
    return place;
}

json_t *sighting_evidence(json_t *place, const Sighting *sighting)
{
    json_object_update_new(place, json_pack("{sI so so}", "sm", (json_int_t)sighting->sm, "expected",
                                            json_hex(sighting->expected, 16), "actual",
                                            json_hex(sighting->actual, 16)));
    return place;
}

json_t *sweep_evidence(json_t *place, const Sighting *sighting)
{
    json_t *evidence =
        sighting_evidence(sweep_place(place ? json_copy(place) : json_object(), sighting->word), sighting);
    json_object_set_new(evidence, "second_read", json_hex(sighting->second_read, 16));
    return evidence;
}

int sweep_report(Sweeper *sweeper, json_t *place, const char *where)
{
    AUTO_JSON shared = place;
    Report *report = &sweeper->run->report;
    const Findings *found = sweeper->found;
    report->expected += sweeper->queued;
    report->compared += found->compared;
    sweeper->queued = 0;
    for (uint64_t i = 0; i < MIN(found->wrong, SWEEP_SIGHTINGS); i++)
        report_evidence(report, sweep_evidence(shared, &found->sightings[i]));
    report_wrong(report, found->wrong, "%" PRIu64 " wrong %s %s, %s address 0x%" PRIx64, found->wrong,
                 found->wrong == 1 ? "word" : "words", where, found->wrong == 1 ? "at" : "among them",
                 found->sightings[0].word * WORD_BYTES);
    return run_checkpoint(sweeper->run);
}

void sweep_plant(Run *run, Region region, uint64_t word, json_t *place)
{
    fault_plant(run, region.words + (word - region.first), WORD_BYTES, POISON_64);
    report_planted(&run->report, sweep_place(place, word));
}
