"""The gate, beside the card's ceilings, cuda_memtest and nvbandwidth; and the deep suite."""

import collections
import ctypes
import re
import statistics
import time

import ceilings
from harness import checks_of
from measuring import daemon_with, show, show_idle_context, spread, target, timed_job, timed_pass, timed_peer

# Test 4, moving inversions with a random pattern, makes four accesses a word; gpuvet's march makes ten.
MEMTEST_ACCESSES, MARCH_ACCESSES = 4, 10
# It works through the memory in equal steps, so a part gives the same rate as the whole card.
MEMTEST_MIB = 16384
NVBANDWIDTH_TESTS = {"to_device": "host_to_device_memcpy_ce", "to_host": "device_to_host_memcpy_ce"}
LINK_TURNS = 5
# Both run at the link's own rate. Starting and timing a copy takes 3 microseconds more, which is 0.8% of pcie's
# 24 MiB and nothing of nvbandwidth's 512 MiB.
LEAST_SHARE_OF_NVBANDWIDTH = 0.99


def joules_used():
    """By the first GPU so far. The driver updates the count about ten times a second."""
    nvml, card, millijoules = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_ulonglong()
    assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(card)) == 0
    assert nvml.nvmlDeviceGetTotalEnergyConsumption(card, ctypes.byref(millijoules)) == 0
    return millijoules.value / 1e3


def run_gates(count):
    with daemon_with() as daemon:
        show("GPU", daemon.device()["name"], f"driver {daemon.device()['driver']}")
        first, first_job = timed_job(daemon, suite="gate", devices=[0])
        joules, start = joules_used(), time.monotonic()
        runs = [timed_job(daemon, suite="gate", devices=[0]) for _ in range(count - 1)]
        watts = (joules_used() - joules) / (time.monotonic() - start)
        everything = [(first, first_job), *runs]
        verdicts = collections.Counter(job["verdict"] for _, job in everything)
        show(
            "verdicts, each gate with its own seed", str(dict(verdicts)), f"health {daemon.health()['status']}"
        )
        for summary in {job["summary"] for _, job in everything if job["verdict"] != "pass"}:
            show("  ", summary)
        show("first gate after the start", f"{1e3 * first:.0f} ms")
        show("gate, back to back, request to reply", spread([seconds for seconds, _ in runs]))
        target("every gate passes within 1 s", set(verdicts) == {"pass"} and max(run[0] for run in runs) <= 1)
        target("the gate in 450 ms", statistics.median(run[0] for run in runs) <= 0.45)
        limit = daemon.device()["readings"]["power_limit_watts"]
        show("power over those gates", f"{watts:.0f} W", f"{watts / limit:.1%} of the limit")
        target("back-to-back gates at 90% of the power limit", watts >= 0.9 * limit)
        show_idle_context("idle context afterwards")
    return [checks_of(job) for _, job in runs]


def metric(checks, name):
    return [check["metrics"][name] for check in checks]


def run_alone(name, times):
    """In a new daemon. The first run, which loads the code, is left out."""
    with daemon_with() as daemon:
        return [checks_of(timed_pass(daemon, checks=[name], devices=[0])[1])[name] for _ in range(times + 1)][
            1:
        ]


def show_rate(figure, rates, ceiling):
    """Returns their median."""
    rate = statistics.median(rates)
    beside = f"{rate / ceiling:.0%} of the ceiling's {ceiling / 1e9:.1f}"
    show(figure, f"{rate / 1e9:.1f} GB/s, least {min(rates) / 1e9:.1f}", beside)
    return rate


def memory(where, checks):
    """Returns the rate from start to end."""
    tested = min(metric(checks, "bytes_tested"))
    covered = tested / max(metric(checks, "bytes_total"))
    ceiling = ceilings.measure("transfers")["memory"]
    overall = [MARCH_ACCESSES * tested / (check["duration_ms"] / 1e3) for check in checks]
    show(f"memory {where}, at least", f"{covered:.1%} of the card")
    whole = show_rate("  sweeps of all that memory", metric(checks, "whole_sweep_bytes_per_s"), ceiling)
    show_rate("  the quickest region", metric(checks, "bandwidth_bytes_per_s"), ceiling)
    target(f"memory {where} at 2,900 GB/s on 99% of the card", whole >= 2.9e12 and covered >= 0.99)
    return show_rate("  start to end, with allocating and freeing", overall, ceiling)


def beside_nvbandwidth(program):
    """In a virtual machine the link's rate depends on the host pages that a process happens to pin. So the two
    take turns, each time in a new process, and each is judged by its best turn."""
    ours, theirs = collections.defaultdict(list), collections.defaultdict(list)
    for _ in range(LINK_TURNS):
        checks = run_alone("pcie", 3)
        seconds, text = timed_peer([program, "-t", *NVBANDWIDTH_TESTS.values()])
        for way, test in NVBANDWIDTH_TESTS.items():
            ours[way].append(statistics.median(metric(checks, f"{way}_bytes_per_s")) / 1e9)
            theirs[way].append(float(re.search(rf"SUM {test} ([\d.]+)", text)[1]))
    show("pcie alone, and nvbandwidth", f"{checks[-1]['duration_ms']:.1f} ms and {seconds:.1f} s")
    for way in NVBANDWIDTH_TESTS:
        for name, rates in (("pcie", ours[way]), ("nvbandwidth", theirs[way])):
            show(f"  {name} {way}", f"{max(rates):.2f} GB/s", f"of {', '.join(f'{r:.2f}' for r in rates)}")
        share = max(ours[way]) / max(theirs[way])
        show("  pcie's share of that", f"{share:.1%}")
        target(f"pcie {way} at 99% of nvbandwidth's rate", share >= LEAST_SHARE_OF_NVBANDWIDTH)


def beside_cuda_memtest(program, ours):
    flags = f"--device 0 --disable_all --enable_test 4 --num_passes 1 --max_num_blocks {MEMTEST_MIB}"
    _, text = timed_peer([program, *flags.split()])
    seconds = float(re.search(r"Test4 finished in ([\d.]+)", text)[1])
    rate = MEMTEST_ACCESSES * MEMTEST_MIB * 2**20 / seconds
    show(
        f"cuda_memtest test 4, on {MEMTEST_MIB // 1024} GiB",
        f"{rate / 1e9:.1f} GB/s, in {seconds} s",
        f"gpuvet has {ours / rate:.0f} times that, from start to end",
    )


def gate(options):
    runs = run_gates(options.gates)
    checks = {name: [run[name] for run in runs] for name in runs[0]}
    for name, each in checks.items():
        show(f"  {name}", spread([check["duration_ms"] / 1e3 for check in each]))
    for name, each in checks.items():
        if "sms_tested" in each[0].get("metrics", {}):
            show(
                f"SMs in {name}, at least",
                f"{min(metric(each, 'sms_tested'))} of {max(metric(each, 'sms_total'))}",
            )
    overall = memory("in the gate", checks["memory"])
    memory("alone", run_alone("memory", 5))
    for way in NVBANDWIDTH_TESTS:
        rates = metric(checks["pcie"], f"{way}_bytes_per_s")
        show_rate(f"pcie {way} in the gate", rates, ceilings.measure("transfers")[way])
    target("pcie within 50 ms", statistics.median(check["duration_ms"] for check in checks["pcie"]) <= 50)
    if options.nvbandwidth:
        beside_nvbandwidth(options.nvbandwidth)
    if options.cuda_memtest:
        beside_cuda_memtest(options.cuda_memtest, overall)


def deep(options):
    with daemon_with() as daemon:
        seconds, job = timed_pass(daemon, suite="deep", devices=[0])
    show("deep, request to reply", f"{seconds:.1f} s")
    for name, check in checks_of(job).items():
        show(f"  {name}", f"{check['duration_ms']:.0f} ms")
