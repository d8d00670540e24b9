"""MIG instances, on the stand-ins for NVML and libcuda."""

import pytest

from commands import PACKAGING, environment, run, write_script
from harness import checks_of, eventually
from machines import A100, A100_WITH_MIG, MACHINES
from mishaps import preflight_token
from nvml_standin import MIB, NO_PERMISSION, error

UUIDS = [instance["uuid"] for instance in A100_WITH_MIG["instances"] if instance]
PYTHON = {"pid": 700, "name": "python3", "memory_bytes": 500 * MIB}


@pytest.fixture
def node(boot):
    """GPU 0 is whole. GPU 1 has three instances, of which the first is returned too."""
    fleet, daemon = boot(MACHINES["A100 with MIG"], tenant_wait_s=0)
    return fleet, daemon, fleet.gpus[1]["instances"][0]


def verdicts(job):
    return [(result["device"].get("instance"), result["verdict"]) for result in job["results"]]


def test_a_card_stands_for_its_instances_and_none_is_held_afterwards(node):
    fleet, daemon, _ = node
    assert [instance["uuid"] for instance in daemon.device(1)["instances"]] == UUIDS
    assert not any(map(fleet.openers, UUIDS))
    job = daemon.run(checks=["atomics", "memory"], devices=[1])
    assert job["summary"] == "2 checks passed on 3 MIG instances"
    assert verdicts(job) == [(uuid, "pass") for uuid in UUIDS]
    tested = [checks_of(job, index)["memory"]["metrics"]["bytes_tested"] >> 30 for index in range(3)]
    assert tested == [18, 9, 4]
    assert [len(fleet.openers(uuid)) for uuid in UUIDS] == [1, 1, 1]
    assert not any(map(fleet.is_held, UUIDS)) and not daemon.device(1)["context"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"processes": [PYTHON]}, "busy"),
        ({"memory_used_bytes": 200 * MIB}, "busy"),
        ({"processes": error(NO_PERMISSION)}, "unavailable"),
        ({"memory_used_bytes": None}, "unavailable"),
    ],
)
def test_an_instance_that_may_have_a_tenant_is_never_opened(node, change, reason):
    fleet, daemon, first = node
    fleet.change(first, **change)
    for job in ({"checks": ["atomics"]}, {"checks": ["memory"], "share": True}):
        done = daemon.run(**job, devices=UUIDS[:2])
        assert verdicts(done) == [(UUIDS[0], "inconclusive"), (UUIDS[1], "pass")]
        assert done["results"][0]["checks"][0]["reason"] == reason
    assert fleet.openers(UUIDS[0]) == []


def test_a_tenant_of_a_compute_instance_is_one_of_all_that_share_its_memory(node):
    fleet, daemon, first = node
    fleet.change(fleet.gpus[1]["instances"][2], gpu_instance=first["gpu_instance"], processes=[PYTHON])
    assert [found for _, found in verdicts(daemon.run(devices=[1]))] == ["inconclusive", "inconclusive", "pass"]
    assert fleet.openers(UUIDS[0]) == []


def test_a_check_gives_way_to_a_tenant_of_its_own_instance_alone(node):
    fleet, daemon, first = node
    job = daemon.submit(checks=[{"name": "memory", "params": {"duration_s": 60}}], devices=[UUIDS[0]])
    fleet.change(fleet.gpus[1]["instances"][2], processes=[PYTHON])
    eventually(lambda: daemon.device(1)["instances"][1]["tenant"] and fleet.is_held(UUIDS[0]))
    eventually(lambda: daemon.job(job)["results"][0]["progress"].get("compared"))
    fleet.change(first, processes=[PYTHON | {"pid": 701}])
    assert "gave way to another process (pid 701)" in daemon.job(job, wait=30)["summary"]
    assert not fleet.is_held(UUIDS[0])


@pytest.mark.parametrize(
    ("fault", "verdict", "finding"),
    [
        ("one_word", "fail", "wrong_result"),
        ("every_word", "warn", "unstable"),
        ("crash", "inconclusive", "unstable"),
    ],
)
def test_only_evidence_of_a_place_fails_the_card(node, fault, verdict, finding):
    fleet, daemon, first = node
    fleet.change(first["cuda"], fault=fault)
    job = daemon.run(checks=["memory"], devices=[1])
    assert [found for _, found in verdicts(job)] == [verdict, "pass", "pass"]
    assert (daemon.findings(0), daemon.findings(1)) == ([], [finding])
    assert not fleet.is_held(UUIDS[0])


def test_whole_gpus_still_test_their_links_beside_instances(boot):
    _, daemon = boot({"cards": [A100_WITH_MIG, *[A100 | {"nvlinks": [True] * 12}] * 2]})
    job = daemon.run(checks=["atomics", {"name": "p2p", "params": {"bytes": MIB}}])
    assert job["verdict"] == "pass", job["summary"]
    assert [checks_of(job, index)["p2p"]["status"] for index in range(5)] == ["skipped"] * 3 + ["pass"] * 2


def test_an_instance_that_is_destroyed_is_neither_passed_nor_blamed(node):
    fleet, daemon, _ = node
    fleet.update(1, instances=[])
    assert "no longer exists" in daemon.run(devices=[UUIDS[0]])["summary"]
    assert daemon.post("/v1/jobs", {"devices": [UUIDS[0]]}).status == 422
    assert (daemon.run(devices=[1])["verdict"], daemon.findings(1)) == ("inconclusive", [])


def test_a_pod_tests_its_own_instance_and_not_its_neighbours(node, tmp_path):
    fleet, daemon, _ = node
    card = fleet.gpus[1]["uuid"]
    assert daemon.over_tcp("POST", "/v1/jobs", {"devices": [card]}, preflight_token(daemon)).status == 403

    def preflight(uuid):
        listing = f"GPU 0: A100 (UUID: {card})\n  MIG 1g.5gb      Device  0: (UUID: {uuid})"
        write_script(tmp_path / "nvidia-smi", f"echo '{listing}'")
        env = environment(GPUVET_URL=daemon.url, GPUVET_TOKEN=preflight_token(daemon))
        env["PATH"] = f"{tmp_path}:{env['PATH']}"
        done = run(PACKAGING / "kubernetes/gpuvet-preflight", "probe", env=env)
        return done.returncode, done.stdout.split(" (job")[0]

    assert preflight(UUIDS[2]) == (0, "pass: 5 checks passed on 1 MIG instance")
    assert [bool(fleet.openers(uuid)) for uuid in UUIDS] == [False, False, True]
    status, said = preflight("MIG-00000000-0000-5000-8000-000000000000")
    assert (status, said.split(":")[0]) == (0, "inconclusive")
