"""Detecting images that are of none of a network's classes. Their answers are marked `unsure`.

Two signals show that an image is of a known class: its top score, and the cosine between its features and the
nearest class's mean. Two tests ask how far these fall short of what is usual for held-out images. The first
adds up both shortfalls, and catches objects that resemble a class. The second takes the cosine's alone, since
a very different object can have any top score.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.metadata import MOST_SCORES
from lenet_cli.model.randomness import draw

WIDEST_FEATURES = 512  # `narrowed` reduces wider features to this many
FEWEST_TOP_SCORES = 8  # the number of held-out images that the first test needs
_ENOUGH_HELD_OUT = 20  # with fewer, the training images help to set the limits
_WEIGHTS = (1.0, 0.0), (0.5, 1.0)  # a row for each signal, and a column for each test
_FAILING_SHARES = 0.032, 0.02  # for each test, the largest share of the held-out images that may fail it
_LEAST_LIMITS = 2.1, 2.5  # for each test, the shortfall in standard deviations that always passes
_LONGEST_ROW = 16  # digits; a longer row has the same limit


class OutlierDetector(NamedTuple):
    """What is usual for a network's images. It holds nothing of one image, unless that is a whole class."""

    class_means: NDArray[np.int8]  # the direction of each class's mean, in narrowed features
    centres: NDArray[np.float32]  # the usual top score and the usual cosine
    scales: NDArray[np.float32]  # each signal's weight in each test, scaled so that the test's limit is 1
    limits: NDArray[np.float32]  # the highest accepted score in an answer with 1, 2, 3 and more parts

    @property
    def uses_top_score(self) -> bool:
        """Whether it has the first test, which catches objects that resemble a class."""
        return bool(self.scales[0].any())

    def limit(self, parts: int = 1) -> float:
        """Return the highest outlier score that is accepted for each part of an answer."""
        return float(self.limits[min(parts, len(self.limits)) - 1])


class Examples(NamedTuple):
    """The training images that a detector is fitted to."""

    features: NDArray[np.float32]  # as `narrowed` returns them
    labels: NDArray[np.integer]
    groups: NDArray[np.integer]
    top_scores: NDArray[np.float32] | None = None  # out-of-fold; NaN for an image that has none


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
    signals = _signals(held_out_scores, held_out_features, class_means)
    if len(signals) < _ENOUGH_HELD_OUT:
        of_examples = _signals_as_if_held_out(examples._replace(labels=class_of_example), sums)
        signals = np.concatenate([signals, of_examples])

    centres, scales = _fit_tests(signals)
    held_out = _outlier_scores(signals, centres, scales)
    return OutlierDetector(class_means, centres, scales, _limits_by_length(held_out))


def outlier_score(
    detector: OutlierDetector, scores: NDArray[np.float32], features: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return each image's result in the test that it comes nearest to failing. Above 1, it fails."""
    signals = _signals(scores, narrowed(features), detector.class_means)
    return _outlier_scores(signals, detector.centres, detector.scales)


def _outlier_scores(
    signals: NDArray[np.float32], centres: NDArray[np.float32], scales: NDArray[np.float32]
) -> NDArray[np.float32]:
    return np.asarray((_shortfalls(signals, centres) @ scales).max(axis=1))


def _shortfalls(signals: NDArray[np.float32], centres: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return how far each signal is below its centre. A signal that is above it, or is NaN, gives 0."""
    return np.asarray(np.fmax(centres - signals, 0))


def _fit_tests(signals: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return a detector's centres and scales, from the signals of held-out images."""
    weights = np.array(_WEIGHTS, np.float32)
    has_top_score = ~np.isnan(signals[:, 0])
    if has_top_score.sum() < FEWEST_TOP_SCORES:  # the first test needs the top scores, so no image fails it
        signals = np.nan_to_num(signals)
        weights[:, 0] = 0
    centres = np.nanmean(signals, axis=0)
    if len(signals) < 2:
        return centres, np.zeros_like(weights)

    precise = signals.astype(np.float64)  # the squares of huge scores would overflow float32
    deviations = np.maximum(np.nanstd(precise, axis=0), 1e-4)
    weights /= deviations[:, None]
    results = _shortfalls(signals, centres) @ weights
    results[np.isnan(signals[:, 0]), 0] = np.nan  # an image with no top score has no say in the first limit
    quantiles = [np.nanquantile(results[:, test], 1 - share) for test, share in enumerate(_FAILING_SHARES)]
    weights /= np.maximum(quantiles, _LEAST_LIMITS)
    return centres, weights


def _limits_by_length(outlier_scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the limit for each length of an answer, from the outlier scores of held-out images.

    The digits of a row share the allowance of one image, so that a number is not unsure just for its length.
    """
    shares = sum(_FAILING_SHARES) / np.arange(2, _LONGEST_ROW + 1)
    for_rows = np.maximum(np.quantile(outlier_scores, 1 - shares), 1)
    return np.array([1, *for_rows], np.float32)


def _signals(
    scores: NDArray[np.float32], features: NDArray[np.float32], class_means: NDArray[np.int8]
) -> NDArray[np.float32]:
    """Return a row for each image, with its top score and its cosine to the nearest class mean."""
    return np.stack([top_scores(scores), _cosines(features, class_means).max(axis=1)], axis=1)


def top_scores(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return each image's highest score less its mean one, since softmax leaves their common part free."""
    return np.asarray(scores.max(axis=1) - scores.mean(axis=1))


def _signals_as_if_held_out(examples: Examples, sums: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the examples' signals, each without its own group. A top score is NaN unless it is out-of-fold.

    `sums` has the sum of the unit features of each class.
    """
    features, labels, groups, _ = examples
    pairs = np.stack([labels, np.unique(groups, return_inverse=True)[1]], axis=1)
    _, pair_of_example, pair_sizes = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    pair_of_example = pair_of_example.ravel()
    directions = _unit_rows(features)
    pair_sums = _sums_by_key(directions, pair_of_example, len(pair_sizes))
    others = sums[labels] - pair_sums[pair_of_example]
    has_others = pair_sizes[pair_of_example] < np.bincount(labels)[labels]
    own = np.where(has_others, (directions * _unit_rows(others)).sum(axis=1), -1)

    signals = np.full((len(features), 2), np.nan, np.float32)
    if examples.top_scores is not None:
        signals[:, 0] = examples.top_scores
    block_count = math.ceil(len(features) * len(sums) / MOST_SCORES)
    for block in np.array_split(np.arange(len(features)), block_count):
        cosines = _cosines(features[block], sums)
        cosines[np.arange(len(block)), labels[block]] = own[block]
        signals[block, 1] = cosines.max(axis=1)
    # An example whose class has no other group is measured against another class. Leave such examples out,
    # unless they are the majority.
    return signals[has_others] if 2 * has_others.sum() >= len(signals) else signals


def _sums_by_key(rows: NDArray[np.float32], keys: NDArray[np.integer], count: int) -> NDArray[np.float32]:
    sums = np.zeros((count, rows.shape[1]), np.float32)
    np.add.at(sums, keys, rows)
    return sums


def _cosines(features: NDArray[np.float32], means: NDArray[np.int8 | np.float32]) -> NDArray[np.float32]:
    return np.asarray(_unit_rows(features) @ _unit_rows(means.astype(np.float32)).T)


def _unit_rows(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))
