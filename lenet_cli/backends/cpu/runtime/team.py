"""Threads that run a program together, in compiled code.

A thread takes its own jobs first, so that data stays in its cache, and then any that nobody has begun. The
barrier counts finished jobs, not arriving threads: one that has lost its core holds up nobody unless it is
inside a job. What a job computes does not depend on who runs it, so results repeat bit for bit.
"""

import os
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler import language
from lenet_cli.backends.cpu.compiler.arguments import signature_of, table_of
from lenet_cli.backends.cpu.compiler.cache import entry_points
from lenet_cli.backends.cpu.compiler.language import (
    Integers,
    Piece,
    atomic_add,
    atomic_read,
    atomic_swap,
    call,
    pause,
)
from lenet_cli.backends.cpu.compiler.target import Target
from lenet_cli.backends.cpu.runtime.program import MOST_PIECES, Job, Program

# A thread with nothing to do spins, then offers its core to whoever wants it, and at last naps.
SPINS = 500
OFFERS = 200
NAP_SECONDS = 1e-4
BRIEF_SECONDS = 0.1  # Ctrl-C can wait for a program that takes less
MAX_STAGES = 8192  # more than the longest list of residual blocks has
MAX_JOBS = MAX_STAGES * MOST_PIECES  # in all the queues of one thread
IDLE, BUSY, FINISHED = range(3)  # what `work` returns


class Board(NamedTuple):
    """What the threads share. Phases are numbered from the team's birth."""

    phase: Integers  # (1,): the one that is running
    last_phase: Integers  # (1,): one past the loaded program's last
    first_phase: Integers  # (2,): the loaded program's first, and how many it has
    finished_jobs: Integers  # (1,): of this phase
    claims: Integers  # (threads, 1): the phase times MAX_JOBS, plus the next job in that thread's queue
    calls: Integers  # (MAX_STAGES, 3),
    jobs: Integers  # (MAX_JOBS, threads, a Job), and
    bounds: Integers  # (MAX_STAGES,), as in Program


class Team:
    def __init__(self, size: int, target: Target) -> None:
        self.size = size
        self._counters = rows = np.zeros((4 + size, 16), np.int64)  # each has cache lines of its own
        shapes = (MAX_STAGES, 3), (MAX_JOBS, size, len(Job())), (MAX_STAGES,)
        program = [np.zeros(shape, np.int64) for shape in shapes]
        self._board = Board(rows[0, :1], rows[1, :1], rows[2, :2], rows[3, :1], rows[4:, :1], *program)
        kernels = [(kernel, signature_of((self._board,))) for kernel in (work, begin)]
        self._work, self._begin = map(language.ENTRY_POINT, entry_points(kernels, target))
        self._table = table_of((self._board,))
        self._address = self._table.ctypes.data
        self._loaded: Program | None = None
        self._helpers: list[threading.Thread] = []
        self._dismissed: threading.Event | None = None  # of the helpers that are out now

    def run(self, program: Program) -> None:
        """Returns when all is done. The helpers stay alert for the next program until `dismiss`."""
        if program is not self._loaded:
            self._board.calls[: len(program.calls)] = program.calls
            self._board.jobs[: len(program.jobs)] = program.jobs
            self._board.bounds[: len(program.bounds)] = program.bounds
            self._loaded = program
        self._begin(self._address, *Piece(0, len(program.bounds) - 1, 0))
        if self._dismissed is None:
            self._dismissed = threading.Event()
            with suppress(RuntimeError):  # at the system's limit on threads, the others take over the jobs
                for member in range(1, self.size):
                    self._helpers.append(
                        threading.Thread(target=self._help, args=(member, self._dismissed), daemon=True)
                    )
                    self._helpers[-1].start()
        idle_turns, began = 0, time.perf_counter()
        while (outcome := self._work(self._address, not program.is_brief, SPINS, 0, 0)) != FINISHED:
            idle_turns = 0 if outcome == BUSY else _rest(idle_turns)
        program.is_brief = time.perf_counter() - began < BRIEF_SECONDS

    def dismiss(self) -> None:
        self._board.last_phase[0] = 0  # abandons a program that Ctrl-C has interrupted
        if self._dismissed is not None:
            self._dismissed.set()
        while self._helpers:
            if (thread := self._helpers.pop()).is_alive():
                thread.join()
        self._dismissed = None
        self._counters[:] = 0

    def _help(self, member: int, dismissed: threading.Event) -> None:
        idle_turns = 0
        while not dismissed.is_set():
            idle_turns = 0 if self._work(self._address, 0, SPINS, member, 0) == BUSY else _rest(idle_turns)


def _rest(idle_turns: int) -> int:
    if idle_turns < OFFERS and hasattr(os, "sched_yield"):
        os.sched_yield()
    else:
        time.sleep(NAP_SECONDS)
    return idle_turns + 1


def begin(phases: Piece, board: Board) -> None:
    """Release the loaded program. It is atomic, so whoever sees the new last phase sees the program too."""
    board.first_phase[0], board.first_phase[1] = atomic_read(board.phase), phases.last
    atomic_add(board.last_phase, phases.last)


def work(spins: Piece, board: Board) -> int:
    """Run jobs until none has turned up for `spins.last` turns of the loop.

    Task 0 is the caller's thread. If `spins.first` is set it returns after each phase, so that Python can see
    a Ctrl-C. It learns that the program has finished by an atomic read, and so sees all the results too.
    """
    member, outcome, idle, searched = spins.task, IDLE, 0, -1
    while idle <= spins.last:
        phase = atomic_read(board.phase)
        running = phase < atomic_read(board.last_phase)
        if member == 0 and (not running or (spins.first and outcome == BUSY and phase != searched)):
            outcome, idle = BUSY if running else FINISHED, spins.last + 1
        elif running and phase != searched:
            outcome, idle, searched = BUSY if _take_jobs(board, phase, member) else outcome, 0, phase
        else:
            idle += 1
            pause()
    return outcome


def _take_jobs(board: Board, phase: int, member: int) -> int:
    """A thread that is late may read the next program's tables, but then all its claims fail."""
    size, place = len(board.claims), (phase - board.first_phase[0]) % board.first_phase[1]
    first_row, taken = int(board.bounds[place]), 0
    jobs = int(board.bounds[place + 1]) - first_row
    for turn in range(size):
        owner = (member + turn) % size
        claim = atomic_read(board.claims[owner])
        while claim // MAX_JOBS == phase:
            job = claim % MAX_JOBS
            if atomic_swap(
                board.claims[owner], claim, claim + 1 if job + 1 < jobs else (phase + 1) * MAX_JOBS
            ):
                _run(board, Job(*[int(each) for each in board.jobs[first_row + job, owner]]), member)
                taken += 1
            claim = atomic_read(board.claims[owner])
    if taken and atomic_add(board.finished_jobs, taken) + taken == size * jobs:
        board.finished_jobs[0] = 0
        atomic_add(board.phase, 1)
    return taken


def _run(board: Board, job: Job, member: int) -> None:
    for stage in range(job.first_stage, job.last_stage):
        entry_point, table, parts = [int(each) for each in board.calls[stage]]
        call(entry_point, table, Piece(job.first * parts, job.last * parts, member, job.share))
