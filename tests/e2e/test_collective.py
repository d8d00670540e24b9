"""`collective` on emulated devices, with the stand-in for NCCL: eight GPUs in one node, and four nodes."""

import contextlib
import json
import os
import signal
import socket

import pytest

from harness import Daemon, eventually, free_port, is_located
from machines import A100, A100_WITH_MIG, Fleet
from nccl_standin import collect, drill, environment, named, results_of, run_across, submit_across

BUS_RATES = {
    f"{name}_bus_bytes_per_s" for name in ("all_to_all", "all_gather", "all_reduce", "all_reduce_int32")
}
GPUS_OF_NODES = [2, 1, 2, 1]


def outcomes(results):
    return [result.get("reason", result["status"]) for result in results]


def run(daemon, params=None, **job):
    return results_of(daemon.run(checks=[{"name": "collective", "params": params or {}}], **job))


def findings_of(daemons):
    return [
        finding["code"]
        for daemon in daemons
        for device in daemon.health()["devices"]
        for finding in device["findings"]
    ]


@pytest.fixture
def node(start_daemon):
    return lambda gpus, spoil="", **more: start_daemon(emulate=gpus, env=environment(spoil), **more)


@pytest.fixture(scope="module")
def cluster():
    daemons = [Daemon(emulate=gpus, env=environment(), collective_interface="lo") for gpus in GPUS_OF_NODES]
    yield [daemon.start() for daemon in daemons]
    # Nothing that goes wrong across nodes counts against a GPU.
    findings = findings_of(daemons)
    assert ([daemon.dispose() for daemon in daemons], findings) == ([None] * len(daemons), [])


def test_eight_gpus_pass_on_loopback_and_leave_no_process(node):
    daemon = node(8, collective_interface="eth9")
    runners = sorted(daemon.children("runner"))
    for result in run(daemon, {"bytes": 8192}):
        assert result["status"] == "pass", result
        # Five turns of four whole outputs, and of one block with each of seven partners.
        assert result["compared"] == 5 * (4 * 2048 + 7 * 256)
        assert set(result["rates"]) == BUS_RATES
        assert {rate["method"] for rate in result["rates"].values()} == {"nccl-1-8-ranks"}
        assert [result["metrics"][name] for name in ("ranks", "missing", "wrong_from", "slow")] == [
            8,
            [],
            [],
            [],
        ]
    assert "NCCL stand-in: interface =lo\n" in daemon.log
    eventually(lambda: sorted(daemon.children("runner")) == runners)


def test_it_is_unsupported_on_one_gpu_and_without_the_stand_in(node, daemon):
    assert outcomes(run(node(1))) == ["unsupported"]
    assert outcomes(run(daemon)) == ["unsupported"] * 2


def test_without_nccl_it_warns_and_mig_instances_are_left_out(start_daemon, tmp_path):
    fleet = Fleet(tmp_path, [A100_WITH_MIG, A100, A100])
    (tmp_path / "libnccl.so.2").touch()  # hides any that this machine has
    env = fleet.env | {"LD_LIBRARY_PATH": f"{tmp_path}:{fleet.env['LD_LIBRARY_PATH']}"}
    daemon = start_daemon(emulate=0, env=env, hang_timeout_s=60)
    job = daemon.run(checks=["atomics", "collective"])
    assert outcomes(results_of(job)) == ["unsupported"] * 3 + ["not_installed"] * 2
    assert (job["verdict"], "libnccl2" in job["summary"], findings_of([daemon])) == ("warn", True, [])


def test_faults_of_one_gpu_among_eight_are_put_on_it(node):
    daemon = node(8)
    daemon.emulation(5, fault=drill("slow")["inject"])
    results = run(daemon)
    assert outcomes(results) == ["pass"] * 5 + ["warn"] + ["pass"] * 2
    assert named(results[0], "slow") == [(0, 5)]

    daemon.emulation(5, fault=drill("bit_flip", once=True)["inject"])
    results = run(daemon)
    assert outcomes(results) == ["pass"] * 5 + ["warn"] + ["pass"] * 2
    assert results[5]["message"] == "1 wrong value in all_to_all; a replay was right"

    daemon.emulation(5, fault=drill("bit_flip")["inject"])
    results = run(daemon)
    assert outcomes(results) == ["pass"] * 5 + ["fail"] + ["pass"] * 2
    assert is_located(results[5])
    assert named(results[0], "wrong_from") == [(0, 5)]
    assert [index for index in range(8) if "wrong_result" in daemon.findings(index)] == [5]


@pytest.mark.parametrize("operation", ["all_gather", "all_reduce", "all_reduce_int32"])
def test_relayed_values_that_are_wrong_everywhere_only_warn(cluster, operation):
    results = run(cluster[0], {"operations": operation}, **drill("bit_flip", at="last"))
    assert outcomes(results) == ["warn"] * 2
    assert all(is_located(result) and "singled out no GPU" in result["message"] for result in results)


@pytest.mark.parametrize("spoil", ["sends 2 of 4", "sums 2 of 4"])
def test_a_gpu_that_sends_or_adds_wrongly_is_the_only_one_with_a_finding(node, spoil):
    daemon = node(4, spoil)
    results = run(daemon)
    assert [result["status"] == "fail" for result in results] == [False, False, True, False], results
    assert [daemon.findings(index) for index in range(4)] == [[], [], ["wrong_result"], []]


def test_a_gpu_that_crashes_fails_alone(node):
    daemon = node(3)
    daemon.emulation(1, fault=drill("crash")["inject"])
    results = run(daemon)
    assert outcomes(results) == ["earlier_failure", "fail", "earlier_failure"]
    assert named(results[0], "missing") == [(0, 1)]
    assert [daemon.findings(index) for index in range(3)] == [[], ["crash"], []]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        ("errs 1 of 2", "ncclAllGather: unhandled system error: as the test asked"),
        ("sticks 1 of 2", "within 1 s"),
    ],
)
def test_nccl_that_fails_or_never_returns_ends_the_check_and_blames_no_gpu(node, spoil, words):
    daemon = node(2, spoil)
    results = run(daemon, {"timeout_s": 1})
    assert outcomes(results) == ["unavailable"] * 2
    assert all(words in result["message"] and (0, 1) in named(result, "unfinished") for result in results)
    assert findings_of([daemon]) == []


def test_four_nodes_pass_with_node_0s_seed_and_then_stop_listening(cluster):
    port = free_port()
    results = run_across(cluster, {"root": f" localhost:{port}"}, {2: {"seed": 7}}, duration_s=0.3)
    assert outcomes(results) == ["pass"] * 6, results
    assert results[0]["duration_ms"] >= 300
    for result in results:
        assert result["metrics"]["ranks"] == 6
        assert all(result["metrics"][name] > 0 for name in BUS_RATES)
        assert set(result["rates"]) == {"pair_bytes_per_s"}
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@pytest.mark.parametrize(
    ("kind", "status", "metric"), [("bit_flip", "fail", "wrong_from"), ("slow", "warn", "slow")]
)
def test_every_node_names_the_one_with_a_fault(cluster, kind, status, metric):
    cluster[3].emulation(fault=drill(kind)["inject"])
    results = run_across(cluster)
    cluster[3].emulation(fault=None)
    assert outcomes(results) == ["pass"] * 5 + [status]
    assert [named(result, metric) for result in results] == [[(3, 0)]] * 6


@pytest.mark.parametrize(
    ("absent", "words"), [(2, "node 2 did not join within 1 s"), (0, "node 0 was not reached")]
)
def test_a_node_that_never_joins_is_named(cluster, absent, words):
    results = run_across(
        [None if at == absent else daemon for at, daemon in enumerate(cluster)], {"timeout_s": 1}
    )
    assert outcomes(results) == ["earlier_failure"] * 4
    assert all(
        named(result, "missing") == [(absent, None)] and words in result["message"] for result in results
    )


@pytest.mark.parametrize(("victim", "how"), [(1, signal.SIGKILL), (0, signal.SIGKILL), (1, signal.SIGSTOP)])
def test_a_rank_that_dies_or_goes_silent_is_named(cluster, victim, how):
    daemon = cluster[victim]
    resident = set(daemon.children("runner", 0))
    submitted = submit_across(cluster, {"duration_s": 60, "timeout_s": 60 if how == signal.SIGKILL else 1.5})
    eventually(lambda: daemon.job(submitted[victim][1])["results"][0].get("progress", {}).get("compared"))
    (runner,) = set(daemon.children("runner", 0)) - resident
    os.kill(runner, how)
    results = collect(submitted[2:])
    with contextlib.suppress(ProcessLookupError):
        os.kill(runner, signal.SIGKILL)
    assert outcomes(results) == ["earlier_failure"] * 3
    assert all(named(result, "missing") == [(victim, 0)] for result in results)
    assert all(result["status"] == "skipped" for result in collect(submitted[:2]))


def test_a_node_with_other_parameters_is_turned_away(cluster):
    first, second = run_across([cluster[1], cluster[3]], {"timeout_s": 1}, {1: {"params": {"bytes": 4096}}})
    assert outcomes([first, second]) == ["earlier_failure", "unavailable"]
    assert all("bytes is 4096 on node 1 and 65536 on node 0" in result["message"] for result in (first, second))


def test_nonsense_on_the_roots_port_does_not_spoil_the_collective(cluster):
    port = free_port()
    root = {"root": f"127.0.0.1:{port}"}
    submitted = submit_across([cluster[1], None], root)

    def call():
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), timeout=20)

    with eventually(call):  # stays silent
        with pytest.raises(ConnectionRefusedError):  # it listens on one address
            socket.create_connection(("127.0.0.2", port))
        for text in (b"GET / HTTP/1.1\r\n\r\n", b"x" * 9000, b'{"type": "hello", "node": -1}\n'):
            with call() as caller:
                caller.sendall(text)
                answer = caller.makefile().read()
            assert not answer or json.loads(answer)["type"] == "refused"
        assert outcomes(collect(submitted + submit_across([None, cluster[3]], root))) == ["pass"] * 2


def test_across_nodes_it_needs_the_setting_and_an_administrator(daemon, cluster):
    job = {"checks": [{"name": "collective", "params": {"nodes": 2, "root": "127.0.0.1"}}]}
    refused = daemon.post("/v1/jobs", job)
    assert (refused.status, "collective_interface" in refused.text) == (422, True)
    token = (cluster[0].state / "preflight-token").read_text().strip()
    refused = cluster[0].over_tcp("POST", "/v1/jobs", job, token)
    assert (refused.status, "administrator" in refused.text) == (403, True)


def test_an_interface_that_is_not_there_is_named(node):
    (result,) = run_across([node(1, collective_interface="nosuch0"), None])
    assert (result["reason"], named(result, "missing")) == ("unavailable", [])
    assert "collective_interface is nosuch0, which has no IPv4 address" in result["message"]
