"""A node of several GPUs, made of one: the daemon emulates its devices, but their runners all open the card.

So the runners and the IPC between them are real. The NVLinks are not, and the runners take turns on the card.
"""

import shutil
import subprocess

from harness import BIN


def programs_for_one_card(folder):
    """Returns the folder to give a Daemon as `programs`."""
    query = ["nvidia-smi", "-i", "0", "--query-gpu=uuid", "--format=csv,noheader"]
    uuid = subprocess.check_output(query, text=True).strip()
    programs = folder / "bin"
    shutil.copytree(BIN, programs)
    (folder / "lib").symlink_to(BIN.parent / "lib")
    runner = f'exec -a "gpuvet-runner $2" "{BIN}/gpuvet-runner" cuda {uuid}'
    (programs / "gpuvet-runner").write_text(f"#!/bin/bash\n{runner}\n")
    return programs
