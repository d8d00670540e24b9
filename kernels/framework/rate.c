#include "kernels/framework/rate.h"

#include <math.h>

// What starting and timing a piece of work may add to it. Without this, small sizes would all be slow.
#define OVERHEAD_S 50e-6
#define DELAY_IF_UNKNOWN_S 0.1
// Work this brief takes as long as the wait for its engine, unless it takes far longer than any such wait.
#define BRIEF_S 100e-6
#define LONGEST_WAIT_S 0.02

static double seconds_at_floor(Rate rate)
{
    return rate.work / (rate.ceiling * rate.floor_share) + OVERHEAD_S * MAX(rate.timings, 1);
}

static bool is_brief(Rate rate)
{
    return (rate.ceiling > 0 ? rate.work / rate.ceiling : rate.seconds) < BRIEF_S;
}

void rate_report(Run *run, const char *name, Rate rate)
{
    if (is_brief(rate) && rate.seconds < LONGEST_WAIT_S && !run->device->info.emulated) {
        report_metric(&run->report, name, rate.work / rate.seconds);
        json_object_del(json_object_get(run->report.fields, "rates"), name);
        return;
    }
    const double share = rate.ceiling > 0 ? rate.work / seconds_at_floor(rate) / rate.ceiling : 0;
    report_rate(&run->report, name, rate.work, rate.seconds, rate.ceiling, share);
    json_t *judged = json_object_get(json_object_get(run->report.fields, "rates"), name);
    if (rate.floor > 0 && !run->device->info.emulated)
        json_object_set_new(judged, "floor", json_measure(round(rate.floor)));
    if (rate.clock_share > 0)
        json_object_set_new(judged, "clock_share", json_measure(round(rate.clock_share * 1e3) / 1e3));
    if (rate.method)
        json_object_set_new(judged, "method", json_string(rate.method));
}

void rate_drill(Run *run, Rate rate)
{
    if (run->fault.speed > 0)
        return;
    fault_slow(run, rate.ceiling > 0 ? 2 * (is_brief(rate) ? LONGEST_WAIT_S : seconds_at_floor(rate))
                                     : DELAY_IF_UNKNOWN_S);
}
