"""The `cpu` back end: its table of ops, its memory, and how stages become a running program."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Feed, Operands, State, StepConfig
from lenet_cli.backends.cpu.compiler.cache import failures_explained
from lenet_cli.backends.cpu.compiler.target import Target, host_target
from lenet_cli.backends.cpu.ops import (
    activations,
    batchnorm,
    conv,
    dense,
    depthwise,
    elementwise,
    gather,
    layernorm,
    loss,
    lstm,
    pointwise,
    pool,
    update,
)
from lenet_cli.backends.cpu.ops.resources import FIRST_LEVEL_CACHE, Resources
from lenet_cli.backends.cpu.runtime.program import Program, interpret_stages
from lenet_cli.backends.cpu.runtime.stage import BEFORE_A_PASS, Stage
from lenet_cli.backends.cpu.runtime.team import Team
from lenet_cli.backends.matching import Launch, Op, Pattern, plain_scratch
from lenet_cli.model.layers import (
    GELU,
    LSTM,
    Add,
    AveragePool,
    BatchNorm,
    Conv,
    Dense,
    Depthwise,
    Dropout,
    ExactGELU,
    GlobalAveragePool,
    LayerNorm,
    MaxPool,
    ReLU,
    Scale,
    Sigmoid,
    Tanh,
)
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import Precision
from lenet_cli.model.model import Model
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.system.arrays import Array

INTERPRET = "LENET_INTERPRET"  # runs the kernels as ordinary Python, for a debugger
ALIGNMENT = 64  # bytes: a cache line
IMAGES_PER_THREAD = 4  # with fewer, barriers and moving weights between cores eat the gain
FLOPS_PER_THREAD = 50_000_000  # unless it gets so much work
EVALUATION_BYTES = 100 << 20  # for each thread
_CONV = ("filters", "size", "same", "stride")
_AFTER_CONV = (ReLU(), MaxPool(2), ReLU())  # a ReLU gives the same result on either side of a max-pool
_AFTER_BATCH_NORM = (ReLU(), GELU(), MaxPool(2), ReLU())


def _with_resources(bind: Callable[[Resources, Operands], Op]) -> Callable[["CpuBackend", Operands], Op]:
    def bind_op(backend: "CpuBackend", operands: Operands) -> Op:
        op = bind(backend.resources(operands.feed, len(operands.x)), operands)
        preparing = [stage for stage in op.forward if stage.role in BEFORE_A_PASS]
        return Op([stage for stage in op.forward if stage not in preparing], op.backward, preparing)

    return bind_op


class CpuBackend(Backend):
    name = "cpu"
    threads: int
    _uses_blas = False  # until it links plain code
    patterns = (
        Pattern(
            "conv winograd",
            _with_resources(conv.bind_winograd),
            Conv,
            _CONV,
            _AFTER_CONV,
            conv.winograd_pays,
            adds_to_dx=True,
        ),
        Pattern(
            "conv product",
            _with_resources(pointwise.bind),
            Conv,
            _CONV,
            (ReLU(), ExactGELU(), Scale(), Add()),
            pointwise.suits,
        ),
        Pattern("depthwise kernel", _with_resources(depthwise.bind), (Depthwise, Scale), _CONV, (ReLU(),)),
        Pattern("ln kernel", _with_resources(layernorm.bind), LayerNorm, in_place=True),
        Pattern("conv tiles", _with_resources(conv.bind_direct), Conv, _CONV, _AFTER_CONV),
        Pattern("dense tiles", _with_resources(dense.bind), Dense, ("units",), (ReLU(),)),
        Pattern(
            "bn kernel", _with_resources(batchnorm.bind), BatchNorm, (), _AFTER_BATCH_NORM, in_place=True
        ),
        Pattern(
            "pool kernel",
            _with_resources(pool.bind),
            (MaxPool, AveragePool, GlobalAveragePool),
            ("size", "stride", "same"),
        ),
        Pattern(
            "activation kernel", _with_resources(activations.bind), (ReLU, GELU, Tanh, Sigmoid), in_place=True
        ),
        Pattern("add kernel", _with_resources(activations.bind_add), Add, (), (ReLU(),), in_place=True),
        Pattern(
            "lstm kernel", _with_resources(lstm.bind), LSTM, ("units", "directions"), scratch=plain_scratch
        ),
        Pattern("dropout kernel", _with_resources(elementwise.bind_dropout), Dropout, ("rate",)),
    )

    def __init__(self, threads: int, target: Target | None = None, precision: Precision = "float32") -> None:
        super().__init__(threads=threads)
        self.evaluation_batch = max(128, 4 * IMAGES_PER_THREAD * threads)  # small enough to stay in cache
        self.evaluation_bytes = threads * EVALUATION_BYTES
        with failures_explained():
            self.target = target or host_target()
        self.precision = precision if self.target.gains_from_pairs else "float32"
        self._interpreted = os.environ.get(INTERPRET, "0") not in ("", "0")
        self._teams: dict[int, Team] = {}

    def describe(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        precision = ", mixed precision" * (self.precision == "mixed")
        return f"{self.target.name}{precision}, {'interpreted' if self._interpreted else threads}"

    def resources(self, feed: Feed, batch: int | None = None) -> Resources:
        """Return what an op has to work with. Under MPI, its `batch` may be larger than the feed's."""
        batch = batch or feed.batch
        by_work = batch * feed.flops // FLOPS_PER_THREAD
        if feed.labels is not None:  # a gradient is summed in shares of whole images
            by_work = min(by_work, batch)
        tasks = max(1, min(self.threads, max(batch // IMAGES_PER_THREAD, by_work)))
        splits_images = tasks > 1 and batch < IMAGES_PER_THREAD * tasks
        return Resources(self.target.unit, self.zeros, batch, tasks, self.precision == "mixed", splits_images)

    def private_bytes(self, model: Model) -> int:
        """Transformed kernels; and for each thread, sums of their gradient, queued patches and panels."""
        kernels = [node.parameters[0] for node in model.nodes if isinstance(node.layer, Conv)]
        weights, taps = sum(slot.size for slot in kernels), sum(slot.tensor.fan_in for slot in kernels)
        panels = 6 * FIRST_LEVEL_CACHE * sum(isinstance(node.layer, Dense) for node in model.nodes)
        return 4 * (27 * weights + self.threads * (9 * weights + 64 * taps + panels))

    def zeros(self, shape: tuple[int, ...], dtype: Any = None) -> Array:
        dtype = np.dtype(dtype or self.dtype)
        size = math.prod(shape) * dtype.itemsize
        memory = np.zeros(size + ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT
        return memory[start : start + size].view(dtype).reshape(shape)

    def activation(self, batch: int, shape: Shape) -> Array:
        channels, height, width = shape
        return self.zeros((batch, height, width, channels)).transpose(0, 3, 1, 2)

    def gather(self, feed: Feed, x: Array) -> list[Launch]:
        return gather.bind(self.resources(feed), feed, x)

    def accumulate(self, feed: Feed, total: Array, addend: Array) -> list[Launch]:
        return [activations.accumulating(self.resources(feed), total, addend)]

    def loss(self, feed: Feed, step_config: StepConfig, scores: Array, d_scores: Array) -> list[Launch]:
        return loss.bind(self.resources(feed), feed, step_config, scores, d_scores)

    def sum_squares(self, feed: Feed, gradient: Array) -> tuple[list[Launch], Array]:
        return update.bind_squares(self.resources(feed), gradient)

    def update(self, feed: Feed, optimizer: Optimizer, state: State, squares: Array) -> list[Launch]:
        return update.bind(self.resources(feed), feed, optimizer, state, squares)

    def link(self, launches: Sequence[Launch], state: State, feed: Feed) -> Callable[[], None]:
        parts: list[Callable[[], None]] = []
        for are_stages, group in itertools.groupby(launches, lambda launch: isinstance(launch, Stage)):
            if are_stages:
                parts.append(self._link_stages(list(group), self.resources(feed).tasks))
            else:
                parts += [launch.run for launch in group]
                self._uses_blas = True

        def run() -> None:
            for part in parts:
                part()

        return run

    def _link_stages(self, stages: list[Stage], threads: int) -> Callable[[], None]:
        if self._interpreted:
            return functools.partial(interpret_stages, stages, threads)
        if threads not in self._teams:
            self._teams[threads] = Team(threads, self.target)
        return functools.partial(self._teams[threads].run, Program(stages, self.target, threads))

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with super().running():
                yield
        finally:
            for team in self._teams.values():
                team.dismiss()
