"""The probe: back to back, after a crash and beside a tenant."""

import bisect
import statistics
import threading
import time

import tenant
from harness import checks_of, eventually
from measuring import daemon_with, p99, show, show_idle_context, spread, target, timed_job, timed_pass


def probe(options):
    with daemon_with() as daemon:
        show("GPU", daemon.device()["name"], f"driver {daemon.device()['driver']}")
        runs = [timed_pass(daemon, devices=[0]) for _ in range(options.probes)]
        show(
            "probes that passed, each with its own seed",
            f"{len({job['seed'] for _, job in runs})} of {len(runs)}",
        )
        warm = [seconds for seconds, _ in runs]
        show("probe, request to reply", spread(warm))
        target("probe's median within 2.5 ms", statistics.median(warm) <= 0.0025)
        target("probe's p99 within 5 ms", p99(warm) <= 0.005)
        for name in checks_of(runs[0][1]):
            show(f"  {name}", spread([checks_of(job)[name]["duration_ms"] / 1e3 for _, job in runs]))
        show_idle_context("idle context")
    cold = []
    with daemon_with(context="on-demand") as daemon:
        for _ in range(5):
            eventually(lambda: not daemon.children("runner"))
            cold.append(timed_pass(daemon, devices=[0])[0])
    ratio = statistics.median(cold) / statistics.median(warm)
    show("the same in a new process", spread(cold), f"{ratio:.0f} times as long")


def crash(options):
    with daemon_with() as daemon:
        stop, answers, recoveries = threading.Event(), [], []

        def keep_asking():
            while not stop.wait(0.002):
                start = time.perf_counter()
                daemon.get("/livez")
                answers.append(time.perf_counter() - start)

        asker = threading.Thread(target=keep_asking)
        asker.start()
        try:
            for _ in range(3):
                _, job = timed_job(daemon, devices=[0], inject={"check": "atomics", "kind": "crash"})
                assert job["verdict"] == "fail", job
                recoveries.append(timed_pass(daemon, devices=[0])[0])
        finally:
            stop.set()
            asker.join()
    show("next job after a crash, to its pass", spread(recoveries))
    show("/livez meanwhile", spread(answers))
    target("a pass within 1 s of a crash", max(recoveries) <= 1)


def tenant_cost(options, rate=25, phase_s=1.5, pairs=2):
    """One probe a second is lost in the noise, so it sends many and divides."""
    with daemon_with() as daemon, tenant.running() as process:
        stamps = []
        threading.Thread(target=lambda: stamps.extend(map(float, process.stdout)), daemon=True).start()
        time.sleep(phase_s)
        speeds, latencies = {False: [], True: []}, []
        for probing in [False, True] * pairs + [False]:
            start = time.monotonic()
            for tick in range(int(rate * phase_s)):
                if probing:
                    latencies.append(timed_pass(daemon, devices=[0])[0])
                time.sleep(max(0, start + (tick + 1) / rate - time.monotonic()))
            within = stamps[bisect.bisect(stamps, start) :]
            speeds[probing].append((len(within) - 1) / (within[-1] - within[0]))
        sent = len(latencies) / max(pairs * phase_s, sum(latencies))
    loss = 1 - statistics.mean(speeds[True]) / statistics.mean(speeds[False])
    show("cost to a tenant of one probe a second", f"{loss / sent:.3%}", f"{loss:.2%} at {sent:.0f} a second")
    show("probe beside the tenant", spread(latencies))
    target("a probe a second costs a tenant at most 0.2%", loss / sent <= 0.002)
