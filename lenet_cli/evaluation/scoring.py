"""Running a network on images."""

import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.choice import Hardware, choose_backend
from lenet_cli.backends.comparison import compare_scores, require_agreement
from lenet_cli.backends.context import InferenceContext, require_memory, require_room_on_card
from lenet_cli.evaluation.calibration import probabilities
from lenet_cli.evaluation.outliers import are_outliers
from lenet_cli.model.edits import views
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array

FEW_FLOPS = 5e9  # about a thousand LeNet images: NumPy is done before a kernel would be compiled
FEW_IMAGES = 64  # beyond which setting up takes little of a call's time
SMALL_BATCH = 8


class Scored(NamedTuple):
    """The results for a batch of images."""

    probabilities: NDArray[np.float32]  # a row for each image, and a column for each class
    unsure: NDArray[np.bool_] | None  # if that was asked for, and the network can tell


class Scorer:
    """Runs one network, whose weights do not change, on (count, channels, height, width) bytes."""

    def __init__(self, weights: Weights, hardware: Hardware | None = None, tta: bool | None = None) -> None:
        self.weights = weights
        self._hardware = hardware or Hardware()
        self._views = views(weights.metadata if tta is None else replace(weights.metadata, tta=tta))
        self._flops = max(1, len(self._views)) * weights.model.flops

    def probabilities(self, images: Array) -> NDArray[np.float32]:
        return np.concatenate([batch.probabilities for batch in self.batches(images)])

    def best_answers(self, images: Array) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Return each image's likeliest class and its probability, in memory that the classes do not grow."""
        pairs = [(rows.argmax(axis=1), rows.max(axis=1)) for rows, _ in self.batches(images)]
        answers, confidence = map(np.concatenate, zip(*pairs, strict=True))
        return answers, confidence

    def batches(self, images: Array, *, with_unsure: bool = False) -> Iterator[Scored]:
        weights = self.weights
        detector, classes = weights.outlier_detector if with_unsure else None, weights.model.classes
        for _, rows in self._outputs(images, with_features=bool(detector)):
            unsure = are_outliers(detector, rows[:, classes:]) if detector else None
            yield Scored(probabilities(rows[:, :classes], weights.metadata.temperature), unsure)

    def _outputs(self, images: Array, with_features: bool) -> Iterator[tuple[slice, Array]]:
        # The reference has only float32, and would give a network in mixed precision other scores.
        light = "reference" if self.weights.metadata.precision == "float32" else "cpu"
        return self._context(images, light).batches(with_features)

    def _context(self, images: Array, light: str) -> InferenceContext:
        """Set up for these images. If they are little work, `auto` takes the `light` back end."""
        weights, (backend, gpu, threads) = self.weights, self._hardware
        if backend in (None, "auto") and gpu is None and len(images) * self._flops < FEW_FLOPS:
            backend = light

        def try_out(card: Backend) -> None:
            require_room_on_card(card, weights.model)
            require_agreement(compare_scores(card, weights, images))

        precision = weights.metadata.precision
        chosen = choose_backend(
            backend or "auto", gpu, threads, model=weights.model, precision=precision, trial=try_out
        )
        require_memory(chosen, weights.model)
        return InferenceContext.of(chosen, weights, images, self._views)


class RepeatedScorer(Scorer):
    """Stays set up between calls on a few images, as from a camera loop. Threads take turns with it."""

    def __init__(self, weights: Weights, hardware: Hardware | None = None, tta: bool | None = None) -> None:
        super().__init__(weights, hardware, tta)
        self._kept = _Kept()

    def _outputs(self, images: Array, with_features: bool) -> Iterator[tuple[slice, Array]]:
        if len(images) > FEW_IMAGES:
            return super()._outputs(images, with_features)
        if self._kept.process != os.getpid():  # a fork may have caught another thread at work
            self._kept = _Kept()
        kept, batch = self._kept, 1 if len(images) <= SMALL_BATCH // 2 else SMALL_BATCH
        with kept.lock:
            if batch not in kept.contexts:
                sample = np.asarray(images[np.arange(batch) % len(images)])
                kept.contexts[batch] = self._context(sample, "cpu")
            return iter([*kept.contexts[batch].batches(with_features, images)])


class _Kept:
    """Contexts by their batch size, which belong to one process."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.lock = threading.Lock()
        self.contexts: dict[int, InferenceContext] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, ()  # a copy of a network sets itself up again
