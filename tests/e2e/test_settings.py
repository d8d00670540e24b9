"""The settings file and the command line, as the daemon and docs/settings.md have them."""

import re
import shutil
import subprocess

import pytest

from harness import BIN, REPOSITORY, checks_of

MANUAL = (REPOSITORY / "docs" / "settings.md").read_text()


@pytest.fixture
def check(tmp_path):
    def run(text, *flags):
        (tmp_path / "site.conf").write_text(text)
        command = [BIN / "gpuvetd", "--config", "site.conf", "--check-config", *flags]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        return ran.returncode, ran.stdout + ran.stderr

    return run


def test_the_manual_has_every_setting_and_its_examples_are_valid(check):
    known = check("unknown = 1")[1].strip().partition("the settings are ")[2].split(", ")
    rows = dict(re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", MANUAL, re.MULTILINE))
    assert list(rows) == sorted(known, key=list(rows).index)
    assert check("".join(f"{key} = {value}\n" for key, value in rows.items()))[0] == 0
    assert check("".join(re.findall(r"```ini\n(.*?)```", MANUAL, re.DOTALL))) == (0, "the settings are valid\n")
    for key, least, most in re.findall(r"^\| `(\w+)` \| `[^`]+` \| ([\d.]+) to (\d+) \|", MANUAL, re.MULTILINE):
        assert f"from {least} to {most}" in check(f"{key} = -5")[1]


def test_a_mistake_ends_with_2_and_names_its_place(check):
    for text, flags, words in [
        ("\n# a comment\nlissen = none\n", [], 'site.conf:3: unknown setting "lissen"'),
        ("collective_interface = eth0,eth1", [], "the name of one network interface"),
        ("", ["--emulate", "many"], 'emulate is "many"'),
        ("", ["--listen", "19400"], "HOST:PORT"),
        ("", ["--config", "absent.conf"], "cannot read absent.conf"),
        ("tls_listen = :1\ntls_certificate = a.pem\ntls_key = b.pem", [], "cannot read a.pem"),
        ("", ["status"], "takes no argument"),
    ]:
        status, said = check(text, *flags)
        assert status == 2 and words in said, said


def test_a_file_from_windows_gives_the_same_daemon(start_daemon):
    def counts():
        return [(name, ran["compared"]) for name, ran in checks_of(daemon.run(suite="small", seed=1)).items()]

    daemon = start_daemon("""
        [suite small]
        checks = vector_add, nested_vectors
        vector_add.elements = 1000
        nested_vectors.uneven = TRUE
    """)
    clean = counts()
    daemon.config.write_text("\ufeff" + daemon.config.read_text().replace("\n", " \r\n"))
    daemon.restart()
    assert counts() == clean and clean[0] == ("vector_add", 1000)
    assert daemon.over_tcp("GET", "/livez").status == 200


def test_a_suite_reads_its_kernel_from_beside_the_file(start_daemon):
    daemon = start_daemon()
    shutil.copytree(REPOSITORY / "docs" / "examples" / "saxpy", daemon.folder / "saxpy")
    daemon.configure("[suite own]\nchecks = atomics\nkernel = saxpy/spec.json\n")
    assert f"cannot read {daemon.folder}/saxpy/saxpy.ptx" in daemon.reload()
    (daemon.folder / "saxpy" / "saxpy.ptx").write_text(".version 7.0\n.entry saxpy() {}\n")
    assert "reloaded" in daemon.reload()
    assert list(checks_of(daemon.run(suite="own"))) == ["atomics", "kernel"]
