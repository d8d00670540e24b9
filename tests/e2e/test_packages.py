"""What is installed and packaged. test_systemd.py has the packages' life in a real system."""

import re
import subprocess

import pytest

from harness import BIN, REPOSITORY
from tools import BUILD, output_of, package, require, require_build

PACKAGING = REPOSITORY / "packaging"
SETTINGS_FILE = (PACKAGING / "gpuvet.conf").read_text()
HAS_CUDA = (BUILD / "kernels/fatbins.c").exists()
INSTALLED = {
    *(f"bin/gpuvet{ending}" for ending in ("", "d", "-runner", "-sensor")),
    *(f"lib/systemd/system/gpuvetd{ending}" for ending in (".service", ".socket", "-driver.service")),
    "lib/sysusers.d/gpuvet.conf",
    "share/bash-completion/completions/gpuvet",
    "share/doc/gpuvet/LICENSE",
    "share/gpuvet/gpuvet.conf",
    "share/gpuvet/grafana/dashboard.json",
    "share/gpuvet/kubernetes/kustomization.yaml",
    "share/gpuvet/prometheus/rules.yml",
    "share/gpuvet/slurm/prolog",
    "share/man/man1/gpuvet.1",
    "share/man/man5/gpuvet.conf.5",
    "share/man/man8/gpuvetd.8",
}


def assert_works(prefix, start_daemon):
    files = {str(path.relative_to(prefix)).removesuffix(".gz") for path in prefix.rglob("*")}
    assert files >= INSTALLED
    assert str(REPOSITORY).encode() not in (prefix / "bin/gpuvetd").read_bytes()
    daemon = start_daemon(programs=prefix / "bin")
    assert (prefix / "share/gpuvet/slurm/prolog").stat().st_mode & 0o111 == 0o111
    assert daemon.client("run", "probe").returncode == 0
    return daemon


def test_cmake_installs_under_the_prefix_alone(tmp_path, start_daemon):
    require_build()
    log = output_of("cmake", "--install", BUILD, "--prefix", tmp_path, "--strip")
    assert all(str(tmp_path) in line for line in log.splitlines() if "Installing" in line)
    assert_works(tmp_path, start_daemon)


@pytest.mark.slow
def test_an_install_from_a_fresh_clone_outlives_it(tmp_path, start_daemon):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    output_of("git", "clone", REPOSITORY, clone)
    output_of("cmake", "-B", "build", "-G", "Ninja", "-DGPUVET_CUDA=OFF", cwd=clone)
    output_of("cmake", "--build", "build", cwd=clone)
    output_of("cmake", "--install", "build", "--prefix", prefix, cwd=clone)
    output_of("rm", "-rf", clone)
    assert assert_works(prefix, start_daemon).run(suite="gate")["verdict"] == "pass"


def test_the_deb(tmp_path, start_daemon):
    deb = package("DEB", tmp_path / "made")
    output_of("dpkg-deb", "--raw-extract", deb, tmp_path / "root")
    assert_works(tmp_path / "root/usr", start_daemon)
    assert (tmp_path / "root/etc/gpuvet/gpuvet.conf").read_text() == SETTINGS_FILE
    assert (tmp_path / "root/DEBIAN/conffiles").read_text() == "/etc/gpuvet/gpuvet.conf\n"
    depends = output_of("dpkg-deb", "--field", deb, "Depends")
    assert "libmicrohttpd" in depends and not re.search("cuda|nvidia", depends)
    for library in ("libcublas", "libnccl2"):
        assert (library in output_of("dpkg-deb", "--field", deb, "Recommends")) == HAS_CUDA
    assert {line.split()[1] for line in output_of("dpkg-deb", "--contents", deb).splitlines()} == {"root/root"}


def test_the_rpm(tmp_path):
    query = [
        "rpm",
        "--dbpath",
        tmp_path / "database",
        "--query",
        "--package",
        package("RPM", tmp_path / "made"),
    ]
    listed = output_of(*query, "--queryformat", "[%{FILENAMES} %{FILEFLAGS:fflags}\n]")
    flags = dict(line.replace(".gz ", " ").split(" ") for line in listed.splitlines())
    assert flags.keys() >= {f"/usr/{path}" for path in INSTALLED}
    assert flags["/etc/gpuvet/gpuvet.conf"] == "cn", "a settings file that an upgrade does not replace"
    assert not [path for path in flags if "gpuvet" not in path], "folders of other packages"
    assert "libmicrohttpd" in output_of(*query, "--requires")
    for library in ("libcublasLt", "libnccl"):
        assert (library in output_of(*query, "--recommends")) == HAS_CUDA


def test_the_tarball_brings_its_libraries(tmp_path, start_daemon):
    tarball, prefix = package("TGZ", tmp_path / "made"), tmp_path / "moved"
    prefix.mkdir()
    output_of("tar", "-xf", tarball, "-C", prefix, "--strip-components=1")
    daemon = assert_works(prefix, start_daemon)
    with open(f"/proc/{daemon.process.pid}/maps") as maps:
        assert f"{prefix}/lib/libmicrohttpd" in maps.read()
    assert sum(path.stat().st_size for path in prefix.rglob("*")) < 40 << 20


def defaults():
    source = (REPOSITORY / "daemon/settings/settings.c").read_text()
    found = dict(re.findall(r'\{"(\w+)", AT\(\w+\), [\w, ]+"([^"]*)"', source))
    assert len(found) == source.count('", AT(') > 0
    return found


def test_the_settings_file_and_its_manual_have_every_default():
    above_sections = SETTINGS_FILE.partition("#[")[0]
    assert dict(re.findall(r"^#(\w+) = (.*)", above_sections, re.MULTILINE)) == defaults()
    manual = (PACKAGING / "man/gpuvet.conf.5").read_text()
    assert dict(re.findall(r"^\.It Ic (\w+) No = (\S+)$", manual, re.MULTILINE)) == defaults()


@pytest.mark.parametrize(
    "text",
    [
        SETTINGS_FILE,
        re.sub(r"^#(?=\S)", "", SETTINGS_FILE, flags=re.MULTILINE),
        re.search(r"\.Bd .*?\n(.*)\.Ed", (PACKAGING / "man/gpuvet.conf.5").read_text(), re.DOTALL)[1],
    ],
    ids=["as shipped", "uncommented", "the manual's example"],
)
def test_the_examples_are_valid_settings(tmp_path, text):
    (tmp_path / "gpuvet.conf").write_text(text)
    assert "valid" in output_of(BIN / "gpuvetd", "--check-config", "--config", tmp_path / "gpuvet.conf")


def test_the_daemons_manual_has_every_option():
    manual = (PACKAGING / "man/gpuvetd.8").read_text().replace("Fl \\-", "--")
    options = set(re.findall(r"--[a-z-]+", output_of(BIN / "gpuvetd", "--help")))
    assert options == set(re.findall(r"--[a-z-]+", manual))


@pytest.mark.parametrize("page", ["gpuvetd.8", "gpuvet.conf.5"])
def test_the_manuals_are_well_formed(page):
    done = subprocess.run(
        [require("mandoc"), "-Tlint", "-Wwarning", PACKAGING / "man" / page], capture_output=True
    )
    assert (done.returncode, done.stdout) == (0, b"")
