"""Every check at small, odd and very large sizes, as a share of the ceiling that bounds it."""

import math
import statistics

import ceilings
from harness import checks_of
from measuring import daemon_with, saxpy, show, target, timed_pass

GIGABYTE = 1e9
MARCH_ACCESSES, PCIE_COPIES, PRODUCTS = 10, 8, 4


def typecast(elements):
    return "typecast", {"elements": elements}, 12 * elements


def matrix_copy(rows, columns):
    return "matrix_copy", {"rows": rows, "columns": columns}, 4 * rows * columns


def atomics(*shape):
    names = ["grid_x", "grid_y", "block_x", "block_y"]
    return "atomics", dict(zip(names, shape, strict=True)), 16 * math.prod(shape)


def vector_add(elements):
    return "vector_add", {"elements": elements}, 8 * elements


def nested_vectors(vectors, boxes):
    return "nested_vectors", {"vectors": vectors, "boxes": boxes}, 24 * vectors * boxes


# Each with the bytes of input that it sends over the link.
KERNEL_CASES = [
    *map(typecast, [1, 8_300_011, 400_000_009, 2_500_000_001]),
    matrix_copy(1, 1),
    matrix_copy(4999, 5003),
    matrix_copy(32771, 36007),
    matrix_copy(3, 400_000_009),
    matrix_copy(400_000_009, 3),
    matrix_copy(101, 11_000_027),
    atomics(1, 1, 1, 1),
    atomics(1009, 23, 17, 15),
    atomics(32771, 37, 16, 16),
    atomics(9973, 31, 31, 33),
    *map(vector_add, [1, 12_500_003, 1_200_000_041]),
    nested_vectors(1, 1),
    nested_vectors(2039, 2053),
    nested_vectors(1009, 200_003),
    nested_vectors(262_139, 757),
    nested_vectors(3, 66_000_007),
]
HARDWARE_CASES = [
    *(("memory", {"bytes": size}) for size in (4096, 1_000_000_007, 0)),
    *(("pcie", {"bytes": size}) for size in (4096, 100_000_007, 2**30)),
    *(("p2p", {"bytes": size, "loopback": 1}) for size in (4096, 100_000_007, 2**30)),
    *(("gemm", dict.fromkeys(["rows", "columns", "depth"], side)) for side in (256, 5003, 16381)),
    *(
        (name, {"operations": count})
        for name in ("sm_math", "sm_tensor")
        for count in (10**4, 333_333_331, 10**10)
    ),
    *(("sm_memory", {"patterns": count}) for count in (3, 37, 256)),
]


def fastest_of(daemon, name, params):
    """The first run loads the code, and a quick one is tried a few more times."""
    runs = []
    while len(runs) < 2 or (len(runs) < 5 and sum(seconds for seconds, _ in runs) < 0.5):
        runs.append(timed_pass(daemon, devices=[0], checks=[{"name": name, "params": params}]))
    seconds, job = min(runs, key=lambda run: run[0])
    return seconds, checks_of(job)[name]


def link_now(daemon):
    """Bytes a second to the device. In a virtual machine that differs between processes, and over time."""
    jobs = [timed_pass(daemon, devices=[0], checks=["pcie"])[1] for _ in range(5)]
    return statistics.median(checks_of(job)["pcie"]["metrics"]["to_device_bytes_per_s"] for job in jobs)


def kernel_checks(daemon):
    for name, params, sent in KERNEL_CASES:
        link = link_now(daemon)
        seconds, check = fastest_of(daemon, name, params)
        rates = ", ".join(
            f"{rate / 1e9:.0f}" for key, rate in check["metrics"].items() if key.endswith("per_s")
        )
        share = sent / seconds / link
        show(
            f"{name} {' x '.join(map(str, params.values()))}",
            f"{1e3 * seconds:.2f} ms for {sent / GIGABYTE:.3g} GB",
            f"{share:.0%} of the link's {link / 1e9:.1f} GB/s; the kernel {rates} G/s",
        )
        if sent > GIGABYTE:
            target(f"{name} on gigabytes at 70% of the link", share >= 0.7)


def describe(name, params, check, seconds, ceiling):
    """The time that the hardware needs for a check's work, as a share of the time taken."""
    metrics = check["metrics"]
    if name.startswith("sm_"):
        verified = sum(metrics["operations_per_sm"].values()) / metrics["sm_clock_hz"] / seconds
        return f"{verified:.1f} verified operations a clock on each SM"
    if name == "gemm":
        operations = PRODUCTS * 2 * params["rows"] ** 3
        least = sum(operations / rate for key, rate in metrics.items() if key.endswith("ops_per_s"))
        return f"{least / seconds:.0%} of it in cuBLASLt's products"
    if name == "p2p":
        return f"{8 * check['compared'] / seconds / 1e9:.1f} GB/s compared"
    moved, bound = {
        "memory": (MARCH_ACCESSES * metrics.get("bytes_tested", 0), "memory"),
        "pcie": (PCIE_COPIES * params["bytes"], "to_device"),
    }[name]
    return f"{moved / ceiling[bound] / seconds:.0%} of the {'link' if name == 'pcie' else 'memory'}'s rate"


def sizes(options):
    ceiling = ceilings.measure("transfers")
    show("the link, and the memory", f"{ceiling['to_device'] / 1e9:.1f} and {ceiling['memory'] / 1e9:.0f} GB/s")
    with daemon_with() as daemon:
        kernel_checks(daemon)
        for name, params in HARDWARE_CASES:
            seconds, check = fastest_of(daemon, name, params)
            size = next(iter(params.values()))
            show(f"{name} {size}", f"{1e3 * seconds:.2f} ms", describe(name, params, check, seconds, ceiling))
            if name == "pcie" and size > GIGABYTE:
                copying_s = PCIE_COPIES * size / check["metrics"]["to_device_bytes_per_s"]
                target("pcie on a gigabyte spends most of its time copying", copying_s >= 0.5 * seconds)
        for count in (1, 1_000_003, 13_000_001):
            seconds, check = fastest_of(daemon, "kernel", saxpy(count))
            show(
                f"kernel {count}",
                f"{1e3 * seconds:.2f} ms",
                f"{check['duration_ms']:.1f} ms of it in the check",
            )
