"""A list of stages, arranged into the phases and jobs that a team runs.

A chain is stages that are cut into the same pieces, and a job is one piece of each. A phase is chains that
do not depend on each other, and ends at a barrier. Every thread has its own queue of a phase's jobs. Cores
seldom run equally fast, so a thread that is done takes jobs from the others.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.arguments import interpret, signature_of, table_of
from lenet_cli.backends.cpu.compiler.cache import entry_points
from lenet_cli.backends.cpu.compiler.language import Piece
from lenet_cli.backends.cpu.compiler.target import Target
from lenet_cli.backends.cpu.runtime.stage import BEFORE_A_PASS, Role, Stage

Chain = list[Stage]

MOST_PIECES = 16  # of one chain, for one thread


class Job(NamedTuple):
    """Some items of some stages. The default is no job, and fills up a short queue."""

    first_stage: int = 0
    last_stage: int = 0  # one past the end, as `last` is
    first: int = 0
    last: int = 0
    share: int = 0


class Program:
    """`calls` has each stage's entry point, table and parts. A thread's queue in phase p is its column
    of `jobs`, from row `bounds[p]` to the next phase's."""

    def __init__(self, stages: Sequence[Stage], target: Target, threads: int) -> None:
        self.is_brief = False  # when it last ran
        self.stages, phases = schedule(stages, threads)  # which keeps their arrays alive
        self._tables = [table_of(stage.arguments) for stage in self.stages]
        entries = entry_points(
            [(stage.kernel, signature_of(stage.arguments)) for stage in self.stages], target
        )
        addresses = [table.ctypes.data for table in self._tables]
        self.calls = np.array([entries, addresses, [stage.parts for stage in self.stages]], np.int64).T
        rows = [
            list(itertools.zip_longest(*queues, fillvalue=Job())) or [(Job(),) * threads] for queues in phases
        ]
        self.jobs = np.array(list(itertools.chain(*rows)), np.int64)
        self.bounds = np.cumsum([0, *map(len, rows)])


def interpret_stages(stages: Sequence[Stage], threads: int) -> None:
    """Run the same jobs as a team would, one after another, as ordinary Python."""
    ordered, phases = schedule(stages, threads)
    for queues in phases:
        for task, queue in enumerate(queues):
            for job in queue:
                for stage in ordered[job.first_stage : job.last_stage]:
                    piece = Piece(job.first * stage.parts, job.last * stage.parts, task, job.share)
                    interpret(stage.kernel, piece, stage.arguments)


def schedule(stages: Sequence[Stage], threads: int) -> tuple[list[Stage], list[list[list[Job]]]]:
    """The stages in their new order; and for each phase and thread, its jobs."""
    ordered: list[Stage] = []
    phases = []
    for chains in phases_of(stages):
        queues: list[list[Job]] = [[] for _ in range(threads)]
        # Shares cannot be cut finer, so they go first, and the small jobs even them out.
        for chain in sorted(chains, key=lambda chain: not _shares(chain)):
            bounds = _cut(chain, threads)
            count, takers = len(bounds) - 1, sorted(queues, key=len)
            for share, (first, last) in enumerate(itertools.pairwise(bounds)):
                # With work for all, a thread gets the same items in every phase, and finds them in its cache.
                queue = queues[share * threads // count] if count >= threads else takers[share]
                queue.append(Job(len(ordered), len(ordered) + len(chain), first, last, share))
            ordered += chain
        phases.append(queues)
    return ordered, phases


def phases_of(stages: Sequence[Stage]) -> list[list[Chain]]:
    phases = [[[stage] for stage in stages if stage.role is role] for role in BEFORE_A_PASS]
    chain: Chain = []  # the latest
    waiting: list[Chain] = []  # gradients from before that chain, which can run beside it
    recent: list[Chain] = []  # and those that need it
    totals: list[Chain] = []
    for stage in stages:
        if stage.role in (Role.GRADIENT, Role.TOTALS):
            (recent if stage.role is Role.GRADIENT else totals).append([stage])
        elif stage.role not in BEFORE_A_PASS:
            if stage.role is Role.UPDATES:
                phases, waiting, recent, totals = [*phases, waiting + recent, totals], [], [], []
            if not _continues(chain, stage):
                chain, waiting, recent = [], waiting + recent, []
                phases.append([chain])
            chain.append(stage)
            if stage.shares:  # its chain cannot be cut finely, so the gradients even it out
                phases[-1], waiting = phases[-1] + waiting, []
    return [chains for chains in (*phases, waiting + recent, totals) if chains]


def _continues(chain: Chain, stage: Stage) -> bool:
    is_cut_alike = not stage.shares or _shares(chain) in (0, stage.shares)
    return bool(chain) and stage.role is chain[0].role is Role.BY_IMAGE and is_cut_alike


def _shares(chain: Chain) -> int:
    return max((stage.shares for stage in chain), default=0)


def _cut(chain: Chain, threads: int) -> list[int]:
    """Where each piece starts, and where the last one ends."""
    items, grain = chain[0].items, max(stage.grain for stage in chain)
    if shares := _shares(chain):  # each thread's become smaller, so that the last can even out the others
        sizes = np.resize(np.arange(-(-shares // threads), 0, -1), shares)
        return [0, *(np.cumsum(sizes) * (items - shares) // sizes.sum() + np.arange(1, shares + 1)).tolist()]
    grains = -(-items // grain)
    if chain[0].role is Role.BY_IMAGE and grains <= MOST_PIECES * threads:  # as many pieces for every thread
        count = min(items, -(-grains // threads) * threads)
        return [0, *(items * piece // count for piece in range(1, count + 1))]
    count = min(grains, MOST_PIECES * threads)
    return [0, *(min(items, grains * piece // count * grain) for piece in range(1, count + 1))]
