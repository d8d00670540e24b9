"""Every check, and what an operator does, by every way in."""

import contextlib
import http.client
import json
import shutil
import socket
import statistics
import subprocess
import time

from harness import BIN, REPOSITORY, free_port, make_certificate
from measuring import connect_to_socket, daemon_with, saxpy, show, target, timed_job, timed_program

# No way in adds more to a minute than to a second, so the burn is cut short and `deep` is left out.
ALONE = {"burn": "checks = burn\nburn.duration_s = 0.1", "p2p": "checks = p2p\np2p.loopback = 1"}
SECONDS_FOR_EACH, MOST_RUNS = 0.1, 100
# A slow rate is no reason to doubt how long the way in took.
RAN = ("pass", "warn")


def suites_of_one(daemon):
    """The settings that make each check a suite, which is all that the prolog can run."""
    names = [check["name"] for check in daemon.get("/v1/checks")["checks"]]
    spec = daemon.folder / "spec.json"
    spec.write_text(json.dumps(saxpy(1000)))
    bodies = {name: f"checks = {name}" for name in names} | ALONE | {"kernel": f"kernel = {spec}"}
    return {f"only_{name}": f"[suite only_{name}]\n{body}\n" for name, body in bodies.items()}


def over_tcp(port):
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def timed_client(daemon, words):
    """A drill must end with the exit code of a failure, and all else with 0."""
    command = [BIN / "gpuvet", "--socket", daemon.socket, *words.split()]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, cwd=daemon.folder)
    assert done.returncode == (1 if "--inject" in words else 0), done.stdout[-300:] + done.stderr[-300:]
    return time.perf_counter() - start


def install_hooks(daemon):
    """Returns a function that times a Slurm hook. The scontrol that the hooks find does nothing."""
    scripts = shutil.copytree(REPOSITORY / "packaging/slurm", daemon.folder / "share/gpuvet/slurm")
    (daemon.folder / "bin").mkdir()
    (daemon.folder / "bin/scontrol").symlink_to(shutil.which("true"))
    settings = daemon.folder / "slurm.env"
    env = {"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "0", "CUDA_VISIBLE_DEVICES": daemon.device()["uuid"]}

    def timed_hook(name, suite="gate"):
        settings.write_text(f"GPUVET='{BIN / 'gpuvet'}' GPUVET_SOCKET={daemon.socket} PROLOG_SUITE={suite}\n")
        options = {"env": env | {"GPUVET_SLURM_ENV": settings}, "stderr": subprocess.STDOUT}
        seconds, text = timed_program([scripts / name], **options)
        assert name != "prolog" or any(f": {verdict}: " in text for verdict in RAN), text
        return seconds

    return timed_hook


def median_ms(way, *arguments):
    seconds = []
    while sum(seconds) < SECONDS_FOR_EACH and len(seconds) < MOST_RUNS:
        seconds.append(way(*arguments))
    return 1e3 * statistics.median(seconds)


def print_row(name, cells):
    print(f"{name:<24}", *(f"{c:>9}" if isinstance(c, str) else f"{c:9.2f}" for c in cells), flush=True)


@contextlib.contextmanager
def row_for(name):
    """A row that cannot be measured does not cost the others their turn."""
    target("every way in gives its result", True)
    try:
        yield
    except AssertionError as error:
        print(f"{name:<24} not measured: {str(error)[:600]}", flush=True)
        target("every way in gives its result", False)


def time_suites(daemon, connections, timed_hook, suites):
    token, checks_ms = daemon.token, []

    def over(connect, suite):
        seconds, job = timed_job(daemon, connect, token, suite=suite, devices=[0])
        assert job.get("verdict") in RAN, job.get("summary", job)
        checks_ms.append(sum(check["duration_ms"] for check in job["results"][0]["checks"]))
        return seconds

    print_row("median ms", ["checks", *connections, "client", "prolog"])
    for suite in suites:
        name = suite.removeprefix("only_")
        _, first = timed_job(daemon, suite=suite, devices=[0])  # loads its code
        if first.get("verdict") == "inconclusive":  # such as a check for several GPUs
            print(f"{name:<24} {first['summary']}")
            continue
        with row_for(name):
            checks_ms.clear()
            direct = [median_ms(over, connect, suite) for connect in connections.values()]
            client = median_ms(timed_client, daemon, f"run {suite} --devices 0")
            print_row(
                name, [statistics.median(checks_ms), *direct, client, median_ms(timed_hook, "prolog", suite)]
            )
            if suite == "probe":
                target("gpuvet run probe within 15 ms", client <= 15)


def timed_request(daemon, connect, token, path, body):
    start = time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = connect(daemon)
        headers = {"Authorization": f"Bearer {token}"}
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
        reply = connection.getresponse()
        text = reply.read()
    assert reply.status == 200, text
    return time.perf_counter() - start


def operations(daemon):
    """Each is a list of steps: a path, a body, and the client's arguments for the same."""
    probe, jobs, gpu = daemon.run(devices=[0]), "/v1/jobs?wait=60", "/v1/devices/0"
    drill = {"checks": ["atomics"], "devices": [0], "inject": {"check": "atomics", "kind": "bit_flip"}}
    return {
        "status": [("/v1/health", None, "status")],
        "20 jobs": [("/v1/jobs?limit=20", None, "jobs")],
        "hold and clear": [
            (f"{gpu}/hold", {"reason": "timing"}, "hold --devices 0 --reason timing"),
            (f"{gpu}/clear", {"code": "held"}, "clear --devices 0 --code held"),
        ],
        "silence": [
            (f"{gpu}/silence", {"code": "slow", "for_s": 1}, "silence --devices 0 --code slow --duration 1")
        ],
        "20 events": [("/v1/events?limit=20", None, "events")],
        "a drill": [(jobs, drill, "run atomics --devices 0 --inject bit_flip")],
        "replay of a probe": [
            (
                jobs,
                {"checks": probe["plan"], "seed": probe["seed"], "devices": [0]},
                f"run --replay {probe['id']}",
            )
        ],
        "gate, clear_on_pass": [
            (
                jobs,
                {"suite": "gate", "devices": [0], "clear_on_pass": True},
                "run gate --devices 0 --clear-on-pass",
            )
        ],
    }


def time_operations(daemon, connections, timed_hook):
    token = daemon.token

    def over(connect, steps, token=token):
        return sum(timed_request(daemon, connect, token, path, body) for path, body, _ in steps)

    def client(steps):
        return sum(timed_client(daemon, words) for *_, words in steps)

    print_row("median ms", [*connections, "client"])
    for name, steps in operations(daemon).items():
        with row_for(name):
            print_row(
                name, [*(median_ms(over, way, steps) for way in connections.values()), median_ms(client, steps)]
            )
    with row_for("a tenant's probe"):
        steps = [("/v1/jobs?wait=60", {"suite": "probe", "devices": [daemon.device()["uuid"]]}, "")]
        preflight = (daemon.state / "preflight-token").read_text().strip()
        show("a tenant's probe over TLS", f"{median_ms(over, connections['TLS'], steps, preflight):.2f} ms")
    with row_for("the health check"):
        show("Slurm's health check", f"{median_ms(timed_hook, 'healthcheck'):.2f} ms")
    with row_for("rounds"):
        job = daemon.run(suite="probe", devices=[0], duration_s=0.5)
        assert job["verdict"] == "pass", job["summary"]
        show("a round of a probe that repeats", f"{job['duration_ms'] / job['rounds']:.2f} ms")
    for words in ("report --devices 0", "selftest atomics sm_math --devices 0"):
        with row_for(words):
            show(f"gpuvet {words}", f"{1e3 * timed_client(daemon, words):.0f} ms")


def ways_in(options):
    with daemon_with(emulate=1) as daemon:  # says which checks there are, and lends its folder
        port, context, suites = free_port(), make_certificate(daemon.folder), suites_of_one(daemon)
        files = {"tls_certificate": daemon.folder / "certificate.pem", "tls_key": daemon.folder / "key.pem"}
        with daemon_with(settings="".join(suites.values()), tls_listen=f"127.0.0.1:{port}", **files) as real:
            connections = {
                "socket": connect_to_socket,
                "TCP": lambda _: over_tcp(real.port),
                "TLS": lambda _: context.wrap_socket(over_tcp(port), server_hostname="127.0.0.1"),
            }
            timed_hook = install_hooks(real)
            time_suites(real, connections, timed_hook, ["probe", *suites, "gate"])
            del connections["TCP"]
            time_operations(real, connections, timed_hook)
