"""Starting real ranks. LENET_TEST_MPIEXEC names another launcher than that of the MPICH wheel."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.commands import COMMAND, Outcome

MPIEXEC = os.environ.get("LENET_TEST_MPIEXEC") or str(Path(sys.executable).with_name("mpiexec"))


def start(ranks, *arguments, program=COMMAND):
    command = [MPIEXEC, "-n", str(ranks), *program, *arguments]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, **pipes, text=True)


def finish(process):
    try:
        out, err = process.communicate(timeout=150)
    finally:
        process.kill()
    return Outcome(process.returncode, out, err)
