"""Starting real ranks. LENET_TEST_MPIEXEC names another launcher than that of the MPICH wheel."""

import json
import os
import sys
from pathlib import Path

from tests.support.commands import COMMAND, Outcome, finish, spawn

MPIEXEC = os.environ.get("LENET_TEST_MPIEXEC") or str(Path(sys.executable).with_name("mpiexec"))
# There are more ranks than free cores, so a rank that waits must sleep and not spin.
_SLEEPING = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}
_SEVERAL_COMMANDS = """
import contextlib, io, json, pathlib, sys
from lenet_cli.cli.main import execute
from lenet_cli.distributed.launcher import find_launch

for folder, arguments in json.loads(sys.argv[1]).items():
    out, err = io.StringIO(), io.StringIO()
    with contextlib.chdir(folder), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = execute(arguments)
    if status:
        sys.exit(f"exit status {status} in {folder}:\\n{err.getvalue()}")
    printed = json.dumps([out.getvalue(), err.getvalue()])
    pathlib.Path(folder, f"rank{find_launch().rank}.json").write_text(printed)
"""


def start(ranks, *arguments, program=COMMAND):
    return spawn(MPIEXEC, "-n", str(ranks), *program, *arguments, env=os.environ | _SLEEPING)


def run_commands(ranks, commands):
    """Start the ranks once, and run each command in its own folder. All must succeed.

    `commands` maps folders to arguments. Returns what all the ranks have printed, by folder.
    """
    for folder in commands:
        folder.mkdir(exist_ok=True)
    listed = json.dumps({str(folder): arguments for folder, arguments in commands.items()})
    finish(start(ranks, listed, program=[sys.executable, "-c", _SEVERAL_COMMANDS]))
    outcomes = {}
    for folder in commands:
        printed = [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(ranks)]
        outcomes[folder] = Outcome(0, "".join(out for out, _ in printed), "".join(err for _, err in printed))
    return outcomes
