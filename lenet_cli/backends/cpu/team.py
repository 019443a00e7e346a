"""Threads that run a list of stages together, in compiled code.

Stages are grouped into phases with a barrier between them, and each phase has one task for each thread.
A thread claims its own task first, so that data stays in its cache, and then any that nobody has begun.
The barrier counts finished tasks, not arriving threads: one that has lost its core holds up nobody unless
it is inside a task. What a task computes does not depend on who runs it, so results repeat bit for bit.
"""

import ctypes
import itertools
import os
import threading
import time
from collections.abc import Sequence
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
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.target import Target

# Rows of the control block, each on cache lines of its own. Phases are numbered from the team's birth.
PHASE, FINISHED_TASKS, LAST_PHASE, PROGRAM, CLAIMS = range(5)
# A thread with nothing to do spins, then offers its core to whoever wants it, and at last naps.
SPINS = 500
OFFERS = 200
NAP_SECONDS = 1e-4
MAX_STAGES = 4096
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *[ctypes.c_int64] * 3)


class Program:
    """Stages as the tables that `work` reads."""

    def __init__(self, stages: Sequence[Stage], target: Target) -> None:
        self._stages = stages  # keeps the arrays alive
        self._tables = [stage.table() for stage in stages]
        columns = (
            entry_points(stages, target),
            [table.ctypes.data for table in self._tables],
            [stage.items for stage in stages],
        )
        self.calls = np.array(columns, np.int64).T
        joined = [before.by_image and after.by_image for before, after in itertools.pairwise(stages)]
        self.bounds = np.flatnonzero([True, *np.logical_not(joined), True])


class Team:
    def __init__(self, size: int, target: Target) -> None:
        self.size = size
        self._control = np.zeros((CLAIMS + size, 16), np.int64)
        self._calls, self._bounds = np.zeros((MAX_STAGES, 3), np.int64), np.zeros(MAX_STAGES, np.int64)
        stages = [Stage(kernel, 1, (self._control, self._calls, self._bounds)) for kernel in (work, begin)]
        self._work, self._begin = map(_ENTRY, entry_points(stages, target))
        self._table = stages[0].table()
        self._address = self._table.ctypes.data
        self._loaded: Program | None = None
        self._helpers: list[threading.Thread] = []
        self._dismissed: threading.Event | None = None  # of the helpers that are out now

    def run(self, program: Program, times: int = 1) -> None:
        """Returns when all is done. The helpers stay alert for the next program until `dismiss`."""
        if program is not self._loaded:
            self._calls[: len(program.calls)] = program.calls
            self._bounds[: len(program.bounds)] = program.bounds
            self._loaded = program
        last_phase = self._begin(self._address, len(program.bounds) - 1, times, 0)
        if self._dismissed is None:
            self._dismissed = threading.Event()
            with suppress(RuntimeError):  # at the system's limit on threads, the others take over the tasks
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
def begin(phases: int, times: int, _: int, control: Any, calls: Any, bounds: Any) -> int:
    """Release the loaded program. It is atomic, so whoever sees the new last phase sees the program too."""
    control[PROGRAM, 0], control[PROGRAM, 1] = control[PHASE, 0], phases
    return atomic_add(at(control, LAST_PHASE), phases * times) + phases * times


@concurrent
def work(spins: int, _: int, member: int, control: Any, calls: Any, bounds: Any) -> int:
    """Run tasks until none has turned up for a while, and return how many.

    Member 0 is the caller's thread. It returns after each phase, so that Python can see a Ctrl-C.
    """
    size, done, idle, searched = len(control) - CLAIMS, 0, 0, -1
    while idle <= spins:
        phase = atomic_read(at(control, PHASE))
        running = phase < atomic_read(at(control, LAST_PHASE))
        if member == 0 and (not running or (done and phase != searched)):
            return 1
        if running and phase != searched:
            for turn in range(size):
                task = (member + turn) % size
                claim = at(control, CLAIMS + task)
                if atomic_read(claim) == phase and atomic_swap(claim, phase, phase + 1):
                    _run_task(phase, task, size, control, calls, bounds)
                    done, idle = done + 1, 0
            searched = phase
        else:
            idle += 1
            pause()
    return done


@helper
def _run_task(phase: int, task: int, size: int, control: Any, calls: Any, bounds: Any) -> None:
    place = (phase - control[PROGRAM, 0]) % control[PROGRAM, 1]
    for stage in range(bounds[place], bounds[place + 1]):
        items = calls[stage, 2]
        first, last = items * task // size, items * (task + 1) // size
        if first < last:
            call(calls[stage, 0], calls[stage, 1], first, last, task)
    if atomic_add(at(control, FINISHED_TASKS), 1) + 1 == (phase + 1) * size:
        atomic_add(at(control, PHASE), 1)
