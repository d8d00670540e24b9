"""NCCL for the tests: the stand-in of tests/nccl for emulated devices, and the real one on one card."""

import importlib.util
import os

import pytest

from harness import BIN, checks_of, free_port

FOLDER = BIN.parent / "nccl-standin"


def environment(spoil=""):
    """For a daemon with emulated devices. tests/nccl/standin.c says what `spoil` can be."""
    if not FOLDER.exists():
        pytest.skip("the NCCL stand-in is not in the bundle")
    return {"LD_LIBRARY_PATH": str(FOLDER), "NCCL_STANDIN": spoil}


def one_card_environment(node):
    """NCCL refuses two ranks on one GPU, unless it takes them for different hosts. It may be PyTorch's copy."""
    package = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.nccl")
    folders = [f"{place}/lib" for place in package.submodule_search_locations] if package else []
    return {
        "LD_LIBRARY_PATH": ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders])),
        "NCCL_HOSTID": f"node{node}",
        "NCCL_NET": "Socket",
        "NCCL_IB_DISABLE": "1",
    }


def submit_across(daemons, params=None, own=None, **job):
    """One job on each daemon that is not None, as one collective. `own` has more for some jobs, by node."""
    shared = {"nodes": len(daemons), "root": f"127.0.0.1:{free_port()}"} | (params or {})
    submitted = []
    for node, daemon in enumerate(daemons):
        members = job | (own or {}).get(node, {})
        check = {"name": "collective", "params": shared | {"node_rank": node} | members.pop("params", {})}
        if daemon:
            submitted.append((daemon, daemon.submit(checks=[check], **members)))
    return submitted


def results_of(job):
    return [checks_of(job, device)["collective"] for device in range(len(job["results"]))]


def collect(submitted):
    """Every GPU's result, in the order of the ranks."""
    return [result for daemon, job_id in submitted for result in results_of(daemon.job(job_id, wait=100))]


def run_across(*arguments, **options):
    return collect(submit_across(*arguments, **options))


def named(result, metric):
    return [(member["node"], member["rank"]) for member in result["metrics"][metric]]


def drill(kind, **more):
    return {"inject": {"check": "collective", "kind": kind} | more}
