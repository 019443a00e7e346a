"""What a back end provides. The defaults are plain NumPy, and a tuned back end overrides its hot spots."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from lenet_cli.backends import plain
from lenet_cli.backends.buffers import Feed, State, StepConfig
from lenet_cli.backends.matching import Launch, Pattern
from lenet_cli.backends.memory import available_host_bytes
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import Precision
from lenet_cli.model.model import Model
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array

# Sums a host vector over all ranks, in place.
Reduce: TypeAlias = Callable[[Array], None]


class Backend:
    """As it stands this is `reference`: the executable specification, in any floating-point type."""

    name = "reference"
    precision: Precision = "float32"
    xp: Any = np
    patterns: Sequence[Pattern] = ()
    evaluation_batch = 256
    evaluation_bytes = 1 << 28  # that the outputs of such a batch may take
    _uses_blas = True

    def __init__(self, dtype: Any = np.float32, threads: int | None = None) -> None:
        self.dtype, self.threads = dtype, threads

    def describe(self) -> str:
        return f"NumPy {np.__version__}"

    # Memory

    def available_bytes(self) -> int:
        return available_host_bytes()

    def private_bytes(self, model: Model) -> int:
        """What the ops allocate whatever the batch."""
        return 0

    def zeros(self, shape: tuple[int, ...], dtype: Any = None) -> Array:
        """Every buffer comes from here."""
        return np.zeros(shape, dtype or self.dtype)

    def activation(self, batch: int, shape: Shape) -> Array:
        """A (batch, channels, height, width) buffer, in the memory order that the ops want."""
        return self.zeros((batch, *shape))

    def upload(self, array: Array) -> Array:
        """A read-only, contiguous array on the device. It may share memory with `array`."""
        return np.ascontiguousarray(array)

    def write(self, target: Array, source: Array) -> None:
        """Copy a host array into a contiguous buffer of the same shape."""
        target[...] = source

    def read(self, source: Array) -> Array:
        """A host copy, once all earlier work is done."""
        return source.copy()

    def reduce(self, vector: Array, reduce: Reduce) -> None:
        reduce(vector)

    def place(self, weights: Weights, moments: int = 0) -> State:
        """Put a copy of the weights on the device, with zeroed optimizer state."""
        size = weights.parameters.shape
        parameters, statistics = self.zeros(size), self.zeros(weights.statistics.shape)
        self.write(parameters, weights.parameters)
        self.write(statistics, weights.statistics)
        kept = self.zeros((moments, weights.model.trainable_count))
        return State(weights.model, parameters, statistics, self.zeros(size), kept)

    # The parts of a step that belong to no layer

    def gather(self, feed: Feed, x: Array) -> list[Launch]:
        """Fill `x` with the step's images as floats, edited and distorted as the feed says."""
        return [plain.gather(self.xp, feed, x)]

    def accumulate(self, feed: Feed, total: Array, addend: Array) -> list[Launch]:
        """Add one gradient of an activation to another."""
        return [plain.accumulate(total, addend)]

    def loss(self, feed: Feed, step_config: StepConfig, scores: Array, d_scores: Array) -> list[Launch]:
        """Record each image's loss and whether it was misread, and fill the (batch, classes) gradient."""
        return [plain.loss(self.xp, feed, step_config, scores, d_scores)]

    def sum_squares(self, feed: Feed, gradient: Array) -> tuple[list[Launch], Array]:
        """For clipping. The launches fill a vector, whose sum is then the gradient's squared length."""
        squares = self.zeros((1,))
        return [plain.sum_squares(gradient, squares)], squares

    def update(self, feed: Feed, optimizer: Optimizer, state: State, squares: Array) -> list[Launch]:
        """Clip, step the parameters, and advance the cursor. The gradient stays as it is."""
        return [plain.update(self.xp, feed, optimizer, state, squares)]

    # Running

    def link(self, launches: Sequence[Launch], state: State, feed: Feed) -> Callable[[], None]:
        """One callable that runs `launches` in order. Linking leaves the state and the feed unchanged."""

        def run() -> None:
            for launch in launches:
                launch.run()

        return run

    @contextmanager
    def running(self) -> Iterator[None]:
        """Surrounds every use of what `link` returned."""
        limit = _blas().limit(limits=self.threads) if self.threads and self._uses_blas else nullcontext()
        with limit, np.errstate(all="ignore"):  # the trainer finds divergence in the losses
            yield


@functools.cache
def _blas() -> Any:
    """The threads behind plain code's matrix products."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
