"""`collective` with the real NCCL: four daemons on one card, as four nodes that talk over loopback."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Daemon, eventually, is_located
from nccl_standin import collect, drill, named, one_card_environment, run_across, submit_across

pytestmark = pytest.mark.gpu

# The daemons see each other's runners as tenants.
ON_ONE_CARD = {"share": True, "devices": [0]}
SMALL = {"bytes": 1 << 20}


@pytest.fixture(scope="module")
def cluster():
    load = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libnccl.so.2')"]
    if subprocess.run(load, env=os.environ | one_card_environment(0), capture_output=True).returncode:
        pytest.skip("NCCL is not installed")
    daemons = [
        Daemon(emulate=0, env=one_card_environment(node), collective_interface="lo") for node in range(4)
    ]
    try:
        with ThreadPoolExecutor(len(daemons)) as pool:
            yield list(pool.map(Daemon.start, daemons))
        findings = [daemon.findings() for daemon in daemons]
    finally:
        problems = [daemon.dispose() for daemon in daemons]
    assert (problems, findings) == ([None] * 4, [[]] * 4)


def test_four_nodes_pass(cluster):
    for result in run_across(cluster, SMALL, **ON_ONE_CARD):
        assert result["status"] == "pass", result
        assert result["compared"] == 5 * (4 * 2**18 + 3 * 2**16)


def test_a_planted_bit_is_put_on_its_node(cluster):
    results = run_across(cluster, SMALL | {"operations": "all_to_all"}, {2: drill("bit_flip")}, **ON_ONE_CARD)
    assert [result["status"] for result in results] == ["pass", "pass", "fail", "pass"], results
    assert is_located(results[2])
    assert [named(result, "wrong_from") for result in results] == [[(2, 0)]] * 4


def test_a_slow_rank_is_named(cluster):
    results = run_across(cluster, SMALL | {"operations": "pairs"}, {1: drill("slow")}, **ON_ONE_CARD)
    assert [named(result, "slow") for result in results] == [[(1, 0)]] * 4, results


def test_a_dead_rank_is_named_and_the_others_go_on_working(cluster):
    resident = set(cluster[3].children("runner", 0))
    submitted = submit_across(cluster, SMALL | {"duration_s": 60, "operations": "all_reduce"}, **ON_ONE_CARD)
    eventually(lambda: cluster[3].job(submitted[3][1])["results"][0].get("progress", {}).get("compared"))
    (runner,) = set(cluster[3].children("runner", 0)) - resident
    os.kill(runner, signal.SIGKILL)
    for result in collect(submitted)[:3]:
        assert (result["reason"], named(result, "missing")) == ("earlier_failure", [(3, 0)]), result
        assert "dropped out" in result["message"]
    assert cluster[0].run(suite="probe", devices=[0])["verdict"] == "pass"
