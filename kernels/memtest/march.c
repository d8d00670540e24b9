#include "kernels/memtest/march.h"

// GDDR with ECC, the worst healthy case, gives about 70% of its pins' rate to mixed reads and writes.
#define FLOOR_SHARE 0.55
enum { CACHES_TO_EVICT = 4, MAX_STEPS = 6, STEP_BEFORE_FAULT = 1, REPLAY_SHIFT = 3 };

const char *const pattern_names[] = {"march", "solid", "checkerboard", "retention", NULL};

typedef struct Step {
    Access access;
    bool descending, held;
    // In the march that allocates the span, each region has this step straight after the one before. The GPU
    // then has enough to do while the driver allocates the next region, or frees the previous one.
    bool joined;
} Step;

// Each starts with a write and ends with its only plain read.
static const Step march_c_minus[MAX_STEPS] = {
    {ACCESS_WRITE},        {ACCESS_INVERT, .joined = true}, {ACCESS_INVERT, .joined = true},
    {ACCESS_INVERT, true}, {ACCESS_INVERT, true},           {ACCESS_READ, true, .joined = true}};
static const Step both_ways[MAX_STEPS] = {{ACCESS_WRITE}, {ACCESS_INVERT}, {ACCESS_INVERT}, {ACCESS_READ}};
static const Step held[MAX_STEPS] = {
    {ACCESS_WRITE}, {ACCESS_INVERT, .held = true}, {ACCESS_READ, .held = true}};

static const struct {
    const Step *steps;
    uint64_t hashed, even, odd;
} patterns[] = {
    [PATTERN_MARCH] = {march_c_minus, UINT64_MAX},
    [PATTERN_SOLID] = {both_ways},
    [PATTERN_CHECKERBOARD] = {both_ways, 0, 0x5555555555555555, 0xaaaaaaaaaaaaaaaa},
    [PATTERN_RETENTION] = {held, UINT64_MAX},
};

static uint64_t eviction_bytes(const Run *run)
{
    return roundup(CACHES_TO_EVICT * run->device->info.l2_bytes, MIB) + MIB;
}

bool march_passes_cache(const Run *run, const Span *span)
{
    return region_bytes(span->regions[span->count / 2]) >= 3 * eviction_bytes(run);
}

// Reading the middle of the span pushes out of L2 the end that was just written, and is itself pushed out
// before a sweep from either end gets there.
static void evict(March *march, Data data)
{
    const Run *run = march->sweeper->run;
    const Region middle = march->span.regions[march->span.count / 2];
    const uint64_t words = eviction_bytes(run) / WORD_BYTES;
    if (march_passes_cache(run, &march->span))
        sweep_queue(march->sweeper, (Sweep){ACCESS_READ},
                    (Region){middle.words + words, middle.first + words, middle.first + 2 * words}, data);
}

static void keep_findings(Findings *all, const Findings *found)
{
    for (uint64_t i = 0; i < found->wrong && all->wrong + i < SWEEP_SIGHTINGS; i++)
        all->sightings[all->wrong + i] = found->sightings[i];
    for (int bit = 0; bit < WORD_BITS; bit++)
        all->wrong_bits[bit] += found->wrong_bits[bit];
    all->wrong += MIN(found->wrong, INT64_MAX - all->wrong);
}

static int collect(March *march, unsigned step)
{
    Sweeper *sweeper = march->sweeper;
    TRY(sweep_wait(sweeper));
    keep_findings(&march->found, sweeper->found);
    if (!march->replay)
        return sweep_report(
            sweeper, json_pack("{ss sI}", "pattern", pattern_names[march->pattern], "sweep", (json_int_t)step),
            "in memory");
    sweeper->queued = 0;
    return run_checkpoint(sweeper->run);
}

static Rate sweep_rate(const Run *run, Access access, double bytes, double seconds)
{
    return (Rate){access == ACCESS_INVERT ? 2 * bytes : bytes, seconds, run->device->info.memory_bytes_per_s,
                  FLOOR_SHARE, .method = "quickest region"};
}

static Rate rate_at(const March *march, const double s_per_byte[ACCESSES])
{
    Rate rate = sweep_rate(march->sweeper->run, ACCESS_READ, 0, 0);
    const double bytes = (double)span_bytes(&march->span);
    for (const Step *step = march_c_minus; step < march_c_minus + MAX_STEPS; step++) {
        rate.work += sweep_rate(march->sweeper->run, step->access, bytes, 0).work;
        rate.seconds += bytes * s_per_byte[step->access];
        rate.timings++;
    }
    return rate;
}

Rate march_rate(const March *march)
{
    return rate_at(march, march->best_s_per_byte);
}

double march_whole_bytes_per_s(const March *march)
{
    const Rate rate = rate_at(march, march->best_whole_s_per_byte);
    return rate.work / rate.seconds;
}

// A word whose address differs in one high bit, as if that address line were stuck.
static uint64_t alias_of(uint64_t word, uint64_t count)
{
    uint64_t bit = (uint64_t)1 << (WORD_BITS - 1);
    while ((word ^ bit) >= count)
        bit >>= 1;
    return word ^ bit;
}

// Memory holds `data`, and held its complement before, which the next sweep writes again. A lost write leaves
// the word's old value; an alias takes the next sweep's write to its other address.
static void plant(March *march, Region region, Data data)
{
    Run *run = march->sweeper->run;
    const uint64_t first = march->span.regions[0].first, count = span_bytes(&march->span) / WORD_BYTES;
    const uint64_t word = first + fault_place(run, count);
    if ((!fault_in_data(run) && run->fault.kind != FAULT_ALIAS) || word < region.first || word >= region.end)
        return;
    const uint64_t source = run->fault.kind == FAULT_ALIAS ? first + alias_of(word - first, count) : word;
    fault_plant(run, region.words + (word - region.first), WORD_BYTES, ~data_word(data, source));
    report_planted(&run->report, sweep_place(json_object(), word));
}

// What a step writes first or expects to read. Every step between the first and the last inverts.
static Data data_of_step(const March *march, unsigned index)
{
    const Data data = {draw(march->seed, march->pattern), patterns[march->pattern].hashed,
                       patterns[march->pattern].even, patterns[march->pattern].odd};
    return index > 0 && index % 2 == 0 ? data_inverted(data) : data;
}

static void queue_step(March *march, unsigned index, Region region)
{
    Run *run = march->sweeper->run;
    const Step step = patterns[march->pattern].steps[index];
    const Sweep sweep = {step.access, step.descending, index + (march->replay ? REPLAY_SHIFT : 0)};
    run_mark(run, 0);
    sweep_queue(march->sweeper, sweep, region, data_of_step(march, index));
    rate_drill(run, sweep_rate(run, step.access, (double)region_bytes(region), 0));
    run_mark(run, 1);
}

static void keep_quickest(double *best_s_per_byte, double seconds, uint64_t bytes)
{
    if (*best_s_per_byte == 0 || seconds / (double)bytes < *best_s_per_byte)
        *best_s_per_byte = seconds / (double)bytes;
}

// Adds the time that the step took in this region to `step_s`.
static int finish_step(March *march, unsigned index, Region region, double *step_s)
{
    TRY(collect(march, index));
    const double seconds = run_seconds_between(march->sweeper->run, 0, 1);
    keep_quickest(&march->best_s_per_byte[patterns[march->pattern].steps[index].access], seconds,
                  region_bytes(region));
    *step_s += seconds;
    if (index == STEP_BEFORE_FAULT && march->plant)
        plant(march, region, data_of_step(march, index + 1));
    return 0;
}

// Takes each region in turn through the steps from `first` to `last`, which have one direction. A step over a
// region takes a few milliseconds and is waited for, so that a stop frees the memory soon.
static int sweep_span(March *march, unsigned first, unsigned last)
{
    Run *run = march->sweeper->run;
    Span *span = &march->span;
    const Step *steps = patterns[march->pattern].steps;
    const bool descending = steps[first].descending, frees = march->last && steps[last].access == ACCESS_READ;
    if (steps[first].held || (first > 0 && descending != steps[first - 1].descending))
        evict(march, data_of_step(march, first));
    if (steps[first].held)
        TRY(run_pause(run, march->hold_s));
    double step_s[MAX_STEPS] = {0};
    for (size_t done = 0; done < span->count; done++) {
        const size_t place = descending ? span->count - 1 - done : done;
        for (unsigned index = first; index <= last; index++) {
            queue_step(march, index, span->regions[place]);
            if (first == 0 && index == last)
                span_take(run, span, place + 1);
            if (frees && index == first && done > 0 && march->found.wrong == 0)
                span_give_back(run, span, descending ? place + 1 : place - 1);
            TRY(finish_step(march, index, span->regions[place], &step_s[index]));
        }
    }
    for (unsigned index = first; index <= last; index++)
        keep_quickest(&march->best_whole_s_per_byte[steps[index].access], step_s[index], span_bytes(span));
    return 0;
}

int march_run(March *march)
{
    const Step *steps = patterns[march->pattern].steps;
    const bool allocates = !march->span.regions[march->span.count - 1].words;
    march->found = (Findings){0};
    span_take(march->sweeper->run, &march->span, 0);
    for (unsigned first = 0, last = 0; first == 0 || steps[first - 1].access != ACCESS_READ; first = ++last) {
        while (allocates && last + 1 < MAX_STEPS && steps[last + 1].joined)
            last++;
        TRY(sweep_span(march, first, last));
    }
    return 0;
}

const char *march_blame(const Findings *first, const Findings *replay)
{
    if (replay->wrong == 0)
        return "nothing";
    bool one_sm = true, one_word = true, word_again = false;
    for (uint64_t i = 0; i < MIN(first->wrong, SWEEP_SIGHTINGS); i++) {
        for (uint64_t j = 0; j < MIN(replay->wrong, SWEEP_SIGHTINGS); j++) {
            one_sm &= first->sightings[i].sm == replay->sightings[j].sm;
            one_word &= first->sightings[i].word == replay->sightings[j].word;
            word_again |= first->sightings[i].word == replay->sightings[j].word;
        }
    }
    if (one_sm && !one_word)
        return "sm";
    return word_again ? "address" : "unclear";
}
