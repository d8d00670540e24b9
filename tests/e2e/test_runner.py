"""The runner by itself, spoken to as daemon/runner/protocol.h describes."""

import contextlib
import json
import socket
import subprocess

import pytest

from harness import BIN, HAS_GPU, checks_of, is_located

# Retention keeps the memory lane busy for as long as a test needs.
HOLDING = {"name": "memory", "params": {"bytes": 4096, "patterns": ["retention"], "hold_s": 3600}}
SMALL_MEMORY = {"name": "memory", "params": {"bytes": 2**20, "patterns": ["march"]}}
SMALL_MATH = {"name": "sm_math", "params": {"operations": 10**6}}
TYPECAST = {"name": "typecast", "params": {"elements": 10, "threads": 32}}


class Runner:
    def __init__(self, connection):
        self.file = connection.makefile("rw")
        self.greeting = self.receive()

    def send(self, **message):
        print(json.dumps(message), file=self.file, flush=True)

    def receive(self):
        return json.loads(self.file.readline())

    def until(self, kind, **members):
        """The messages up to the first of this type and with these members."""
        messages = [self.receive()]
        while not (members | {"type": kind}).items() <= messages[-1].items():
            messages.append(self.receive())
        return messages


@contextlib.contextmanager
def runner_on(*arguments):
    ours, theirs = socket.socketpair()
    ours.settimeout(60)
    command = ["sh", "-c", 'exec "$@" 3<&0', "sh", BIN / "gpuvet-runner", *arguments]
    with ours, subprocess.Popen(command, stdin=theirs) as process:
        theirs.close()
        try:
            yield Runner(ours)
        finally:
            process.kill()


def test_a_refusal_has_the_drivers_number():
    with runner_on("cuda", "GPU-00000000-0000-0000-0000-000000000000") as runner:
        no_device = 100
        assert runner.greeting["type"] == "unavailable"
        assert runner.greeting["cuda_error"] == (no_device if HAS_GPU else 0)


def outcomes(messages):
    """Each finished check's name with its reason or else its status, in the order in which they finished."""
    results = [message["result"] for message in messages if message["type"] == "result"]
    return [(result["name"], result.get("reason", result["status"])) for result in results]


def test_arithmetic_runs_beside_the_march_and_so_does_a_guest_until_a_stop():
    with runner_on("emulated", "EMU-0") as runner:
        runner.send(type="run", task=1, seed="1", checks=[HOLDING, SMALL_MATH, TYPECAST])
        assert outcomes(runner.until("result", check=1)) == [("sm_math", "pass")]
        runner.send(type="run", task=2, seed="2", checks=[TYPECAST])
        assert outcomes(runner.until("done", task=2)) == [("typecast", "pass")]
        runner.send(type="stop", task=1)
        assert outcomes(runner.until("done", task=1)) == [("memory", "cancelled")]


@pytest.mark.parametrize("reason", ["serial", "share", "tenant", "timed"])
def test_what_must_run_alone_is_not_overlapped(reason):
    holding = HOLDING | {"params": HOLDING["params"] | {"duration_s": int(reason == "timed")}}
    with runner_on("emulated", "EMU-0") as runner:
        runner.send(type="run", task=1, seed="1", checks=[holding, SMALL_MATH], **{reason: True})
        heard = [message for _ in range(3) for message in runner.until("progress")]
        runner.send(type="stop", task=1)
        heard += runner.until("done")
        assert {message["check"] for message in heard[:-1]} == {0}


@pytest.mark.parametrize("name", ["sm_math", "memory"])
def test_a_fault_in_one_of_two_overlapping_checks_is_put_on_that_one(start_daemon, name):
    daemon = start_daemon(hang_timeout_s=1)
    (other,) = {"sm_math", "memory"} - {name}

    def drill(kind):
        inject = {"check": name, "kind": kind, "once": True}
        checks = checks_of(daemon.run(checks=[SMALL_MATH, SMALL_MEMORY], inject=inject))
        assert checks[other]["status"] == "pass"
        return checks[name]

    assert is_located(drill("bit_flip"))
    assert "crashed" in drill("crash")["message"]
    assert "hung" in drill("hang")["message"]
