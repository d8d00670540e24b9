"""The database: syncs, a full or read-only disk, damage, and other versions."""

import contextlib
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from commands import WRONG_RESULT, in_own_mounts
from harness import BIN, eventually
from long_history import copy_job
from mishaps import QUICK, answering, full_disk, metric, occupy, refusal_of
from tools import require

FIXTURES = Path(__file__).parent / "fixtures"
SYNC_PATIENCE_S = 0.5


def latch(daemon, index=0):
    daemon.emulation(index, fault=WRONG_RESULT)
    job = daemon.run(devices=[index], **QUICK)
    daemon.emulation(index)
    assert job["verdict"] == "fail"
    return job


def ids(daemon, query=""):
    return [job["id"] for job in daemon.get(f"/v1/jobs?{query}")["jobs"]]


def node_findings(daemon):
    return [finding["code"] for finding in daemon.health()["findings"]]


def database(daemon):
    return daemon.state / "gpuvet.db"


@contextlib.contextmanager
def slow_syncs(daemon, seconds, calls="fsync,fdatasync"):
    """Yields a function that counts the syncs that are over."""
    trace = daemon.folder / "trace"
    delay = int(seconds * 1e6)
    (writer,) = {task.name for task in Path(f"/proc/{daemon.process.pid}/task").iterdir()} - {
        str(daemon.process.pid)
    }
    command = [
        require("strace"),
        "-o",
        trace,
        "-e",
        f"trace={calls}",
        "-e",
        f"inject={calls}:delay_enter={delay}",
        "-p",
        writer,
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        if "attached" not in strace.stderr.readline():
            pytest.skip("needs ptrace")
        try:
            yield lambda: trace.read_text().count("= 0")
        finally:
            strace.terminate()


@pytest.mark.parametrize(
    "route", ["/v1/health", "/v1/devices/0", "/v1/jobs/ID", "/v1/jobs", "/v1/jobs/ID/events"]
)
def test_a_failure_is_on_the_disk_before_it_is_reported(start_daemon, route):
    daemon = start_daemon()
    daemon.emulation(fault=WRONG_RESULT)
    with slow_syncs(daemon, 0.2) as syncs:
        began = time.monotonic()
        # The burn keeps the job running, where no wait for its end can hide the order.
        checks = ["atomics"] if route.endswith("events") else ["atomics", "burn"]
        route = route.replace("ID", daemon.submit(checks=checks))
        eventually(lambda: '"fail"' in daemon.get(route).text, every=0)
        assert syncs() > 0 or time.monotonic() - began > SYNC_PATIENCE_S


def test_a_disk_that_hangs_does_not_hold_up_health(start_daemon):
    daemon = start_daemon()
    daemon.emulation(fault=WRONG_RESULT)
    with slow_syncs(daemon, 60) as syncs, answering(daemon):
        daemon.submit(**QUICK)
        eventually(lambda: daemon.health()["status"] == "failed")
        assert syncs() == 0


def test_an_idle_daemon_says_that_the_disk_is_full_and_that_it_is_mended(start_daemon):
    daemon = start_daemon(probe_interval_s=0.5)
    with full_disk(daemon), answering(daemon):
        eventually(lambda: "store_error" in daemon.health() and daemon.health()["status"] == "degraded")
        assert metric(daemon, "gpuvet_store_writable") == 0
        reply = daemon.post("/v1/jobs")
        assert reply.status == 503 and "cannot be stored" in reply["detail"]
    eventually(lambda: daemon.health()["status"] == "healthy")
    assert metric(daemon, "gpuvet_store_writable") == 1
    assert ids(daemon) == []
    assert daemon.run(**QUICK)["verdict"] == "pass"
    assert daemon.log.count("cannot be written") == 1


def test_a_failure_found_on_a_full_disk_counts_and_is_stored_later(start_daemon):
    daemon = start_daemon(probe_interval_s=0.1)
    with full_disk(daemon):
        daemon.emulation(fault=WRONG_RESULT)
        eventually(lambda: daemon.findings() == ["wrong_result"])
        daemon.emulation()
        assert daemon.get("/v1/health").status == 503
    eventually(lambda: daemon.get("/v1/events")["events"])
    daemon.kill()
    assert daemon.start().findings() == ["wrong_result"]


def test_a_failure_found_on_a_full_disk_outlasts_a_restart_and_can_be_cleared(start_daemon):
    daemon = start_daemon(probe_interval_s=0.1)
    with full_disk(daemon):
        eventually(lambda: "store_error" in daemon.health())
        daemon.emulation(fault=WRONG_RESULT)
        eventually(lambda: daemon.findings() == ["wrong_result"])
        daemon.kill()
    assert daemon.start().findings() == ["wrong_result"]
    assert daemon.restart().findings() == ["wrong_result"]
    daemon.post("/v1/devices/0/clear")
    assert daemon.restart().findings() == []


def test_a_job_whose_end_cannot_be_stored_is_told_and_listed_as_it_is(start_daemon):
    daemon = start_daemon()
    first = occupy(daemon)
    second = daemon.submit(labels={"team": "a"}, **QUICK)
    with full_disk(daemon):
        assert daemon.post(f"/v1/jobs/{first}/cancel")["state"] == "cancelled"
        assert daemon.job(second, wait=60)["verdict"] == "pass"
        assert [job["state"] for job in daemon.get("/v1/jobs")["jobs"]] == ["done", "cancelled"]
        assert ids(daemon, "state=queued") == ids(daemon, "state=running") == []
        assert ids(daemon, "verdict=pass&label=team") == ids(daemon, "state=done") == [second]
    daemon.restart()
    assert [job["state"] for job in daemon.get("/v1/jobs")["jobs"]] == ["done", "cancelled"]


def test_an_interrupted_job_is_told_as_such_before_that_can_be_stored(start_daemon):
    daemon = start_daemon()
    job_id = occupy(daemon)
    eventually(lambda: daemon.post("/v1/jobs", {"timeout_s": 0.001}).status == 202)  # stored after its start
    daemon.kill()
    daemon.prefix = ["prlimit", f"--fsize={32 << 10}"]
    daemon.start()
    assert "store_error" in eventually(lambda: (health := daemon.health()).get("store_error") and health)
    assert daemon.job(job_id)["state"] == "interrupted"
    assert (ids(daemon, "state=interrupted"), ids(daemon, "state=running")) == ([job_id], [])


def test_the_log_is_emptied_into_the_database_in_a_lull(daemon):
    def jobs_in_the_file_alone():
        with (
            contextlib.suppress(sqlite3.DatabaseError),
            contextlib.closing(sqlite3.connect(f"file:{database(daemon)}?immutable=1", uri=True)) as connection,
        ):
            return connection.execute("SELECT count(*) FROM jobs").fetchone()[0]

    for _ in range(100):
        daemon.run(**QUICK)
    assert eventually(jobs_in_the_file_alone) > 0


def test_the_log_goes_to_the_disk_ahead_of_its_checkpoint(daemon):
    with slow_syncs(daemon, 0.001, "sync_file_range") as flushes:
        for _ in range(40):
            daemon.run(**QUICK)
        eventually(lambda: flushes() >= 2)


def test_a_start_on_a_read_only_disk_keeps_the_findings(start_daemon):
    daemon = start_daemon(emulate=2)
    job = latch(daemon)
    daemon.prefix = in_own_mounts(f"mount --bind -o ro {daemon.state} {daemon.state}")
    daemon.restart()
    assert "read-only" in eventually(lambda: daemon.health().get("store_error"))
    assert (daemon.findings(0), daemon.job(job["id"])) == (["wrong_result"], job)
    assert daemon.over_tcp("POST", "/v1/jobs", token=daemon.token).status == 503


def test_a_disk_that_really_fills_up(start_daemon):
    daemon = start_daemon(probe_interval_s=0.2)
    latch(daemon)
    daemon.stop()
    shutil.copytree(daemon.state, daemon.folder / "copy")
    daemon.prefix = in_own_mounts(
        f"mount -t tmpfs -o size=2m none {daemon.state}; cp {daemon.folder}/copy/* {daemon.state};"
        f"cat /dev/zero > {daemon.state}/ballast || true"
    )
    daemon.start()
    assert "full" in eventually(lambda: daemon.health().get("store_error"))
    assert daemon.findings() == ["wrong_result"]
    assert daemon.post("/v1/jobs").status == 503
    Path(f"/proc/{daemon.process.pid}/root{daemon.state}/ballast").unlink()
    eventually(lambda: "store_error" not in daemon.health())
    assert daemon.run(**QUICK)["verdict"] == "pass"


def test_a_first_start_without_a_store_is_unknown(start_daemon):
    daemon = start_daemon()
    daemon.prefix = in_own_mounts(f"mount -t tmpfs -o ro none {daemon.state}")
    health = daemon.restart().health()
    assert health["status"] == "unknown" and "restart" in health["store_error"]
    assert [daemon.get(path).status for path in ("/v1/jobs", "/v1/jobs/a", "/v1/events")] == [503] * 3
    assert daemon.over_tcp("GET", "/v1/devices", token=" ").status == 401


DAMAGE = {
    "overwritten": lambda data: b"not a database " * 1000,
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeroed pages": lambda data: data[:8192] + bytes(len(data) - 8192),
    "one byte of a finding": lambda data: data.replace(b'"code":"wrong_result"', b'"code"!"wrong_result"'),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_database_is_kept_and_health_is_unknown_until_cleared(start_daemon, how):
    daemon = start_daemon()
    latch(daemon)
    daemon.stop()
    damaged = DAMAGE[how](database(daemon).read_bytes())
    database(daemon).write_bytes(damaged)
    daemon.start()
    (aside,) = (path for path in daemon.state.glob("gpuvet.db.damaged-*") if path.name[-1].isdigit())
    assert daemon.run(**QUICK)["verdict"] == "pass"
    daemon.kill()
    health = daemon.start().health()
    assert health["status"] == "unknown" and str(aside) in health["findings"][0]["message"]
    assert daemon.post("/v1/devices/all/clear")["cleared"] == 1
    daemon.kill()
    assert daemon.start().health()["status"] == "healthy"
    assert aside.read_bytes() == damaged


def test_a_crash_just_after_moving_it_aside_does_not_lose_the_finding(start_daemon):
    daemon = start_daemon()
    daemon.stop()
    database(daemon).rename(daemon.state / "gpuvet.db.damaged-1")
    assert node_findings(daemon.start()) == ["store_damaged"]


def test_damage_found_while_running_keeps_the_findings_and_the_active_jobs(start_daemon):
    daemon = start_daemon(emulate=2)
    old = latch(daemon)
    daemon.restart()
    running = occupy(daemon, devices=[1], labels={"kept": "yes"})
    with database(daemon).open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * (database(daemon).stat().st_size - 4096))
    eventually(lambda: daemon.get("/v1/events") and node_findings(daemon) == ["store_damaged"])
    eventually(lambda: ids(daemon, "label=kept") == [running])
    assert daemon.get(f"/v1/jobs/{old['id']}").status == 404
    daemon.kill()
    daemon.start()
    assert (node_findings(daemon), daemon.findings(0)) == (["store_damaged"], ["wrong_result"])
    assert daemon.job(running)["state"] == "interrupted"


@pytest.mark.parametrize("how", ["one byte", "a page"])
def test_damage_to_an_old_job_does_not_cost_the_findings(start_daemon, how):
    daemon = start_daemon()
    old = daemon.run(labels={"spoilt": "here"}, **QUICK)["id"]
    failure = latch(daemon)["id"]
    daemon.stop()
    data = bytearray(database(daemon).read_bytes())
    if how == "one byte":
        data = data.replace(b'"spoilt":"here"', b'"spoilt"!"here"')
    else:
        for page in range(0, len(data), 4096):
            if b'"spoilt":"here"' in data[page : page + 4096] and b'"verdict"' in data[page : page + 4096]:
                data[page : page + 4096] = bytes(4096)
    database(daemon).write_bytes(data)
    daemon.start()
    eventually(lambda: daemon.get(f"/v1/jobs/{old}").status == 404)
    assert daemon.restart().findings() == ["wrong_result"]
    assert (ids(daemon), node_findings(daemon)) == (
        ([failure], []) if how == "one byte" else ([], ["store_damaged"])
    )


def test_a_database_from_a_newer_version_is_refused_and_left_alone(start_daemon):
    daemon = start_daemon()
    daemon.stop()
    with contextlib.closing(sqlite3.connect(database(daemon))) as connection:
        connection.execute("PRAGMA user_version = 1000")
    before = database(daemon).read_bytes()
    status, words = refusal_of(daemon)
    assert status == 1 and "newer gpuvet" in words and str(database(daemon)) in words
    assert database(daemon).read_bytes() == before


def test_history_is_bounded_and_failures_are_kept_longest(start_daemon):
    daemon = start_daemon(history_jobs=10)
    failure = latch(daemon)
    passes = [daemon.run(**QUICK)["id"] for _ in range(40)]
    eventually(lambda: len(ids(daemon)) <= 21)
    assert ids(daemon)[:10] == passes[:-11:-1] and ids(daemon)[-1] == failure["id"]


def test_pruning_spares_the_evidence_of_a_finding_and_goes_by_when_jobs_ended(start_daemon):
    daemon = start_daemon(emulate=2, history_jobs=10)
    evidence, long_job = latch(daemon)["id"], occupy(daemon, devices=[1])
    for _ in range(25):
        assert daemon.run(suite="gate", devices=[0], timeout_s=0.001)["verdict"] == "fail"
        daemon.run(devices=[0], **QUICK)
    daemon.post(f"/v1/jobs/{long_job}/cancel")
    daemon.restart()
    eventually(lambda: len(ids(daemon)) == 21)
    assert ids(daemon)[-2:] == [long_job, evidence]


def test_jobs_age_by_the_historys_own_clock(start_daemon, tmp_path):
    daemon = start_daemon(history_days=1)
    old, recent = (daemon.run(**QUICK)["id"] for _ in range(2))
    daemon.stop()
    with contextlib.closing(sqlite3.connect(database(daemon))) as connection, connection:
        connection.execute("UPDATE jobs SET created = created - 25 * 3600e6 WHERE id = ?", [old])
    (tmp_path / "step").symlink_to(str(10 * 365 * 86400))
    daemon.env |= {
        "LD_PRELOAD": str(BIN.parent / "libstepped-clock.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    daemon.env["GPUVET_TEST_CLOCK"] = str(tmp_path / "step")
    later = daemon.start().run(**QUICK)["id"]
    daemon.restart().run(**QUICK)
    assert ids(daemon)[1:] == [later, recent]


def bytes_read(daemon):
    return int(Path(f"/proc/{daemon.pid}/io").read_text().split()[1])


def test_neither_a_start_nor_a_search_by_id_reads_the_whole_history(start_daemon):
    daemon = start_daemon(history_jobs=20_000)
    oldest = daemon.run(**QUICK)["id"]
    daemon.stop()
    copy_job(daemon, oldest, 15_000)
    newest = daemon.start().run(**QUICK)["id"]
    before = bytes_read(daemon)
    assert before < database(daemon).stat().st_size
    assert oldest in daemon.client("show", oldest[:13].upper(), "--json").stdout
    assert "there is no job" in daemon.client("show", "a%_*").stderr
    assert bytes_read(daemon) - before < 300_000  # a walk through the smallest index reads twice that
    assert ids(daemon, f"id_prefix={newest}") == [newest]
    assert ids(daemon, f"id_prefix={newest}&verdict=fail") == []
    assert {found[0] for found in ids(daemon, "id_prefix=A")} == {"a"}


def install_store(daemon, version, boot="0" * 32):
    shutil.rmtree(daemon.state)
    daemon.state.mkdir()
    with contextlib.closing(sqlite3.connect(database(daemon))) as connection:
        connection.executescript((FIXTURES / f"store-{version}.sql").read_text().replace("BOOT_ID", boot))


@pytest.mark.parametrize("released", [False, True])
def test_the_database_shrinks_after_pruning(start_daemon, released):
    daemon = start_daemon(emulate=3, history_jobs=100)
    if released:
        daemon.stop()
        install_store(daemon, 1)
        daemon.start()
    failure, passed = latch(daemon, 2), daemon.run(devices=[2], **QUICK)
    findings, events = [daemon.findings(index) for index in range(3)], daemon.get("/v1/events")["events"]
    daemon.stop()
    copy_job(daemon, passed["id"], 5000)
    assert database(daemon).stat().st_size > 5e6
    daemon.start()
    eventually(lambda: database(daemon).stat().st_size < 1.5e6)
    daemon.kill()
    daemon.start()
    assert len(ids(daemon, "verdict=pass&limit=500")) == 100 and daemon.job(failure["id"]) == failure
    assert [daemon.findings(index) for index in range(3)] == findings and node_findings(daemon) == []
    assert daemon.get("/v1/events")["events"] == events
    with contextlib.closing(sqlite3.connect(database(daemon))) as connection:
        assert connection.execute("PRAGMA auto_vacuum").fetchone() == (2,)  # it never needs copying again


def test_all_of_a_long_history_from_the_first_release_can_be_filtered(start_daemon):
    daemon = start_daemon(emulate=3, history_days=3650)
    daemon.stop()
    install_store(daemon, 1)
    with contextlib.closing(sqlite3.connect(database(daemon))) as connection:
        (passed,) = connection.execute("SELECT id FROM jobs WHERE verdict = 'pass'").fetchone()
    copy_job(daemon, passed, 400)
    every = ids(daemon.start(), "limit=500")
    assert len(every) > 400
    eventually(lambda: ids(daemon, "since=2020-01-01&limit=500") == every)


def format_of(daemon):
    with contextlib.closing(sqlite3.connect(database(daemon))) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("rebooted", [False, True])
def test_a_store_of_each_format_is_read(start_daemon, rebooted):
    daemon = start_daemon(emulate=3)
    boot = (
        "0" * 32 if rebooted else Path("/proc/sys/kernel/random/boot_id").read_text().strip().replace("-", "")
    )
    daemon.stop()
    for version in range(1, format_of(daemon) + 1):
        install_store(daemon, version, boot)
        daemon.start()
        jobs = {job["labels"]["was"]: daemon.job(job["id"], wait=60) for job in daemon.get("/v1/jobs")["jobs"]}
        assert [jobs[was]["verdict"] for was in ("passed", "drill", "failed")] == ["pass", "fail", "fail"]
        assert (jobs["running"]["state"], jobs["queued"]["state"]) == ("interrupted", "done")
        assert ids(daemon, "device=0&label=was=failed") == [jobs["failed"]["id"]]
        assert ids(daemon, f"until={jobs['drill']['created_at']}") == [
            job["id"] for job in jobs.values() if job["created_at"] < jobs["drill"]["created_at"]
        ]
        assert ids(daemon, "since=2020-01-01") == ids(daemon)
        again = QUICK | {"devices": [0], "labels": {"was": "passed"}}
        assert daemon.post("/v1/jobs", again, {"Idempotency-Key": "nightly-7"}).json == jobs["passed"]
        assert [daemon.findings(index) for index in range(3)] == [["wrong_result"], ["xid_reset"], []]
        assert (daemon.device(1)["state"] == "released") != rebooted
        assert [event["type"] for event in daemon.get("/v1/events")["events"]] == [
            "released",
            "raised",
            "raised",
        ]
        assert node_findings(daemon) == [] and daemon.run(devices=[2], **QUICK)["verdict"] == "pass"
        if rebooted:
            assert daemon.run(suite="gate", devices=[0], clear_on_pass=True)["verdict"] == "pass"
        daemon.stop()
