"""Starting real ranks. LENET_TEST_MPIEXEC names another launcher than that of the MPICH wheel."""

import os
import sys
from pathlib import Path

from tests.support.commands import COMMAND, spawn

MPIEXEC = os.environ.get("LENET_TEST_MPIEXEC") or str(Path(sys.executable).with_name("mpiexec"))


def start(ranks, *arguments, program=COMMAND):
    return spawn(MPIEXEC, "-n", str(ranks), *program, *arguments)
