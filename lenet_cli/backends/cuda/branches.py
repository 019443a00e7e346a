"""Streams beside the main one, for work that nothing needs until the update.

A small layer leaves most of a card idle. So the gradients of its weights are computed while the backward pass
goes on to the layer before. In a graph, these streams become parallel branches.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

Call: TypeAlias = Callable[[], None]  # queues work on the current stream, and can be captured

SCRATCH_FLOATS = 3 << 20  # of each stream, for the parts of a product
_BRANCHES = 4


class Branch:
    def __init__(self, cupy: Any, main: Any) -> None:
        self._main = main
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._is_running = False
        self.scratch = cupy.empty((SCRATCH_FLOATS,), np.float32)

    def fork(self, kernels: Sequence[Call]) -> Call:
        """Return a call that starts the kernels here, once the main stream's work so far is done."""

        def start() -> None:
            self._stream.wait_event(self._main.record())
            self._is_running = True
            with self._stream:
                for kernel in kernels:
                    kernel()

        return start

    def join(self) -> None:
        if self._is_running:
            self._is_running = False
            self._main.wait_event(self._stream.record())


class Branches:
    def __init__(self, cupy: Any, main: Any) -> None:
        self._all = [Branch(cupy, main) for _ in range(_BRANCHES)]
        self._turns = itertools.cycle(self._all)

    def take(self) -> Branch:
        return next(self._turns)

    def join(self) -> None:
        """Make the main stream's later work wait for all that has been forked."""
        for branch in self._all:
            branch.join()
