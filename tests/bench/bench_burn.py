"""The burn, beside unverified cuBLASLt and gpu-burn; and how quickly it gets out of the way."""

import itertools
import re
import statistics
import subprocess
import time

import ceilings
from harness import checks_of, eventually
from measuring import daemon_with, memory_held, show, target, timed_pass, timed_peer

FORMATS = ["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8"]
# The driver's power reading is an average over the last second.
SETTLED_S = 1.4


def run_gpu_burn(program, flags, seconds):
    """Its last rate in operations a second, its highest power, and its time on top of `seconds`."""
    query = "nvidia-smi -i 0 --query-gpu=power.draw --format=csv,noheader,nounits -lms 250"
    with subprocess.Popen(query.split(), stdout=subprocess.PIPE, text=True) as watcher:
        try:
            taken, text = timed_peer(
                [program, "-i", "0", "-stts", "1", *flags, str(seconds)], cwd=program.parent
            )
        finally:
            watcher.terminate()
        watts = max(map(float, watcher.stdout))
    return 1e9 * float(re.findall(r"\((\d+) Gflop/s\)", text)[-1]), watts, taken - seconds


def rates(options):
    ceiling = ceilings.measure("products", options.seconds, *FORMATS)
    ours = {}
    with daemon_with() as daemon:
        limit = daemon.device()["readings"]["power_limit_watts"]
        show("GPU", daemon.device()["name"], f"power limit {limit} W")
        for name in FORMATS:
            params = {"formats": [name], "duration_s": options.seconds, "step_s": 0}
            seconds, job = timed_pass(daemon, devices=[0], checks=[{"name": "burn", "params": params}])
            burn = checks_of(job)["burn"]
            ours[name] = burn["metrics"][f"{name}_ops_per_s"]
            watts = statistics.mean(
                point["power_watts"] for point in burn["series"] if point["time_s"] > SETTLED_S
            )
            best, its_watts = ceiling[name]
            show(
                f"burn {name}, {seconds - options.seconds:.2f} s on top",
                f"{ours[name] / 1e12:.0f} T op/s at {watts / limit:.1%} power",
                f"{ours[name] / best:.0%} of the ceiling's {best / 1e12:.0f} at {its_watts / limit:.1%}",
            )
            share = 0.9 if name.endswith("8") else 0.95
            target(f"burn {name} at {share:.0%} of the ceiling", ours[name] >= share * best)
    for name, flags in (("fp64", ["-d"]), ("fp32", []), ("tf32", ["-tc"])) if options.gpu_burn else ():
        rate, watts, on_top = run_gpu_burn(options.gpu_burn, ["-m", "10%", *flags], round(options.seconds + 1))
        figures = f"{rate / 1e12:.0f} T op/s at {watts / limit:.1%} power"
        show(
            f"gpu-burn {name}, {on_top:.1f} s on top", figures, f"gpuvet has {ours[name] / rate:.2f} times that"
        )


def power(options):
    """The default burn, once through its phases."""
    duration = (len(FORMATS) + 3) * options.seconds
    with daemon_with() as daemon:
        limit = daemon.device()["readings"]["power_limit_watts"]
        seconds, job = timed_pass(daemon, suite="burn", duration_s=duration, devices=[0])
    show("burn, on top of the time asked", f"{seconds - duration:.2f} s")
    target("burn takes under 1 s on top", seconds - duration < 1)
    for phase, points in itertools.groupby(checks_of(job)["burn"]["series"], lambda point: point["phase"]):
        first, *rest = points
        settled = [point["power_watts"] for point in rest if point["time_s"] - first["time_s"] > SETTLED_S]
        if settled and not phase.startswith("step"):
            show(f"  {phase}", f"{statistics.mean(settled) / limit:.1%} of the {limit} W limit")
            target("burn's steady phases at 98% of the power limit", statistics.mean(settled) >= 0.98 * limit)


def start_burn(daemon):
    job_id = daemon.submit(suite="burn", devices=[0])
    eventually(lambda: daemon.job(job_id)["results"][0].get("progress", {}).get("duration_ms", 0) > 1000)
    return job_id


def giving_way(options):
    with daemon_with() as daemon:
        start_burn(daemon)
        show("probe during a low burn", f"{1e3 * timed_pass(daemon, devices=[0])[0]:.0f} ms")
        seconds, _ = timed_pass(daemon, suite="gate", priority="high", devices=[0])
        show("high gate during a low burn", f"{1e3 * seconds:.0f} ms")
        job_id = start_burn(daemon)
        start = time.perf_counter()
        assert daemon.post(f"/v1/jobs/{job_id}/cancel")["state"] == "cancelled"
        show(
            "cancelling a burn",
            f"{1e3 * (time.perf_counter() - start):.0f} ms",
            f"{memory_held()} MiB held then",
        )
