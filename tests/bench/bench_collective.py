"""`collective` across four daemons on one card, beside a bare NCCL loop over the same sockets.

On one card the ranks take turns in time slices, and that is most of what these times measure. So they show what
gpuvet adds to NCCL, and say nothing of a real fabric. Both sides start four processes and contexts, start NCCL,
run each operation five times and end the processes. Only gpuvet writes and verifies the data."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import bare_nccl
from bare_nccl import BYTES, OPERATIONS, RANKS
from harness import Daemon
from measuring import show, target
from nccl_standin import one_card_environment, run_across

# Starting four contexts at once varies by a few tenths of a second, so the best of several rounds counts. No
# round starts after LAST_START_S, and none of its halves lasts longer than LIMIT_S.
ROUNDS, LAST_START_S, LIMIT_S = 3, 11, 10
# What a runner has in its environment.
AS_A_RUNNER = {"CUDA_VISIBLE_DEVICES": "0", "NCCL_SOCKET_IFNAME": "=lo", "NCCL_RAS_ENABLE": "0"}


def run_bare(environments):
    """The seconds from starting the processes until they have ended, and each rank's bus bandwidths."""
    start = time.perf_counter()
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank, environment in enumerate(environments):
            command = ["timeout", str(LIMIT_S), sys.executable, "-S", bare_nccl.__file__, str(rank)]
            env = os.environ | environment | AS_A_RUNNER | {"NCCL_DEBUG_FILE": "/dev/stderr"}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            ranks.append(stack.enter_context(subprocess.Popen(command, env=env, **pipes)))
        unique = ranks[0].stdout.readline()
        for process in ranks:
            print(unique, end="", file=process.stdin, flush=True)
        rates = [json.loads(process.stdout.readline()) for process in ranks]
        for process in ranks:
            process.stdin.close()
    return time.perf_counter() - start, rates


def run_gpuvet(daemons):
    """The same, from the first request to the last reply, which comes once the runners have ended."""
    start = time.perf_counter()
    results = run_across(
        daemons, {"bytes": BYTES, "operations": OPERATIONS}, share=True, devices=[0], timeout_s=LIMIT_S
    )
    seconds = time.perf_counter() - start
    assert all(result["status"] == "pass" for result in results), results
    return seconds, [
        {name: result["metrics"][f"{name}_bus_bytes_per_s"] for name in OPERATIONS} for result in results
    ]


def best_rate(runs, name):
    return max(statistics.median(rank[name] for rank in rates) for _, rates in runs)


def collective(options):
    environments = [one_card_environment(node) for node in range(RANKS)]
    daemons = [Daemon(emulate=0, env=environment, collective_interface="lo") for environment in environments]
    ours, bare, start = [], [], time.monotonic()
    try:
        with ThreadPoolExecutor(RANKS) as pool:
            list(pool.map(Daemon.start, daemons))
        for _ in range(ROUNDS):
            bare.append(run_bare(environments))
            ours.append(run_gpuvet(daemons))
            if time.monotonic() - start > LAST_START_S:
                break
    finally:
        for daemon in daemons:
            daemon.dispose()
    seconds, bare_seconds = (min(seconds for seconds, _ in runs) for runs in (ours, bare))
    show(
        f"{RANKS} ranks, {BYTES >> 20} MiB, start to end",
        f"{seconds:.2f} s",
        f"bare NCCL {bare_seconds:.2f} s: {seconds / bare_seconds:.2f}x",
    )
    target("collective within 1.15 times a bare NCCL loop's time", seconds <= 1.15 * bare_seconds)
    for name in OPERATIONS:
        rate, bare_rate = best_rate(ours, name), best_rate(bare, name)
        show(
            f"{name}, bus bandwidth",
            f"{rate / 1e9:.3f} GB/s",
            f"bare NCCL {bare_rate / 1e9:.3f} GB/s: {rate / bare_rate:.2f}x",
        )
