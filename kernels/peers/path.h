// The way that data takes between two GPUs, and whether it is safe to use.
#pragma once

#include "base/json.h"

typedef enum Via { VIA_PCIE, VIA_NVLINK, VIA_NVSWITCH, VIA_ITSELF } Via;
extern const char *const via_names[];

typedef struct Path {
    Via via;
    int nvlinks;        // that carry it
    double bytes_per_s; // what they allow one way; 0 when unknown
} Path;

// `a` and `b` are two members of a team, as in daemon/runner/protocol.h.
Path path_between(const json_t *a, const json_t *b);

// Why peer traffic over PCIe may be unsafe for this GPU, or NULL. With an IOMMU it can corrupt memory silently
// (CUDA Programming Guide), and with ACS on a switch it can hang (NCCL's troubleshooting guide). `devices` is
// PCI_DEVICES.
const char *path_pcie_hazard(const char *devices, const char *bus_id);
