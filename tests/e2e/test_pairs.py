"""gpuvet pairs and run --across-nodes, on emulated daemons. tests/unit/test_pairing.c has more ways to pair."""

import json
import subprocess

import pytest

import nccl_standin
from commands import CLIENT, blocks_of, environment, flowed, need_namespaces, run, write_script
from harness import Daemon, free_port
from mock_daemon import MockDaemon
from slurm_cluster import Partition
from tools import require

# As srun --label does. A node's daemon is at NAME.sock, and the script `after` runs at the end of a round.
SRUN = """
while [[ $1 == -* ]]; do shift; done
mapfile -t nodes </dev/stdin
for task in "${!nodes[@]}"; do
    SLURMD_NODENAME=${nodes[task]} GPUVET_SOCKET=${nodes[task]}.sock "$@" | sed "s/^/$task: /" &
done
wait
[[ ! -e after ]] || ./after
"""


def fault(kind):
    return {"check": "collective", "kind": kind}


@pytest.fixture(scope="module")
def running():
    daemons = [
        Daemon(env=nccl_standin.environment(), collective_interface="lo", tenant_wait_s=0) for _ in range(6)
    ]
    yield [daemon.start() for daemon in daemons]
    assert [daemon.dispose() for daemon in daemons] == [None] * 6


@pytest.fixture
def daemons(running):
    yield running
    for daemon in running:
        daemon.emulation()


class Allocation:
    """Its nodes share one address, so each one's name has a port too."""

    def __init__(self, folder):
        self.folder = folder
        write_script(folder / "srun", SRUN)

    def run(self, daemons, *arguments, names=None):
        """A daemon that is None is down."""
        ports = {free_port() for _ in range(2 * len(daemons))}  # some may come twice
        self.names = names or [f"127.0.0.1:{ports.pop()}" for _ in daemons]
        for name, daemon in zip(self.names, daemons, strict=True):
            (self.folder / f"{name}.sock").symlink_to(daemon.socket if daemon else "nowhere")
        env = environment(SLURM_JOB_NODELIST=",".join(self.names))
        env["PATH"] = f"{self.folder}:{env['PATH']}"
        return run(CLIENT, "pairs", *arguments, env=env, cwd=self.folder)

    def test(self, daemons, *arguments, **options):
        """The exit code, and each node's status. Emulated rates say nothing, so no pair is slow by default."""
        done = self.run(daemons, "--json", "--tolerance=100", *arguments, **options)
        self.result = json.loads(done.stdout)
        by_name = {node["node"]: node for node in self.result["nodes"]}
        self.messages = [by_name[name].get("message") for name in self.names]
        return done.returncode, [by_name[name]["status"] for name in self.names]


@pytest.fixture
def allocation(tmp_path):
    return Allocation(tmp_path)


def test_an_odd_number_of_good_nodes_all_pass(allocation, daemons):
    assert allocation.test(daemons[:5]) == (0, ["good"] * 5)
    assert allocation.result["summary"] == "5 of 5 nodes are good"
    pairs = allocation.result["pairs"]
    assert [(pair["round"], pair["verdict"]) for pair in pairs] == [(1, "pass"), (1, "pass"), (2, "pass")]
    assert all(pair["all_reduce_bus_bytes_per_s"] > 0 for pair in pairs)


@pytest.mark.parametrize("kind", ["bit_flip", "crash", pytest.param("hang", marks=pytest.mark.slow)])
def test_the_bad_node_is_named_and_its_partner_is_not(allocation, daemons, kind):
    daemons[2].emulation(fault=fault(kind))
    done = allocation.run(daemons[:4], "--tolerance=100", "timeout_s=2")
    good, _, bad, partner = allocation.names
    assert done.returncode == 1
    assert f"{bad} bad It failed with {partner}, then failed with {good}, which is good." in flowed(done.stdout)
    assert done.stdout.endswith(f"\nfail: {bad} is bad; 3 of 4 nodes are good\n")
    assert done.stderr == "round 1: testing 2 pairs\nround 2: testing 2 pairs\n"


@pytest.mark.parametrize(
    ("faulty", "code", "statuses"),
    [
        pytest.param([2, 3, 4], 1, ["good", "good", "bad", "bad", "bad", "good"], id="few good nodes"),
        pytest.param([0, 2], 1, ["bad", "good", "bad", "good"], id="no good pair at first"),
        pytest.param([0, 1], 3, ["suspect"] * 3, id="no good pair at all"),
        pytest.param([1], 3, ["suspect"] * 2, id="two nodes"),
    ],
)
def test_only_a_failure_with_a_good_partner_makes_a_node_bad(allocation, daemons, faulty, code, statuses):
    for index in faulty:
        daemons[index].emulation(fault=fault("bit_flip"))
    assert allocation.test(daemons[: len(statuses)]) == (code, statuses)


def test_a_fault_that_does_not_come_back_only_warns(allocation, daemons):
    daemons[3].emulation(fault=fault("bit_flip"))
    repair = f"curl -s --unix-socket {daemons[3].socket} -X PUT -d {{}} localhost/v1/devices/0/emulation"
    write_script(allocation.folder / "after", f"{repair} >/dev/null")
    assert allocation.test(daemons[:4]) == (0, ["good", "good", "intermittent", "intermittent"])
    assert allocation.result["verdict"] == "warn"
    assert all(
        "did not come back" in message and "wrong value" in message for message in allocation.messages[2:]
    )


def test_nodes_that_cannot_take_part_do_not_count_against_their_partners(allocation, daemons, start_daemon):
    daemons[3].emulation(tenant=True)
    nodes = [None, daemons[0], daemons[1], daemons[3], start_daemon(), daemons[2]]
    assert allocation.test(nodes, "timeout_s=2") == (
        3,
        ["not tested", "good", "good"] + ["not tested"] * 2 + ["good"],
    )
    for index, why in {0: "cannot reach gpuvetd", 3: "is using the GPU", 4: "collective_interface"}.items():
        assert why in allocation.messages[index]
    assert allocation.test(daemons[2:4], "--share") == (0, ["good"] * 2)


def test_a_slow_node_is_a_warning(allocation, tmp_path):
    """On a mock, whose rates do not depend on this machine's load."""

    def answer(_, body):
        name = body["checks"][0]["params"]["root"]
        metrics = {"all_reduce_bus_bytes_per_s": 2e10 if name == "gpu5" else 4e10}
        return {"state": "done", "results": [{"checks": [{"status": "pass", "metrics": metrics}]}]}

    with MockDaemon(tmp_path, answer) as mock:
        done = allocation.run([mock] * 6, names=[f"gpu{number}" for number in range(1, 7)])
    assert done.returncode == 0
    assert flowed(done.stdout).endswith(
        "gpu5 slow It was slow with gpu6, then was slow with gpu1, which is good. Its all-reduce ran at "
        "20 GB/s, and the median of the pairs is 40 GB/s. warn: gpu5 is slow; 5 of 6 nodes are good"
    )


def test_names_stay_text(allocation):
    assert allocation.test([None] * 2, names=["--help", "$(>made);'%s\""]) == (3, ["not tested"] * 2)
    assert all("cannot reach gpuvetd" in message for message in allocation.messages)
    assert not (allocation.folder / "made").exists()


def test_4000_nodes_take_one_srun_and_few_descriptors(tmp_path):
    reply = '{"node": "&", "verdict": "pass", "bytes_per_s": 1}'
    write_script(tmp_path / "srun", f"sed 's/.*/1: {reply}/' /dev/stdin")
    env = environment(SLURM_JOB_NODELIST=f"{'long-name-' * 4}[0001-4000]", PATH=f"{tmp_path}:/usr/bin:/bin")
    done = run("bash", "-c", 'ulimit -n 16; "$0" pairs', CLIENT, env=env)
    assert (done.stdout, done.stderr) == (
        "pass: 4000 of 4000 nodes are good\n",
        "round 1: testing 2000 pairs\n",
    )


def step_of(node, nodes="gpu[08-09,11]", tasks=3):
    return environment(SLURM_STEP_NODELIST=nodes, SLURM_STEP_NUM_TASKS=tasks, SLURMD_NODENAME=node)


def test_under_srun_each_node_prints_its_own_result(daemons):
    daemons[2].emulation(fault=fault("bit_flip"))
    command = [CLIENT, "run", "collective", f"root=127.0.0.1:{free_port()}", "--across-nodes", "--socket"]
    tasks = [
        subprocess.Popen([*command, daemon.socket], env=step_of(node), stdout=subprocess.PIPE, text=True)
        for node, daemon in zip(["gpu08", "gpu09", "gpu11"], daemons, strict=False)
    ]
    outputs = [task.communicate(timeout=120)[0] for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0, 1]
    assert "pass: 1 check passed" in outputs[0]
    assert "wrong value" in outputs[2]


def test_only_the_option_makes_a_run_go_across_nodes(tmp_path):
    with MockDaemon(tmp_path, lambda *_: {"state": "done", "verdict": "pass"}) as mock:
        for words in (["deep"], ["collective"], ["collective", "--across-nodes"]):
            assert run(CLIENT, "--socket", mock.socket, "run", *words, env=step_of("gpu11")).returncode == 0
    across = {"name": "collective", "params": {"nodes": 3, "node_rank": 2, "root": "gpu08"}}
    assert [body for _, body, _ in mock.requests] == [
        {"suite": "deep"},
        {"suite": "collective"},
        {"checks": [across]},
    ]


@pytest.mark.parametrize(
    ("words", "env", "cause"),
    [
        ("run collective --across-nodes", environment(), "SLURM_STEP_NODELIST is not set; start it with srun"),
        ("run collective --across-nodes", step_of("gpu08", tasks=24), "24 tasks on 3 nodes"),
        ("run collective --across-nodes", step_of("gpu08", "gpu08", 1), "at least two nodes"),
        ("run deep --across-nodes", step_of("gpu08"), "only with gpuvet run collective"),
        ("pairs", environment(), "SLURM_JOB_NODELIST is not set; start it as in: salloc"),
        ("pairs", step_of("gpu08"), "srun started 3 copies"),
        ("pairs", environment(SLURM_JOB_NODELIST="gpu[1-999999]"), "more than 10000"),
        ("pairs gpu[01-04]", environment(), "takes its nodes from salloc"),
        ("pairs root=gpu01", environment(), "sets root itself"),
    ],
)
def test_a_wrong_start_names_its_cause(tmp_path, words, env, cause):
    done = run(CLIENT, "--socket", tmp_path / "none", *words.split(), env=env)
    assert (done.returncode, cause in done.stderr) == (2, True), done


# The daemon gets a network of its own, with a name for every node.
OWN_NETWORK = 'mount --bind {hosts} /etc/hosts; ip link set lo up; exec "$@"'


@pytest.mark.slow
def test_the_page_under_a_real_slurm(start_daemon, tmp_path):
    """Five nodes, whose daemons are joined by a bridge in the cluster's network namespace."""
    require("munged", "slurmctld", "slurmd", "srun", "ip", "jq")
    need_namespaces()
    addresses = {f"gpu0{number}": f"192.0.2.{number}" for number in range(1, 6)}
    hosts = tmp_path / "hosts"
    hosts.write_text("".join(f"{address} {name}\n" for name, address in addresses.items()))
    prefix = ["unshare", "--net", "--mount", "sh", "-ec", OWN_NETWORK.format(hosts=hosts), "sh"]
    setting = blocks_of("network.md", "ini")[0]
    daemons = {name: start_daemon(setting, env=nccl_standin.environment(), prefix=prefix) for name in addresses}
    cluster = Partition(tmp_path, daemons)

    def ip(process, *commands):
        done = run("nsenter", "--net", "--target", process.pid, "ip", "-batch", "-", input="\n".join(commands))
        assert done.returncode == 0, done

    try:
        cluster.wait_for_start()
        ip(cluster.process, "link add switch up type bridge")
        for name, daemon in daemons.items():
            ip(cluster.process, f"link add {name} up master switch type veth peer name eth0 netns {daemon.pid}")
            ip(daemon, f"address add {addresses[name]}/24 dev eth0", "link set eth0 up")
        partition, one_collective = blocks_of("network.md")
        assert cluster.shell(one_collective).stdout.count("pass: 1 check passed") == 3
        done = cluster.shell("srun --nodes 2 --ntasks 4 gpuvet run collective --across-nodes", check=False)
        assert (done.returncode, "4 tasks on 2 nodes" in done.stderr) == (2, True)

        ip(cluster.process, "link set gpu03 down")
        quick = "gpuvet pairs timeout_s=3 --tolerance 100"
        command, *shown = blocks_of("network.md", "console")[0].splitlines()
        done = cluster.shell(command[2:] + " --tolerance 100", check=False)
        assert (done.returncode, done.stdout.splitlines()) == (1, shown[-len(done.stdout.splitlines()) :])
        assert cluster.shell("set +e\n" + partition.replace("gpuvet pairs", quick)).stdout == "gpu03\n"
        cluster.wait_for_state("idle")
    finally:
        cluster.stop()
