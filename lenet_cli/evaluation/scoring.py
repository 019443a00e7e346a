"""Running a network on images."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.choice import choose_backend
from lenet_cli.backends.comparison import compare_scores, require_agreement
from lenet_cli.backends.context import InferenceContext, require_memory, require_room_on_card
from lenet_cli.evaluation.calibration import probabilities
from lenet_cli.evaluation.outliers import are_outliers
from lenet_cli.model.edits import views
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array

FEW_FLOPS = 5e9  # about a thousand LeNet images: NumPy is done before a kernel would be compiled


def class_probabilities(
    weights: Weights, images: Array, *hardware: Any, tta: bool | None = None
) -> NDArray[np.float32]:
    """A row for each image, and a column for each class."""
    return np.concatenate([rows for rows, _ in probability_batches(weights, images, *hardware, tta=tta)])


def best_answers(
    weights: Weights, images: Array, *hardware: Any, tta: bool | None = None
) -> tuple[Array, Array]:
    """Each image's likeliest class and its probability, in memory that does not grow with the classes."""
    pairs = [
        (rows.argmax(axis=1), rows.max(axis=1))
        for rows, _ in probability_batches(weights, images, *hardware, tta=tta)
    ]
    answers, confidence = map(np.concatenate, zip(*pairs, strict=True))
    return answers, confidence


def probability_batches(
    weights: Weights,
    images: Array,
    backend: str | None = None,
    gpu: int | None = None,
    threads: int | None = None,
    *,
    tta: bool | None = None,
    doubts: bool = False,
) -> Iterator[tuple[NDArray[np.float32], Array]]:
    """Of (count, channels, height, width) bytes. `auto` leaves a few in float32 to the reference.

    With `doubts`, each comes with whether its images are unlike all training images, if that is known.
    """
    backend, seen_as = (
        backend or "auto",
        views(weights.metadata if tta is None else replace(weights.metadata, tta=tta)),
    )
    if (
        backend == "auto"
        and gpu is None
        and weights.metadata.precision == "float32"
        and len(images) * max(1, len(seen_as)) * weights.model.flops < FEW_FLOPS
    ):
        backend = "reference"

    def try_out(card: Backend) -> None:
        require_room_on_card(card, weights.model)
        require_agreement(compare_scores(card, weights, images))

    chosen = choose_backend(
        backend,
        gpu,
        threads,
        model=weights.model,
        precision=weights.metadata.precision,
        trial=try_out,
    )
    require_memory(chosen, weights.model)
    context = InferenceContext.of(chosen, weights, images, seen_as)
    detector = weights.outlier_detector if doubts else None
    for _, rows in context.batches(with_features=bool(detector)):
        scores, features = np.hsplit(rows, [weights.model.classes])
        yield (
            probabilities(scores, weights.metadata.temperature),
            detector and are_outliers(detector, features),
        )
