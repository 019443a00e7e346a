"""The self-test behind `lenet-train check`: a back end against the reference, on real digits."""

import functools
import time
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import StepConfig
from lenet_cli.backends.choice import choose_backend
from lenet_cli.backends.comparison import LIMITS, Trial, compare_scores, compare_step, difference
from lenet_cli.backends.context import TrainingContext
from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.backends.cuda.probe import find_card
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.downloads import BUNDLED_MNIST
from lenet_cli.data.files import File
from lenet_cli.data.formats.idx import read_idx
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

BATCH, STEPS = 64, 5
RESIDUAL = "conv8x5s2same,bn,relu,pool2,res8,res16s2,gap"
TIMING_SECONDS = 0.3


@dataclass
class Verdict:
    backend: str
    status: Literal["passed", "failed", "missing"]
    detail: str  # the device and versions, or what went wrong
    differences: dict[str, float] = field(default_factory=dict)
    step_ms: float | None = None
    residual_differences: dict[str, float] = field(default_factory=dict)  # the first are LeNet's

    @property
    def images_per_second(self) -> float | None:
        """Return the speed at which the back end trains LeNet, if a step was timed."""
        return 1e3 * BATCH / self.step_ms if self.step_ms else None


def self_test(
    name: str, gpu: int | None = None, threads: int | None = None, unasked: bool = False
) -> Verdict:
    """`unasked`: the user did not name this back end."""
    try:
        backend = choose_backend(name, gpu, threads)
    except LenetError as error:
        # A card that is there and cannot be used is what an admin wants to hear of.
        return Verdict(
            name, "failed" if name == "cuda" and unasked and find_card().has_card else "missing", str(error)
        )
    try:
        return _compare_and_time(backend, gpu)
    except LenetError as error:
        return Verdict(name, "failed", f"{backend.describe()}: {error}")


def _compare_and_time(backend: Backend, gpu: int | None) -> Verdict:
    (differences, context), (residual, _) = (_compare(backend, gpu, layers) for layers in ("lenet", RESIDUAL))
    detail, trial = backend.describe(), _trial("lenet", STEPS)
    if isinstance(backend, CudaBackend) and not ("graph" in differences and "graph" in residual):
        detail += "; no graph could be captured, so steps run eagerly"

    steps, start = 0, time.perf_counter()
    while not steps or time.perf_counter() - start < TIMING_SECONDS:
        repeats = max(1, min(steps, context.capacity) // STEPS)  # ever longer chunks, as in training
        steps += len(context.train(trial.chunk(repeats)))
    step_ms = 1e3 * (time.perf_counter() - start) / steps
    passed = all(gap <= LIMITS[name] for name, gap in (*differences.items(), *residual.items()))
    return Verdict(backend.name, "passed" if passed else "failed", detail, differences, step_ms, residual)


def _compare(backend: Backend, gpu: int | None, layers: str) -> tuple[dict[str, float], TrainingContext]:
    trial, differences = _trial(layers, STEPS), compare_step(backend, _trial(layers, 1))
    scoring = compare_scores(backend, trial.weights, trial.images)["outputs"]
    differences["outputs"] = max(differences["outputs"], scoring)
    graphs = backend.graphs if isinstance(backend, CudaBackend) else 0
    change = _change(trial, context := trial.context(backend))
    differences["run"] = difference(change, _expected_change(layers))
    if isinstance(backend, CudaBackend) and backend.graphs > graphs:
        eager = trial.context(CudaBackend(gpu or 0, capture=False))
        differences["graph"] = difference(change, _change(trial, eager))
    return differences, context


@functools.cache
def _digits() -> Dataset:
    files = (BUNDLED_MNIST / f"t10k-{name}-ubyte.gz" for name in ("images-idx3", "labels-idx1"))
    images, labels = (read_idx(File(file)) for file in files)
    return Dataset(images[:, None], labels.astype(np.int32))


def _trial(layers: str, steps: int) -> Trial:
    digits = _digits()
    weights = initialise(Model.build(layers, digits.shape, 10), "xavier", 1)
    return Trial(weights, StepConfig(BATCH), digits.images[: steps * BATCH], digits.labels[: steps * BATCH])


def _change(trial: Trial, context: TrainingContext) -> Array:
    context.train(trial.chunk())
    return context.backend.read(context.state.parameters) - trial.weights.parameters


@functools.cache
def _expected_change(layers: str) -> Array:
    trial = _trial(layers, STEPS)
    return _change(trial, trial.context(Backend(float)))
