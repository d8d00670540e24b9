"""What `p2p` adds to a gate. On one card its runners take turns, so this says nothing of an NVLink."""

import statistics
import tempfile
from pathlib import Path

from measuring import daemon_with, show, spread, target, timed_pass
from one_card import programs_for_one_card

JOBS = 12


def time_p2p(daemon, figure, devices, **params):
    """Returns the median seconds from the request to the reply."""
    job = {"checks": [{"name": "p2p", "params": params}], "devices": list(range(devices))}
    first, *rest = (timed_pass(daemon, **job)[0] for _ in range(1 + JOBS))
    show(figure, spread(rest), f"the first took {1e3 * first:.1f} ms")
    return statistics.median(rest)


def links(options):
    with daemon_with(emulate=64, probe_interval_s=3600) as daemon:
        for devices in (8, 64):
            time_p2p(daemon, f"{devices} emulated devices, 4 KiB: our own work", devices, bytes=4096)
    with tempfile.TemporaryDirectory() as folder:
        programs = programs_for_one_card(Path(folder))
        with daemon_with(emulate=8, programs=programs, probe_interval_s=3600) as daemon:
            time_p2p(daemon, "2 runners on one card", 2)
            time_p2p(daemon, "8 runners on one card, 4 KiB", 8, bytes=4096)
            target("p2p among eight runners within 100 ms", time_p2p(daemon, "8 runners on one card", 8) <= 0.1)
