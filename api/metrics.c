#include "api/metrics.h"

#include <ctype.h>
#include <stdlib.h>

#include "api/exposition.h"
#include "api/port_metrics.h"
#include "daemon/node/status.h"
#include "daemon/sensor/readings.h"

typedef struct Scrape {
    Exposition out;
    Daemon *daemon;
    char *labels[MAX_GPUS], *dcgm_labels[MAX_GPUS];
} Scrape;

static void gauge(Scrape *scrape, const char *name, const char *help)
{
    exposition_family(&scrape->out, name, "gauge", help);
}

static void counter(Scrape *scrape, const char *name, const char *help)
{
    exposition_family(&scrape->out, name, "counter", help);
}

static void put(Scrape *scrape, const Gpu *gpu, const char *const *labels, double value)
{
    exposition_sample(&scrape->out, "", gpu ? scrape->labels[gpu->index] : NULL, labels, value);
}

static void put_each_state(Scrape *scrape, const Gpu *gpu, const char *label, const char *const *names,
                           int current)
{
    for (int i = 0; names[i]; i++)
        put(scrape, gpu, LABELS(label, names[i]), i == current);
}

// Several findings can share a code; their subjects tell them apart.
static void put_findings(Scrape *scrape, const Gpu *gpu, const Health *health)
{
    for (const Finding *finding = health_first(health); finding; finding = finding->next)
        put(scrape, gpu,
            LABELS("code", finding->code, "subject", finding->subject, "severity",
                   severity_names[finding->severity], "action", finding->action),
            1);
}

// Leaves out a check that has not run.
static void put_check(Scrape *scrape, const Gpu *gpu, size_t check, double value)
{
    if (gpu->record.last_runs[check].at)
        put(scrape, gpu, LABELS("check", check_table[check]->name), value);
}

static double seconds_in_steps(Micros time, Micros step)
{
    return micros_to_seconds(time - time % step);
}

static void write_gpus(Scrape *scrape, const Node *node)
{
    gauge(scrape, "gpuvet_gpu_info", "The GPU's identity.");
    FOR_EACH_GPU (gpu, node)
        put(scrape, gpu,
            LABELS("name", gpu->identity.name, "pci_bus_id", gpu->identity.pci_bus_id, "driver",
                   gpu->identity.driver, "vbios", gpu->identity.vbios),
            1);
    gauge(scrape, "gpuvet_gpu_status", "1 for the GPU's present health status.");
    FOR_EACH_GPU (gpu, node)
        put_each_state(scrape, gpu, "status", status_names, (int)gpu_status(gpu, &(const char *){NULL}));
    gauge(scrape, "gpuvet_gpu_state", "1 for what the GPU is doing.");
    FOR_EACH_GPU (gpu, node)
        put_each_state(scrape, gpu, "state", gpu_state_names, (int)gpu_state(gpu));
    gauge(scrape, "gpuvet_gpu_finding", "1 for each active finding of the GPU.");
    FOR_EACH_GPU (gpu, node)
        put_findings(scrape, gpu, gpu->health);
    gauge(scrape, "gpuvet_gpu_tenant", "Whether another process is on the GPU.");
    FOR_EACH_GPU (gpu, node)
        if (sensor_fresh_readings(gpu))
            put(scrape, gpu, NULL, gpu_has_tenant(gpu));
    counter(scrape, "gpuvet_xids_total", "Xids in this boot.");
    FOR_EACH_GPU (gpu, node)
        JSON_EACH_MEMBER (code, count, health_xid_counts(gpu->health))
            put(scrape, gpu, LABELS("xid", code), json_number_value(count));
}

static void write_records(Scrape *scrape, const Node *node)
{
    gauge(scrape, "gpuvet_gpu_verified_timestamp_seconds",
          "When a whole gate or deep last found nothing wrong, or 0.");
    FOR_EACH_GPU (gpu, node)
        put(scrape, gpu, NULL, seconds_in_steps(gpu->record.verified_at, SECOND));
    counter(scrape, "gpuvet_patrol_seconds_total", "Time for which the patrol has run.");
    FOR_EACH_GPU (gpu, node)
        put(scrape, gpu, NULL, gpu->record.patrol.seconds);
    counter(scrape, "gpuvet_patrol_values_total", "Values that the patrol has found right.");
    FOR_EACH_GPU (gpu, node)
        put(scrape, gpu, NULL, gpu->record.patrol.values);
    gauge(scrape, "gpuvet_check_passed", "0 when the check's last run failed, else 1.");
    FOR_EACH_GPU (gpu, node)
        for (size_t i = 0; check_table[i]; i++)
            put_check(scrape, gpu, i, !gpu->record.last_runs[i].failed);
    gauge(scrape, "gpuvet_check_age_seconds", "Time since the check last ran.");
    FOR_EACH_GPU (gpu, node)
        for (size_t i = 0; check_table[i]; i++)
            put_check(scrape, gpu, i, seconds_in_steps(clock_now() - gpu->record.last_runs[i].at, MILLISECOND));
    gauge(scrape, "gpuvet_check_duration_seconds", "How long the check's last run took.");
    FOR_EACH_GPU (gpu, node)
        for (size_t i = 0; check_table[i]; i++)
            put_check(scrape, gpu, i, gpu->record.last_runs[i].seconds);
    // Only rates that are judged: the others are not steady enough to compare across a fleet.
    gauge(scrape, "gpuvet_check_rate", "The check's last judged rate, in the unit that the rate label names.");
    FOR_EACH_GPU (gpu, node)
        for (size_t i = 0; check_table[i]; i++)
            JSON_EACH_MEMBER (name, rate, gpu->record.last_runs[i].rates)
                put(scrape, gpu, LABELS("check", check_table[i]->name, "rate", name), json_number_value(rate));
}

static void write_targets(Scrape *scrape, Jobs *jobs)
{
    gauge(scrape, "gpuvet_queue_depth", "Jobs waiting for the GPU.");
    FOR_EACH_GPU (gpu, jobs->node) {
        size_t count = 0;
        const Claim *claim;
        TAILQ_FOREACH (claim, &jobs_target(jobs, gpu)->queue.waiting, link)
            count++;
        put(scrape, gpu, NULL, (double)count);
    }
    counter(scrape, "gpuvet_child_restarts_total", "Times that the GPU's runner or sensor was started again.");
    FOR_EACH_GPU (gpu, jobs->node) {
        const Child *runner = &jobs_target(jobs, gpu)->runners[RUNNER_RESIDENT].link.child;
        put(scrape, gpu, LABELS("process", "runner"), MAX(runner->starts, 1) - 1);
        put(scrape, gpu, LABELS("process", "sensor"), MAX(gpu->sensor.child.starts, 1) - 1);
    }
}

static Value value_of(const Gpu *gpu, const Reading *reading)
{
    const Sample *sample = sensor_fresh_readings(gpu);
    return sample ? sample->values[reading - readings] : (Value){0};
}

static bool is_in_state(const Reading *reading, Value value, unsigned state)
{
    return reading->type == READING_SET ? (uint64_t)value.value >> state & 1 : value.value == state;
}

static void write_reading(Scrape *scrape, const Reading *reading)
{
    const bool counts = reading->type == READING_COUNTER;
    AUTO_FREE char *name = xasprintf("gpuvet_%s%s", reading->name, counts ? "_total" : "");
    exposition_family(&scrape->out, name, counts ? "counter" : "gauge", reading->help);
    FOR_EACH_GPU (gpu, &scrape->daemon->node) {
        const Value value = value_of(gpu, reading);
        if (value.known && !reading->states)
            put(scrape, gpu, NULL, value.value);
        for (unsigned i = 0; value.known && reading->states && reading->states[i]; i++)
            put(scrape, gpu, LABELS("state", reading->states[i]), is_in_state(reading, value, i));
    }
    if (!reading->dcgm_name || !scrape->daemon->settings->dcgm_metrics)
        return;
    exposition_family(&scrape->out, reading->dcgm_name, counts ? "counter" : "gauge", reading->help);
    FOR_EACH_GPU (gpu, &scrape->daemon->node) {
        const Value value = value_of(gpu, reading);
        if (value.known)
            exposition_sample(&scrape->out, "", scrape->dcgm_labels[gpu->index], NULL,
                              value.value * reading->dcgm_scale);
    }
}

static void write_jobs(Scrape *scrape)
{
    static const char *const origins[COUNTED_ORIGINS] = {"request", "drill", "periodic", "patrol"};
    Exposition *out = &scrape->out;
    const JobCounts *counts = scrape->daemon->jobs.counts;
    uint64_t totals[COUNTED_ORIGINS] = {0};
    counter(scrape, "gpuvet_jobs_total", "Jobs that have ended.");
    for (size_t origin = 0; origin < COUNTED_ORIGINS; origin++) {
        for (size_t verdict = 0; verdict_names[verdict]; verdict++) {
            put(scrape, NULL, LABELS("origin", origins[origin], "verdict", verdict_names[verdict]),
                (double)counts[origin].by_verdict[verdict]);
            totals[origin] += counts[origin].by_verdict[verdict];
        }
    }
    exposition_family(out, "gpuvet_job_duration_seconds", "histogram", "From a job's start to its end.");
    for (size_t origin = 0; origin < COUNTED_ORIGINS; origin++) {
        AUTO_FREE char *labels = exposition_labels(LABELS("origin", origins[origin]));
        for (size_t i = 0; i < DURATION_BUCKETS; i++) {
            AUTO_FREE char *bound = xasprintf("%g", duration_bucket_bounds[i]);
            exposition_sample(out, "_bucket", labels, LABELS("le", bound),
                              (double)counts[origin].by_duration[i]);
        }
        exposition_sample(out, "_bucket", labels, LABELS("le", "+Inf"), (double)totals[origin]);
        exposition_sample(out, "_sum", labels, NULL, counts[origin].seconds);
        exposition_sample(out, "_count", labels, NULL, (double)totals[origin]);
    }
}

static void write_node(Scrape *scrape)
{
    const Daemon *daemon = scrape->daemon;
    GpuChoice all;
    node_choose_gpus(&daemon->node, NULL, &all, NULL);
    gauge(scrape, "gpuvet_build_info", "The daemon's version.");
    put(scrape, NULL, LABELS("version", GPUVET_VERSION), 1);
    gauge(scrape, "gpuvet_node_status", "1 for the node's present health status.");
    put_each_state(scrape, NULL, "status", status_names,
                   (int)node_status(&daemon->node, &all, &(const char *){NULL}));
    gauge(scrape, "gpuvet_node_finding", "1 for each finding that is the node's own.");
    put_findings(scrape, NULL, daemon->node.health);
    gauge(scrape, "gpuvet_store_writable", "0 while the store cannot be written.");
    put(scrape, NULL, NULL, !store_trouble(daemon->store));
}

static void label_gpu(Scrape *scrape, const Gpu *gpu)
{
    AUTO_FREE char *index = xasprintf("%d", gpu->index);
    AUTO_FREE char *device = xasprintf("nvidia%d", MAX(gpu->identity.minor, 0));
    scrape->labels[gpu->index] = exposition_labels(
        LABELS("gpu", index, "uuid", gpu->identity.uuid, "kind", gpu->emulated ? "emulated" : "gpu"));
    AUTO_JSON host = json_text(scrape->daemon->node.name);
    // dcgm-exporter has the address as NVML writes it, and is renaming Hostname to hostname.
    const char *own = gpu->identity.pci_bus_id;
    AUTO_FREE char *address = xasprintf("%.*s%s", 8 - (int)MIN(strcspn(own, ":"), 8), "00000000", own);
    for (char *at = address; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    scrape->dcgm_labels[gpu->index] = exposition_labels(
        LABELS("gpu", index, "UUID", gpu->identity.uuid, "pci_bus_id", address, "device", device, "modelName",
               gpu->identity.name, "Hostname", json_string_value(host), "hostname", json_string_value(host),
               "DCGM_FI_DRIVER_VERSION", gpu->identity.driver));
}

char *metrics_text(Daemon *daemon)
{
    Scrape scrape = {.daemon = daemon};
    FOR_EACH_GPU (gpu, &daemon->node)
        label_gpu(&scrape, gpu);
    write_node(&scrape);
    port_metrics_write(&scrape.out, &daemon->node.ports);
    write_jobs(&scrape);
    write_gpus(&scrape, &daemon->node);
    write_records(&scrape, &daemon->node);
    write_targets(&scrape, &daemon->jobs);
    for (const Reading *reading = readings; reading->name; reading++)
        write_reading(&scrape, reading);
    for (size_t i = 0; i < MAX_GPUS; i++) {
        free(scrape.labels[i]);
        free(scrape.dcgm_labels[i]);
    }
    return buffer_take(&scrape.out.text);
}
