"""What only a real GPU can show: real tenants, real Xids, device files, and the caller's own kernels."""

import contextlib
import json
import os
from pathlib import Path

import pytest

import tenant
from harness import REPOSITORY, checks_of, eventually, is_located
from tools import output_of, require

pytestmark = pytest.mark.gpu
needs_torch = pytest.mark.skipif(not tenant.AVAILABLE, reason="needs PyTorch")
MIB = 2**20


@pytest.fixture
def gpus(start_daemon):
    """With the machine's own kernel log, and the GPUs that are on its bus."""
    return start_daemon(
        emulate=0, kernel_log="/dev/kmsg", expected_gpus="auto", sample_interval_s=0.1, tenant_wait_s=0.2
    )


def device_files(pids):
    found = []
    for pid in pids:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                found.append(os.readlink(link))
    return [path for path in found if path.startswith("/dev/nvidia")]


def own_memory(daemon):
    runners = daemon.children("runner")
    return sum(p["memory_bytes"] for p in daemon.device()["processes"] if p["pid"] in runners)


def test_release_closes_every_device_file_and_resume_brings_the_gpu_back(gpus):
    assert device_files(gpus.children())
    assert device_files([gpus.process.pid]) == []
    assert gpus.post("/v1/devices/all/release").status == 200
    assert device_files([gpus.process.pid, *gpus.children()]) == []
    gpus.post("/v1/devices/all/resume")
    assert gpus.run()["verdict"] == "pass"
    eventually(lambda: gpus.health()["status"] == "healthy")


@needs_torch
def test_a_tenant_is_probed_beside_and_never_crowded(gpus):
    burn = gpus.submit(suite="burn", duration_s=100, devices=[0])
    eventually(lambda: gpus.job(burn)["results"][0].get("progress", {}).get("compared"))
    with tenant.running() as process:
        assert "gave way" in gpus.job(burn, wait=10)["summary"]
        assert gpus.run(devices=[0])["verdict"] == "pass"
        for name in gpus.get("/v1/checks")["suites"]["probe"]:
            assert is_located(
                checks_of(gpus.run(devices=[0], inject={"check": name, "kind": "bit_flip"}))[name]
            )
        job = gpus.run(checks=[{"name": "vector_add", "params": {"elements": 2**31}}], devices=[0])
        assert (job["verdict"], checks_of(job)["vector_add"]["reason"]) == ("inconclusive", "busy")
        assert checks_of(job)["vector_add"]["duration_ms"] == 0
        assert 0 < own_memory(gpus) < 1024 * MIB
        shared = gpus.run(suite="gate", share=True, devices=[0])
        assert shared["verdict"] == "pass", shared["summary"]
        assert process.poll() is None
    assert gpus.health()["status"] == "healthy"


@needs_torch
def test_another_processs_illegal_address_is_one_xid_31_and_no_finding(gpus):
    # What this boot logged before has been counted once a job has come and gone.
    gpus.run()
    before = gpus.device()["xids"].get("31", 0)
    assert "illegal memory access" in tenant.crash()
    eventually(lambda: gpus.device()["xids"].get("31", 0) > before)
    assert gpus.run()["verdict"] == "pass"
    assert (gpus.device()["xids"]["31"], gpus.health()["status"]) == (before + 1, "healthy")


def compile_ptx(source, folder):
    output_of("nvcc", "-ptx", "-o", folder / "kernel.ptx", source)
    return (folder / "kernel.ptx").read_text()


def test_a_callers_kernel_is_judged_and_never_changes_health(gpus, tmp_path):
    example = REPOSITORY / "docs" / "examples" / "saxpy"
    spec = json.loads((example / "spec.json").read_text())
    del spec["ptx_file"]
    spec["ptx"] = compile_ptx(example / "saxpy.cu", tmp_path)

    def run(**changes):
        return gpus.run(checks=[{"name": "kernel", "params": spec | changes}], devices=[0])

    runners = gpus.children("runner")
    assert run()["verdict"] == "pass"
    *inputs, output = spec["args"]
    assert run(args=[*inputs, output | {"expect": [12.5, 25, 37, 30, 51.25, 2560]}])["verdict"] == "fail"
    assert run(ptx=spec["ptx"].replace("ret;", "no_such_instruction;"))["verdict"] == "inconclusive"
    faulty = run(
        ptx=spec["ptx"].replace(
            "ret;", "{ .reg .u64 nowhere; mov.u64 nowhere, 8; st.global.u64 [nowhere], nowhere; } ret;"
        )
    )
    assert (faulty["verdict"], "illegal memory access" in faulty["summary"]) == ("inconclusive", True)
    assert (gpus.run()["verdict"], gpus.health()["status"]) == ("pass", "healthy")
    assert gpus.children("runner") == runners


def test_p2p_sends_from_a_gpu_to_itself(gpus):
    job = gpus.run(checks=[{"name": "p2p", "params": {"loopback": 1}}], devices=[0])
    assert job["verdict"] == "pass", job["summary"]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_finds_nothing(start_daemon, tool):
    prefix = [
        require("compute-sanitizer"),
        "--tool",
        tool,
        "--target-processes",
        "all",
        "--print-level",
        "info",
    ]
    daemon = start_daemon(emulate=0, prefix=prefix, hang_timeout_s=100, driver_timeout_s=100)
    # At these sizes each buffer of more than a megabyte is its own allocation, whose bounds memcheck knows.
    large = [
        {"name": "typecast", "params": {"elements": 400_009}},
        {"name": "matrix_copy", "params": {"rows": 1031, "columns": 1033}},
        {"name": "atomics", "params": {"grid_x": 263, "grid_y": 1, "block_x": 17, "block_y": 15}},
        {"name": "vector_add", "params": {"elements": 1_100_009}},
        {"name": "nested_vectors", "params": {"vectors": 101, "boxes": 4001, "uneven": True}},
        {"name": "p2p", "params": {"loopback": 1, "bytes": 5_000_009}},
    ]
    folding = ("math", "tensor", "attention", "norm", "routing", "optimizer", "instructions")
    per_sm = [{"name": f"sm_{name}", "params": {"operations": 10**4}} for name in folding]
    for job in (daemon.run(), daemon.run(checks=large + per_sm, share=True)):
        assert job["verdict"] == "pass", job["summary"]
    clean = daemon.log
    if tool == "memcheck":  # it does see into the runner
        daemon.run(checks=["atomics"], inject={"check": "atomics", "kind": "crash", "once": True})
        eventually(lambda: "Invalid __global__" in daemon.log)
    daemon.stop()
    daemon.process = None  # the sanitizer's own threads take SIGTERM, so its exit status says nothing
    assert [line for line in clean.splitlines() if line.startswith("=====")] == ["========= COMPUTE-SANITIZER"]
    assert tool == "memcheck" or "0 hazards displayed (0 errors, 0 warnings)" in daemon.log
