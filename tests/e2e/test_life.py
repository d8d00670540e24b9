"""After a GPU has gone wrong: the hunt, holds and silences, the history, and the return to service."""

import json
import os
import pwd
import time

import pytest

from commands import WRONG_RESULT, flowed, latch_failure
from harness import checks_of, eventually

SM_FAULT = {"check": "sm_math", "kind": "bit_flip"}


def log_xids(daemon, code, count=1, gpu=0):
    line = f"NVRM: Xid (PCI:eeee:{gpu:02}:00): {code}, pid=77, name=secret_model, channel 8\n"
    before = daemon.device(gpu)["xids"].get(str(code), 0)
    daemon.kernel_log.write_text(line * count)
    eventually(lambda: daemon.device(gpu)["xids"].get(str(code)) == before + count)


def said(daemon, *arguments, code=0):
    done = daemon.client(*arguments)
    assert done.returncode == code, done
    assert all(len(line) <= 80 and line.isprintable() for line in done.stdout.splitlines()), done.stdout
    return flowed(done.stdout + done.stderr)


def as_tenant(daemon, method, path, body=None):
    return daemon.over_tcp(method, path, body, (daemon.state / "preflight-token").read_text().strip())


def test_the_return_to_service(start_daemon):
    daemon = start_daemon()
    daemon.emulation(0, fault=WRONG_RESULT)
    failed = daemon.run(checks=[{"name": "atomics", "params": {"grid_x": 7}}], seed="42")
    assert daemon.run(suite="gate", clear_on_pass=True)["verdict"] == "fail"
    daemon.emulation(0)
    daemon.restart()
    assert (daemon.findings(), daemon.device()["verified_at"]) == (["wrong_result"], None)

    proof = daemon.submit(suite="gate", clear_on_pass=True, priority="low", duration_s=0.01)
    eventually(lambda: daemon.job(proof)["state"] != "queued")
    prolog = daemon.submit(checks=["sm_math"], priority="high")
    assert daemon.findings() == ["wrong_result"] or daemon.job(proof)["state"] == "done"
    job = daemon.job(proof, wait=100)
    assert (job["state"], job["verdict"], daemon.findings()) == ("done", "pass", [])
    assert daemon.job(prolog, wait=100)["started_at"] >= job["finished_at"]
    assert failed["plan"][0] | {"seed": "42"} in job["plan"]
    assert failed["results"][0]["checks"][0]["compared"] == job["results"][0]["checks"][-1]["compared"]
    assert daemon.device()["verified_at"] >= job["started_at"]
    event = daemon.get("/v1/events")["events"][0]
    assert (event["type"], event["by"], event["reason"]) == (
        "cleared",
        f"uid {os.getuid()}",
        f"job {proof} passed",
    )


def test_a_replay_has_the_data_of_the_run_that_failed(daemon):
    daemon.emulation(1, fault=SM_FAULT)
    failed = daemon.run(checks=["atomics", {"name": "sm_math", "params": {"operations": 20000}}], devices=[1])
    again = json.loads(daemon.client("run", "--replay", failed["id"][:8], "--json").stdout)
    assert (again["plan"], again["seed"], len(again["results"])) == (failed["plan"], failed["seed"], 1)
    within = daemon.run(checks=["sm_math", failed["plan"][1] | {"seed": failed["seed"]}], devices=[1])
    other, same = (check["evidence"] for check in within["results"][0]["checks"])
    assert checks_of(again)["sm_math"]["evidence"] == checks_of(failed)["sm_math"]["evidence"] == same != other


def test_what_a_pass_never_clears(start_daemon):
    daemon = start_daemon(tenant_wait_s=0)
    latch_failure(daemon, 0)
    for job in [{"suite": "probe"}, {"checks": ["atomics"]}, {"share": True}, {"inject": WRONG_RESULT}]:
        body = {"clear_on_pass": True} | ({} if "checks" in job else {"suite": "gate"}) | job
        assert "clear_on_pass needs" in daemon.post("/v1/jobs", body)["detail"], job
    for more in [{"clear_on_pass": True}, {"duration_s": 5}]:
        body = {"suite": "gate", "devices": [daemon.device()["uuid"]]} | more
        assert as_tenant(daemon, "POST", "/v1/jobs", body).status == 403
    daemon.emulation(0, tenant=True)
    assert "--share" not in said(daemon, "run", "gate", "--clear-on-pass", code=1)
    assert daemon.findings() == ["wrong_result"]

    daemon.emulation(0, readings={"row_remap_failed": True})
    said(daemon, "hold", "--devices", "0", "--reason", "a rattle")
    log_xids(daemon, 94, 30)
    log_xids(daemon, 48)
    said(daemon, "run", "gate", "--clear-on-pass", code=1)
    assert daemon.findings() == ["held", "row_remap_failed", "xid_reset", "xid_warning"]
    assert daemon.device()["verified_at"] is None


def test_a_failure_on_several_gpus_at_once_needs_as_many(daemon):
    daemon.emulation(1, fault={"check": "burn", "kind": "bit_flip"})
    daemon.run(checks=[{"name": "burn", "params": {"duration_s": 0.1, "formats": ["fp32"]}}])
    assert "`gpuvet run deep --clear-on-pass`" in daemon.device(1)["findings"][0]["ends"]
    assert "ran on 2 GPUs at once" in said(daemon, "run", "deep", "--clear-on-pass", "--devices", "1", code=2)


def test_a_hold_and_the_history_of_who_did_what(daemon):
    for incomplete in [["clear"], ["hold", "--devices", "0"], ["hold", "--reason", "x"], ["silence"]]:
        said(daemon, *incomplete, code=2)
    assert daemon.post("/v1/devices/0/hold", {"reason": " "}).status == 422
    said(daemon, "hold", "--devices", "1", "--reason", "NaNs for\x1b alice")
    daemon.restart()
    assert "held an operator has taken the GPU out of service NaNs for? alice" in said(daemon, "status", code=1)
    hint = "No check of this job failed on GPU 1, but the GPU has an active failure"
    assert hint in said(daemon, "run") and hint in said(daemon, "run", "gate", "--devices", "1", code=1)
    assert [gpu["failed_jobs"] for gpu in json.loads(daemon.client("report", "--json").stdout)["devices"]] == [
        [],
        [],
    ]
    probed = as_tenant(daemon, "POST", "/v1/jobs?wait=60", {"devices": [daemon.device(1)["uuid"]]})
    assert probed["results"][0]["standing_failure"].startswith("held: ")
    assert "alice" not in probed.text + daemon.get("/v1/health").text + daemon.get("/metrics").text
    assert as_tenant(daemon, "POST", "/v1/devices/0/hold", {"reason": "mine"}).status == 403

    assert (
        daemon.over_tcp("POST", "/v1/devices/0-1/clear", {"reason": "reseated"}, daemon.token)["cleared"] == 1
    )
    history = said(daemon, "events", "--devices", "1")
    assert history.index("By token: reseated") < history.index(f"By {pwd.getpwuid(os.getuid()).pw_name}: NaNs")
    latch_failure(daemon, 0)
    assert "by" not in json.loads(daemon.client("events", "--limit", "1", "--json").stdout)["events"][0]


def test_xids_are_explained_counted_and_silenced(start_daemon):
    daemon = start_daemon()
    log_xids(daemon, 31, 30)
    log_xids(daemon, 94, 30)
    daemon.restart()
    (finding,) = daemon.device()["findings"]
    assert (finding["count"], finding["repeat_offender"]) == (30, True)
    assert "Xid 94 (a memory error that was contained to one application)" in finding["message"]
    assert finding["detail"] == "NVRM: Xid (PCI:eeee:00:00): 94, pid=77, name=secret_model, channel 8"
    assert "secret_model" not in daemon.get("/v1/health").text
    assert "seen 30 times" in said(daemon, "status")

    assert "not a warning" in said(daemon, "silence", "--code", "xid_reset", "--duration", "1h", code=2)
    said(daemon, "silence", "--code", "xid_warning", "--subject", "94", "--duration", "1h")
    daemon.restart()
    assert (daemon.health()["status"], daemon.findings()) == ("healthy", ["xid_warning"])
    assert "0 silenced xid_warning" in said(daemon, "status")
    assert 'severity="warn"' not in daemon.get("/metrics").text
    daemon.post("/v1/devices/all/silence", {"code": "xid_warning", "subject": 94, "for_s": 0.01})
    eventually(lambda: daemon.health()["status"] == "degraded")


def test_an_action_reaches_just_the_gpus_that_were_named(start_daemon):
    daemon = start_daemon(emulate=7)
    said(daemon, "release", "--devices", "4,5,0-2")
    released = [device["index"] for device in daemon.health()["devices"] if device["state"] == "released"]
    assert released == [0, 1, 2, 4, 5]


def test_when_a_gpu_was_last_verified(start_daemon):
    daemon = start_daemon(tenant_wait_s=0)
    daemon.run(suite="gate", share=True)
    daemon.emulation(0, tenant=True)
    skipped = said(daemon, "run", "gate", code=3)
    assert "--share" in skipped and skipped.count("checks skipped busy: tenant") == skipped.count("busy: ") == 1
    daemon.emulation(0)
    assert "idle never" in said(daemon, "status")

    job = daemon.run(suite="gate")
    verified = daemon.device()["verified_at"]
    daemon.restart()
    assert job["started_at"] <= verified == daemon.health()["devices"][0]["verified_at"]
    lines = daemon.get("/metrics").text.splitlines()
    (stamp,) = [line.split()[-1] for line in lines if line.startswith("gpuvet_gpu_verified_timestamp_seconds{")]
    assert time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(float(stamp))) == verified[:19]
    for family in ["gpuvet_check_age_seconds{", "gpuvet_check_rate{"]:
        assert any(line.startswith(family) and 'check="gemm"' in line for line in lines)
    (trend,) = [each for each in daemon.device()["trends"] if each["check"] == "memory"]
    rate = checks_of(job)["memory"]["rates"][trend["rate"]]["value"]
    assert [point["value"] for point in trend["points"]] == [pytest.approx(rate)]
    assert f"gemm: FP64 {verified[:10]} 1 GFLOP/s 1 GFLOP/s +0.0%" in said(daemon, "status", "--verbose")


def test_a_job_repeats_until_its_time_is_up_or_it_fails(daemon):
    job = daemon.run(duration_s=0.3, seed=1)
    assert (job["verdict"], job["duration_ms"] >= 300) == ("pass", True)
    assert (job["rounds"] > 1) == (job["seed"] != "1")
    assert len(daemon.get("/v1/jobs")["jobs"]) == 1

    progress = daemon.client("run", "atomics", "--devices", "0", "--duration", "1.3").stderr.splitlines()
    assert len(progress) <= 12, progress

    hunt = daemon.submit(checks=["atomics"], duration_s=600, seed=1)
    eventually(lambda: daemon.job(hunt)["rounds"] > 2)
    assert daemon.run(suite="probe")["verdict"] == "pass"
    daemon.emulation(1, fault=WRONG_RESULT)
    found = daemon.job(hunt, wait=60)
    assert (found["verdict"], found["seed"] != "1") == ("fail", True)
    assert f"round {found['rounds']}, seed {found['seed']}" in said(daemon, "show", hunt, code=1)


def test_jobs_shows_the_cause_and_filters_by_suite_and_time(daemon):
    def listed(*filters):
        return [job["id"] for job in json.loads(daemon.client("jobs", "--json", *filters).stdout)["jobs"]]

    first = daemon.run()
    time.sleep(0.002)
    second = daemon.run(checks=["atomics"], devices=["1-1"], inject=WRONG_RESULT)
    shown = said(daemon, "jobs")
    assert ("0-1 pass probe" in shown, "1 fail drill atomics" in shown) == (True, True)
    assert flowed(second["summary"]) in shown
    assert listed("--suite", "Probe") == listed("--until", second["created_at"]) == [first["id"]]
    assert listed("--since", second["created_at"]) == [second["id"]]
    assert listed("--since", "1h") == listed("--since", "2020-02-29 23:00+01:00") == [second["id"], first["id"]]
    assert listed("--until", "1h") == listed("--suite", "gate") == listed("--until", "2020-01-01") == []
    for wrong in ["yesterday", "2026-02-30", "2026-03-01T25:00", "2026-03-01T09:00:nan"]:
        assert "a time such as" in said(daemon, "jobs", "--since", wrong, code=2)


def test_a_reload_says_what_waits_for_a_restart(daemon):
    daemon.configure(node_name="renamed", queue_limit=5)
    assert "only a restart changes node_name" in daemon.reload()
    assert "wait for a restart of gpuvetd: node_name" in said(daemon, "status")
    daemon.configure()
    daemon.reload()
    eventually(lambda: "awaiting_restart" not in daemon.health())
