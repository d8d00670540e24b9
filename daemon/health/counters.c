// How fast an error counter may grow: between samples, and over a job.
#include <math.h>

#include "daemon/health/conditions.h"

// How long a counter must keep below its rate for the finding to end.
#define CALM (5 * MINUTE)

// What PCIe's bit error rate of 1e-12 allows in a minute: 8, 16 and 31 for generations 3, 4 and 5 at x16.
static double replays_allowed(const Sample *sample)
{
    const double generation = sample->pcie_max_generation.value, width = sample->pcie_max_width.value;
    return ceil(0.48 * exp2((generation > 0 ? fmax(generation, 3) : 5) - 3) * (width > 0 ? width : 16));
}

// Counts in windows of a minute. A counter's first reading is its whole history, and only starts a window; so
// does one that a reset has set back.
static Outcome outruns(Look *look, double per_minute)
{
    Watch *watch = look->watch;
    const double count = look->value;
    if (!watch->samples || count < watch->base)
        *watch =
            (Watch){.samples = 1, .since = look->moment.now, .base = count, .calm_since = look->moment.now};
    const double growth = count - watch->base, minutes = (double)(look->moment.now - watch->since) / MINUTE;
    if (minutes >= 1) {
        watch->since = look->moment.now;
        watch->base = count;
    }
    if (growth <= per_minute * fmax(minutes, 1))
        return look->moment.now - watch->calm_since >= CALM ? OVER : UNDECIDED;
    watch->calm_since = look->moment.now;
    buffer_printf(&look->detail, "%.0f within %.0f s", growth, 60 * fmax(minutes, 1));
    return HOLDS;
}

Outcome grows(Look *look)
{
    return outruns(look, look->rule->limit);
}

Outcome replays_grow(Look *look)
{
    return outruns(look, replays_allowed(look->sample));
}

Severity health_compare_counters(const Sample *before, const Sample *after, double seconds, char **message)
{
    const double nvlink_errors_allowed = 100 * fmax(seconds / 60, 1);
    // Worst first, and only what the sensor's "counters" sample reads afresh. A corrected error is a fault that
    // no comparison can see, so a job is allowed no more of them than chance explains: one an hour.
    const struct {
        size_t reading;
        const char *noun;
        double allowed;
        Severity severity;
    } counters[] = {
        {READING_INDEX(ecc_uncorrected_errors), "uncorrectable ECC error", 0, SEVERITY_FAIL},
        {READING_INDEX(ecc_corrected_errors), "corrected ECC error", seconds / 3600, SEVERITY_WARN},
        {READING_INDEX(pcie_replays), "PCIe replay", replays_allowed(after) * fmax(seconds / 60, 1),
         SEVERITY_WARN},
        // The rest are fresh only around a job that sends data between GPUs. Their limits are the rules' own.
        {READING_INDEX(nvlink_recoveries), "NVLink recovery event", 0, SEVERITY_WARN},
        {READING_INDEX(nvlink_recovery_events), "NVLink recovery event", 0, SEVERITY_WARN},
        {READING_INDEX(nvlink_integrity_errors), "NVLink integrity error", 0, SEVERITY_WARN},
        {READING_INDEX(nvlink_replays), "NVLink replay", 0, SEVERITY_WARN},
        {READING_INDEX(nvlink_crc_errors), "NVLink CRC error", nvlink_errors_allowed, SEVERITY_WARN},
        {READING_INDEX(nvlink_packet_errors), "NVLink packet error", nvlink_errors_allowed, SEVERITY_WARN},
        {READING_INDEX(nvlink_receive_errors), "NVLink receive error", nvlink_errors_allowed, SEVERITY_WARN},
    };
    *message = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(counters); i++) {
        const Value start = before->values[counters[i].reading];
        const double growth = after->values[counters[i].reading].value - start.value;
        if (!start.known || growth <= counters[i].allowed)
            continue;
        *message = xasprintf("%.0f %s%s during the job", growth, counters[i].noun, growth == 1 ? "" : "s");
        return counters[i].severity;
    }
    return SEVERITY_NONE;
}
