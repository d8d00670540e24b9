"""What the daemon costs its host, and how its open routes and its queue hold up. Only `idle` needs a GPU."""

import contextlib
import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from bench_ways import timed_client
from harness import BIN, BUILT, eventually, free_port
from infiniband import Infiniband
from long_history import copy_job
from measuring import connect_to_socket, daemon_with, show, spread, target, timed_job, timed_pass, timed_program

CHEAP = ["atomics"]
SECONDS_IN = {"us": 1e-6, "ms": 1e-3, "s": 1}


def cpu_seconds(pid):
    return (
        sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir())
        / 1e9
    )


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def idle(options):
    with daemon_with() as daemon:
        time.sleep(6)  # the slow readings follow the first sample
        processes = {
            "gpuvetd": [daemon.pid],
            "runner": daemon.children("runner"),
            "sensor": daemon.children("sensor"),
        }
        before = {name: sum(map(cpu_seconds, pids)) for name, pids in processes.items()}
        time.sleep(options.idle_seconds)
        shares = {
            name: (sum(map(cpu_seconds, pids)) - before[name]) / options.idle_seconds
            for name, pids in processes.items()
        }
        for name, pids in processes.items():
            show(f"idle {name}", f"{shares[name]:.2%} of a core", f"{resident_mib(pids[0]):.1f} MiB resident")
        each = sum(shares.values()) / len(processes["sensor"])
        show("all of them, for each GPU", f"{each:.2%} of a core")
        target(
            "idle within 1% of a core, and gpuvetd within 15 MiB",
            each <= 0.01 and resident_mib(daemon.pid) <= 15,
        )


def load(url, seconds):
    """Requests a second, and the p99 in seconds."""
    _, text = timed_program(["wrk", "-t2", "-c16", f"-d{round(seconds)}s", "--latency", url])
    assert "Non-2xx" not in text, text
    p99, unit = re.search(r"99%\s+([\d.]+)(\w+)", text).groups()
    return float(re.search(r"Requests/sec:\s+([\d.]+)", text)[1]), float(p99) * SECONDS_IN[unit]


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


def constant_rate(size, seconds):
    port = free_port()
    env = os.environ | {"LD_LIBRARY_PATH": str(BIN.parent / "lib")}  # where the bundle has libmicrohttpd
    with subprocess.Popen([BUILT.parent / "bench/constant_server", str(port), str(size)], env=env) as server:
        try:
            eventually(lambda: is_listening(port))
            return load(f"http://127.0.0.1:{port}/", seconds)[0]
        finally:
            server.terminate()


@contextlib.contextmanager
def stream_of_probes(daemon):
    stop = threading.Event()

    def keep_probing():
        while not stop.is_set():
            timed_pass(daemon)

    thread = threading.Thread(target=keep_probing)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def open_routes(options):
    with daemon_with(emulate=8) as daemon:
        for path in ("/v1/health", "/metrics"):
            size = len(daemon.get(path).text)
            ceiling, (rate, _) = constant_rate(size, options.seconds), load(daemon.url + path, options.seconds)
            with stream_of_probes(daemon):
                _, p99 = load(daemon.url + path, options.seconds)
            beside = (
                f"{rate / ceiling:.0%} of a constant's {ceiling:.0f}; p99 {1e3 * p99:.2f} ms while jobs run"
            )
            show(f"{path}, 8 devices, {size} bytes", f"{rate:.0f} a second", beside)
            target(
                f"{path} at 70% of a constant, with a p99 within 5 ms", rate >= 0.7 * ceiling and p99 <= 0.005
            )


def scale(options, jobs=200):
    costs = {}
    for count in (1, 8, 64):
        with daemon_with(emulate=count) as daemon:
            before = cpu_seconds(daemon.pid)
            seconds = [timed_pass(daemon, checks=CHEAP)[0] for _ in range(jobs)]
            cost = costs[count] = (cpu_seconds(daemon.pid) - before) / jobs
            beside = f"the daemon's CPU {1e3 * cost:.2f} ms, {resident_mib(daemon.pid):.1f} MiB resident"
            show(
                f"a job on {count} emulated devices",
                f"median {1e3 * statistics.median(seconds):.2f} ms",
                beside,
            )
    target("a job on 8 devices costs no more than 8 jobs on one", costs[8] <= 8 * costs[1])
    long_history()
    slow_readers()
    large_node()
    large_results()


def timed_get(daemon, path):
    start = time.perf_counter()
    with contextlib.closing(daemon.connect()) as connection:
        connection.request("GET", path)
        connection.getresponse().read()
    return time.perf_counter() - start


def long_history():
    with daemon_with(emulate=1, history_jobs=50_000) as daemon:
        _, job = timed_pass(daemon, checks=CHEAP)
        daemon.stop()
        copy_job(daemon, job["id"], 50_000)
        start = time.perf_counter()
        daemon.start(wait=False)
        show("a start with 50,000 jobs", f"{1e3 * (time.perf_counter() - start):.0f} ms")
        timed_pass(daemon, checks=CHEAP)  # waits for the runner
        show("6,000 more jobs in a row", spread([timed_pass(daemon, checks=CHEAP)[0] for _ in range(6000)]))
        for query in ("limit=50", "verdict=fail", "label=absent", "id_prefix=absent"):
            show(f"listing with {query}", f"{1e3 * timed_get(daemon, f'/v1/jobs?{query}'):.2f} ms")


def slow_readers():
    with daemon_with(emulate=8) as daemon, contextlib.ExitStack() as readers:
        request = f"GET /v1/jobs/{daemon.submit(suite='burn')}/events HTTP/1.1\r\nHost: localhost\r\n\r\n"
        for _ in range(300):
            readers.enter_context(connect_to_socket(daemon)).sendall(request.encode())
        seconds, end = [], time.monotonic() + 2
        while time.monotonic() < end:
            seconds.append(timed_get(daemon, "/livez"))
        show("/livez beside 300 stalled readers of a burn", spread(seconds))


def show_client(daemon, words, figure):
    show(figure, f"{1e3 * timed_client(daemon, words):.0f} ms")


def large_node(count=64):
    with tempfile.TemporaryDirectory() as folder:
        ports = Infiniband(Path(folder), count)
        with daemon_with(emulate=count, infiniband_dir=ports.folder) as daemon:
            every = f"--devices 0-{count - 1}"
            commands = [
                "status",
                "selftest atomics",
                f"hold {every} --reason timing",
                "report",
                f"clear {every}",
            ]
            for words in [*commands, f"release {every}"]:
                show_client(daemon, words, f"gpuvet {words.split()[0]}, {count} devices and ports")


def large_results(failures=300, nodes=4000):
    """Each is a gate on 8 devices."""
    with daemon_with(emulate=8) as daemon:
        gate = json.dumps(timed_job(daemon, suite="gate")[1] | {"node": "NODE"}, separators=(",", ":"))
        with (daemon.folder / "rack.txt").open("w") as rack:
            rack.writelines(f"gpu{n}: {gate.replace('NODE', f'gpu{n}')}\n" for n in range(nodes))
        show_client(daemon, "compare rack.txt", f"gpuvet compare, {nodes} nodes, {nodes * len(gate) >> 20} MiB")
        daemon.emulation(1, fault={"check": "atomics", "kind": "bit_flip"})
        _, failed = timed_job(daemon, suite="gate")
        daemon.stop()
        copy_job(daemon, failed["id"], failures - 1)
        show_client(daemon.start(), "report", f"gpuvet report, {failures} failed gates")
