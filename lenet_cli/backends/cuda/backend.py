"""The `cuda` back end: memory on the card, the ends of a step, and the step as one graph."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from lenet_cli.backends.backend import Backend, Reduce
from lenet_cli.backends.buffers import Feed, State, StepConfig
from lenet_cli.backends.cuda import calls
from lenet_cli.backends.cuda.device import THREADS, Device, NamedCalls
from lenet_cli.backends.cuda.garbage import collection_paused
from lenet_cli.backends.cuda.installation import find_gpus
from lenet_cli.backends.cuda.ops import PATTERNS
from lenet_cli.backends.matching import Launch
from lenet_cli.model.edits import GREY
from lenet_cli.model.layers import Conv
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.model import MAX_VALUES, Model
from lenet_cli.model.optimizer import ADAM_EPSILON, CLIP_EPSILON, Optimizer
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

_log = logging.getLogger(__name__)
_RULES = ("sgd", "adam", "adamw")  # those that the update kernel knows, in the order of its enum
_UPDATE_BLOCKS = 512  # enough to fill a large card; each costs one atomic operation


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
        return calls.MAX_WORKSPACE * any(isinstance(node.layer, Conv) for node in model.nodes)

    def zeros(self, shape: tuple[int, ...], dtype: Any = None) -> Array:
        with self.device.current("allocating memory"):
            return self.xp.zeros(shape, dtype or self.dtype)

    def activation(self, batch: int, shape: Shape) -> Array:
        if batch * math.prod(shape) > MAX_VALUES:
            raise LenetError(
                f"{flag('batch_size')}: cuDNN takes at most {MAX_VALUES:,} values in a layer's output; "
                f"use at most {MAX_VALUES // math.prod(shape):,} with this model",
                Exit.BAD_GPU,
            )
        return super().activation(batch, shape)

    def upload(self, array: Array) -> Array:
        target = self.zeros(array.shape, array.dtype)
        self.write(target, array)
        return target

    def write(self, target: Array, source: Array) -> None:
        if target.size:
            with self.device.current("copying to the GPU"):
                host = np.ascontiguousarray(source, target.dtype)
                target.set(host)
                self.device.stream.synchronize()  # the copy is asynchronous, and `host` may change or go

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
        sources = feed.images, feed.rows.indices, feed.rows.edits, feed.rows.grids, feed.cursor, GREY
        return [NamedCalls("gather", [self.device.kernel("gather", x.size, *sources, *x.shape, x)])]

    def accumulate(self, feed: Feed, total: Array, addend: Array) -> list[Launch]:
        call = self.device.kernel("add", total.size, total, addend, False, total.size, total)
        return [NamedCalls("add gradients", [call])]

    def loss(self, feed: Feed, step_config: StepConfig, scores: Array, d_scores: Array) -> list[Launch]:
        logarithms = self.zeros(scores.shape)
        sources = logarithms, feed.labels, feed.rows.indices, feed.cursor
        settings = (
            step_config.loss.kind == "mse",
            float(step_config.loss.smoothing),
            float(step_config.global_batch),
        )
        arguments = *sources, *scores.shape, *settings, feed.losses, feed.mistakes, d_scores
        measure = self.device.kernel("measure_loss", len(scores), *arguments)
        return [NamedCalls("loss", [calls.log_softmax(self.device, scores, logarithms), measure])]

    def sum_squares(self, feed: Feed, gradient: Array) -> tuple[list[Launch], Array]:
        squares = self.zeros((THREADS,))
        call = self.device.kernel("sum_squares", THREADS * THREADS, gradient, gradient.size, squares)
        return [NamedCalls("clip", [call])], squares

    def update(self, feed: Feed, optimizer: Optimizer, state: State, squares: Array) -> list[Launch]:
        (values, gradient), count, kinds = state.learning, state.model.learning_count, None
        treatments, places = np.unique(
            list(map(optimizer.treatment, state.model.learning)), axis=0, return_inverse=True
        )
        if len(treatments) > 1:
            kinds = self.upload(places.astype(np.uint8).repeat([slot.size for slot in state.model.learning]))
        with np.errstate(over="ignore"):  # a huge setting is tried, and diverges
            table = self.upload(treatments.astype(np.float32))
        settings = (
            *(optimizer.clip_norm, CLIP_EPSILON, optimizer.momentum),
            *(1 - optimizer.beta1, 1 - optimizer.beta2, ADAM_EPSILON),
        )
        arguments = (
            *(
                gradient,
                squares if optimizer.clip_norm else None,
                kinds,
                table,
                feed.rows.coefficients,
                count,
            ),
            *(*map(float, settings), _RULES.index(optimizer.kind), optimizer.nesterov),
            *(values, *optimizer.named(state.moments), feed.cursor, self.zeros((1,), np.uint32)),
        )
        call = self.device.kernel("update", min(count, _UPDATE_BLOCKS * THREADS), *arguments)
        return [NamedCalls("update", [call])]

    # Running

    def link(self, launches: Sequence[Launch], state: State, feed: Feed) -> Callable[[], None]:
        def run_eagerly() -> None:
            for launch in launches:
                with self.device.profiled(launch.name if isinstance(launch, NamedCalls) else "plain code"):
                    launch.run()

        # The libraries load kernels and allocate on first use, which must not happen in a capture.
        changed = [feed.losses, feed.cursor]
        if state.gradient is not None:
            changed += state.parameters, state.statistics, state.gradient, state.moments
        saved = [self.read(array) for array in changed]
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
