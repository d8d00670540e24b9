// The findings that stand against one GPU, or against the node, and the rules that raise and end them.
// No sockets, no clocks and no GPU: whoever calls says what time it is.
#pragma once

#include "daemon/health/expect.h"
#include "daemon/health/finding.h"
#include "daemon/health/xid.h"
#include "daemon/sensor/port.h"

typedef struct Moment {
    Micros now, wall;
} Moment;

typedef struct HealthListener {
    // `what` is "raised", "repeated" (it has become a repeat offender), "ended" or "cleared". Not called when a
    // finding merely recurs, unless it now takes more to end it. Afterwards health_save has something new.
    void (*changed)(void *owner, const char *what, const Finding *finding);
    void *owner;
} HealthListener;

// `saved` is what health_save returned, in this release or an earlier one, or NULL.
Health *health_new(const json_t *saved, const char *boot_id, HealthListener listener);
json_t *health_save(const Health *health);
void health_free(Health *health);
// The advice then names the GPU by this index. A negative one names none.
void health_set_index(Health *health, int index);

// What the rest of the daemon finds out; codes.c has the codes. `subject`, which may be NULL, tells findings of
// one code apart.
void health_raise(Health *health, Moment moment, const char *code, const char *subject, const char *job,
                  const char *format, ...) PRINTF_LIKE(6, 7);
void health_end(Health *health, const char *code, const char *subject);
// An operator's clear, of one code or with NULL of all. It ends their silences too. Returns how many findings
// it ended.
size_t health_clear(Health *health, const char *code);
// Fails the GPU until it is cleared.
void health_hold(Health *health, Moment moment, const char *reason);
// Until then, on the wall clock, warnings of this code do not count, whether they stand now or come later.
// `subject` may be NULL for any. Afterwards health_save has something new.
void health_silence(Health *health, const char *code, const char *subject, Micros until);
// Every code, ending with NULL.
const char *const *health_codes(void);

// What a sample is judged against.
typedef struct GpuContext {
    const char *model;
    const char *versions[VERSIONS]; // NULL for one that the driver does not give
    const Expectations *expected;
    const Sample *const *siblings; // the fresh readings of the node's other GPUs of this model
    size_t sibling_count;
    bool awaits_siblings; // one of them should have fresh readings, and has none
    bool under_load;      // a check is driving the link right now
} GpuContext;

// A sensor's readings (sensor/readings.h): raises and ends what follows from them and from their history.
void health_take_sample(Health *health, Moment moment, const Sample *sample, const GpuContext *context);
// CUDA started on the GPU, which is a `cuda_error` of 0, or failed to with that CUresult.
void health_take_cuda_start(Health *health, Moment moment, int cuda_error);
// Counts the Xid and raises what its class says. `drill`: a drill or a caller's kernel is to blame, so a
// worth-a-look Xid raises nothing unless it is about memory.
void health_take_xid(Health *health, Moment moment, const Xid *xid, XidClass xid_class, bool drill);
// For the report that xid_is_new turned down: the same, without counting. Only the kernel log's line says
// whether an NVLink Xid was fatal, what caused an Xid 45 or what Xid 154 asks for, and NVML's report may have
// come first.
void health_take_xid_again(Health *health, Moment moment, const Xid *xid, XidClass xid_class, bool drill);
// {"31": 2, ...} in this boot; codes above XID_MAX are "other".
const json_t *health_xid_counts(const Health *health);
// The kernel logged an error on the GPU's PCIe link. Old lines arrive all at once, so rates go by `logged_at`.
void health_take_pcie_error(Health *health, Moment moment, bool corrected, Micros logged_at);
// Ends the findings and the silences whose time is up.
void health_tick(Health *health, Moment moment);

typedef struct PortList {
    const Port *ports;
    size_t count;
    const json_t *ignored; // the patterns of those that were left out, or NULL
} PortList;

// For the node's health: all of its ports. Returns whether health_save has something new.
bool health_take_ports(Health *health, Moment moment, const PortList *list, const Expectations *expected);
typedef enum PortStatus { PORT_UNUSED, PORT_HEALTHY, PORT_DEGRADED } PortStatus;
PortStatus health_port_status(Health *health, const char *name);

// What came of a check that counts for health: no drill, and not a caller's kernel. `rate` names the rate of a
// slow or too_slow, and is otherwise NULL. The message gets the check's name in front.
void health_run_failed(Health *health, Moment moment, const CheckRun *run, const char *code, const char *rate,
                       const char *message);
void health_run_passed(Health *health, const CheckRun *run);
// This rate of the run was judged, and was good. NULL stands for the run's values.
void health_rate_passed(Health *health, const CheckRun *run, const char *rate);
// Every check of a whole, unshared gate passed.
void health_gate_passed(Health *health);
// Between these two the GPU may be reset. After each, health_save has something new.
void health_released(Health *health);
void health_resumed(Health *health);

Severity health_severity(const Health *health);
// The worst finding, or NULL. The others follow it by `next`.
const Finding *health_first(const Health *health);

// Judges the change of the error counters over one job. SEVERITY_NONE, or a severity and a sentence to free.
Severity health_compare_counters(const Sample *before, const Sample *after, double seconds, char **message);
