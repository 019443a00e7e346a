"""The `cuda` back end: memory on the card, the ends of a step, and the step as one graph."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from lenet_cli.backends.backend import Backend, Reduce
from lenet_cli.backends.buffers import Feed, State, StepConfig
from lenet_cli.backends.cuda import calls, linear, sources
from lenet_cli.backends.cuda.binding import require_indexable
from lenet_cli.backends.cuda.device import Device, NamedCalls
from lenet_cli.backends.cuda.garbage import collection_paused
from lenet_cli.backends.cuda.installation import find_gpus
from lenet_cli.backends.cuda.ops import PATTERNS
from lenet_cli.backends.matching import Launch
from lenet_cli.model.edits import GREY
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.model import Model
from lenet_cli.model.optimizer import ADAM_EPSILON, CLIP_EPSILON, COEFFICIENTS, Optimizer
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

_log = logging.getLogger(__name__)
_RULES = ("sgd", "adam", "adamw")  # those that the update kernel knows, in the order of its enum


def device_count() -> int:
    """How many GPUs can be used; 0 where CuPy or the driver cannot."""
    try:
        return find_gpus()[1]
    except LenetError:
        return 0


class CudaBackend(Backend):
    """With `capture` off, every call of a step is launched from Python instead of replayed."""

    name = "cuda"
    patterns = PATTERNS
    evaluation_batch, evaluation_bytes = 1000, 1 << 31

    def __init__(self, gpu: int = 0, *, capture: bool = True) -> None:
        super().__init__()
        self.device, self.capture = Device(gpu), capture
        self.xp = self.device.cupy
        self.graphs = 0  # captured so far
        self._pinned = np.empty(0, np.float32)
        self._told_of_plain_code = False

    def describe(self) -> str:
        return self.device.description

    # Memory

    def available_bytes(self) -> int:
        with self.device.current("cudaMemGetInfo"):
            return int(self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes())

    def private_bytes(self, model: Model) -> int:
        return 2 * calls.MAX_WORKSPACE if any(map(linear.suits_fft, model.nodes)) else 0

    def zeros(self, shape: tuple[int, ...], dtype: Any = None) -> Array:
        return self.device.zeros(shape, dtype or self.dtype)

    def activation(self, batch: int, shape: Shape) -> Array:
        require_indexable(batch, shape)
        return super().activation(batch, shape)

    def upload(self, array: Array) -> Array:
        return self.device.upload(array)

    def write(self, target: Array, source: Array) -> None:
        self.device.write(target, source)

    def read(self, source: Array) -> Array:
        with self.device.current("reading results"):
            return source.get()

    def reduce(self, vector: Array, reduce: Reduce) -> None:
        if not vector.size:
            return
        with self.device.current("reading a vector to reduce"):
            if vector.size > self._pinned.size:
                memory = self.xp.cuda.alloc_pinned_memory(vector.nbytes)
                self._pinned = np.frombuffer(memory, np.float32, vector.size)
            host = self._pinned[: vector.size].reshape(vector.shape)
            vector.get(out=host)
        reduce(host)
        self.write(vector, host)

    # The parts of a step that belong to no layer

    def gather(self, feed: Feed, x: Array) -> list[Launch]:
        if feed.white == 1:
            arguments = feed.images, feed.rows.indices, feed.cursor, len(x), x[0].size, x
            return [NamedCalls("gather", [self.device.kernel("gather_features", x.size, *arguments)])]
        inputs = feed.images, feed.rows.indices, feed.rows.edits, feed.rows.grids, feed.cursor, GREY
        return [NamedCalls("gather", [self.device.kernel("gather", x.size, *inputs, *x.shape, x)])]

    def accumulate(self, feed: Feed, total: Array, addend: Array) -> list[Launch]:
        call = self.device.kernel("add", total.size, total, addend, False, total.size, total)
        return [NamedCalls("add gradients", [call])]

    def loss(self, feed: Feed, step_config: StepConfig, scores: Array, d_scores: Array) -> list[Launch]:
        loss, threads = step_config.loss, len(scores) * sources.THREADS
        inputs = scores, feed.labels, feed.rows.indices, feed.cursor, *scores.shape
        settings = loss.kind == "mse", float(loss.smoothing), float(step_config.global_batch)
        outputs = feed.losses, feed.mistakes, d_scores
        return [
            NamedCalls("loss", [self.device.kernel("measure_loss", threads, *inputs, *settings, *outputs)])
        ]

    def sum_squares(self, feed: Feed, gradient: Array) -> tuple[list[Launch], Array]:
        squares = self.zeros((sources.THREADS,))
        call = self.device.kernel("sum_squares", sources.THREADS**2, gradient, gradient.size, squares)
        return [NamedCalls("clip", [self.device.branches.join, call])], squares

    def update(self, feed: Feed, optimizer: Optimizer, state: State, squares: Array) -> list[Launch]:
        values, gradient = state.trainable
        row = self.zeros((COEFFICIENTS,))
        advance = self.device.kernel("advance", 1, feed.rows.coefficients, row, feed.cursor)
        clipped = squares if optimizer.clip_norm else None
        inputs = gradient, clipped, *self._treatments(optimizer, state.model), row, values.size
        clipping = float(optimizer.clip_norm), CLIP_EPSILON
        averaging = float(optimizer.momentum), 1.0 - optimizer.beta1, 1.0 - optimizer.beta2, ADAM_EPSILON
        rule = _RULES.index(optimizer.kind), optimizer.nesterov
        outputs = values, *optimizer.named(state.moments)
        update = self.device.kernel("update", values.size, *inputs, *clipping, *averaging, *rule, *outputs)
        return [NamedCalls("update", [advance, self.device.branches.join, update])]

    def _treatments(self, optimizer: Optimizer, model: Model) -> tuple[Array, Array]:
        """Return each value's row in the table of treatments, or None if it has only one; and that table."""
        of_slots = [optimizer.rate_and_decay(slot) for slot in model.trainable]
        treatments, rows = np.unique(of_slots, axis=0, return_inverse=True)
        with np.errstate(over="ignore"):  # a huge setting is tried, and diverges
            table = self.upload(treatments.astype(np.float32))
        if len(treatments) == 1:
            return None, table
        of_values = rows.astype(np.uint8).repeat([slot.size for slot in model.trainable])
        return self.upload(of_values), table

    # Running

    def link(self, launches: Sequence[Launch], state: State, feed: Feed) -> Callable[[], None]:
        def run_eagerly() -> None:
            for launch in launches:
                with self.device.profiled(launch.name if isinstance(launch, NamedCalls) else "plain code"):
                    launch.run()
            self.device.branches.join()

        # The libraries load kernels and allocate on first use, which must not happen in a capture.
        changed = [feed.losses, feed.cursor]
        if state.gradient is not None:
            changed += state.parameters, state.statistics, state.gradient, state.moments
        saved = [self.read(array) for array in changed]
        self.write(feed.cursor, np.zeros(1, np.int32))  # after a full chunk, it points past the last row
        with self.running():
            run_eagerly()
        for array, values in zip(changed, saved, strict=True):
            self.write(array, values)

        if not all(isinstance(launch, NamedCalls) for launch in launches):
            if not self._told_of_plain_code:
                _log.info("Some layers have no tuned GPU op, so steps run without a CUDA graph, more slowly")
            self._told_of_plain_code = True
        elif self.capture:
            try:
                return self._captured(run_eagerly)
            except LenetError as error:
                _log.warning("A CUDA graph could not be captured, so steps run more slowly (%s)", error)
        return run_eagerly

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.device.current("running the model"), self.device.profiled("steps"):
            yield

    def _captured(self, run: Callable[[], None]) -> Callable[[], None]:
        stream = self.device.stream
        self.device.finish_compiling()
        # Destroying an old handle synchronises the card, which would spoil the capture.
        with collection_paused(), self.device.current("capturing"):
            stream.begin_capture()
            try:
                run()
            finally:
                graph = stream.end_capture()
        self.graphs += 1

        # A graph holds bare addresses. It is `run` that keeps their arrays alive.
        def replay(_arrays: object = run) -> None:
            graph.launch(stream)

        return replay
