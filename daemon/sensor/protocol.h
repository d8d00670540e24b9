// What the daemon and a sensor say to each other. The daemon asks, and gives each question a deadline.
//
// `gpuvet-sensor list SECONDS` says one of these and exits:
//   devices      devices: one entry for each GPU that the driver counts, as nvidia-smi numbers them. It is an
//                identity, or why there is none: "slow" (no answer in SECONDS), "denied" or "broken".
//   unavailable  message
// An identity has uuid, name, pci_bus_id (0000:3b:00.0, lower case) and perhaps minor, serial, vbios, driver.
//
// `gpuvet-sensor nvml|emulated UUID PCI_BUS_ID` watches one GPU. From the sensor, first:
//   ready        xid_events: whether NVML's Xid events can be read
//   unavailable  as above; it may also come later, in place of an answer. Then it exits.
// From the daemon:
//   sample       scope, id, and for an emulated device `condition`: {tenant, readings}, which it then reports
//                "due"       whatever is due at its own pace; the first one reads everything that is quick
//                "tenants"   processes, memory in use, compute and MIG mode: nearly free, for polling
//                "counters"  "tenants", ECC errors and PCIe replays, before and after an intrusive job
//                "links"     "counters" and the NVLinks' counters, for a job that sends data between GPUs
//                "load"      "tenants", power, temperatures, clocks, throttle reasons and the PCIe link
//                What is not supported is asked for again by "due", every five minutes.
//                After an Xid the next "due" reads everything that is quick again. With `timed: true` the
//                answer has `costs`: the microseconds that each reading taken for it cost.
// From the sensor:
//   readings     scope, id, readings: the latest value of every reading in readings.h, whatever the scope, and
//                processes: [{pid, name?, memory_bytes?, idle?}], absent when the list cannot be read. `idle`
//                marks a display or MPS server that has no work. In MIG mode also instances: [{uuid, name}],
//                each with its processes, memory_total_bytes and memory_used_bytes if those can be read.
//                For "links" also nvlinks: {link_bytes_per_s, ends}, or {} when none is up. `ends` counts the
//                links by where they lead: "switch", or a GPU's pci_bus_id.
//   xid          xid; at any time
//
// `gpuvet-sensor ports FOLDER` watches the InfiniBand and RoCE ports. From the daemon:
//   sample       ignore?: patterns for the ports that are not to be read
// From the sensor, `unavailable` as above, or:
//   ports        ports: [{name (mlx5_0:1), pci_bus_id, model, link_layer, state, physical_state,
//                rate_bits_per_s?, counters: those of port.c that it has}]. A text that cannot be read is
//                "unknown".
#pragma once

#define SENSOR_PROGRAM "gpuvet-sensor"
