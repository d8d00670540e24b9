"""Children that misbehave, and a daemon that is killed or paused."""

import contextlib
import http.client
import itertools
import os
import random
import signal
import subprocess
import threading
import time
import uuid
from pathlib import Path

import pytest

from commands import WRONG_RESULT
from harness import checks_of, eventually, is_alive
from mishaps import (
    FIRST_DEVICE,
    QUICK,
    all_children,
    answering,
    metric,
    processes_where,
    programs_with,
    unkillable,
)

KERNEL_CHECKS = ["typecast", "matrix_copy", "atomics", "vector_add", "nested_vectors"]
# Long enough for the sound device's children on a loaded machine.
IMPATIENT = {"hang_timeout_s": 1.5, "driver_timeout_s": 1.5, "sample_interval_s": 0.1}


class Stream:
    """Clients that send jobs until the daemon is gone, and remember what it told them."""

    def __init__(self, daemon):
        self.daemon, self.acknowledged, self.ended, self.latched = daemon, {}, {}, set()
        self.numbers, self.surprises = itertools.count(), []

    def send_one(self, dice):
        number = str(next(self.numbers))
        job = dice.choice([QUICK, QUICK, QUICK | {"inject": WRONG_RESULT}, {"suite": "probe"}])
        reply = self.daemon.post(f"/v1/jobs?wait={dice.choice([0, 5])}", job | {"labels": {"number": number}})
        assert reply.status in (200, 202), reply
        self.acknowledged[reply["id"]] = (number, reply["seed"])
        told = self.daemon.job(reply["id"], wait=dice.choice([0, 0.02]))
        if told["finished_at"]:
            self.ended[told["id"]] = told
        self.latched |= self.subjects()

    def subjects(self):
        devices = self.daemon.health()["devices"]
        return {
            (d["index"], f["subject"]) for d in devices for f in d["findings"] if f["code"] == "wrong_result"
        }

    def client(self, seed):
        dice = random.Random(seed)
        try:
            while True:
                self.send_one(dice)
        except (OSError, http.client.HTTPException):
            pass
        except AssertionError as surprise:
            self.surprises.append(surprise)

    def kill_at_some_moment(self, dice):
        clients = [threading.Thread(target=self.client, args=[dice.random()]) for _ in range(3)]
        for client in clients:
            client.start()
        time.sleep(dice.uniform(0, 0.15))
        self.daemon.kill()
        for client in clients:
            client.join()


def test_kill_9_loses_nothing_that_was_told(start_daemon, long):
    dice, mark = random.Random(1), uuid.uuid4().hex
    daemon = start_daemon(emulate=2, env={"GPUVET_TEST_MARK": mark}, history_jobs=100000)
    stream = Stream(daemon)
    for _ in range(200 if long else 12):
        if dice.random() < 0.3:
            daemon.emulation(1, fault={"check": dice.choice(KERNEL_CHECKS), "kind": "bit_flip"})
            daemon.submit(devices=[1], priority="high")
        stream.kill_at_some_moment(dice)
        if dice.random() < 0.3:  # and again while it recovers
            daemon.process = subprocess.Popen(daemon.command(), env=daemon.env, stderr=subprocess.DEVNULL)
            time.sleep(dice.uniform(0, 0.04))
            daemon.kill()
        eventually(
            lambda: not processes_where(lambda pid: mark.encode() in Path(f"/proc/{pid}/environ").read_bytes())
        )
        daemon.start(wait=False)
        assert stream.latched <= stream.subjects()
        assert not daemon.health()["findings"]

    assert not stream.surprises
    states = []
    for job_id, (number, seed) in stream.acknowledged.items():
        job = daemon.job(job_id, wait=100)
        assert (job["labels"], job["seed"]) == ({"number": number}, seed)
        assert job == stream.ended.get(job_id, job)
        assert job["state"] == "done" or (job["state"] == "interrupted" and job["verdict"] != "pass"), job
        assert job["verdict"] != "pass" or all(c["compared"] > 0 for r in job["results"] for c in r["checks"])
        states.append(job["state"])
    assert states
    print(
        f"{len(states)} jobs, {states.count('interrupted')} interrupted, {len(stream.latched)} findings stand"
    )


def test_after_a_kill_queued_jobs_run_and_a_failure_in_a_running_one_stands(start_daemon):
    daemon = start_daemon(emulate=2)
    daemon.emulation(0, fault=WRONG_RESULT)
    running = daemon.submit(checks=["atomics", "burn"], priority="high")
    queued = daemon.submit(seed=7, **QUICK)
    eventually(lambda: daemon.job(running)["verdict"] == "fail")
    daemon.kill()
    daemon.start(wait=False)
    assert (daemon.job(running)["state"], daemon.job(running)["verdict"]) == ("interrupted", "fail")
    assert daemon.findings(0) == ["wrong_result"]
    job = daemon.job(queued, wait=60)
    assert (job["verdict"], job["seed"]) == ("pass", "7")


READY = """echo '{"type": "ready"}' >&3"""
MISBEHAVIOURS = {
    "exits": "exit 1",
    "is silent": "exec sleep 600",
    "greets and is silent": f"{READY}; exec sleep 600",
    "sends noise": "exec cat /dev/urandom >&3",
    "never ends its line": "exec cat /dev/zero >&3",
    "sends the wrong types": f"""{READY}; read -r <&3; echo '{{"type": "result", "task": []}}' >&3""",
    "greets without end": """exec yes '{"type": "ready"}' >&3""",
}


@pytest.mark.parametrize("kind", ["runner", "sensor"])
@pytest.mark.parametrize("how", MISBEHAVIOURS)
def test_a_child_that_misbehaves_costs_only_its_own_gpu(start_daemon, tmp_path, kind, how):
    broken = tmp_path / "broken"
    broken.touch()
    script = f"if [[ $2 == {FIRST_DEVICE} && -e {broken} ]]; then {MISBEHAVIOURS[how]}; exit; fi"
    daemon = start_daemon(
        emulate=2, programs=programs_with(tmp_path, **{kind: script}), wait=False, **IMPATIENT
    )
    with answering(daemon):
        doomed = daemon.submit(devices=[0], checks=["memory"], timeout_s=0.7)
        assert daemon.run(devices=[1], **QUICK)["verdict"] == "pass"
        assert daemon.job(doomed, wait=30)["verdict"] == "inconclusive"
        assert daemon.health()["devices"][0]["status"] in ("unknown", "failed")
        assert daemon.findings(1) == []
        assert len(all_children(daemon)) <= 4
        broken.unlink()
        eventually(lambda: daemon.health()["devices"][0]["checked_at"] and daemon.device(0)["readings"], 60)


@pytest.mark.parametrize("kind", ["runner", "sensor"])
def test_a_killed_child_is_replaced_and_its_gpu_is_not_blamed(daemon, kind):
    with answering(daemon):
        for _ in range(2):
            (pid,) = eventually(lambda: daemon.children(kind, 0))
            os.kill(pid, signal.SIGKILL)
            eventually(lambda pid=pid: pid not in all_children(daemon))
            assert daemon.run(**QUICK)["verdict"] == "pass"
        eventually(lambda: daemon.health()["status"] == "healthy")
    assert daemon.get("/v1/events")["events"] == []


def test_a_stopped_runner_is_replaced_and_its_check_tried_again(start_daemon):
    daemon = start_daemon(emulate=2, **IMPATIENT)
    daemon.run(**QUICK)  # so that the first probe is over
    (pid,) = daemon.children("runner", 0)
    os.kill(pid, signal.SIGSTOP)
    with answering(daemon):
        job = daemon.run(**QUICK)
    assert [result["verdict"] for result in job["results"]] == ["warn", "pass"]
    assert "fresh runner" in checks_of(job)["atomics"]["message"]
    assert not is_alive(pid)


def test_a_stopped_sensor_is_replaced(start_daemon):
    daemon = start_daemon(emulate=2, **IMPATIENT)
    (pid,) = daemon.children("sensor", 0)
    os.kill(pid, signal.SIGSTOP)
    with answering(daemon):
        eventually(lambda: not is_alive(pid))
        eventually(lambda: daemon.health()["status"] == "healthy")


@pytest.mark.parametrize("kind", ["runner", "sensor"])
def test_an_unkillable_child_fails_its_gpu_and_gets_no_successor(start_daemon, kind):
    daemon = start_daemon(emulate=2, **IMPATIENT)
    (pid,) = daemon.children(kind, 0)
    before = set(all_children(daemon))
    with answering(daemon), unkillable(pid):
        daemon.post("/v1/devices/0/release?for_s=0.01")
        eventually(lambda: "driver_hang" in daemon.findings(0))
        assert daemon.device(0)["state"] == "hung"
        job = daemon.run(suite="gate", devices=[0], timeout_s=0.2)
        assert job["verdict"] == "fail" and "driver_hang" in job["summary"]
        assert daemon.run(devices=[1], **QUICK)["verdict"] == "pass"
        assert len(all_children(daemon)) <= len(before)
        assert set(daemon.children(kind, 0)) <= {pid}
    eventually(lambda: daemon.run(**QUICK)["verdict"] == "pass" and daemon.health()["status"] == "healthy")


@pytest.mark.slow
def test_release_names_the_process_that_is_stuck(daemon):
    (pid,) = daemon.children("runner", 0)
    with unkillable(pid):
        reply = daemon.post("/v1/devices/all/release")
    assert reply.status == 503 and f"runner (pid {pid})" in reply["detail"]


def test_a_child_holds_nothing_of_the_daemons(daemon):
    for pid in daemon.children():
        held = {int(fd.name): os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()}
        assert sorted(held) == [0, 1, 2, 3], held


def test_a_missing_runner_is_named(start_daemon, tmp_path):
    programs = programs_with(tmp_path)
    (programs / "gpuvet-runner").unlink()
    job = start_daemon(programs=programs, wait=False).run()
    assert job["verdict"] == "inconclusive" and f"{programs}/gpuvet-runner" in job["summary"]


def test_a_paused_daemon_does_not_blame_the_gpus(start_daemon):
    daemon = start_daemon(emulate=2, **IMPATIENT)
    job_id = daemon.submit(suite="burn", duration_s=0.5, devices=[0])
    eventually(lambda: daemon.job(job_id)["state"] != "queued")
    children = daemon.children()
    # The children wake last, so that the daemon finds them silent for longer than any of their deadlines.
    for signal_number, gap in ((signal.SIGSTOP, 2), (signal.SIGCONT, 0)):
        os.kill(daemon.process.pid, signal_number)
        time.sleep(0.05)
        for pid in children:
            os.kill(pid, signal_number)
        time.sleep(gap)
    assert daemon.job(job_id, wait=60)["verdict"] == "pass"
    eventually(lambda: daemon.health()["status"] == "healthy")
    assert daemon.get("/v1/events")["events"] == []
    assert sorted(daemon.children()) == sorted(children)


def test_a_log_that_nobody_reads_stops_nothing(start_daemon):
    daemon = start_daemon()
    daemon.stop()
    unread, log = os.pipe()
    os.set_blocking(log, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(log, bytes(4096))
    os.set_blocking(log, True)
    daemon.process = subprocess.Popen(daemon.command(), stderr=log)
    try:
        eventually(daemon.socket.exists)
        eventually(daemon._answers)
        assert daemon.run(inject=WRONG_RESULT, **QUICK)["verdict"] == "fail"
        assert metric(daemon, "gpuvet_store_writable") == 1
    finally:
        os.close(unread)
        os.close(log)
