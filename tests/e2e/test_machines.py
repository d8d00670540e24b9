"""The daemon, its sensor and its runner on other machines than ours, through the stand-ins.

tests/cuda/standin.h says what they really do. These tests show how gpuvet sizes and judges its work there. They
cannot show that a kernel runs on such a chip.
"""

import json
import re

import pytest

from harness import REPOSITORY, checks_of, eventually
from machines import GIB, H100, MACHINES, nvcc
from nvml_standin import MIB, SEES_EVERY_PROCESS
from tools import output_of

GATE = [check["name"] for check in json.loads((REPOSITORY / "kernels/suites.json").read_text())["gate"]]
GATE.remove("p2p")  # test_links.py has that
# The gate's checks, in sizes that a CPU can do. Memory has its full size.
SIZES = {"gemm": {"rows": 32, "columns": 32, "depth": 256}, "pcie": {"bytes": 8 * MIB}}
SMALL_GATE = [{"name": name, "params": SIZES.get(name, {})} for name in GATE]
MPS_SERVER = {"pid": 800, "name": "nvidia-cuda-mps-server", "memory_bytes": 30 * MIB}


def built_with_cuda():
    return int(re.search(r"release (\d+)", output_of(nvcc(), "--version"))[1])


def status_of(checks):
    return {name: check.get("reason", check["status"]) for name, check in checks.items()}


@pytest.mark.parametrize("name", MACHINES)
def test_a_healthy_machine_has_no_finding(boot, name):
    if name == "GH200" and not SEES_EVERY_PROCESS:
        pytest.skip("without the host's PIDs, page cache cannot be told from a tenant")
    machine = dict(MACHINES[name])
    if "cuda_version" in machine:  # as if this build were for that driver
        machine["cuda_version"] = max(machine["cuda_version"], 1000 * built_with_cuda())
    _, daemon = boot(machine)
    job = daemon.run(checks=SMALL_GATE)
    # The stand-in accepts a per-SM launch that fits the chip, and answers that it has no code for it.
    expected = {check: "not_installed" if check.startswith("sm_") else "pass" for check in GATE}
    if name == "GB10":
        expected["pcie"] = "unsupported"
    for index in range(len(job["results"])):
        assert status_of(checks_of(job, index)) == expected, job["results"][index]["summary"]
    assert (daemon.health()["status"], daemon.get("/v1/events")["events"]) == ("healthy", [])


def test_the_pcie_floor_follows_a_narrow_uplink_and_not_one_that_cannot_be_real(boot):
    fleet, daemon = boot({"cards": [H100]})
    pcie = checks_of(daemon.run(checks=["pcie"]))["pcie"]
    assert (pcie["status"], pcie["metrics"]["uplink_generation"], pcie["metrics"]["uplink_width"]) == (
        "pass",
        4,
        8,
    )
    assert pcie["rates"]["to_host_bytes_per_s"]["floor"] == pytest.approx(4.7e9, rel=0.02)

    fleet.gpus[0]["links"] = [(1, 1), (5, 16)]
    fleet.wire()
    job = daemon.run(checks=["pcie"])
    assert "ran at 14.2 GB/s; this GPU should reach at least 18.2 GB/s" in job["summary"]
    assert daemon.findings() == ["slow"]

    daemon.configure("[warning floors]\npcie.to_host_bytes_per_s = 1e10\npcie.to_device_bytes_per_s = 0\n")
    daemon.reload()
    assert (daemon.run(checks=["pcie"])["verdict"], daemon.findings()) == ("pass", [])


@pytest.mark.parametrize(("name", "rate"), [("L4", 150e9), ("B300", 3.5e12)])
def test_memory_at_half_speed_is_slow(boot, name, rate):
    card = MACHINES[name]["cards"][0]
    _, daemon = boot({"cards": [card | {"cuda": card["cuda"] | {"memory_bytes_per_s": rate}}]})
    memory = checks_of(daemon.run(checks=["memory"]))["memory"]
    assert (memory["status"], daemon.findings()) == ("warn", ["slow"])
    assert memory["metrics"]["bytes_tested"] > 0.98 * card["cuda"]["memory_bytes"]


@pytest.mark.skipif(not SEES_EVERY_PROCESS, reason="needs the host's PIDs")
def test_on_grace_the_page_cache_is_no_tenant_and_is_named_as_untested(boot):
    fleet, daemon = boot(MACHINES["GH200"], tenant_wait_s=0)
    checks = checks_of(daemon.run(checks=["memory", {"name": "pcie", "params": {"bytes": 64 * MIB}}]))
    assert status_of(checks) == {"memory": "pass", "pcie": "pass"}
    assert 60 * GIB < checks["memory"]["metrics"]["bytes_tested"] < 62 * GIB
    assert "page cache" in json.dumps(checks["memory"])
    assert checks["pcie"]["rates"]["to_host_bytes_per_s"]["ceiling"] == 450e9
    assert daemon.device()["readings"]["memory_page_cache_bytes"] == 32 * GIB
    fleet.update(0, memory_used_bytes=94 * GIB + 512 * MIB)
    full = checks_of(daemon.restart().run(checks=["memory"]))["memory"]
    assert (full["status"], full["metrics"]["bytes_tested"] >> 30) == ("pass", 1)
    fleet.update(0, processes=[{"pid": 700, "name": "python3", "memory_bytes": GIB}])
    assert "python3" in daemon.run(checks=["memory"])["summary"]


def test_an_integrated_gpu_leaves_the_host_half_of_its_memory(boot):
    _, daemon = boot(MACHINES["GB10"])
    memory = checks_of(daemon.run(checks=["memory"]))["memory"]
    assert memory["status"] == "pass"
    assert 0.49 < memory["metrics"]["bytes_tested"] / memory["metrics"]["bytes_total"] < 0.5


def test_a_display_or_mps_server_is_a_tenant_only_while_it_has_work(boot):
    fleet, daemon = boot(MACHINES["L4"], tenant_wait_s=0)
    desktop = {"pid": 901, "name": "gnome-shell", "memory_bytes": 300 * MIB}
    for change, verdict in [
        ({"processes": [MPS_SERVER]}, "pass"),
        ({"mps_processes": [{"pid": 801}]}, "inconclusive"),
        ({"mps_processes": None}, "inconclusive"),
        ({"processes": [MPS_SERVER | {"name": "python3"}], "mps_processes": []}, "inconclusive"),
        ({"processes": [], "graphics_processes": [desktop]}, "inconclusive"),
    ]:
        fleet.update(0, **change)
        assert daemon.run(checks=["memory"])["verdict"] == verdict, change


def test_a_driver_that_is_too_old_for_the_build_is_named_with_the_remedy(boot):
    major = built_with_cuda()
    _, daemon = boot(MACHINES["driver 535"] | {"cuda_version": 1000 * (major - 1) + 20})
    job = daemon.run(suite="gate")
    assert (job["verdict"], daemon.findings()) == ("inconclusive", [])
    assert f"built with CUDA {major}, and the driver is for CUDA {major - 1}.2; install a" in job["summary"]
    eventually(lambda: daemon.health()["reason"] in job["summary"])
