"""Running a network on images."""

import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.choice import Hardware, choose_backend
from lenet_cli.backends.comparison import compare_scores, require_agreement
from lenet_cli.backends.context import InferenceContext, require_memory, require_room_on_card
from lenet_cli.evaluation.calibration import probabilities
from lenet_cli.model.edits import views
from lenet_cli.model.outliers import outlier_score
from lenet_cli.model.weights import Weights

FEW_FLOPS = 5e9  # about 1,000 LeNet images. Below that, NumPy is done before a kernel would be compiled.
FEW_IMAGES = 64  # with more images, making a new context takes little of a call's time
SMALL_BATCH = 8  # the batch size for a few images

Inputs: TypeAlias = NDArray[np.uint8] | NDArray[np.float32]  # images, or the features of frozen layers


class Scored(NamedTuple):
    """The results for a batch of images."""

    probabilities: NDArray[np.float32]  # a row for each image, and a column for each class
    outlier_score: NDArray[np.float32] | None  # if that was asked for, and the network has a detector


class Scorer:
    """Runs one network, whose weights do not change, on (count, channels, height, width) images.

    A run's test, `evaluate`, `predict` and the API all score through this class.
    """

    def __init__(
        self, weights: Weights, hardware: Hardware | Backend | None = None, tta: bool | None = None
    ) -> None:
        """Take the flags that choose a back end as `hardware`, or the back end itself."""
        self.weights = weights
        self.views = views(weights.metadata if tta is None else replace(weights.metadata, tta=tta))
        self._hardware = hardware or Hardware()
        self._flops = max(1, len(self.views)) * weights.model.flops
        self._latest: InferenceContext | None = None
        self._latest_count = 0  # the number of images that `_latest` was made for

    def probabilities(self, images: Inputs) -> NDArray[np.float32]:
        """Return a row of probabilities for each image, with a column for each class."""
        return np.concatenate([batch.probabilities for batch in self.batches(images)])

    def best_answers(self, images: Inputs) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Return each image's likeliest class and its probability. It holds one batch's scores at a time."""
        pairs = [(rows.argmax(axis=1), rows.max(axis=1)) for rows, _ in self.batches(images)]
        answers, confidence = map(np.concatenate, zip(*pairs, strict=True))
        return answers, confidence

    def batches(self, images: Inputs, *, with_outlier_scores: bool = False) -> Iterator[Scored]:
        """Yield the results for the images, a batch at a time."""
        weights = self.weights
        classes = weights.model.classes
        detector = weights.outlier_detector if with_outlier_scores else None
        for _, rows in self.outputs(images, with_features=bool(detector)):
            scores, features = rows[:, :classes], rows[:, classes:]
            measured = outlier_score(detector, scores, features) if detector else None
            yield Scored(probabilities(scores, weights.metadata.temperature), measured)

    def outputs(self, images: Inputs, *, with_features: bool) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Yield each batch's slice of the images, and a row for each image: its scores, then any features."""
        if not self._latest or len(images) > self._latest_count:
            self._latest = self._context(self.backend_for(images), images)
            self._latest_count = len(images)
        return self._latest.batches(with_features, images)

    def backend_for(self, images: Inputs, *, may_compile: bool = False) -> Backend:
        """Choose a back end for these images.

        For little work, `auto` takes no GPU. It takes NumPy, or the compiled kernels with `may_compile`.
        """
        if isinstance(self._hardware, Backend):
            return self._hardware
        weights = self.weights
        name, gpu, threads = self._hardware
        precision = weights.metadata.precision
        if name in (None, "auto") and gpu is None and len(images) * self._flops < FEW_FLOPS:
            name = "cpu" if may_compile or precision != "float32" else "reference"

        def check_gpu(card: Backend) -> None:
            require_room_on_card(card, weights.model)
            require_agreement(compare_scores(card, weights, images))

        backend = choose_backend(
            name or "auto", gpu, threads, model=weights.model, precision=precision, check_gpu=check_gpu
        )
        require_memory(backend, weights.model)
        return backend

    def _context(self, backend: Backend, images: Inputs) -> InferenceContext:
        return InferenceContext.of(backend, self.weights, images, self.views)


class RepeatedScorer(Scorer):
    """Stays set up between calls on a few images, as from a camera loop. Threads take turns with it."""

    def __init__(self, weights: Weights, hardware: Hardware | None = None, tta: bool | None = None) -> None:
        super().__init__(weights, hardware, tta)
        self._cache = _ContextCache()

    def outputs(self, images: Inputs, *, with_features: bool) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        if len(images) > FEW_IMAGES:
            return self._context(self.backend_for(images), images).batches(with_features)
        if self._cache.process != os.getpid():  # a fork may have caught another thread at work
            self._cache = _ContextCache()
        cache = self._cache
        # A batch that is mostly empty would take longer than its images do one by one.
        batch = SMALL_BATCH if 2 * len(images) > SMALL_BATCH else 1
        with cache.lock:
            # A context is put back only when it has finished, since Ctrl-C may leave it in any state.
            context = cache.contexts.pop(batch, None)
            if not context:
                indices = np.arange(batch) % len(images)
                sample: NDArray[Any] = np.asarray(images[indices])

                context = self._context(self.backend_for(sample, may_compile=True), sample)
            finished = list(context.batches(with_features, images))
            cache.contexts[batch] = context
        return iter(finished)


class _ContextCache:
    """Inference contexts by their batch size. They are valid only in the process that made them."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.lock = threading.Lock()
        self.contexts: dict[int, InferenceContext] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _ContextCache, ()  # a copy of a network sets itself up again
