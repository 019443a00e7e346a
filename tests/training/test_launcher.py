"""Which processes are the ranks of one job. The variables are those that Slurm 22.05 sets."""

import os

import pytest

from lenet_cli.distributed import launcher
from tests.support.commands import SMALL

SRUN = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "2", "SLURM_TASK_PID": "self"}
SCRIPT = SRUN | {"SLURM_TASK_PID": "1"}
PMI = {"PMI_SIZE": "4", "PMI_RANK": "2"}
SHELL = SCRIPT | {"SLURM_PTY_PORT": "4000"}


@pytest.mark.parametrize(
    ("variables", "has_terminal", "size", "remark"),
    [
        pytest.param({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, False, 1, "", id="sbatch"),
        pytest.param(SRUN, False, 4, "", id="srun"),
        pytest.param(SCRIPT | PMI, False, 4, "", id="a wrapper script under srun"),
        pytest.param(SCRIPT, False, 1, "no MPI", id="a sweep under srun"),
        pytest.param(SHELL, True, 1, "interactive shell", id="srun --pty"),
        pytest.param(SHELL | PMI, True, 1, "interactive shell", id="srun --pty where MPI is the default"),
        pytest.param(SHELL | PMI, False, 4, "", id="srun from that shell"),
        pytest.param(SHELL | {"OMPI_COMM_WORLD_SIZE": "2"}, True, 2, "", id="Open MPI from that shell"),
        pytest.param(SHELL | {"PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}, True, 2, "", id="MPICH from it"),
        pytest.param(SRUN | PMI | {"LENET_MPI": "0"}, False, 1, "", id="switched off"),
        pytest.param(SCRIPT | {"LENET_MPI": "1"}, False, 4, "", id="switched on"),
    ],
)
def test_launches(monkeypatch, variables, has_terminal, size, remark):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.replace("self", str(os.getpid())))
    monkeypatch.setattr(launcher, "_has_terminal", lambda: has_terminal)
    found = launcher.find_launch()
    assert found.size == size and remark in found.remark and bool(remark) == bool(found.remark)
    assert size > 1 or found.rank == 0


def test_a_bad_switch_is_refused(cli, monkeypatch):
    monkeypatch.setenv("LENET_MPI", "off")
    assert cli(*SMALL, status=1).refused("LENET_MPI", "0", "1")
