"""Which machine instructions a program's kernels execute, by Nsight Compute. As a script, it runs the gate."""

import csv
import io
import re
import subprocess
import sys
from pathlib import Path

METRIC = "sass__inst_executed_per_opcode_with_modifier_all"
# These modifiers are hints to caches and schedulers, or widths of addresses. They choose no other circuit.
HINTS = {
    *(
        "E",
        "U",
        "reuse",
        "CONSTANT",
        "STRONG",
        "GPU",
        "SYS",
        "SM",
        "EF",
        "EL",
        "LU",
        "NA",
        "EU",
        "BYPASS",
        "ZFILL",
    ),
    *("LTC64B", "LTC128B", "LTC256B", "NOINC", "NODEC", "ABS", "REL", "DEFER_BLOCKING"),
}
SMALLEST = {"sm_memory": {"patterns": 3}, "memory": {"bytes": 1 << 26}}


def smallest(check):
    """A check as a job lists it, at a size that still runs each of its kernels."""
    return {
        "name": check,
        "params": SMALLEST.get(check, {"operations": 10**4} if check.startswith("sm_") else {}),
    }


def form_of(instruction):
    """An opcode with its modifiers, less the hints and a matrix product's shape."""
    opcode, *modifiers = instruction.split(".")
    return ".".join([opcode, *(m for m in modifiers if m not in HINTS and not re.fullmatch(r"\d+x\d+x\d+", m))])


def opcodes_of(forms):
    return {form.partition(".")[0] for form in forms}


def forms_by_kernel(script, report, *options):
    profile = ["--clock-control", "none", "--cache-control", "none", "--filter-mode", "per-launch-config"]
    command = ["ncu", "--metrics", METRIC, *profile, *options, "-f", "-o", report, sys.executable, script]
    profiled = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert profiled.returncode == 0, profiled.stdout[-2000:] + profiled.stderr[-2000:]
    print(*(line for line in profiled.stdout.splitlines() if not line.startswith("==")), sep="\n")
    show = ["ncu", "-i", f"{report}.ncu-rep", "--page", "raw", "--csv", "--print-metric-instances", "details"]
    csv.field_size_limit(sys.maxsize)
    kernels = {}
    for row in csv.DictReader(io.StringIO(subprocess.check_output(show, text=True))):
        executed = re.findall(r"([A-Z][\w.]*): [1-9]", row[METRIC])
        kernels.setdefault(row["Kernel Name"], set()).update(map(form_of, executed))
    return kernels


def count_gate(folder):
    # A kernel has at most two variants.
    return forms_by_kernel(__file__, folder / "gate", "--launch-count", "2", "--target-processes", "all")


def count_workload(folder, script):
    kernels = forms_by_kernel(script, folder / "workload", "--launch-count", "1", "--profile-from-start", "off")
    return set().union(*kernels.values())


def run_gate_patiently():
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
    from measuring import daemon_with, show, timed_job

    with daemon_with(hang_timeout_s=600, driver_timeout_s=600, tenant_wait_s=0) as daemon:
        checks = [smallest(name) for name in daemon.get("/v1/checks")["suites"]["gate"]]
        _, job = timed_job(daemon, checks=checks, devices=[0], share=True, timeout_s=900)
    # The profiler rewrites the kernels and runs them again, so the verdict is only for the reader.
    show("the gate under the profiler", job["verdict"], job["summary"])


if __name__ == "__main__":
    run_gate_patiently()
