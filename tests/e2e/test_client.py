"""The gpuvet program, as people and scripts call it."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess

import pytest

from commands import (
    CLIENT,
    PACKAGING,
    SMALL_SUITE,
    WRONG_RESULT,
    blocks_of,
    environment,
    flowed,
    latch_failure,
    run,
    write_script,
)
from harness import REPOSITORY, checks_of, eventually
from mock_daemon import MockDaemon
from tools import require

COMMANDS = ["status", "run", "jobs", "show", "cancel", "checks", "selftest"]
COMMANDS += ["release", "resume", "clear", "hold", "silence", "events", "report", "compare", "pairs"]
LONG_JOB = ["sm_math", "duration_s=300"]


def fits(done):
    assert all(len(line) <= 80 and line.isprintable() for line in done.stdout.splitlines()), done.stdout
    return flowed(done.stdout)


def document(done):
    assert done.stdout.count("\n") == 1, done
    return json.loads(done.stdout)


@contextlib.contextmanager
def started(daemon, *arguments, **options):
    """A client, and the id of its job once that runs."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": environment(TERM="xterm")} | options
    with subprocess.Popen([CLIENT, "--socket", daemon.socket, *arguments], text=True, **options) as process:
        try:
            yield process, eventually(lambda: daemon.get("/v1/jobs?state=running")["jobs"])[0]["id"]
        finally:
            process.kill()


def test_status_tells_each_finding_and_what_to_do(daemon):
    done = daemon.client("status")
    assert done.returncode == 0
    assert fits(done).endswith("healthy: 2 emulated GPUs are healthy")

    latch_failure(daemon, 1)
    done = daemon.client("status")
    assert done.returncode == 1
    assert "1 fail wrong_result atomics: " in fits(done)
    assert "`gpuvet run deep --clear-on-pass --devices 1`" in fits(done)
    uuid = daemon.device(0)["uuid"]
    for name, code in [
        ("0", 0),
        (uuid.lower(), 0),
        ("/dev/nvidia1", 1),
        ("eeee:00:00.0", 0),
        ("0, 1", 1),
        ("0-1", 1),
        ("0-0", 0),
        ("1-0", 2),
        ("0-999999", 2),
        ("all", 1),
        ("2", 2),
    ]:
        assert daemon.client("--devices", name, "status").returncode == code, name
    assert [
        d["uuid"] for d in document(daemon.client("status", "--json", "--devices", f"0,{uuid}"))["devices"]
    ] == [uuid]

    assert "0 findings cleared" in fits(daemon.client("clear", "--code", "slow"))
    assert daemon.client("clear", "--devices", "1,9").returncode == 2
    assert "1 finding cleared" in fits(daemon.client("clear", "--devices", "1"))
    assert "released" in fits(daemon.client("release", "--devices", "0", "--duration", "10m"))
    done = daemon.client("status")
    assert (done.returncode, "the GPU is released" in fits(done)) == (3, True)
    assert daemon.client("run", "--devices", "0").returncode == 3
    assert daemon.client("resume").returncode == 0
    assert daemon.client("run", "--devices", "0").returncode == 0


def test_run_sends_what_was_typed(start_daemon):
    daemon = start_daemon(SMALL_SUITE, emulate=2, tenant_wait_s=0)
    job = document(
        daemon.client(
            "--json",
            "--seed=18446744073709551615",
            "run",
            "vector_add",
            "elements=1e3",
            "atomics,nested_vectors",
            "uneven=true",
            "--priority",
            "HIGH",
            "--label",
            "a=b=c & d",
            "--label",
            "n=007",
            "--devices",
            "1",
            "--timeout",
            "1m",
            "--share",
        )
    )
    assert (job["seed"], job["priority"], job["timeout_s"], job["share"]) == (
        "18446744073709551615",
        "high",
        60,
        True,
    )
    assert job["labels"] == {"a": "b=c & d", "n": "007"}
    assert [result["device"]["index"] for result in job["results"]] == [1]
    assert list(checks_of(job)) == ["vector_add", "atomics", "nested_vectors"]
    assert checks_of(job)["vector_add"]["compared"] == 1000
    assert document(daemon.client("run", "--json"))["suite"] == "probe"
    assert document(daemon.client("run", "small", "--json"))["suite"] == "small"
    assert list(checks_of(document(daemon.client("run", "Atomics", "--json")))) == ["atomics"]

    assert document(daemon.client("jobs", "--label", "a=b=c & d", "--json"))["jobs"] == [job]
    assert len(document(daemon.client("jobs", "--limit", "2", "--json"))["jobs"]) == 2
    assert job["id"][:8] not in fits(daemon.client("jobs", "--devices", "0"))
    assert document(daemon.client("show", job["id"][:8], "--json")) == job
    assert "vector_add pass" in fits(daemon.client("show", job["id"]))
    assert "0 5 checks pass" in fits(daemon.client("run"))
    assert "0 typecast pass" in fits(daemon.client("run", "--verbose"))

    done = daemon.client("run", "sm_math", "--inject", "bit_flip,sm=3,bit=2", "--devices", "0")
    assert (done.returncode, "sm=3" in fits(done), daemon.findings(0)) == (1, True, [])
    assert daemon.client("run", "probe", "--inject", "atomics:zero").returncode == 1
    daemon.emulation(0, tenant=True)
    done = daemon.client("run", "small")
    assert (done.returncode, "memory skipped" in fits(done)) == (3, True)


def test_a_kernel_is_sent_with_its_code(tmp_path):
    (tmp_path / "spec.json").write_text((REPOSITORY / "docs/examples/saxpy/spec.json").read_text())
    (tmp_path / "saxpy.ptx").write_text(".version 7.0\n")
    with MockDaemon(tmp_path, lambda *_: {"id": "1", "state": "done", "verdict": "pass"}) as mock:
        assert mock.client("run", "kernel", "repeats=9", "--kernel", tmp_path / "spec.json").returncode == 0
    [(path, body, _)] = mock.requests  # a job that ends at once takes one request
    [check] = body["checks"]
    assert path.startswith("/v1/jobs?wait=")
    assert (check["name"], check["params"]["ptx"], check["params"]["repeats"]) == (
        "kernel",
        ".version 7.0\n",
        9,
    )


def test_mistakes_are_named_and_queue_nothing(daemon):
    for arguments, cause in [
        ([], "name a command"),
        (["stats"], 'no command "stats"'),
        (["run", "gaet"], "the suites are probe, gate"),
        (["run", ""], "name of a suite or check"),
        (["run", "elements=5"], "must follow the name of its check"),
        (["run", "vector_add", "elements=-1"], "elements is -1"),
        (["run", "--devices", ""], "--devices"),
        (["run", "--devices", " ,"], "--devices"),
        (["release", "--devices="], "--devices"),
        (["release", "0"], "name GPUs with --devices"),
        (["run", "--devices", "9"], "the index (0, 1)"),
        (["run", "--devices"], "--devices needs a value"),
        (["run", "--timeout", "0"], "--timeout"),
        (["run", "--timeout", "nan"], "--timeout"),
        (["run", "burn", "--duration", "5 years"], "--duration"),
        (["run", "--label", "x"], "NAME=VALUE"),
        (["run", "--seed", "\x1b[2J"], "seed"),
        (["run", "--inject", "zero"], "must name one of the job's checks"),
        (["run", "--kernel", "/nonexistent"], "cannot read /nonexistent"),
        (["run", "--for", "pbs"], "slurm, k8s, nagios, npd"),
        (["run", "--frob"], "no option --frob"),
        (["run", "--token", "hunter2"], "--token-file"),
        (["run", "--url", "http://127.0.0.1"], "not both"),
        (["status", "--share"], "status does not take --share"),
        (["show"], "gpuvet jobs"),
        (["show", "abcdef"], "there is no job"),
        (["cancel", "../devices/all/release" + "/" * 20], "no "),
        (["checks", "nonesuch"], "one of typecast"),
        (["report", "--output", "/nonexistent/x"], "cannot write"),
    ]:
        done = daemon.client(*arguments)
        assert (done.returncode, done.stdout) == (2, ""), done
        assert cause in done.stderr, done
        assert done.stderr.strip().isprintable()
        assert "hunter2" not in done.stderr
    assert daemon.get("/v1/jobs")["jobs"] == []


def test_the_token(daemon, tmp_path):
    def over_tcp(*arguments, **variables):
        return run(CLIENT, "--url", f"{daemon.url}/", *arguments, env=environment(**variables))

    assert over_tcp("status", "--devices", "1").returncode == 0
    assert "--token-file" in over_tcp("checks").stderr
    assert "the token is wrong" in over_tcp("checks", GPUVET_TOKEN="guess").stderr
    assert "one word" in over_tcp("checks", GPUVET_TOKEN="a\r\nHost: b").stderr
    assert over_tcp("checks", GPUVET_TOKEN=daemon.token).returncode == 0
    (tmp_path / "token").write_text(f"\ufeff{daemon.token}\r\n")
    assert over_tcp("run", "--token-file", tmp_path / "token", GPUVET_TOKEN="guess").returncode == 0
    with MockDaemon(tmp_path, lambda *_: {}, tcp=True) as mock:
        assert over_tcp("checks", GPUVET_TOKEN=daemon.token, http_proxy=mock.url).returncode == 0
        # The mock again, by a name that is not on the client's list of loopback addresses.
        other = mock.url.replace("127.0.0.1", "[::ffff:127.0.0.1]")
        done = run(CLIENT, "run", env=environment(GPUVET_URL=other, GPUVET_TOKEN=daemon.token))
        assert (done.returncode, "not sent in the clear" in done.stderr, mock.requests) == (2, True, [])
        run(CLIENT, "status", env=environment(GPUVET_URL=mock.url, GPUVET_TOKEN=daemon.token))
        assert "Authorization" not in mock.requests[0][2]
    for url in [daemon.url.replace("//", "//me:secret@"), daemon.url.replace("http", "ftp"), ""]:
        done = run(CLIENT, "status", "--url", url)
        assert (done.returncode, "secret" in done.stderr) == (2, False)


def test_a_daemon_that_is_frozen_or_gone(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    for command in ["status", "run"]:
        done = daemon.client(command, "--timeout", "100ms")
        assert (done.returncode, "did not answer in time" in done.stderr) == (4, True)
    daemon.process.send_signal(signal.SIGCONT)
    with started(daemon, "run", *LONG_JOB) as (process, _):
        daemon.kill()
        assert process.wait(20) == 4
    done = daemon.client("status", "--json")
    assert (done.returncode, "systemctl start gpuvetd," in document(done)["error"]) == (4, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_job(daemon, number):
    with started(daemon, "run", *LONG_JOB, "--devices", "0") as (process, job):
        if number == signal.SIGINT:  # the other comes within the first request
            assert any(re.fullmatch(r"GPU 0 \(emulated\): \d+% sm_math 1/1\n", line) for line in process.stderr)
        process.send_signal(number)
        assert process.wait(20) == 3
        assert "cancelled" in process.stdout.read()
    assert daemon.job(job)["state"] == "cancelled"


def test_a_terminal_gets_bars_and_colour(daemon):
    screen, terminal = pty.openpty()
    with started(daemon, "run", *LONG_JOB, stdout=terminal, stderr=terminal) as (process, job):
        os.close(terminal)
        seen = b""
        while not re.search(rb"GPU 1 \(emulated\) \[.{24}\] +\d+% sm_math.*\x1b\[2A", seen, re.S):
            seen += os.read(screen, 4096)
        assert "running" in fits(daemon.client("show", job))
        assert daemon.client("show", job, "--wait", "--timeout", "0.2").returncode == 3
        assert daemon.client("cancel", job[:8]).returncode == 0
        while b"\x1b[33minconclusive\x1b[0m" not in seen:
            seen += os.read(screen, 4096)
        assert process.wait(20) == 3
    os.close(screen)


def test_each_consumer_gets_its_codes(daemon):
    def codes(*arguments):
        answers = {name: daemon.client(*arguments, "--for", name) for name in ["slurm", "k8s", "nagios", "npd"]}
        assert all(done.stdout.count("\n") == 1 and not done.stderr for done in answers.values()), answers
        assert len(answers["npd"].stdout.encode()) <= 80
        assert re.fullmatch(
            r"GPUVET [A-Z]+ - [^|]+(\|('\w+'=[\d.]+s?(;\d*){4} ?)+)?\n", answers["nagios"].stdout
        )
        return [done.returncode for done in answers.values()]

    assert codes("status") == codes("run", "atomics") == [0, 0, 0, 0]
    assert codes("run", "--frob") == [0, 2, 3, 2]
    assert codes("run", "--devices", "9") == codes("run", "pcie") == [0, 0, 3, 2]
    daemon.emulation(0, readings={"inforom_valid": False})
    eventually(lambda: daemon.health()["status"] == "degraded")
    assert codes("status") == [0, 0, 1, 0]
    latch_failure(daemon, 1)
    # Refused, skipped or passed, a job hides no standing failure of its own GPUs.
    for arguments in [["status"], ["run", "nonesuch"], ["run", "pcie"], ["run", "atomics", "--devices", "1,9"]]:
        assert codes(*arguments) == [1, 1, 2, 1], arguments
    assert codes("run", "nonesuch", "--devices", "0") == [0, 0, 3, 2]
    daemon.stop()
    assert codes("status") == codes("run") == [0, 0, 3, 2]


def test_a_missing_gpu_fails_only_a_job_that_may_have_named_it(start_daemon):
    daemon = start_daemon(emulate=2, expected_gpus=3)
    eventually(lambda: daemon.health()["status"] == "failed")
    assert daemon.client("run", "--for", "slurm", "--devices", "0,1").returncode == 0
    done = daemon.client("run", "--for", "slurm", "--devices", "0,/dev/nvidia2")
    assert (done.returncode, done.stdout.startswith("fail: gpus_missing: ")) == (1, True)


def test_foreign_text_stays_text(tmp_path):
    text = "a|b\n\x1b[2J\x9b" + "é" * 200
    finding = {"code": text, "severity": "fail", "message": text, "action": text, "since": text, "job": text}
    device = {"index": 0, "name": text, "status": "failed", "state": text, "findings": [finding]}
    check = {"name": text, "status": "fail", "message": text, "evidence": [{text: text}]}
    job = {
        "id": text,
        "state": "done",
        "verdict": "fail",
        "summary": text,
        "seed": text,
        "results": [{"device": device, "checks": [check], "findings": [finding]}],
    }
    health = {"status": "failed", "devices": [device]}
    with MockDaemon(tmp_path, lambda path, _: health if "health" in path else job) as mock:
        for command in ["status", "run"]:
            assert "a|b??[2J??é" in fits(mock.client(command))
            assert mock.client(command, "--for", "nagios").stdout.count("|") == 1
            assert len(mock.client(command, "--for", "npd").stdout.encode()) in (79, 80)
            assert mock.client(command, "--for", "slurm").stdout.strip().isprintable()
        assert document(mock.client("run", "--json")) == job
    with MockDaemon(tmp_path, lambda *_: "<html>") as mock:
        assert mock.client("status").returncode == 4
    with MockDaemon(tmp_path, lambda *_: {}) as mock:
        assert [mock.client(command).returncode for command in ["status", "run", "selftest"]] == [3, 3, 3]


def test_the_report_has_only_that_gpus_real_failures(daemon, tmp_path):
    daemon.run(checks=["atomics"], inject=WRONG_RESULT)
    daemon.emulation(1, fault=WRONG_RESULT)
    job = daemon.run(checks=["atomics"], seed="42")
    path = daemon.client("report", cwd=tmp_path).stdout.splitlines()[0]
    good, bad = json.loads((tmp_path / path).read_text())["devices"]
    assert (good["failed_jobs"], good["findings"], bad["failed_jobs"]) == ([], [], [job])
    assert bad["findings"][0]["code"] == "wrong_result"
    assert all(bad[key] for key in ["uuid", "pci_bus_id", "readings", "events"])
    assert len(document(daemon.client("report", "--devices", "1", "--output", "-"))["devices"]) == 1


def test_the_report_is_also_a_page(start_daemon, tmp_path):
    daemon = start_daemon()
    daemon.emulation(0, readings={"temperature_celsius": 61, "power_watts": 400})
    daemon.run(suite="burn", duration_s=1.2)
    daemon.kernel_log.write_text("NVRM: Xid (PCI:eeee:00:00): 48, pid=77, name=secret_model, in partition 3\n")
    eventually(lambda: daemon.findings())
    for _ in range(7):
        latch_failure(daemon, 0)
    daemon.client("hold", "--devices", "0", "--reason", "<script>alert(1)</script>")
    assert daemon.client("report", "--output", tmp_path / "a.json").returncode == 0
    page = (tmp_path / "a.html").read_text()
    for fact in [daemon.device()["uuid"], "7 failed jobs", "Evidence: ", "grid_x=", "48, in partition 3"]:
        assert fact in page
    assert (page.count("<h4>"), "Temperature, peak 61 °C" in page, "<polyline" in page) == (6, True, True)
    assert not re.search("<script|src=|href=|url\\(|secret_model", page)
    assert "secret_model" not in (tmp_path / "a.json").read_text()
    daemon.client("report", "--output", tmp_path / "b.html")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.html", "a.json", "b.html"]


def test_help_manual_and_completion_agree(daemon):
    def complete(*words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _gpuvet; echo "${COMPREPLY[@]}"'
        return run("bash", "-c", script, PACKAGING / "completion/gpuvet.bash", "gpuvet", *words).stdout.split()

    manual = (PACKAGING / "man/gpuvet.1").read_text().replace("\\-", "-")
    assert complete("") == sorted(COMMANDS)
    fits(run(CLIENT, "--help"))
    for command in COMMANDS:
        done = run(CLIENT, command, "--help")
        options = re.findall(r"^  (--[a-z-]+)", done.stdout, re.M)
        assert f"gpuvet {command}" in fits(done).partition("Examples:")[2]
        assert all(word in manual for word in [command, *options])
        assert sorted(complete(command, "--")) == sorted(options)
    assert complete("--json", "--socket", daemon.socket, "run", "g") == ["gate", "gemm"]
    assert complete("status", "--for", "=", "n") == ["nagios", "npd"]
    assert complete("--socket", daemon.socket, "run", "--devices", "") == ["0", "1", "all"]
    for check in daemon.get("/v1/checks")["checks"]:
        assert all(name in fits(daemon.client("checks", check["name"])) for name in check["params"])
    fits(daemon.client("checks"))


@pytest.mark.slow
def test_the_pages_commands(daemon, tmp_path):
    require("clush")
    write_script(tmp_path / "ssh", 'exec bash -c "${@: -1}"')
    env = environment(GPUVET_SOCKET=daemon.socket)
    env["PATH"] = f"{tmp_path}:{env['PATH']}"
    for block in blocks_of("client.md"):
        done = run("bash", "-ec", block, env=env, cwd=tmp_path)
        assert done.returncode == 0, done
    assert "among 2 GPUs" in done.stdout
    command, *shown = blocks_of("client.md", "console")[0].splitlines()
    evidence = re.compile(r"\w+=\S+")
    assert evidence.findall(run("bash", "-c", command[2:], env=env).stdout) == evidence.findall(
        "\n".join(shown)
    )
