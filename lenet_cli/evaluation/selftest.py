"""The self-test behind `lenet-train check`: a back end against the reference, on real digits."""

import functools
import time
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import StepConfig
from lenet_cli.backends.choice import choose_backend
from lenet_cli.backends.comparison import LIMITS, ShortRun, compare_scores, compare_step, difference
from lenet_cli.backends.context import TrainingContext
from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.backends.cuda.probe import find_card
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.downloads import BUNDLED_MNIST
from lenet_cli.data.files import File
from lenet_cli.data.formats.idx import read_idx
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from lenet_cli.system.errors import LenetError

BATCH = 64
STEPS = 5
RESIDUAL = "conv8x5s2same,bn,relu,pool2,res8,res16s2,gap"  # a second model, with layers that LeNet lacks
TIMING_SECONDS = 0.3


@dataclass
class SelfTestResult:
    """The result of one back end's self-test."""

    backend: str
    status: Literal["passed", "failed", "missing"]
    detail: str  # the device and versions, or what went wrong
    differences: dict[str, float] = field(default_factory=dict)  # from the reference, for LeNet
    step_ms: float | None = None
    residual_differences: dict[str, float] = field(default_factory=dict)  # the same for `RESIDUAL`

    @property
    def images_per_second(self) -> float | None:
        """Return the speed at which the back end trains LeNet, if a step was timed."""
        return 1e3 * BATCH / self.step_ms if self.step_ms else None


def self_test(
    name: str, gpu: int | None = None, threads: int | None = None, *, unasked: bool = False
) -> SelfTestResult:
    """Compare a back end with the reference, and time it. `unasked` means that the user did not name it."""
    try:
        backend = choose_backend(name, gpu, threads)
    except LenetError as error:
        # A card that is there and cannot be used is what an admin wants to hear of.
        has_unusable_card = name == "cuda" and unasked and find_card().has_card
        return SelfTestResult(name, "failed" if has_unusable_card else "missing", str(error))
    try:
        return _compare_and_time(backend, gpu)
    except LenetError as error:
        return SelfTestResult(name, "failed", f"{backend.describe()}: {error}")


def _compare_and_time(backend: Backend, gpu: int | None) -> SelfTestResult:
    differences, context = _compare(backend, gpu, "lenet")
    residual, _ = _compare(backend, gpu, RESIDUAL)
    detail = backend.describe()
    if isinstance(backend, CudaBackend) and not ("graph" in differences and "graph" in residual):
        detail += "; no graph could be captured, so steps run eagerly"
    step_ms = _time_steps(context)
    passed = all(gap <= LIMITS[name] for name, gap in (*differences.items(), *residual.items()))
    return SelfTestResult(
        backend.name, "passed" if passed else "failed", detail, differences, step_ms, residual
    )


def _time_steps(context: TrainingContext) -> float:
    """Return the milliseconds that a step of LeNet takes in this context."""
    short_run = _short_run("lenet", STEPS)
    steps = 0
    began = time.perf_counter()
    while not steps or time.perf_counter() - began < TIMING_SECONDS:
        repeats = max(1, min(steps, context.capacity) // STEPS)  # ever longer chunks, as in training
        steps += len(context.train(short_run.chunk(repeats)))
    return 1e3 * (time.perf_counter() - began) / steps


def _compare(backend: Backend, gpu: int | None, layers: str) -> tuple[dict[str, float], TrainingContext]:
    """Return how far the back end is from the reference on one model, and the context that trained it."""
    # One step, and scoring.
    short_run = _short_run(layers, STEPS)
    differences = compare_step(backend, _short_run(layers, 1))
    scoring = compare_scores(backend, short_run.weights, short_run.images)["outputs"]
    differences["outputs"] = max(differences["outputs"], scoring)

    # Several steps.
    graphs_before = backend.graphs if isinstance(backend, CudaBackend) else 0
    context = short_run.context(backend)
    change = _change(short_run, context)
    differences["run"] = difference(change, _expected_change(layers))

    # If they ran as a CUDA graph, the same steps without one.
    if isinstance(backend, CudaBackend) and backend.graphs > graphs_before:
        eager = short_run.context(CudaBackend(gpu or 0, capture=False))
        differences["graph"] = difference(change, _change(short_run, eager))
    return differences, context


@functools.cache
def _digits() -> Dataset:
    files = (BUNDLED_MNIST / f"t10k-{name}-ubyte.gz" for name in ("images-idx3", "labels-idx1"))
    images, labels = (read_idx(File(file)) for file in files)
    return Dataset(images[:, None], labels.astype(np.int32))


def _short_run(layers: str, steps: int) -> ShortRun:
    """Return a run of a few steps on MNIST's digits, from weights that are the same every time."""
    digits = _digits()
    weights = initialise(Model.build(layers, digits.shape, 10), "xavier", 1)
    return ShortRun(
        weights, StepConfig(BATCH), digits.images[: steps * BATCH], digits.labels[: steps * BATCH]
    )


def _change(short_run: ShortRun, context: TrainingContext) -> NDArray[np.floating]:
    """Take the run's steps in this context, and return the change in the parameters."""
    context.train(short_run.chunk())
    trained: NDArray[np.floating] = context.backend.read(context.state.parameters)
    return trained - short_run.weights.parameters


@functools.cache
def _expected_change(layers: str) -> NDArray[np.floating]:
    """Return the change in the parameters that the reference gives, in float64."""
    short_run = _short_run(layers, STEPS)
    return _change(short_run, short_run.context(Backend(float)))
