"""The commands of the manual's task pages do what the pages say, on emulated devices."""

import re

import pytest

from commands import blocks_of, environment, latch_failure, run, write_script
from tools import require


@pytest.fixture
def follow(daemon, tmp_path):
    """Runs a page's blocks in turn, with its long tests cut short, and returns what each block did."""
    write_script(tmp_path / "ssh", 'exec bash -c "${@: -1}"')
    write_script(tmp_path / "systemctl", "true")
    env = environment(GPUVET_SOCKET=daemon.socket)
    env["PATH"] = f"{tmp_path}:{env['PATH']}"

    def shortened(block):
        block = re.sub(r"--duration \w+", "--duration 0.2s", block).replace("run deep", "run gate")
        return block.replace("[001-016]", "001").replace("--gpus 8", "--gpus 2 --tolerance 99")

    return lambda page: [
        run("bash", "-ec", shortened(block), env=env, cwd=tmp_path) for block in blocks_of(page)
    ]


@pytest.mark.slow
def test_a_sound_rack_is_accepted(follow):
    require("clush")
    reload, *comparisons = follow("acceptance.md")
    assert reload.returncode == 0
    assert [done.stdout.splitlines()[-1].partition(":")[0] for done in comparisons] == ["pass"] * 3


def test_the_hunt_for_a_nan_names_the_faulty_sm(daemon, follow):
    daemon.emulation(1, fault={"check": "sm_math", "kind": "bit_flip", "sm": 5})
    known, deep, hunt, burn, hold, clear = follow("nan.md")
    assert [done.returncode for done in (known, deep, hunt, burn, hold, clear)] == [0, 1, 1, 0, 0, 0]
    assert "sm=5" in hunt.stdout
    assert [finding["code"] for finding in daemon.device(1)["findings"]] == ["wrong_result"]


def test_a_repaired_gpu_returns_to_service(daemon, follow, tmp_path):
    latch_failure(daemon, 1)
    save, prove, clear = follow("repair.md")
    assert [done.returncode for done in (save, prove, clear)] == [0, 0, 0]
    assert "wrong_result" in (tmp_path / "gpu1.html").read_text()
    assert "GPU 1 had no failure left after this job" in prove.stdout
    assert "0 findings cleared" in clear.stdout
    assert daemon.device(1)["status"] == "healthy"
