"""A list of stages, arranged into the phases and jobs that a team runs.

A chain is stages that are cut into the same pieces, and a job is one piece of each. A phase is chains that
do not depend on each other, and ends at a barrier. Every thread has its own queue of a phase's jobs. Cores
seldom run equally fast, so a thread that is done takes jobs from the others.
"""

from collections.abc import Sequence

import numpy as np

from lenet_cli.backends.cpu.compiler.arguments import interpret, signature_of, table_of
from lenet_cli.backends.cpu.compiler.cache import entry_points
from lenet_cli.backends.cpu.compiler.language import Piece
from lenet_cli.backends.cpu.compiler.target import Target
from lenet_cli.backends.cpu.runtime.stage import Role, Stage

Chain = list[Stage]

# The columns of a stage's row. Its pieces belong to the jobs from FIRST_JOB on.
COLUMNS = ENTRY_POINT, TABLE, ITEMS, GRAIN, FIRST_JOB, PIECES, PINNED = tuple(range(7))
MOST_PIECES = 16  # of one chain, for one thread


class Program:
    """`calls` has a row for each stage, and the rows of phase p start at `bounds[p]`."""

    def __init__(self, stages: Sequence[Stage], target: Target, threads: int) -> None:
        self.is_brief = False  # when it last ran
        self._tables = {stage: table_of(stage.arguments) for stage in stages}  # keeps the arrays alive, too
        kernels = [(stage.kernel, signature_of(stage.arguments)) for stage in stages]
        entries = dict(zip(stages, entry_points(kernels, target), strict=True))
        calls: list[tuple[int, ...]] = []
        bounds = [0]
        for chains in phases_of(stages):
            first_job = 0
            for chain in chains:
                grain, pieces = _cut(chain, threads)
                row = chain[0].items, grain, first_job, pieces, _is_pinned(chain)
                calls += [(entries[stage], self._tables[stage].ctypes.data, *row) for stage in chain]
                first_job += pieces
            bounds.append(len(calls))
        self.calls, self.bounds = np.array(calls, np.int64), np.array(bounds, np.int64)


def piece_of(items: int, grain: int, index: int, count: int, task: int) -> Piece:
    """The `index`-th of `count` pieces. It may be empty."""
    grains = (items + grain - 1) // grain
    first, last = grains * index // count * grain, grains * (index + 1) // count * grain
    return Piece(first, min(last, items), task)


def interpret_stages(stages: Sequence[Stage], threads: int) -> None:
    """Run the same pieces as a team would, one after another, as ordinary Python."""
    for chains in phases_of(stages):
        for chain in chains:
            grain, pieces = _cut(chain, threads)
            for index in range(threads * pieces):
                piece = piece_of(chain[0].items, grain, index, threads * pieces, index // pieces)
                for stage in chain if piece.first < piece.last else ():
                    interpret(stage.kernel, piece, stage.arguments)


def phases_of(stages: Sequence[Stage]) -> list[list[Chain]]:
    phases = [[[stage] for stage in stages if stage.role is Role.PREPARES]]
    chain: Chain = []  # the latest
    ready: list[Chain] = []  # gradients that wait, from before that chain
    recent: list[Chain] = []  # and those that need it
    for stage in stages:
        if stage.role is Role.PREPARES:
            continue
        if stage.role is Role.GRADIENT:
            recent.append([stage])
            continue
        if not (chain and stage.role is chain[0].role is Role.BY_IMAGE):
            chain, ready, recent = [], ready + recent, []
            if stage.role is Role.UPDATES:
                phases, ready = [*phases, ready], []
            phases.append([chain])
        chain.append(stage)
        if stage.keeps_sums:  # its chain cannot be cut finely, so the gradients even it out
            phases[-1], ready = phases[-1] + ready, []
    return [chains for chains in (*phases, ready + recent) if chains]


def _is_pinned(chain: Chain) -> bool:
    return any(stage.keeps_sums for stage in chain)


def _cut(chain: Chain, threads: int) -> tuple[int, int]:
    """The grain, and the number of pieces for each thread."""
    if _is_pinned(chain):
        return 1, 1
    share = max(1, -(-chain[0].items // threads))
    grain = max(stage.grain for stage in chain)
    grain = min(grain, share) if chain[0].role is Role.BY_IMAGE else grain
    return grain, min(MOST_PIECES, -(-share // grain))
