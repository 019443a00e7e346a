"""A saved network's answers for its test set: from its cross-validation, the feature cache or the images."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.choice import Hardware
from lenet_cli.data.dataset import Dataset
from lenet_cli.evaluation.calibration import probabilities
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.evaluation.setup import require_true_to_stored_answers
from lenet_cli.model.weights import Weights
from lenet_cli.system.progress import progress
from lenet_cli.transfer.class_layer import class_layer_inputs


class HeldOutBatch(NamedTuple):
    """The answers for some of the test images."""

    indices: NDArray[np.intp]  # the images' indices in the test set
    answers: NDArray[np.integer]
    confidence: NDArray[np.float32]
    probabilities: NDArray[np.float32] | None  # None if the cross-validation did not store them


def held_out_batches(
    weights: Weights, test: Dataset, hardware: Hardware, *, tta: bool | None
) -> Iterator[HeldOutBatch]:
    """Yield every image's answer, in no fixed order. A cross-validated one has its out-of-fold answer."""
    require_true_to_stored_answers(weights, test, hardware)
    remaining = np.arange(len(test))
    out_of_fold = weights.out_of_fold
    if out_of_fold:
        is_stored = out_of_fold.has(test.fingerprints)
        stored = out_of_fold.of(test.fingerprints[is_stored])
        remaining = remaining[~is_stored]
        rows = probabilities(stored.scores, weights.metadata.temperature) if stored.scores.size else None
        yield HeldOutBatch(np.flatnonzero(is_stored), stored.answers, stored.confidence, rows)
    if not len(remaining):
        return
    images = test.images if len(remaining) == len(test) else test.images.take(remaining, axis=0)
    for indices, rows in _probabilities(Scorer(weights, hardware, tta=tta), images):
        yield HeldOutBatch(remaining[indices], rows.argmax(axis=1), rows.max(axis=1), rows)


def _probabilities(
    scorer: Scorer, images: NDArray[np.uint8]
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
    """Yield some images' indices and their probabilities. The feature cache is used where it helps."""
    weights = scorer.weights
    frozen = class_layer_inputs(weights) if len(weights.model.nodes) > 1 else None
    if frozen and frozen.is_worth_caching and not scorer.views:  # each view has other features
        backend = scorer.backend_for(images)
        class_layer = Scorer(replace(weights, model=frozen.rest), backend, tta=False)
        for indices, features in frozen.batches(backend, images):
            yield indices, class_layer.probabilities(features.reshape(-1, *frozen.rest.input_shape))
        return
    with progress("Classifying", "images", len(images)) as bar:
        start = 0
        for rows, _ in scorer.batches(images):
            yield np.arange(start, start + len(rows)), rows
            start += len(rows)
            bar.update(len(rows))
