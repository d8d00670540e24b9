"""What the sections share."""

import contextlib
import functools
import json
import socket
import statistics
import subprocess
import time

from harness import REPOSITORY, Daemon

targets = {}


@contextlib.contextmanager
def daemon_with(emulate=0, **settings):
    daemon = Daemon(emulate=emulate, **settings)
    try:
        yield daemon.start()
    finally:
        daemon.dispose()


def show(figure, value, beside=""):
    print(f"{figure:<46} {value:<30} {beside}".rstrip(), flush=True)


def target(name, holds):
    """For the list at the end. One that is measured several times must hold each time."""
    targets[name] = targets.get(name, True) and holds


def p99(values):
    return sorted(values)[int(0.99 * len(values))]


def spread(seconds):
    tail = f", p99 {1e3 * p99(seconds):.2f}" if len(seconds) >= 100 else ""
    return f"median {1e3 * statistics.median(seconds):.2f}{tail}, max {1e3 * max(seconds):.2f} ms"


def connect_to_socket(daemon):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(daemon.socket))
    return connection


def timed_job(daemon, connect=connect_to_socket, token="", **job):
    """The seconds from connecting to the reply's last byte, and the job. It is stored before the reply."""
    body = json.dumps(job)
    request = (
        f"POST /v1/jobs?wait=600 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
        f"Connection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()
    pieces = []
    start = time.perf_counter()
    with connect(daemon) as connection:
        connection.sendall(request)
        while not pieces or not pieces[-1].endswith(b"}\n"):
            pieces.append(connection.recv(1 << 20))
            assert pieces[-1], b"".join(pieces)
        seconds = time.perf_counter() - start
    return seconds, json.loads(b"".join(pieces).partition(b"\r\n\r\n")[2])


def timed_pass(daemon, **arguments):
    """The same for a job that must pass: the time of one that did not says nothing."""
    seconds, job = timed_job(daemon, **arguments)
    assert job.get("verdict") == "pass", job
    return seconds, job


def timed_program(command, stderr=subprocess.PIPE, **options):
    start = time.perf_counter()
    finished = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, text=True, **options)
    assert finished.returncode == 0, finished
    return time.perf_counter() - start, finished.stdout


def timed_peer(command, **options):
    """With a time limit. Waiting with one polls, which would add to the milliseconds of our own programs."""
    return timed_program(command, timeout=600, **options)


def memory_held():
    """MiB in use on the first GPU, as nvidia-smi has it."""
    query = ["nvidia-smi", "-i", "0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query))


def show_idle_context(figure):
    held = memory_held()
    show(figure, f"{held} MiB")
    target("the idle context within 300 MiB", held <= 300)


@functools.cache
def saxpy_ptx():
    return timed_program(["nvcc", "-ptx", "-o", "/dev/stdout", REPOSITORY / "docs/examples/saxpy/saxpy.cu"])[1]


def saxpy(count):
    """The parameters of a `kernel` check on random data."""
    vector = {"type": "f32", "count": count, "random": True}
    scalars = [{"type": "i32", "value": count}, {"type": "f32", "value": 2.5}]
    launch = {"entry": "saxpy", "grid": -(-count // 256), "block": 256}
    return launch | {"ptx": saxpy_ptx(), "args": [*scalars, vector, vector | {"output": True}]}
