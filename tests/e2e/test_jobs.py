"""A job's life: submitting, waiting, listing, the queue's order, deadlines, crashes and hangs."""

import json
import time

import pytest

from harness import checks_of, eventually

QUICK = ["atomics"]


def burn(seconds=60, **job):
    return {"checks": [{"name": "burn", "params": {"duration_s": seconds, "formats": ["fp32"]}}], **job}


def start_burn(daemon, seconds=60, **job):
    """Returns its id once it has verified something."""
    job_id = daemon.submit(**burn(seconds, **job))
    eventually(lambda: daemon.job(job_id)["results"][0].get("progress", {}).get("compared"), timeout=60)
    return job_id


def reasons(job, device=0):
    return [check.get("reason") for check in job["results"][device]["checks"]]


def test_no_body_probes_every_device(daemon):
    job = daemon.post("/v1/jobs?wait=30").json
    assert (job["state"], job["verdict"], job["suite"]) == ("done", "pass", "probe")
    assert [(r["device"]["index"], r["device"]["kind"]) for r in job["results"]] == [
        (0, "emulated"),
        (1, "emulated"),
    ]
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert job["seed"] != daemon.run()["seed"]
    assert daemon.job(job["id"]) == job


def test_without_wait_the_reply_says_where_to_look(daemon):
    reply = daemon.post("/v1/jobs", {"checks": QUICK})
    assert reply.status == 202
    assert daemon.get(reply.headers["Location"] + "?wait=30")["verdict"] == "pass"


def test_a_wait_that_runs_out_gives_the_job_as_it_stands(daemon):
    reply = daemon.post("/v1/jobs?wait=0.05", burn())
    assert (reply.status, reply["verdict"]) == (202, None)


def test_a_device_goes_by_any_of_its_names(daemon):
    device = daemon.device(1)
    names = [
        1,
        "1",
        " 1 ",
        device["uuid"].lower(),
        device["pci_bus_id"].upper(),
        "0000eeee:01:00.0",
        "/dev/nvidia1",
    ]
    for devices in [*([name] for name in names), names, "1"]:
        assert [r["device"]["uuid"] for r in daemon.run(checks=QUICK, devices=devices)["results"]] == [
            device["uuid"]
        ]


def test_an_idempotency_key_gives_the_same_job_and_only_for_the_same_body(daemon):
    key = {"Idempotency-Key": "prolog-81234"}
    first = daemon.post("/v1/jobs?wait=30", {"checks": QUICK, "devices": [0]}, key)
    daemon.restart()
    assert daemon.post("/v1/jobs?wait=30", {"devices": [0], "checks": QUICK}, key).json == first.json
    assert daemon.post("/v1/jobs", {"checks": QUICK}, key).status == 422
    assert len(daemon.get("/v1/jobs")["jobs"]) == 1


def test_listing_is_newest_first_filtered_and_paged(daemon):
    ids = [daemon.run(checks=QUICK, devices=[i % 2], labels={"n": i % 3})["id"] for i in range(6)]
    failed = daemon.run(checks=QUICK, devices=[0], inject={"check": "atomics", "kind": "zero"})["id"]
    running = start_burn(daemon, devices=[1])

    def listed(query):
        return [job["id"] for job in daemon.get(f"/v1/jobs?{query}")["jobs"]]

    assert listed("") == [running, failed, *ids[::-1]]
    assert listed("verdict=fail") == [failed]
    assert listed("state=running") == [running]
    assert listed("device=1&state=done") == ids[5::-2]
    assert listed("label=n=1") == [ids[4], ids[1]]
    assert listed("label=n") == ids[::-1]
    page = daemon.get("/v1/jobs?limit=5")
    last = daemon.get(f"/v1/jobs?limit=5&cursor={page['next']}")
    assert ([job["id"] for job in last["jobs"]], last["next"]) == (ids[2::-1], None)


def test_a_gpu_takes_jobs_by_priority_then_by_age(daemon):
    blocker = start_burn(daemon, devices=[0], priority="normal")
    order = ["low", "normal", "high", "normal", "high"]
    ids = [daemon.submit(checks=["sm_math"], devices=[0], priority=priority) for priority in order]
    assert daemon.run(checks=QUICK, devices=[1])["verdict"] == "pass"
    assert {daemon.job(job_id)["state"] for job_id in ids} == {"queued"}
    daemon.post(f"/v1/jobs/{blocker}/cancel")
    jobs = [daemon.job(job_id, wait=30) for job_id in ids]
    assert sorted(range(5), key=lambda i: jobs[i]["started_at"]) == [2, 4, 1, 3, 0]


def test_a_higher_intrusive_job_interrupts_a_low_one(daemon):
    low = start_burn(daemon)
    high = daemon.run(checks=["sm_math"], priority="high")
    stopped = daemon.job(low, wait=30)
    assert high["verdict"] == "pass"
    assert (stopped["state"], stopped["verdict"], reasons(stopped)) == (
        "interrupted",
        "inconclusive",
        ["cancelled"],
    )
    assert high["id"] in stopped["summary"]


def test_a_probe_runs_between_a_burns_phases_and_stops_nothing(either):
    low = start_burn(either, seconds=2, devices=[0])
    assert either.run(devices=[0], priority="high")["verdict"] == "pass"
    assert either.run(devices=[0], inject={"check": "typecast", "kind": "nan"})["verdict"] == "fail"
    assert either.job(low)["state"] == "running"
    assert either.job(low, wait=60)["verdict"] == "pass"


def test_a_burn_starts_on_all_its_gpus_together(daemon):
    blocker = start_burn(daemon, devices=[1], priority="normal")
    both = daemon.submit(**burn(0.2, priority="normal"))
    assert daemon.run(checks=QUICK, devices=[0])["verdict"] == "pass"
    assert daemon.job(both)["state"] == "queued"
    daemon.post(f"/v1/jobs/{blocker}/cancel")
    assert daemon.job(both, wait=30)["verdict"] == "pass"


def test_cancelling_answers_once_the_memory_is_free(either):
    running = start_burn(either, devices=[0], priority="normal")
    queued = either.submit(devices=[0])
    for job_id, compared in ((queued, False), (running, True)):
        job = either.post(f"/v1/jobs/{job_id}/cancel").json
        assert (job["state"], job["verdict"], set(reasons(job))) == ("cancelled", "inconclusive", {"cancelled"})
        assert (job["results"][0]["checks"][0]["compared"] > 0) == compared
        assert either.post(f"/v1/jobs/{job_id}/cancel").json == job
    assert either.run(checks=["memory"], devices=[0])["verdict"] == "pass"


def test_the_timeout_counts_from_submission_and_blames_no_gpu(daemon):
    running = start_burn(daemon, devices=[0], priority="normal", timeout_s=2)
    for job in (daemon.run(devices=[0], timeout_s=0.1), daemon.job(running, wait=30)):
        assert (job["state"], job["verdict"], set(reasons(job))) == ("done", "inconclusive", {"timeout"})
    assert daemon.health()["status"] == "healthy"


def test_a_short_timeout_does_not_make_a_hang(daemon):
    daemon.emulation(fault={"check": "atomics", "kind": "hang"})
    job = daemon.run(checks=QUICK, devices=[0], timeout_s=0.1)
    assert (job["verdict"], reasons(job), daemon.findings()) == ("inconclusive", ["timeout"], [])


def test_a_check_that_is_unsupported_alone_is_no_pass(daemon):
    assert daemon.run(checks=["pcie"])["verdict"] == "inconclusive"
    assert daemon.run(checks=["pcie", "atomics"])["verdict"] == "pass"


@pytest.mark.parametrize("emulate", [1, pytest.param(0, marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("kind", "words"), [("crash", "illegal memory access"), ("hang", "no progress for 1 s")]
)
def test_a_crash_or_hang_fails_twice_and_warns_once(start_daemon, emulate, kind, words):
    daemon = start_daemon(emulate=emulate, hang_timeout_s=1)
    twice = daemon.run(devices=[0], inject={"check": "atomics", "kind": kind})
    assert [check["status"] for check in checks_of(twice).values()] == [
        "pass",
        "pass",
        "fail",
        "skipped",
        "skipped",
    ]
    assert reasons(twice)[3:] == ["earlier_failure"] * 2
    assert words in twice["summary"]
    once = daemon.run(devices=[0], inject={"check": "atomics", "kind": kind, "once": True})
    assert [check["status"] for check in checks_of(once).values()] == ["pass", "pass", "warn", "pass", "pass"]
    assert (twice["verdict"], once["verdict"], daemon.run()["verdict"]) == ("fail", "warn", "pass")
    assert daemon.health()["status"] == "healthy"


def test_a_wrong_result_fails_the_job_while_another_gpu_still_waits_and_after_a_cancel(daemon):
    start_burn(daemon, devices=[1], priority="normal")
    daemon.emulation(fault={"check": "atomics", "kind": "bit_flip"})
    job_id = daemon.submit(checks=QUICK)
    eventually(lambda: daemon.job(job_id)["verdict"] == "fail")
    assert daemon.job(job_id)["state"] == "running"
    job = daemon.post(f"/v1/jobs/{job_id}/cancel").json
    assert (job["state"], [result["verdict"] for result in job["results"]]) == (
        "cancelled",
        ["fail", "inconclusive"],
    )
    assert job["verdict"] == "fail"


def test_a_slow_rate_is_measured_again_before_it_warns(daemon):
    memory = [{"name": "memory", "params": {"bytes": 2**22}}]
    daemon.emulation(fault={"check": "memory", "kind": "slow", "once": True})
    assert daemon.run(checks=memory)["verdict"] == "pass"
    daemon.emulation(fault={"check": "memory", "kind": "slow"})
    assert daemon.run(checks=memory, share=True)["verdict"] == "pass"
    job = daemon.run(checks=memory)
    assert [result["verdict"] for result in job["results"]] == ["warn", "pass"]
    assert (daemon.health()["status"], daemon.findings()) == ("degraded", ["slow"])
    daemon.emulation()
    daemon.run(checks=memory, share=True)
    assert daemon.findings() == ["slow"]
    daemon.run(checks=memory)
    assert daemon.findings() == []


def test_a_sites_floor_fails(start_daemon):
    daemon = start_daemon("[floors]\nmemory.bandwidth_bytes_per_s = 1e18\n")
    job = daemon.run(checks=[{"name": "memory", "params": {"bytes": 2**22}}])
    assert (job["verdict"], daemon.findings()) == ("fail", ["too_slow"])
    assert "this site's floor" in job["summary"]


def test_a_site_suite_runs_its_checks_with_their_parameters(start_daemon):
    daemon = start_daemon("[suite nightly]\nchecks = probe, sm_math\nvector_add.elements = 11\n")
    assert daemon.get("/v1/checks")["suites"]["nightly"][-1] == "sm_math"
    assert checks_of(daemon.run(suite="nightly"))["vector_add"]["compared"] == 11
    assert checks_of(daemon.run())["vector_add"]["compared"] == 2**20


def test_p2p_runs_on_whichever_gpus_can_take_part(start_daemon):
    daemon = start_daemon(emulate=3)
    runners = daemon.children("runner")
    p2p = {"name": "p2p", "params": {"bytes": 2**20}}
    job = daemon.run(checks=["atomics", p2p])
    assert (job["verdict"], list(checks_of(job, 2))) == ("pass", ["atomics", "p2p"])
    assert daemon.children("runner") == runners
    assert (
        daemon.run(checks=[p2p], devices=[0, 2], inject={"check": "p2p", "kind": "bit_flip", "peer": 0})[
            "verdict"
        ]
        == "fail"
    )
    assert daemon.run(checks=[p2p], inject={"check": "p2p", "kind": "crash", "once": True})["verdict"] == "warn"
    assert reasons(daemon.run(checks=[p2p], devices=[1])) == ["unsupported"]
    daemon.post("/v1/devices/0/release")
    assert [result["verdict"] for result in daemon.run(checks=[p2p])["results"]] == [
        "inconclusive",
        "pass",
        "pass",
    ]


def test_two_jobs_that_need_their_gpus_together_do_not_wait_for_each_other(start_daemon):
    daemon = start_daemon(emulate=3)
    p2p = [{"name": "p2p", "params": {"bytes": 2**20}}]
    plans = [([0, 1], "normal"), ([1, 2], "high"), ([2, 0], "normal"), ([0, 1, 2], "high")]
    ids = [daemon.submit(checks=p2p, devices=devices, priority=priority) for devices, priority in plans]
    assert [daemon.job(job_id, wait=60)["verdict"] for job_id in ids] == ["pass"] * 4


def test_progress_comes_as_events_and_a_burn_outlives_its_client(daemon):
    job_id = daemon.submit(**burn(1.5, devices=[0]))
    leaver = daemon.connect()
    leaver.request("GET", f"/v1/jobs/{job_id}/events")
    assert leaver.getresponse().readline().startswith(b"event: progress")
    leaver.close()
    blocks = daemon.get(f"/v1/jobs/{job_id}/events").text.strip().split("\n\n")
    events = [(block.split()[1], json.loads(block.partition("data: ")[2])) for block in blocks]
    fractions = [job["results"][0].get("progress", {}).get("fraction", 0) for _, job in events[:-1]]
    assert [kind for kind, _ in events] == ["progress"] * (len(events) - 1) + ["done"]
    under_way = [fraction for fraction in fractions if 0 < fraction < 1]
    assert under_way == sorted(under_way) != []
    assert events[-1][1]["verdict"] == "pass"


def test_all_readers_of_a_job_share_five_events_a_second(daemon):
    began = time.monotonic()
    job_id = daemon.submit(**burn(0.5, devices=[0]))
    readers = [daemon.connect() for _ in range(100)]
    for reader in readers:
        reader.request("GET", f"/v1/jobs/{job_id}/events")
    streams = [reader.getresponse().read().decode().strip().split("\n\n") for reader in readers]
    assert all(stream[-1].startswith("event: done") for stream in streams)
    # No two that were written out separately are alike, since each has the job's duration so far.
    progress = {event for stream in streams for event in stream[:-1]}
    assert len(progress) <= 1 + 5 * (time.monotonic() - began)


def test_a_burn_records_a_series_and_stops_at_the_slowdown_temperature(daemon):
    daemon.emulation(
        readings={"temperature_celsius": 70, "slowdown_temperature_celsius": 89, "power_watts": 690}
    )
    job_id = start_burn(daemon, devices=[0])
    eventually(lambda: daemon.job(job_id)["results"][0]["progress"]["series"])
    daemon.emulation(readings={"temperature_celsius": 89, "slowdown_temperature_celsius": 89})
    job = daemon.job(job_id, wait=30)
    assert (job["verdict"], "slowdown temperature of 89" in job["summary"]) == ("inconclusive", True)
    point = checks_of(job)["burn"]["series"][0]
    assert (point["power_watts"], point["temperature_celsius"], point["phase"]) == (690, 70, "fp32")


def test_a_burn_cut_off_by_a_crash_keeps_what_it_had_measured(daemon):
    job_id = start_burn(daemon, devices=[0])
    eventually(lambda: daemon.job(job_id)["duration_ms"] > 3000)
    daemon.kill()
    job = daemon.start().job(job_id)
    assert (job["state"], job["verdict"]) == ("interrupted", "inconclusive")
    assert checks_of(job)["burn"]["compared"] > 0


@pytest.mark.slow
def test_deep_runs_every_check_for_the_time_asked(daemon):
    started = time.monotonic()
    job = daemon.run(suite="deep", duration_s=6)
    assert (job["verdict"], job["priority"]) == ("pass", "low")
    assert time.monotonic() - started >= 5
    assert set(checks_of(job)) == {check["name"] for check in daemon.get("/v1/checks")["checks"]} - {"kernel"}
    assert set(checks_of(job)["memory"]["coverage"]["tested"]) == {
        "march",
        "solid",
        "checkerboard",
        "retention",
    }


def test_a_result_carries_the_nodes_name(start_daemon):
    daemon = start_daemon(node_name="gpu-017")
    assert daemon.run(checks=QUICK)["node"] == daemon.health()["node"] == "gpu-017"
