"""The processes of a run. Without a launcher there is one, and nothing imports MPI."""

import functools
import logging
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.distributed.launcher import RUN_ALONE_ADVICE, find_launch
from lenet_cli.system.cores import usable_cores
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.extras import import_extra, install_command

log = logging.getLogger(__name__)

GRACE_SECONDS = 2.0  # how long a failed rank waits for the others to fail too
_FORWARDING_SECONDS = 1.0  # on an abort, the launcher drops any message that it has not yet passed on
_MAX_CORES = 8192


class Ranks:
    """The processes of a run, and the calls by which they talk. This base class is one process alone.

    Every rank must make the same calls in the same order.
    """

    rank = 0
    size = 1  # the number of ranks
    local_rank = 0  # the rank among those on this host
    seconds_reducing = 0.0  # the time spent in `add_up` so far

    def __init__(self) -> None:
        self.cores = usable_cores()

    def add_up(self, vector: NDArray[Any]) -> None:
        """Sum a contiguous array over the ranks, in place."""

    def trade(self, parts: Sequence[NDArray[Any]], shapes: Sequence[tuple[int, int]]) -> list[NDArray[Any]]:
        """Send `parts[r]` to rank r, and get from it a matrix of `shapes[r]`."""
        return list(parts)

    def total(self, *numbers: float) -> NDArray[np.float64]:
        """Return the sum of each of these numbers over the ranks."""
        vector = np.array(numbers, np.float64)
        self.add_up(vector)
        return vector

    def from_first(self, *numbers: float) -> NDArray[np.float64]:
        """Return the numbers that rank 0 has given, on every rank."""
        return self.total(*(number if self.rank == 0 else 0 for number in numbers))

    def barrier(self) -> None:
        """Wait until every rank has come this far."""
        self.total(0)

    def shares(self, count: int) -> list[slice]:
        """Divide `count` things evenly, and return each rank's part."""
        return [
            slice(count * rank // self.size, count * (rank + 1) // self.size) for rank in range(self.size)
        ]

    def share(self, count: int) -> slice:
        """Return this rank's part of `count` things."""
        return self.shares(count)[self.rank]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Surround a job, so that one rank's failure cannot leave the others waiting for ever."""
        yield


class MpiRanks(Ranks):
    """The ranks of an MPI job, which talk through mpi4py."""

    def __init__(self, launched: int) -> None:
        super().__init__()
        job = f"one job over the launcher's {launched} processes ({RUN_ALONE_ADVICE})"
        import_extra("mpi4py", "mpi", job)
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError):
            raise LenetError(
                f"{job} needs an MPI library, and "
                f"mpi4py finds none; load your cluster's, or run: {install_command('mpi')} mpich"
            ) from None
        self._mpi: Any = MPI
        self._world = MPI.COMM_WORLD
        self.rank, self.size = self._world.rank, self._world.size
        if self.size != launched:
            raise LenetError(
                f"the launcher started {launched} processes, but MPI sees {self.size}; start them with the "
                f"mpiexec of the MPI library that mpi4py loads (under Slurm, try srun --mpi=pmix or pmi2), "
                f"or {RUN_ALONE_ADVICE}"
            )
        self._failures = self._world.Dup()  # a communicator of its own, for `_announce_failure`
        host = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank = host.rank
        # A core that k ranks may use counts 1/k for each, whether or not the launcher has bound them.
        own_cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else [0]
        ranks_per_core = np.bincount(own_cores, minlength=_MAX_CORES)
        host.Allreduce(MPI.IN_PLACE, ranks_per_core)
        own_share = np.mean(1 / ranks_per_core[own_cores])
        self.cores = max(1, int(self.cores * own_share + 1e-6))

    def add_up(self, vector: NDArray[Any]) -> None:
        began = time.perf_counter()
        self._world.Allreduce(self._mpi.IN_PLACE, vector)
        self.seconds_reducing += time.perf_counter() - began

    def trade(self, parts: Sequence[NDArray[Any]], shapes: Sequence[tuple[int, int]]) -> list[NDArray[Any]]:
        sent = np.concatenate(parts, axis=None)
        counts = [math.prod(shape) for shape in shapes]
        received = np.empty(sum(counts), sent.dtype)
        self._world.Alltoallv([sent, [part.size for part in parts]], [received, counts])
        pieces = np.split(received, np.cumsum(counts[:-1]))
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """If every rank fails, each raises as usual. If only some do, the first says why and ends the job."""
        try:
            yield
        except BaseException as error:
            failed = self._announce_failure()
            if len(failed) < self.size:
                if self.rank == min(failed):
                    message = str(error) or type(error).__name__
                    log.error("rank %d: %s", self.rank, message, exc_info=_is_bug(error))
                else:
                    time.sleep(GRACE_SECONDS)  # the first may have failed that much later
                time.sleep(_FORWARDING_SECONDS)
                self._world.Abort(getattr(error, "exit_code", Exit.BAD_INPUT))
            raise

    def _announce_failure(self) -> set[int]:
        """Tell the others that this rank has failed. Return the ranks that fail within the grace period."""
        nothing = np.empty(0, np.uint8)
        others = [rank for rank in range(self.size) if rank != self.rank]
        for rank in others:
            self._failures.Isend(nothing, rank).Free()
        notices = [self._failures.Irecv(nothing, rank) for rank in others]
        deadline = time.monotonic() + GRACE_SECONDS
        while not self._mpi.Request.Testall(notices) and time.monotonic() < deadline:
            time.sleep(0.01)
        return {self.rank, *(rank for rank, notice in zip(others, notices, strict=True) if notice.Test())}


def _is_bug(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, LenetError)


@functools.cache
def join_ranks() -> Ranks:
    """Return this process's ranks. The first call joins the MPI job, if there is one."""
    size, _, remark = find_launch()
    if remark:
        log.warning("%s", remark)
    return MpiRanks(size) if size > 1 else Ranks()
