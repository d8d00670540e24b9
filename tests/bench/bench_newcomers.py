"""Programs that start at a random moment of a job, and need most of the card at once."""

import collections
import itertools
import random
import time

import newcomer
from measuring import daemon_with, saxpy, show, target


def one(name, **params):
    return {"checks": [{"name": name, "params": params}]}


def jobs(card_bytes):
    """Each with the seconds within which the program starts. `deep` is the other jobs' checks in a row."""
    gate = ("gate", {"suite": "gate"}, 0.4)
    others = [
        ("burn", {"suite": "burn", "duration_s": 1}, 0.9),
        ("memory, timed", one("memory", duration_s=10, patterns=["solid", "march"]), 0.6),
        ("memory, retention", one("memory", patterns=["retention"]), 0.6),
        ("typecast, large", one("typecast", elements=card_bytes // 25), 1.2),
        ("matrix_copy, large", one("matrix_copy", rows=card_bytes // 13 // 36007, columns=36007), 0.9),
        ("atomics, large", one("atomics", grid_x=2**16, grid_y=64, block_x=16, block_y=16), 0.6),
        ("vector_add, large", one("vector_add", elements=card_bytes // 13), 1.4),
        ("pcie, 1 GiB", one("pcie", bytes=2**30), 0.2),
        ("p2p, 1 GiB", one("p2p", bytes=2**30, loopback=1, duration_s=10), 0.6),
        ("kernel", one("kernel", **saxpy(2**26)), 0.8),
    ]
    return itertools.cycle(job for other in others for job in (gate, other))


def newcomers(options):
    started, failures = collections.Counter(), collections.defaultdict(list)
    verdicts = collections.Counter()
    with daemon_with() as daemon:
        card_bytes = int(daemon.device()["readings"]["memory_total_bytes"])
        for name, job, within_s in itertools.islice(jobs(card_bytes), options.newcomers):
            job_id = daemon.submit(devices=[0], **job)
            moment = random.uniform(0, within_s)
            time.sleep(moment)
            started[name] += 1
            if failure := newcomer.start():
                failures[name].append(f"at {moment:.2f} s, {failure}")
            verdicts[daemon.job(job_id, wait=20)["verdict"]] += 1
        health = daemon.health()["status"]
    for name, count in started.items():
        show(f"  {name}", f"{count - len(failures[name])} of {count}", "; ".join(failures[name]))
    served = options.newcomers - sum(map(len, failures.values()))
    show("programs that got a context and their memory", f"{served} of {options.newcomers}")
    show("the jobs' verdicts", str(dict(verdicts)), f"health {health}")
    target("99% of programs that start during a job get their memory", served >= 0.99 * options.newcomers)
