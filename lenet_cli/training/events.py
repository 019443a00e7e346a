"""What a run reports as it goes. It prints nothing itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array


class Reading:
    """The data is about to be read."""


@dataclass(frozen=True)
class Preparing:
    training_images: int
    test_images: int
    batch_size: int
    iterations: int


@dataclass(frozen=True)
class Training:
    first_step: int
    iterations: int
    steps_per_epoch: int


@dataclass(frozen=True, eq=False)
class Progress:
    step: int  # taken so far
    losses: Array  # of each step since the last report
    errors: Array  # the share of each of those batches that got a wrong answer
    rates: Array
    images_per_second: float
    validation_error: float | None = None
    validation_loss: float | None = None
    network: Callable[[], Weights] | None = None  # as it stands, until the next step


@dataclass(frozen=True)
class Trained:
    iteration_ms: float


class Saving:
    """The weight files are about to be written."""


@dataclass(frozen=True)
class Tested:
    """An error may still follow, if an output has failed."""

    result: Any


Event: TypeAlias = Reading | Preparing | Training | Progress | Trained | Saving | Tested
Listener: TypeAlias = Callable[[Event], object]  # answering a Progress with True stops the run
