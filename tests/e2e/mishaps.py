"""Ways to make a private daemon's machine go wrong, and to watch it meanwhile."""

import contextlib
import ctypes
import os
import resource
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness import BIN, eventually

QUICK = {"checks": ["atomics"]}
FIRST_DEVICE = "EMU-00000000-0000-0000-0000-000000000000"
# The promise is 50 ms on a quiet machine. This bound is one that a loaded machine keeps too, and is still
# shorter than any wait for a child. `pytest -rP` shows what was measured.
SLOWEST_ANSWER_S = 1.5


def programs_with(folder, **scripts):
    """A copy of the programs, in which `runner` or `sensor` first runs these lines of bash."""
    programs = folder / "bin"
    programs.mkdir()
    (folder / "lib").symlink_to(BIN.parent / "lib")
    shutil.copy(BIN / "gpuvetd", programs)  # it looks for its children beside its real path
    (programs / "gpuvet").symlink_to(BIN / "gpuvet")
    for kind in ("runner", "sensor"):
        script = programs / f"gpuvet-{kind}"
        script.write_text(
            f'#!/bin/bash\n{scripts.get(kind, "")}\nexec -a {script.name} {BIN / script.name} "$@"\n'
        )
        script.chmod(0o755)
    return programs


def status_of(pid):
    """The fields of /proc/PID/stat from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def processes_where(condition):
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            if condition(name):
                found.append(int(name))
    return found


def all_children(daemon):
    """Stand-ins and zombies too."""
    return processes_where(lambda pid: int(status_of(pid)[1]) == daemon.process.pid)


def cpu_seconds(daemon):
    return sum(map(int, status_of(daemon.process.pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def is_sanitized(daemon):
    return "libasan" in Path(f"/proc/{daemon.process.pid}/maps").read_text()


def metric(daemon, name):
    """The sum of the samples that begin so."""
    lines = daemon.get("/metrics").text.splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))


def preflight_token(daemon):
    return (daemon.state / "preflight-token").read_text().strip()


def refusal_of(daemon):
    """Runs a daemon that must not start, and returns its status and its words."""
    ended = subprocess.run(daemon.command(), capture_output=True, text=True, timeout=30)
    return ended.returncode, ended.stderr


def occupy(daemon, **job):
    """Returns the id of a job that runs until it is stopped, and lets no other by."""
    job_id = daemon.submit(suite="burn", priority="high", **job)
    eventually(lambda: "progress" in daemon.job(job_id)["results"][0])
    return job_id


def send_without_reading(connection, method, path, body=None, headers=None):
    connection.request(method, path, body, headers or {})
    return connection


@contextlib.contextmanager
def unkillable(pid):
    """SIGKILL then takes it only to the start of its exit, with its files open, as in a driver."""
    seize, detach, stop_at_exit = 0x4206, 17, 0x40
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    if ptrace(seize, pid, 0, stop_at_exit) != 0:
        pytest.skip("needs ptrace")
    try:
        yield
    finally:
        if status_of(pid)[0] != "t":
            os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        ptrace(detach, pid, 0, 0)


@contextlib.contextmanager
def limited(daemon, which, value):
    before = resource.prlimit(daemon.process.pid, which)
    resource.prlimit(daemon.process.pid, which, (value, before[1]))
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(daemon.process.pid, which, before)


def full_disk(daemon):
    """No write to the database's log succeeds, while the daemon's own short log still grows."""
    return limited(daemon, resource.RLIMIT_FSIZE, 32 << 10)


@contextlib.contextmanager
def answering(daemon):
    """Requires health to be answered promptly throughout."""
    times, over = [], threading.Event()

    def watch():
        with contextlib.closing(daemon.connect()) as connection:
            while not over.wait(0.005) or not times:
                times.append(float("inf"))
                began = time.monotonic()
                connection.request("GET", "/v1/health")
                connection.getresponse().read()
                times[-1] = time.monotonic() - began

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
    print(f"the slowest of {len(times)} answers took {max(times) * 1e3:.1f} ms")
    assert max(times) < SLOWEST_ANSWER_S
