"""Detecting images that are of none of a network's classes. Their answers are marked `unsure`.

Two signals show that an image is of a known class: its top score, and the cosine between its features and the
nearest class's mean. It is an outlier if either is far below what is usual for held-out images.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.randomness import draw

WIDEST_FEATURES = 512  # `narrowed` reduces wider features to this many
FEWEST_HELD_OUT = 20  # the number of images that is needed to estimate a signal's spread
_LIMIT = 2.3  # how many deviations below the mean an outlier's signal lies
_MOST_UNSURE = 0.02  # the largest share of the held-out images that each signal may mark


class OutlierDetector(NamedTuple):
    """What is usual for a network's images. It holds nothing of one image, unless that is a whole class."""

    class_means: NDArray[np.int8]  # the direction of each class's mean, in narrowed features
    centres: NDArray[np.float32]  # the usual top score and the usual cosine
    deviations: NDArray[np.float32]  # their standard deviations; infinite where not measured


class Examples(NamedTuple):
    """The training images that a detector is fitted to."""

    features: NDArray[np.float32]  # as `narrowed` returns them
    labels: NDArray[np.integer]
    groups: NDArray[np.integer]


def narrowed(features: NDArray[np.float32]) -> NDArray[np.float32]:
    """Reduce wide features by adding them up with random signs, which keeps their cosines."""
    width = features.shape[1]
    if width <= WIDEST_FEATURES:
        return features
    padded = np.pad(features * narrowing_signs(width), ((0, 0), (0, -width % WIDEST_FEATURES)))
    return np.asarray(padded.reshape(len(features), -1, WIDEST_FEATURES).sum(axis=1))


def narrowing_signs(width: int) -> NDArray[np.float32]:
    """Return the 1 or -1 by which `narrowed` multiplies each of so many features."""
    bits = draw(np.ones(1, np.uint32), np.arange(width, dtype=np.uint32)) % 2
    return np.asarray(1 - 2 * bits.astype(np.float32))


def fit_outlier_detector(
    examples: Examples, held_out_scores: NDArray[np.float32], held_out_features: NDArray[np.float32]
) -> OutlierDetector:
    """Fit a detector to training examples, and to what is known of held-out images, which may be nothing."""
    classes, class_of_example = np.unique(examples.labels, return_inverse=True)
    sums = _sums_by_key(_unit_rows(examples.features), class_of_example, len(classes))
    peaks = np.maximum(np.abs(sums).max(axis=1, keepdims=True), 1e-30)
    class_means = np.rint(127 * sums / peaks).astype(np.int8)
    if len(held_out_features) >= FEWEST_HELD_OUT:
        cosines = _cosines(held_out_features, class_means).max(axis=1)
    else:
        cosines = _cosines_without_own_group(examples._replace(labels=class_of_example), sums)
    if len(held_out_scores) < FEWEST_HELD_OUT:
        held_out_scores = held_out_scores[:0]
    top_scores = _top_scores(held_out_scores)
    centres, deviations = np.array(
        [_centre_and_deviation(top_scores), _centre_and_deviation(cosines)], np.float32
    ).T
    return OutlierDetector(class_means, centres.copy(), deviations.copy())


def outlier_score(
    detector: OutlierDetector, scores: NDArray[np.float32], features: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return by how many deviations each image's lower signal falls short of the usual one."""
    cosines = _cosines(narrowed(features), detector.class_means).max(axis=1)
    signals = np.stack([_top_scores(scores), cosines], axis=1)
    return np.asarray(((detector.centres - signals) / detector.deviations).max(axis=1))


def outlier_limit(parts: int = 1) -> float:
    """Return the limit for each part of an answer, so that a long answer is not unsure just for its length.

    The signals have heavy tails, of which the share beyond a limit falls about as the limit's square.
    """
    return _LIMIT * math.sqrt(parts)


def _top_scores(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return each image's highest score less its mean one, since softmax leaves their common part free."""
    return np.asarray(scores.max(axis=1) - scores.mean(axis=1))


def _centre_and_deviation(values: NDArray[np.float32]) -> tuple[float, float]:
    """Return a signal's mean and its deviation, which is widened if too many values would be outliers."""
    if len(values) < 2:
        return 0.0, math.inf
    mean = float(values.mean())
    by_tail = (mean - float(np.quantile(values, _MOST_UNSURE, method="higher"))) / _LIMIT
    return mean, max(float(values.std()), by_tail, 1e-4)


def _cosines_without_own_group(examples: Examples, sums: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return each example's cosine to the nearest class mean, as if its group had been held out."""
    features, labels, groups = examples
    pairs = np.stack([labels, np.unique(groups, return_inverse=True)[1]], axis=1)
    _, pair_of_example, pair_sizes = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    pair_of_example = pair_of_example.ravel()
    others = (
        sums[labels] - _sums_by_key(_unit_rows(features), pair_of_example, len(pair_sizes))[pair_of_example]
    )
    has_others = pair_sizes[pair_of_example] < np.bincount(labels)[labels]
    cosines = _cosines(features, sums)
    own = (_unit_rows(features) * _unit_rows(others)).sum(axis=1)
    cosines[np.arange(len(cosines)), labels] = np.where(has_others, own, -1)
    nearest = cosines.max(axis=1)
    # A class of one group has only the other classes to be near. That is all there is, if most are so.
    return np.asarray(nearest[has_others] if 2 * has_others.sum() >= len(nearest) else nearest)


def _sums_by_key(rows: NDArray[np.float32], keys: NDArray[np.integer], count: int) -> NDArray[np.float32]:
    sums = np.zeros((count, rows.shape[1]), np.float32)
    np.add.at(sums, keys, rows)
    return sums


def _cosines(features: NDArray[np.float32], means: NDArray[np.int8 | np.float32]) -> NDArray[np.float32]:
    return np.asarray(_unit_rows(features) @ _unit_rows(means.astype(np.float32)).T)


def _unit_rows(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))
