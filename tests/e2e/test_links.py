"""`p2p`: between emulated devices, between runners that share one real card, and on the stand-ins' machines."""

import os
import signal
from pathlib import Path

import pytest

from harness import checks_of, eventually, is_located
from machines import H100
from nvml_standin import MIB
from one_card import programs_for_one_card

# A stand-in's copies are the host's, and 32 MiB is the least whose speed is judged.
SMALL, JUDGED = ({"name": "p2p", "params": {"bytes": size}} for size in (MIB, 32 * MIB))
PCIE_CARD = H100 | {"nvlinks": None, "link_count": None}


@pytest.fixture(params=["emulated", pytest.param("one card", marks=pytest.mark.gpu)])
def eight(request, start_daemon, tmp_path):
    programs = {} if request.param == "emulated" else {"programs": programs_for_one_card(tmp_path)}
    return start_daemon(emulate=8, probe_interval_s=3600, **programs)


def verdicts(job):
    """One letter for each GPU."""
    return "".join(result["verdict"][0] for result in job["results"])


def p2p_of(job, device):
    return checks_of(job, device)["p2p"]


def with_faults(daemon, faults):
    """Runs p2p while each of these GPUs has a fault in what it receives."""
    for device, fault in faults.items():
        daemon.emulation(device, fault={"check": "p2p"} | fault)
    job = daemon.run(checks=["p2p"])
    for device in faults:
        daemon.emulation(device)
    return job


def test_eight_runners_pass_and_put_each_fault_in_its_place(eight):
    runners = eight.children("runner")
    uuids = [device["uuid"] for device in eight.health()["devices"]]
    job = eight.run(checks=["p2p"])
    assert verdicts(job) == "pppppppp", job["summary"]
    assert p2p_of(job, 3)["coverage"]["tested"] == uuids[:3] + uuids[4:]

    job = with_faults(eight, {5: {"kind": "slow", "peer": 2}})
    assert (verdicts(job), p2p_of(job, 5)["peer"]) == ("pppppwpp", uuids[2]), job["summary"]
    assert "on the link from GPU 2: slow: copies from GPU 2 to GPU 5" in job["summary"]
    assert eight.findings(5) == ["unstable"]

    for at in (0, "last"):
        job = with_faults(eight, {6: {"kind": "bit_flip", "peer": 1, "at": at}})
        link = p2p_of(job, 6)
        assert (verdicts(job), link["peer"], link["metrics"]["blame"]) == ("ppppppfp", uuids[1], "link")
        assert is_located(link)
    assert [eight.findings(index) for index in (1, 5, 6)] == [[], [], ["wrong_result"]]

    # All that GPU 3 sends arrives wrong. It gets the blame and the evidence, although others saw the words.
    job = eight.run(checks=["p2p"], inject={"check": "p2p", "kind": "zero", "peer": 3})
    sender = p2p_of(job, 3)
    assert (verdicts(job), sender["metrics"]["blame"], sender["mismatches"]) == ("pppfpppp", "gpu", 7)
    assert {evidence["to"] for evidence in sender["evidence"]} == set(uuids) - {uuids[3]}

    job = with_faults(eight, {0: {"kind": "bit_flip", "peer": 1}, 4: {"kind": "bit_flip", "peer": 7}})
    assert (verdicts(job), p2p_of(job, 4)["metrics"]["blame"]) == ("fpppfppp", "switch")
    assert eight.children("runner") == runners


def test_a_runner_that_dies_or_crashes_is_named_and_takes_no_other_with_it(eight):
    runners = [eight.children("runner", device)[0] for device in range(8)]
    job_id = eight.submit(checks=[{"name": "p2p", "params": {"duration_s": 1}}])
    eventually(lambda: eight.job(job_id)["results"][4].get("progress", {}).get("compared"))
    os.kill(runners[4], signal.SIGKILL)
    job = eight.job(job_id, wait=60)
    assert verdicts(job) == "ppppwppp", job["summary"]
    assert p2p_of(job, 4)["message"].startswith("it was cut off")
    assert len(p2p_of(job, 0)["coverage"]["tested"]) == 7

    job = with_faults(eight, {4: {"kind": "crash"}})
    assert (verdicts(job), p2p_of(job, 0)["message"]) == ("iiiifiii", "GPU 4 dropped out")
    assert [eight.findings(index) for index in range(8)] == [[]] * 4 + [["crash"]] + [[]] * 3
    assert set(runners) - set(eight.children("runner")) == {runners[4]}


def test_waiting_for_a_hung_gpu_is_no_hang(start_daemon):
    daemon = start_daemon(emulate=3, hang_timeout_s=0.7)
    job = with_faults(daemon, {1: {"kind": "hang", "once": True}})
    assert (verdicts(job), daemon.findings(0), daemon.findings(1)) == ("pwp", [], ["unstable"])


def test_nothing_fails_while_no_link_shows_that_the_check_works(start_daemon):
    daemon = start_daemon(emulate=3)
    job = with_faults(daemon, {device: {"kind": "bit_flip", "peer": "all"} for device in range(3)})
    assert verdicts(job) == "www"
    assert job["summary"].count("6 of the 6 links are affected") == 1
    job = with_faults(daemon, {device: {"kind": "slow", "peer": "all"} for device in range(3)})
    assert (verdicts(job), "points to the NVSwitch" in job["summary"]) == ("www", True)
    assert verdicts(with_faults(daemon, {device: {"kind": "crash"} for device in range(3)})) == "iii"
    assert [daemon.findings(index) for index in range(3)] == [["unstable"]] * 3


def test_the_gate_tests_the_links_between_its_idle_gpus(start_daemon):
    daemon = start_daemon(emulate=3, tenant_wait_s=0)
    daemon.emulation(1, tenant=True)
    job = daemon.run(suite="gate")
    assert (verdicts(job), p2p_of(job, 1)["reason"]) == ("pip", "busy")
    assert p2p_of(job, 0)["coverage"]["tested"] == [daemon.device(2)["uuid"]]
    assert "p2p" not in checks_of(daemon.run(suite="gate", devices=[1]))


def test_a_stop_ends_every_member_and_leaves_no_mapping(start_daemon):
    daemon = start_daemon(emulate=4)
    runners = daemon.children("runner")
    job_id = daemon.submit(checks=[{"name": "p2p", "params": {"duration_s": 600}}])

    def mappings():
        return sum(Path(f"/proc/{pid}/maps").read_text().count("/SYSV") for pid in runners)

    eventually(lambda: mappings() == 16)
    daemon.post(f"/v1/jobs/{job_id}/cancel")
    job = daemon.job(job_id, wait=60)
    assert ([p2p_of(job, index)["reason"] for index in range(4)], mappings()) == (["cancelled"] * 4, 0)
    assert daemon.children("runner") == runners


def test_the_paths_come_from_nvml_and_its_counters_are_part_of_the_verdict(boot):
    fleet, daemon = boot({"cards": [H100] * 2}, sample_interval_s=600)
    job = daemon.run(checks=[JUDGED])
    assert (verdicts(job), list(p2p_of(job, 0)["metrics"]["path"].values())) == ("pp", ["nvswitch"])

    job_id = daemon.submit(checks=[{"name": "p2p", "params": {"bytes": MIB, "duration_s": 1}}])
    eventually(lambda: "progress" in daemon.job(job_id)["results"][1])
    fleet.update(1, each_link_replays=1)
    job = daemon.job(job_id, wait=60)
    assert (verdicts(job), job["summary"]) == ("pw", "GPU 1: error_counters: 18 NVLink replays during the job")


def test_a_runner_that_is_listed_on_its_peer_is_no_tenant_but_a_newcomer_is(boot):
    fleet, daemon = boot({"cards": [H100] * 3})

    def with_process_on_gpu_1(memory_bytes):
        job_id = daemon.submit(checks=[{"name": "p2p", "params": {"bytes": MIB, "duration_s": 0.7}}])
        eventually(lambda: daemon.job(job_id)["results"][1].get("progress", {}).get("compared"))
        fleet.update(1, processes=[{"pid": 4242, "name": "other", "memory_bytes": memory_bytes}])
        job = daemon.job(job_id, wait=60)
        fleet.update(1, processes=[])
        return job

    assert verdicts(with_process_on_gpu_1(0)) == "ppp"
    job = with_process_on_gpu_1(20 * MIB)
    assert (verdicts(job), p2p_of(job, 1)["reason"]) == ("pip", "busy")


def test_a_pair_that_nvlink_joins_and_the_driver_keeps_apart_warns(boot):
    apart = H100 | {"cuda": H100["cuda"] | {"fault": "no_peers"}}
    _, daemon = boot({"cards": [H100, apart, H100]})
    job = daemon.run(checks=[SMALL])
    assert (verdicts(job), daemon.findings(1)) == ("pwp", ["unstable"])
    assert "has to go through the host" in job["summary"]


def test_pcie_behind_a_switch_gets_no_traffic_unless_it_is_forced(boot):
    fleet, daemon = boot({"cards": [PCIE_CARD] * 4})
    addresses = [device["pci_bus_id"] for device in daemon.get("/v1/devices")["devices"]]
    for one, other in ((0, 1), (1, 0)):
        fleet.update(one, nvlinks=[True] * 4, nvlink_ends=[addresses[other]] * 4)
    daemon.restart()
    job = daemon.run(checks=["atomics", SMALL])
    assert verdicts(job) == "pppp"
    assert list(p2p_of(job, 0)["metrics"]["path"].values()) == ["nvlink", "pcie", "pcie"]
    assert list(p2p_of(job, 0)["metrics"]["direct"].values()) == [True, False, False]
    assert p2p_of(job, 3)["reason"] == "unsupported"
    assert "no data was sent over PCIe" in p2p_of(job, 3)["message"]
    job = daemon.run(checks=[{"name": "p2p", "params": {"bytes": MIB, "force_pcie": True}}])
    assert [len(p2p_of(job, index)["coverage"]["tested"]) for index in range(4)] == [3] * 4


def test_a_gate_still_passes_where_processes_cannot_share_memory(boot):
    _, daemon = boot({"cards": [H100 | {"cuda": H100["cuda"] | {"fault": "no_ipc"}}] * 2})
    job = daemon.run(checks=["atomics", SMALL])
    assert (job["verdict"], job["summary"].endswith("left out: p2p")) == ("pass", True)


def test_the_selftest_finds_every_fault_even_between_two_gpus(daemon):
    assert "10 of 10 faults detected and 6 of 6 located" in daemon.client("selftest", "p2p").stdout
