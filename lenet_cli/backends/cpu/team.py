"""Threads that run a program together, in compiled code.

A thread takes its own jobs first, so that data stays in its cache, and then any that nobody has begun. The
barrier counts finished jobs, not arriving threads: one that has lost its core holds up nobody unless it is
inside a job. What a job computes does not depend on who runs it, so results repeat bit for bit.
"""

import ctypes
import os
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.cache import entry_points
from lenet_cli.backends.cpu.language import (
    at,
    atomic_add,
    atomic_read,
    atomic_swap,
    call,
    concurrent,
    helper,
    pause,
)
from lenet_cli.backends.cpu.program import ARGUMENTS, ENTRY, FIRST_JOB, ITEMS, PIECES, PINNED, Program
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.target import Target

# Rows of the control block, each on cache lines of its own. Phases are numbered from the team's birth.
PHASE, FINISHED_JOBS, LAST_PHASE, PROGRAM, CLAIMS = range(5)
# A thread with nothing to do spins, then offers its core to whoever wants it, and at last naps.
SPINS = 500
OFFERS = 200
NAP_SECONDS = 1e-4
MAX_STAGES = 4096
MAX_JOBS = 1 << 12  # a claim is the phase times this, plus the next job in that thread's queue
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *[ctypes.c_int64] * 3)


class Team:
    def __init__(self, size: int, target: Target) -> None:
        self.size = size
        self._control = np.zeros((CLAIMS + size, 16), np.int64)
        self._calls, self._bounds = (
            np.zeros((MAX_STAGES, PINNED + 1), np.int64),
            np.zeros(MAX_STAGES, np.int64),
        )
        stages = [Stage(kernel, 1, (self._control, self._calls, self._bounds)) for kernel in (work, begin)]
        self._work, self._begin = map(_ENTRY, entry_points(stages, target))
        self._table = stages[0].table()
        self._address = self._table.ctypes.data
        self._loaded: Program | None = None
        self._helpers: list[threading.Thread] = []
        self._dismissed: threading.Event | None = None  # of the helpers that are out now

    def run(self, program: Program) -> None:
        """Returns when all is done. The helpers stay alert for the next program until `dismiss`."""
        if program is not self._loaded:
            self._calls[: len(program.calls)] = program.calls
            self._bounds[: len(program.bounds)] = program.bounds
            self._loaded = program
        last_phase = self._begin(self._address, len(program.bounds) - 1, 0, 0)
        if self._dismissed is None:
            self._dismissed = threading.Event()
            with suppress(RuntimeError):  # at the system's limit on threads, the others take over the jobs
                for member in range(1, self.size):
                    self._helpers.append(
                        threading.Thread(target=self._help, args=(member, self._dismissed), daemon=True)
                    )
                    self._helpers[-1].start()
        idle_turns = 0
        while self._control[PHASE, 0] < last_phase:
            idle_turns = self._take_turn(0, idle_turns)

    def dismiss(self) -> None:
        self._control[LAST_PHASE, 0] = 0  # abandons a program that Ctrl-C has interrupted
        if self._dismissed is not None:
            self._dismissed.set()
        while self._helpers:
            if (thread := self._helpers.pop()).is_alive():
                thread.join()
        self._dismissed = None
        self._control[:] = 0

    def _help(self, member: int, dismissed: threading.Event) -> None:
        idle_turns = 0
        while not dismissed.is_set():
            idle_turns = self._take_turn(member, idle_turns)

    def _take_turn(self, member: int, idle_turns: int) -> int:
        """Work or wait. Returns how many turns in a row have found no work."""
        if self._work(self._address, SPINS, 0, member):
            return 0
        if idle_turns < OFFERS and hasattr(os, "sched_yield"):
            os.sched_yield()
        else:
            time.sleep(NAP_SECONDS)
        return idle_turns + 1


@concurrent
def begin(phases: int, _last: int, _task: int, control: Any, calls: Any, bounds: Any) -> int:
    """Release the loaded program. It is atomic, so whoever sees the new last phase sees the program too."""
    control[PROGRAM, 0], control[PROGRAM, 1] = control[PHASE, 0], phases
    return atomic_add(at(control, LAST_PHASE), phases) + phases


@concurrent
def work(spins: int, _: int, member: int, control: Any, calls: Any, bounds: Any) -> int:
    """Run jobs until none has turned up for a while, and return how many.

    Member 0 is the caller's thread. It returns after each phase, so that Python can see a Ctrl-C.
    """
    done, idle, searched = 0, 0, -1
    while idle <= spins:
        phase = atomic_read(at(control, PHASE))
        running = phase < atomic_read(at(control, LAST_PHASE))
        if member == 0 and (not running or (done and phase != searched)):
            return 1
        if running and phase != searched:
            done, idle, searched = done + _take_jobs(phase, member, control, calls, bounds), 0, phase
        else:
            idle += 1
            pause()
    return done


@helper
def _take_jobs(phase: int, member: int, control: Any, calls: Any, bounds: Any) -> int:
    """A thread that is late may read the next program's tables, but then all its claims fail."""
    size, place = len(control) - CLAIMS, (phase - control[PROGRAM, 0]) % control[PROGRAM, 1]
    first_stage, last_stage = bounds[place], bounds[place + 1]
    jobs, taken = calls[last_stage - 1, FIRST_JOB] + calls[last_stage - 1, PIECES], 0
    for turn in range(size):
        owner = (member + turn) % size
        claim = at(control, CLAIMS + owner)
        while True:
            next_job = atomic_read(claim)
            if next_job // MAX_JOBS != phase:
                break
            job = next_job % MAX_JOBS
            if atomic_swap(claim, next_job, next_job + 1 if job + 1 < jobs else (phase + 1) * MAX_JOBS):
                for stage in range(first_stage, last_stage):
                    _run_piece(at(calls, stage), job, owner, member, size)
                taken += 1
    if taken and atomic_add(at(control, FINISHED_JOBS), taken) + taken == size * jobs:
        control[FINISHED_JOBS, 0] = 0
        atomic_add(at(control, PHASE), 1)
    return taken


@helper
def _run_piece(stage: Any, job: int, owner: int, member: int, size: int) -> None:
    items, pieces, piece = stage[ITEMS], stage[PIECES], job - stage[FIRST_JOB]
    if 0 <= piece < pieces:
        piece += owner * pieces
        first, last = items * piece // (size * pieces), items * (piece + 1) // (size * pieces)
        if first < last:
            call(stage[ENTRY], stage[ARGUMENTS], first, last, owner if stage[PINNED] else member)
