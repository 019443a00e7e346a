"""Telling images that are unlike all of a network's training images, whose answers are `unsure`."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.randomness import draw
from lenet_cli.model.weights import OutlierDetector

WIDEST_FEATURES = 512  # more are added up into so many
_UNSURE_SHARE = 0.02  # of images that are like the training images
_BLOCK = 512  # images at a time


def narrowed(features: NDArray[np.float32]) -> NDArray[np.float32]:
    """Reduce wide features by adding them up with random signs, which keeps their cosines."""
    width = features.shape[1]
    if width <= WIDEST_FEATURES:
        return features
    bits = draw(np.ones(1, np.uint32), np.arange(width, dtype=np.uint32)) % 2
    signs = 1 - 2 * bits.astype(np.float32)
    padded = np.pad(features * signs, ((0, 0), (0, -width % WIDEST_FEATURES)))
    return np.asarray(padded.reshape(len(features), -1, WIDEST_FEATURES).sum(axis=1))


def fit_outlier_detector(
    features: NDArray[np.float32], groups: NDArray[np.uint64], held_out: NDArray[np.float32]
) -> OutlierDetector:
    """Fit a detector to the narrowed features of some training images, and of any held-out images."""
    peaks = np.abs(features).max(axis=1, keepdims=True)
    examples = np.rint(127 * features / np.maximum(peaks, 1e-30)).astype(np.int8)
    nearest_of_other_group = np.empty(len(features), np.float32)
    for start in range(0, len(features), _BLOCK):
        block = slice(start, start + _BLOCK)
        cosines = np.where(groups[block, None] == groups, -1, _cosines(features[block], examples))
        nearest_of_other_group[block] = cosines.max(axis=1)
    nearest = nearest_of_other_group, _cosines(held_out, examples).max(axis=1)
    threshold = min(np.quantile(each, _UNSURE_SHARE) for each in nearest if len(each))
    return OutlierDetector(examples, np.array([threshold], np.float32))


def are_outliers(detector: OutlierDetector, features: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.asarray(_cosines(narrowed(features), detector.examples).max(axis=1) < detector.least)


def _cosines(features: NDArray[np.float32], examples: NDArray[np.int8]) -> NDArray[np.float32]:
    rows, columns = (
        each / np.maximum(np.linalg.norm(each, axis=1, keepdims=True), 1e-30)
        for each in (features, examples.astype(np.float32))
    )
    return np.asarray(np.einsum("ik,jk->ij", rows, columns, optimize=True))
