"""What an MPI launcher tells its processes through the environment, before any library is loaded."""

import os


def _number(*names: str) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)


def launched_size() -> int:
    """Open MPI's, MPICH's and Intel's launchers, and srun. A bare sbatch script sets none of these."""
    return _number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS") or 1


def launched_rank() -> int:
    return (_number("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID") or 0) if launched_size() > 1 else 0
