"""Drives the stand-in for libnvidia-ml (tests/nvml), so that the real sensor can be tested without a GPU.

    nvml = StandIn(tmp_path, gpus=2)  # start the program under test with nvml.env in its environment
    nvml.update(0, row_remap_failed=True, power_milliwatts=None, temperature_celsius=error(UNKNOWN))
    nvml.update(1, all=HANG)          # or all=error(GPU_IS_LOST); all=None ends either
    nvml.xid(0, 31)
    nvml.driver(error(VERSION_MISMATCH))

The sensor takes each reading at its own pace, up to an hour. After an Xid it takes them all again.
"""

import json
import os
from pathlib import Path

import pytest

from harness import BIN

LIBRARY_FOLDER = BIN.parent / "nvml-standin"
MIB = 1 << 20
SEES_EVERY_PROCESS = os.readlink("/proc/self/ns/pid") == "pid:[4026531836]"

# nvmlReturn_t
NOT_SUPPORTED = 3
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
GPU_IS_LOST = 15
RESET_REQUIRED = 16
VERSION_MISMATCH = 18
UNKNOWN = 999

# In place of a value: this, error(...), or None for "not supported".
HANG = {"hang": True}


def error(code):
    return {"error": code}


def healthy_h100(index):
    """Every key that the stand-in reads, in the driver's units, as an idle H100 in a VM has them."""
    return {
        "all": None,
        "attach": True,
        "uuid": f"GPU-5c1f00aa-0000-4000-8000-{index:012x}",
        "name": "NVIDIA H100 80GB HBM3",
        "pci_bus_id": f"0f00:{0x3B + index:02x}:00.0",  # in a domain that the host is unlikely to have
        "minor": index,
        "serial": f"16500000000{index:02}",
        "vbios": "96.00.99.00.01",
        "temperature_celsius": 31,
        "memory_temperature_celsius": 38,
        "slowdown_temperature_celsius": 89,
        "power_milliwatts": 71_250,
        "power_limit_milliwatts": 700_000,
        "power_default_limit_milliwatts": 700_000,
        "energy_millijoules": 9_000_000_500,
        "sm_megahertz": 345,
        "sm_max_megahertz": 1980,
        "memory_megahertz": 2600,
        "memory_max_megahertz": 2619,
        "throttle_bits": 1,
        "power_capped_nanoseconds": 2_000_000_000,
        "thermal_capped_nanoseconds": 0,
        "utilization_percent": 0,
        "memory_utilization_percent": 0,
        "memory_total_bytes": 81559 * MIB,
        "memory_reserved_bytes": 480 * MIB,
        "memory_used_bytes": 0,
        "numa_node": None,
        "compute_mode": 0,  # 2 prohibited, 3 exclusive process
        "mig_enabled": False,
        "ecc_enabled": True,
        "ecc_enabled_after_reset": True,
        "ecc_corrected_errors": 0,
        "ecc_uncorrected_errors": 0,
        "ecc_lifetime_corrected_errors": 0,
        "ecc_lifetime_uncorrected_errors": 0,
        "remapped_rows_corrected": 0,
        "remapped_rows_uncorrected": 0,
        "row_remap_pending": False,
        "row_remap_failed": False,
        "retired_pages_corrected": None,
        "retired_pages_uncorrected": None,
        "page_retirement_pending": None,
        "sram_parity_errors": 0,
        "sram_secded_errors": 0,
        "sram_threshold_exceeded": False,
        "channel_repair_pending": None,
        "tpc_repair_pending": None,
        "pcie_generation": 5,
        "pcie_width": 16,
        "pcie_max_generation": 5,
        "pcie_max_width": 16,
        "pcie_replays": 0,
        "pcie_corrected_errors": 0,
        "pcie_nonfatal_errors": 0,
        "pcie_fatal_errors": 0,
        "cpu_links": None,
        "link_count": None,
        "nvlinks": None,  # [True, False, ...]: whether each is up
        "nvlink_ends": None,  # the PCI address of the GPU that each leads to, unless they lead to a switch
        "link_megabytes_per_s": None,
        "each_link_crc_errors": None,
        "each_link_replays": None,
        "each_link_recoveries": None,
        "each_link_packet_errors": None,
        "each_link_receive_errors": None,
        "each_link_integrity_errors": None,
        "each_link_recovery_events": None,
        "all_links_crc_errors": None,
        "all_links_replays": None,
        "all_links_recoveries": None,
        "fabric_state": 0,  # 1 not started, 2 in progress, 3 completed
        "fabric_status": 0,
        "fabric_health_mask": None,
        "inforom_valid": True,
        "recovery_action": 0,  # 1 reset, 2 reboot, 3 drain P2P, 4 drain and reset, 5 recover IMEX domain
        "processes": [],  # [{pid, name?, memory_bytes?}]
        "graphics_processes": [],
        "mps_processes": [],  # the clients of an MPS server
        "instances": [],  # in MIG mode; see machines.py
        "event_types": 0x8,  # Xids
        "xids": [],
    }


class StandIn:
    """Skips the test where the stand-in is not built. `old_driver`: without the functions that 525 lacks."""

    def __init__(self, folder, gpus=1, old_driver=False):
        library = LIBRARY_FOLDER / "525" if old_driver else LIBRARY_FOLDER
        if not (library / "libnvidia-ml.so.1").exists():
            pytest.skip("the NVML stand-in is built only with the CUDA toolkit's headers")
        self.path = Path(folder) / "nvml.json"
        self.versions = {"driver": "580.65.06", "cuda_version": 13000}
        self.gpus = [healthy_h100(index) for index in range(gpus)]
        search = [str(library), os.environ.get("LD_LIBRARY_PATH")]
        self.env = {"NVML_STANDIN": str(self.path), "LD_LIBRARY_PATH": ":".join(filter(None, search))}
        self.driver(None)

    def update(self, gpu, **values):
        unknown = values.keys() - self.gpus[gpu].keys()
        assert not unknown, f"the stand-in has no {unknown}"
        self.gpus[gpu].update(values)
        self._write()

    def xid(self, gpu, *codes):
        """Delivers the events to a sensor that is running."""
        self.update(gpu, xids=[*self.gpus[gpu]["xids"], *codes])

    def remove(self, gpu):
        """The driver no longer lists this GPU. Those after it move up, also for sensors that are running."""
        del self.gpus[gpu]
        self._write()

    def driver(self, answer):
        """What every call gives from now on: an error, HANG, or None to work again."""
        self._answer = answer
        self._write()

    def _write(self):
        draft = self.path.with_suffix(".new")
        draft.write_text(json.dumps({"all": self._answer, "gpus": self.gpus} | self.versions))
        draft.replace(self.path)
