"""The `cpu` back end: its table of ops, its memory, and how stages become a running program."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Feed, Recipe, Site, State
from lenet_cli.backends.cpu.ops import batchnorm, conv, dense, elementwise, gather, loss, pool, update
from lenet_cli.backends.cpu.program import Program
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.target import Target, host_target
from lenet_cli.backends.cpu.team import Team
from lenet_cli.backends.cpu.workshop import Workshop
from lenet_cli.backends.matching import Launch, Op, Pattern
from lenet_cli.model.layers import BatchNorm, Conv, Dense, Dropout, MaxPool, ReLU
from lenet_cli.model.layers.base import Array, Shape
from lenet_cli.model.model import Model
from lenet_cli.model.optimizer import Optimizer

CACHE_LINE = 64
IMAGES_PER_THREAD = 4  # with fewer, barriers and moving weights between cores eat the gain


def _in_workshop(bind: Callable[[Workshop, Site], Op]) -> Callable[["CpuBackend", Site], Op]:
    return lambda backend, site: bind(backend.workshop(site.feed), site)


class CpuBackend(Backend):
    name = "cpu"
    threads: int
    patterns = (
        # A ReLU gives the same result on either side of a max-pool.
        Pattern("conv tiles", _in_workshop(conv.bind), Conv, (ReLU(), MaxPool(2), ReLU())),
        Pattern("dense tiles", _in_workshop(dense.bind), Dense, (ReLU(),)),
        Pattern("bn kernel", _in_workshop(batchnorm.bind), BatchNorm, (ReLU(),)),
        Pattern("pool kernel", _in_workshop(pool.bind), MaxPool),
        Pattern("dropout kernel", _in_workshop(elementwise.bind_dropout), Dropout),
    )

    def __init__(self, threads: int, target: Target | None = None) -> None:
        super().__init__(threads=threads)
        self.target = target or host_target()
        self._teams: dict[int, Team] = {}

    def describe(self) -> str:
        return f"{self.target.name}, {self.threads} thread{'s' * (self.threads > 1)}"

    def workshop(self, feed: Feed) -> Workshop:
        batch = feed.losses.shape[1]
        return Workshop(self.target, self.zeros, batch, max(1, min(self.threads, batch // IMAGES_PER_THREAD)))

    def private_bytes(self, model: Model) -> int:
        """Packed and transformed kernels, their index tables, and each thread's sums of their gradient."""
        kernels = sum(node.parameters[0].size for node in model.nodes if isinstance(node.layer, Conv))
        return 4 * kernels * (16 + 5 * self.threads)

    def zeros(self, shape: tuple[int, ...], dtype: Any = None) -> Array:
        dtype = np.dtype(dtype or self.dtype)
        size = math.prod(shape) * dtype.itemsize
        memory = np.zeros(size + CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % CACHE_LINE
        return memory[start : start + size].view(dtype).reshape(shape)

    def activation(self, batch: int, shape: Shape) -> Array:
        channels, height, width = shape
        return self.zeros((batch, height, width, channels)).transpose(0, 3, 1, 2)

    def gather(self, feed: Feed, x: Array) -> list[Launch]:
        return gather.bind(self.workshop(feed), feed, x)

    def loss(self, feed: Feed, recipe: Recipe, scores: Array, d_scores: Array) -> list[Launch]:
        return loss.bind(self.workshop(feed), feed, recipe, scores, d_scores)

    def update(self, feed: Feed, optimizer: Optimizer, state: State) -> list[Launch]:
        return update.bind(self.workshop(feed), feed, optimizer, state)

    def link(self, launches: Sequence[Launch], state: State, feed: Feed) -> Callable[[], None]:
        size = self.workshop(feed).tasks
        if size not in self._teams:
            self._teams[size] = Team(size, self.target)
        parts: list[Callable[[], None]] = []
        for compiled, group in itertools.groupby(launches, lambda launch: isinstance(launch, Stage)):
            if compiled:
                parts.append(
                    functools.partial(self._teams[size].run, Program(list(group), self.target, size))
                )
            else:
                parts += [launch.run for launch in group]

        def run() -> None:
            for part in parts:
                part()

        return run

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with super().running():
                yield
        finally:
            for team in self._teams.values():
                team.dismiss()
