"""Missing evidence is never a pass, and one GPU's fault is never another's."""

import json
import os
import signal

from commands import WRONG_RESULT
from harness import BIN, checks_of, eventually
from mishaps import programs_with

HELD_MEMORY = {"name": "memory", "params": {"bytes": 1 << 20, "patterns": ["retention"], "hold_s": 1}}


def test_a_wrong_result_beside_a_drill_is_latched(daemon):
    daemon.emulation(fault=WRONG_RESULT)
    job = daemon.run(checks=["atomics", "typecast"], inject={"check": "typecast", "kind": "bit_flip"})
    (finding,) = daemon.device(0)["findings"]
    assert (finding["code"], finding["subject"], finding["job"]) == ("wrong_result", "atomics", job["id"])
    assert daemon.findings(1) == []


def test_a_gate_on_all_devices_fails_a_node_that_lacks_one(start_daemon):
    daemon = start_daemon(expected_gpus=2)
    verdicts = [daemon.run(suite="gate", devices=devices)["verdict"] for devices in ("all", [0, "ALL"], [0])]
    assert verdicts == ["fail", "fail", "pass"]
    assert [daemon.get(f"/v1/health?devices={name}").status for name in ("all", "0", "7")] == [503, 200, 404]


def test_health_answers_for_the_devices_that_are_named(daemon):
    daemon.emulation(1, fault=WRONG_RESULT)
    daemon.run()
    first, both = daemon.get("/v1/health?devices=0"), daemon.get("/v1/health?devices=1,0")
    assert (first["status"], [device["index"] for device in first["devices"]]) == ("healthy", [0])
    assert (both["status"], len(both["devices"])) == ("failed", 2)


def test_a_job_does_not_pass_without_the_closing_read_of_the_counters(start_daemon):
    daemon = start_daemon(hang_timeout_s=1)
    job_id = daemon.submit(checks=[HELD_MEMORY])
    eventually(lambda: "compared" in daemon.job(job_id)["results"][0].get("progress", {}))
    (sensor,) = daemon.children("sensor")
    os.kill(sensor, signal.SIGSTOP)
    job = daemon.job(job_id, wait=60)
    assert checks_of(job)["memory"]["status"] == "pass"
    assert job["verdict"] == "inconclusive" and "ECC counters could not be read" in job["summary"]


def test_a_rate_below_the_floor_that_cannot_be_timed_again_is_no_pass(start_daemon):
    daemon = start_daemon("[floors]\ngemm.fp64_ops_per_s = 1e15\n")
    job_id = daemon.submit(checks=["gemm", "burn"])
    eventually(lambda: daemon.job(job_id)["results"][0]["checks"])
    gemm = checks_of(daemon.post(f"/v1/jobs/{job_id}/cancel"))["gemm"]
    assert (gemm["status"], gemm["reason"]) == ("skipped", "cancelled") and "timed again" in gemm["message"]
    assert daemon.findings() == []


def test_a_burn_that_overheats_leaves_a_finding(daemon):
    daemon.emulation(readings={"temperature_celsius": 90, "slowdown_temperature_celsius": 89})
    assert daemon.run(suite="burn", duration_s=30, devices=[0])["verdict"] == "inconclusive"
    assert daemon.findings() == ["overheated"]


def test_no_retry_undoes_a_wrong_value_that_was_found_beside_a_crash(start_daemon, tmp_path):
    def report(kind, position, name, status, **more):
        result = {"name": name, "status": status, "compared": 1, "mismatches": int(status == "fail")}
        result |= {"duration_ms": 1, "metrics": {}, "evidence": []}
        return json.dumps({"type": kind, "task": 1, "check": position, "result": result, **more})

    # The first runner gives two answers to the periodic probe; its successors are real.
    script = f"""
        [ -e {tmp_path}/faked ] && exec {BIN}/gpuvet-runner "$@"
        touch {tmp_path}/faked
        echo '{{"type": "ready"}}' >&3
        read -r order <&3
        echo '{report("progress", 1, "matrix_copy", "fail")}' >&3
        echo '{report("result", 0, "typecast", "pass", crash="an illegal address")}' >&3
    """
    daemon = start_daemon(programs=programs_with(tmp_path, runner=script))
    (job,) = eventually(lambda: daemon.get("/v1/jobs?state=done")["jobs"])
    assert [check["status"] for check in job["results"][0]["checks"][:3]] == ["warn", "fail", "pass"]
