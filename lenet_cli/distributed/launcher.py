"""Whether this process is one rank of an MPI job, as the environment tells before any library is loaded."""

import os
from contextlib import suppress
from typing import NamedTuple

from lenet_cli.system.errors import LenetError

SWITCH = "LENET_MPI"
RUN_ALONE_ADVICE = f"set {SWITCH}=0 for independent runs"
# One of these is set when srun has prepared MPI for its tasks.
_MPI_VARIABLES = "PMI_RANK", "PMIX_RANK", "I_MPI_PMI_LIBRARY"


class Launch(NamedTuple):
    """The number of processes in the job, and the rank of this one."""

    size: int = 1
    rank: int = 0
    remark: str = ""  # why one of a launcher's several processes runs alone


def find_launch() -> Launch:
    """Return this process's part in a job of srun, or of the mpiexec of Open MPI, MPICH or Intel.

    A process that an sbatch script starts without one of those runs alone.
    """
    switch = os.environ.get(SWITCH, "")
    if switch not in ("", "0", "1"):
        raise LenetError(f"{SWITCH} is {switch!r}; set it to 0 to run alone, or to 1 to join an MPI job")
    size = _number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
    if size < 2 or switch == "0":
        return Launch()
    by_mpiexec = "OMPI_COMM_WORLD_SIZE" in os.environ or "MPI_LOCALNRANKS" in os.environ
    # Whatever a task starts inherits srun's variables, so they alone do not make us a rank.
    is_child_of_task = _number("SLURM_TASK_PID") not in (0, os.getpid())
    if is_child_of_task and not (switch or by_mpiexec):
        alone = f"this is one process, and no MPI job of srun's {size} tasks"
        if "SLURM_PTY_PORT" in os.environ and _has_terminal():
            return Launch(remark=f"{alone}, because it was started from the interactive shell of one")
        if not any(name in os.environ for name in _MPI_VARIABLES):
            return Launch(
                remark=f"{alone}, because srun has set up no MPI; for one job use srun --mpi=pmi2 or pmix, "
                f"and to hide this warning set {SWITCH}=0"
            )
    return Launch(size, _number("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"))


def _number(*names: str) -> int:
    """Return the value of the first of these environment variables that holds a number, or else 0."""
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), 0)


def _has_terminal() -> bool:
    """Tell whether this process has a terminal. The tasks of an srun inside an interactive one do not."""
    with suppress(OSError):
        os.close(os.open("/dev/tty", os.O_RDONLY))
        return True
    return False
