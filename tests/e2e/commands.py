"""For tests of the client and of the scripts that call it."""

import os
import re

import pytest

import tools
from harness import BIN, REPOSITORY
from tools import require

CLIENT = BIN / "gpuvet"
PACKAGING = REPOSITORY / "packaging"
WRONG_RESULT = {"check": "atomics", "kind": "bit_flip"}
# A gate on an emulated device takes seconds. This stands in where any intrusive suite will do.
SMALL_SUITE = "[suite small]\nchecks = atomics, memory\nmemory.bytes = 1048576\n"


def environment(**more):
    """The tests' own, without what would lead the client to another daemon or change its output."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("GPUVET_", "NO_COLOR"))}
    return kept | {"PATH": f"{BIN}:{os.environ['PATH']}"} | {name: str(value) for name, value in more.items()}


def run(*command, env=None, **options):
    return tools.run(*command, env=env or environment(), **options)


def need_namespaces():
    require("unshare")
    if run("unshare", "--mount", "--net", "--uts", "--pid", "--fork", "true").returncode != 0:
        pytest.skip("needs root, to make namespaces")


def in_own_mounts(script):
    """A prefix for a command, which first runs `script` in a mount namespace of their own."""
    prefix = [require("unshare"), "--map-root-user", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]
    if run(*prefix, "true").returncode != 0:
        pytest.skip("needs to make mounts")
    return prefix


def write_script(path, body):
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)
    return path


def blocks_of(page, language="sh"):
    """The code blocks of a page under docs/."""
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / "docs" / page).read_text(), re.M | re.S)


def flowed(text):
    """With the line breaks and padding of a table taken out."""
    return " ".join(text.split())


def latch_failure(daemon, index):
    daemon.emulation(index, fault=WRONG_RESULT)
    assert daemon.run(checks=["atomics"], devices=[index])["verdict"] == "fail"
    daemon.emulation(index)
