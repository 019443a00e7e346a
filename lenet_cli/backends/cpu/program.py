"""A list of stages, arranged into the phases and jobs that a team runs.

A barrier ends each phase. In a phase, every thread has the same short queue of jobs, and a job is one piece
of each of some stages. Cores seldom run equally fast, so a thread that is done takes jobs from the others.
"""

from collections.abc import Sequence

import numpy as np

from lenet_cli.backends.cpu.cache import entry_points
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.target import Target

# The columns of a stage's row. Its pieces belong to the jobs from FIRST_JOB on.
ENTRY, ARGUMENTS, ITEMS, FIRST_JOB, PIECES, PINNED = range(6)
MOST_PIECES = 8  # of one stage, for one thread
IMAGES_IN_A_PIECE = 4  # at least: enough to share a pass over a convolution's kernels


class Program:
    """`calls` has a row for each stage, and the rows of phase p start at `bounds[p]`."""

    def __init__(self, stages: Sequence[Stage], target: Target, threads: int) -> None:
        self._tables = {stage: stage.table() for stage in stages}  # keeps the arrays alive, too
        entries = dict(zip(stages, entry_points(stages, target), strict=True))
        calls: list[tuple[int, ...]] = []
        bounds = [0]
        for chains in _phases(stages):
            first_job = 0
            for chain in chains:
                pinned, grain = (
                    any(stage.keeps_sums for stage in chain),
                    IMAGES_IN_A_PIECE if chain[0].by_image else 1,
                )
                pieces = 1 if pinned else max(1, min(MOST_PIECES, chain[0].items // (threads * grain)))
                calls += [
                    (entries[s], self._tables[s].ctypes.data, s.items, first_job, pieces, pinned)
                    for s in chain
                ]
                first_job += pieces
            bounds.append(len(calls))
        self.calls, self.bounds = np.array(calls, np.int64), np.array(bounds, np.int64)


def _phases(stages: Sequence[Stage]) -> list[list[list[Stage]]]:
    """Each phase is chains that do not depend on each other, and a chain is stages that split alike."""
    chains: list[list[Stage]] = []
    for stage in stages:
        if chains and stage.by_image and chains[-1][0].by_image:
            chains[-1].append(stage)
        else:
            chains.append([stage])
    # A chain that keeps sums cannot be cut finely, so stages that can wait even it out.
    phases: list[list[list[Stage]]] = []
    host = None
    for chain in reversed(chains):
        if chain[0].can_wait and host is not None:
            host.append(chain)
            continue
        phases.append([chain])
        if chain[0].by_image and any(stage.keeps_sums for stage in chain):
            host = phases[-1]
    return phases[::-1]
