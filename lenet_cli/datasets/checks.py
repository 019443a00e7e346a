"""Noticing data on which a result would mean nothing."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.datasets.dataset import Dataset, describe
from lenet_cli.model.model import Model
from lenet_cli.model.randomness import draw
from lenet_cli.system.errors import Exit, LenetError

_HEAVY_IMBALANCE = 5  # the largest class over the smallest
_BLOCK = 1 << 20  # bytes of images handled at a time

log = logging.getLogger(__name__)


def check_data(training: Dataset | None, test: Dataset | None) -> None:
    """Refuse a training set of one class; warn of imbalance, unseen classes and leaked test images."""
    if training is None:
        return
    counts = np.bincount(training.labels)
    present = np.flatnonzero(counts)
    largest, smallest = int(counts.argmax()), int(present[counts[present].argmin()])
    if len(present) == 1:
        raise LenetError(
            f"{training.source}: every training image is of one class ({training.class_name(largest)!r}), "
            "so there is nothing to learn; check the labels, or add a second class"
        )
    if counts[largest] >= _HEAVY_IMBALANCE * counts[smallest]:
        log.warning(
            f"the training classes are heavily imbalanced: {counts[largest]:,} of {len(training):,} images "
            f"({counts[largest] / len(training):.0%}) are of class {training.class_name(largest)!r} and "
            f"{counts[smallest]:,} of class {training.class_name(smallest)!r}, so a low error may mean little"
        )
    if test is None:
        return
    if unseen := sorted(set(np.flatnonzero(np.bincount(test.labels)).tolist()) - set(present.tolist())):
        names = ", ".join(repr(test.class_name(label)) for label in unseen[:10])
        log.warning(
            f"the test set has classes never seen in training ({names}{', ...' * (len(unseen) > 10)}), "
            "so their images will count as errors"
        )
    if training.shape == test.shape and (leaked := _count_shared(training, test)):
        log.warning(
            f"{leaked:,} of the {len(test):,} test images are also training images, "
            "so the test error will look better than it is"
        )


def _count_shared(training: Dataset, test: Dataset) -> int:
    known, asked = _fingerprints(training.images), _fingerprints(test.images)
    order = known.argsort()
    nearest = order[np.searchsorted(known[order], asked).clip(max=len(order) - 1)]
    suspects = np.flatnonzero(known[nearest] == asked)
    return sum(training.images[nearest[i]].tobytes() == test.images[i].tobytes() for i in suspects)


def _fingerprints(images: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """For each image, the sum of its 8-byte words times fixed odd numbers."""
    rows = images.reshape(len(images), -1)
    padding = -rows.shape[1] % 8
    halves = draw(np.ones(1, np.uint32), np.arange((rows.shape[1] + padding) // 4, dtype=np.uint32))
    factors = halves.view(np.uint64) | np.uint64(1)
    step = max(1, _BLOCK // rows.shape[1])
    blocks = (rows[start : start + step] for start in range(0, len(rows), step))
    whole_words = (np.pad(block, ((0, 0), (0, padding))) if padding else block for block in blocks)
    return np.concatenate([block.view(np.uint64) @ factors for block in whole_words])


def require_shape(model: Model, shape: Any, source: str, exit_code: int = Exit.BAD_INPUT) -> None:
    if shape != model.input_shape:
        raise LenetError(
            f"{source}: the images are {describe(shape)}, and the network takes "
            f"{describe(model.input_shape)}; give images of that size",
            exit_code,
        )


def require_classes(model: Model, data: Dataset) -> None:
    if (largest := int(data.labels.max())) >= model.classes:
        raise LenetError(
            f"{data.source}: label {largest} is beyond the network's {model.classes} classes; "
            "correct the labels, or train a new network"
        )
