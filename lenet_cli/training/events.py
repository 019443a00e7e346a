"""The events that a run reports to its listener. The run itself prints none of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.evaluation.evaluator import Measurement
from lenet_cli.model.weights import Weights
from lenet_cli.training.plan import Plan


class Planned(NamedTuple):
    """The data has been read, and the fit is about to begin."""

    plan: Plan


class Training(NamedTuple):
    """The first step is about to be taken."""

    first_step: int
    iterations: int
    steps_per_epoch: int


@dataclass(frozen=True, eq=False)
class Progress:
    """A chunk of steps has been taken."""

    step: int  # the number of steps taken so far
    losses: NDArray[np.float64]  # one for each step since the last report
    errors: NDArray[np.float64]  # the share of each of those batches that got a wrong answer
    rates: NDArray[np.float64]  # the learning rate of each of those steps
    images_per_second: float
    validation_error: float | None = None
    validation_loss: float | None = None
    network: Callable[[], Weights] | None = None  # returns the current weights; valid until the next step

    def with_validation(self, measurement: Measurement) -> Self:
        return replace(self, validation_error=measurement.error_rate, validation_loss=measurement.mean_loss)


class Trained(NamedTuple):
    """The fit has ended, and the test comes next."""

    steps: int  # without those from before a resumed checkpoint
    iteration_ms: float


class Saving:
    """The weight files are about to be written."""


@dataclass(frozen=True)
class Results:
    """The figures of a finished run. Errors are fractions, and None where nothing was classified."""

    backend: str
    seed: int
    iterations: int
    iteration_ms: float
    trained_images: int  # the number of images that the run learnt from
    test_errors: int
    test_images: int
    test_error: float | None
    validation_error: float | None
    model: str
    flags: dict[str, Any] = field(repr=False, compare=False)
    seconds: float
    test_interval: tuple[float, float] | None  # the 95% confidence interval of the test error
    test_copies: int  # test images that were left out, because they are copies of training images
    cross_validated: bool
    balanced_accuracy: float | None  # the mean of the classes' recalls
    worst_class: str | None
    worst_recall: float | None
    with_copies: dict[str, int] | None  # the figures of lenet.cu's result line, where they differ


class Tested(NamedTuple):
    """The run is over. An error may still follow, if an output has failed."""

    results: Results


Event: TypeAlias = Planned | Training | Progress | Trained | Saving | Tested
Listener: TypeAlias = Callable[[Event], object]  # answering a Progress with True stops the run
