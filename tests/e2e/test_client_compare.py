"""gpuvet compare, on a real result that is copied to many nodes."""

import copy
import itertools
import json

import pytest

from commands import CLIENT, flowed, latch_failure, run

RATE = "bandwidth_bytes_per_s"


@pytest.fixture
def fleet(daemon):
    """Makes that many nodes' jobs, with two GPUs each, whose rates lie within 5%."""
    job = daemon.run(checks=["atomics", {"name": "memory", "params": {"bytes": 1 << 20}}])

    def make(count):
        jobs = [copy.deepcopy(job) | {"node": f"gpu{number}"} for number in range(count)]
        for number, each in enumerate(jobs):
            for gpu in range(2):
                memory_of(each, gpu)["rates"][RATE]["value"] = 3e12 * (1 - number % 6 / 100)
        return jobs

    return make


def memory_of(job, gpu):
    return job["results"][gpu]["checks"][1]


def line_of(job):
    return json.dumps(job, separators=(",", ":"))


def compare(text, *arguments):
    done = run(CLIENT, "compare", "--json", *arguments, input=text)
    found = json.loads(done.stdout)
    return (
        done.returncode,
        found["gpus"],
        [(o["node"], o.get("index"), o["problem"]) for o in found["outliers"]],
    )


def test_outliers_are_named_worst_first(fleet):
    jobs = fleet(2000)
    memory_of(jobs[7], 1)["rates"][RATE]["value"] = 1.5e12
    jobs[8]["share"] = True
    memory_of(jobs[8], 0)["rates"][RATE]["value"] = 1e12
    jobs[9]["results"][0]["device"]["name"] = "an older model"
    memory_of(jobs[9], 0)["rates"][RATE]["value"] = 1e12
    for number in (100, 20):
        jobs[number]["verdict"] = jobs[number]["results"][0]["verdict"] = "fail"
    jobs[20]["results"][0]["summary"] = '1 wrong word {"metrics":{ \x1b'
    del jobs[100]["results"][0]["summary"]  # as version 0.1 stored it
    jobs[100]["summary"] = "GPU 0: 2 wrong words"
    jobs[30]["drill"] = True
    text = "".join(f"{job['node']}: {line_of(job)}\n" for job in jobs)
    text += "gpu2000: ssh: No route to host\nclush: gpu2000: exited with exit code 255\n"
    assert compare(text) == (
        1,
        3998,
        [
            ("gpu20", 0, "fail"),
            ("gpu100", 0, "fail"),
            ("gpu30", None, "no result"),
            ("gpu2000", None, "no result"),
            ("gpu8", 0, "unlike"),
            ("gpu8", 1, "unlike"),
            ("gpu7", 1, "slow"),
        ],
    )
    table = run(CLIENT, "compare", input=text).stdout
    assert all(len(line) <= 80 and line.isprintable() for line in table.splitlines())
    assert "slow memory: bandwidth at 1500 GB/s, 52% of the median" in flowed(table)
    assert '1 wrong word {"metrics":{ ?' in flowed(table)
    assert "fail GPU 0: 2 wrong words" in flowed(table)


def test_every_way_of_gathering(fleet, tmp_path):
    jobs = fleet(12)
    memory_of(jobs[3], 0)["rates"][RATE]["value"] = 2.3e12
    expected = (0, 24, [("gpu3", 0, "slow")])
    lines = [line_of(job) for job in jobs]
    pieces = [
        [f"{task:2}: {line[at : at + 37]}\n" for at in range(0, len(line), 37)]
        for task, line in enumerate(lines)
    ]
    interleaved = "".join(itertools.chain(*itertools.zip_longest(*pieces, fillvalue="")))
    assert compare("srun: job 5 queued\n" + interleaved) == expected
    assert compare("\ufeff" + "\r\n".join(lines)) == expected
    assert compare("".join(f"-----\nnode\n-----\n{json.dumps(job, indent=2)}\n" for job in jobs)) == expected
    for number, line in enumerate(lines):
        (tmp_path / f"{number}.json").write_text(line)
    assert compare("", *tmp_path.glob("*.json")) == expected
    assert compare("\n".join(lines), "--tolerance", "30") == (0, 24, [])

    assert compare(f"0: {lines[0]}\n1: {lines[1][:500]}\n") == (3, 2, [("task 1", None, "no result")])
    assert compare(f"{lines[1][:500]}\n{lines[0]}\n") == (3, 2, [("(input)", None, "no result")])
    for nothing in ["", "a table", "{}", '{"results": []}', '{"metrics":{', "{nonsense}"]:
        assert compare(nothing)[:2] == (3, 0), nothing
    assert run(CLIENT, "compare", tmp_path / "absent").returncode == 2


def test_no_node_is_dropped(fleet):
    good, bad = fleet(2)
    bad["verdict"] = bad["results"][0]["verdict"] = "fail"
    first = f"gpu0: {line_of(good)}\n"
    for prefix in [
        "root@gpu1: ",
        "gpu1\t",
        "fe80::1%ib0: ",
        "[pod/gpuvet-x] ",
        "gpu1 | FAILED | (stdout) ",
        "a.json:",
    ]:
        assert compare(f"{first}{prefix}{line_of(bad)}\n") == (1, 4, [("gpu1", 0, "fail")]), prefix
    for node, line in [
        ("gpu1", "clush: gpu1: command timeout"),
        ("gpu1", "srun: error: gpu1: task 1: Killed"),
        ("gpu1", "pdsh@login: gpu1: ssh exited with exit code 255"),
        ("gpu1", "gpu1\tssh: connect to host gpu1 port 22: No route to host"),
        ("gpu1", "gpu1: GPU 0: 50% atomics 3/5\nclush: gpu1: command timeout"),
        ("srun", "srun: error: Node failure on gpu1"),
        ("root@gpu1", "root@gpu1: Permission denied (publickey)."),
    ]:
        assert compare(f"{first}{line}\n") == (3, 2, [(node, None, "no result")]), line
    for harmless in [
        "gpu0: GPU 0: 50% atomics 3/5",
        "gpu0: Welcome, {user}",
        "Warning: Permanently added 'gpu0' (ED25519) to the list of known hosts.",
        "srun: warning: can't run 1 processes on 2 nodes, setting nnodes to 1",
        "srun: job 5 queued and waiting for resources",
        "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.",
    ]:
        assert compare(f"{harmless}\n{first}{harmless}\n") == (0, 2, []), harmless
    exited = "srun: error: gpu1: task 1: Exited with exit code 1\n"
    assert compare(f"0: {line_of(good)}\n1: {line_of(bad)}\n{exited}") == (1, 4, [("gpu1", 0, "fail")])
    assert compare(json.dumps(good, sort_keys=True)[:-40] + "\n" + json.dumps(bad, sort_keys=True))[:2] == (
        1,
        2,
    )


def test_a_digest_that_differs(fleet):
    jobs = fleet(4)
    for job, gpu in itertools.product(jobs, range(2)):
        memory_of(job, gpu)["metrics"]["sha256"] = {"y": "aa" if job["node"] < "gpu2" else "bb"}
    jobs[3]["seed"] = "1"
    assert compare("\n".join(map(line_of, jobs))) == (1, 8, [("gpu2", 0, "differs"), ("gpu2", 1, "differs")])


def test_health(daemon):
    assert compare(daemon.client("status", "--json").stdout) == (0, 2, [])
    latch_failure(daemon, 1)
    assert compare(daemon.client("status", "--json").stdout) == (1, 2, [(daemon.health()["node"], 1, "failed")])


def test_the_nodes_and_gpus_to_expect(fleet):
    jobs = fleet(11)
    del jobs[9], jobs[0]
    jobs[0]["node"] += ".cluster.test"
    whole = "\n".join(map(line_of, jobs))
    assert compare(whole, "--nodes", "gpu[1-8,10]", "--gpus", "2") == (0, 18, [])
    assert compare(whole, "--nodes", "9") == (0, 18, [])
    assert compare(whole, "--nodes", "10") == (3, 18, [("(others)", None, "missing")])
    assert compare(whole, "--nodes", "gpu[1-10], r[1-2]n[09-10]\nlogin")[2] == [
        (name, None, "missing") for name in ["gpu9", "login", "r1n09", "r1n10", "r2n09", "r2n10"]
    ]
    del jobs[2]["results"][1]
    twice = "\n".join(map(line_of, jobs * 2))
    assert compare(twice, "--gpus", "2") == (1, 17, [("gpu3", None, "missing")])
    for wrong in ["", "0", "gpu[", "gpu[1", "gpu[]", "gpu[2-1]", "gpu[1-]", "gpu[a]", "n[0-999][0-999]"]:
        done = run(CLIENT, "compare", "--nodes", wrong, input=whole)
        assert (done.returncode, "--nodes" in done.stderr) == (2, True), wrong


def test_unlike_runs_are_not_compared(daemon, fleet):
    jobs = fleet(3)
    probed = daemon.run(devices=[0]) | {"node": "lazy"}
    text = "\n".join(map(line_of, [probed, *jobs]))
    assert compare(text) == (3, 7, [("lazy", 0, "unlike")])
    assert "it ran probe, but 6 of 7 GPUs ran atomics,memory" in flowed(
        run(CLIENT, "compare", input=text).stdout
    )
    less = daemon.run(checks=["atomics", {"name": "memory", "params": {"bytes": 4096}}], devices=[0])
    assert compare("\n".join(map(line_of, [less, *jobs]))) == (3, 7, [(less["node"], 0, "unlike")])
    assert compare("\n".join(map(line_of, [jobs[0], daemon.health()])))[0] == 3
    assert compare("\n".join(map(line_of, [*jobs, probed | {"node": "gpu0"}]))) == (0, 6, [])


def test_each_gpu_has_one_row_and_the_slowest_is_first(fleet):
    jobs = fleet(6)
    for job, gpu in itertools.product(jobs, range(2)):
        memory_of(job, gpu)["rates"]["other_bytes_per_s"] = {"value": 1e12}
    memory_of(jobs[1], 0)["rates"][RATE]["value"] = 2e12
    memory_of(jobs[4], 1)["rates"][RATE]["value"] = 2e12
    memory_of(jobs[4], 1)["rates"]["other_bytes_per_s"]["value"] = 1e11
    text = "\n".join(map(line_of, jobs + [jobs[4]] * 20))
    assert compare(text) == (0, 12, [("gpu4", 1, "slow"), ("gpu1", 0, "slow")])
    assert "10% of the median (and 1 more problem)" in flowed(run(CLIENT, "compare", input=text).stdout)
