// What the daemon and a runner say to each other. `gpuvet-runner cuda|emulated UUID` opens that device.
//
// From the runner, first:
//   ready
//   unavailable  reason ("busy" or "unavailable"), cuda_error (the driver's number, or 0), message; then it
//                exits
// From the daemon:
//   run          task, seed, share, tenant, serial, interface, checks: [{name, params, inject?}]. A second
//   `run`
//                is a guest: it runs between the first's phases. A check with `team` comes alone, with this
//                runner's rank and with team: [{uuid, index, pci_bus_id, nvlinks?}], by rank. `nvlinks` is as
//                in sensor/protocol.h.
//   stop         task
//   met          values: the answer to `meet`, as team_meet describes it
// From the runner. `check` is a position in `checks`. Checks finish in order, except that two with different
// lanes run at once, unless the order says `serial`, `share` or `tenant`.
//   progress     task, check, fraction, result; every PROGRESS_EVERY while the GPU gets on, and at once
//                when it first sees a wrong value. With `grace_s`, the driver is about to do something so slow
//                that the runner may be silent for that much longer than usual.
//   meet         task, value
//   result       task, check, result. If the GPU faulted, it adds `crash`, the driver's words, and the runner
//                exits.
// and then:
//   done         task; the memory is free. It follows a stop too, and checks without a result did not start.
#pragma once

#include "base/clock.h"

#define RUNNER_PROGRAM "gpuvet-runner"
#define PROGRESS_EVERY (100 * MILLISECOND)
