"""What an answer is worth: the interval of an error, a calibrated confidence, and images that are strange."""

import math

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.loss import log_softmax
from lenet_cli.model.randomness import draw
from lenet_cli.model.seen import OutlierDetector
from lenet_cli.system.arrays import Array

WIDEST_FEATURES = 512  # more are added up into so many
_UNSURE_SHARE = 0.02  # of images like the training images


def error_interval(wrong: Array, groups: Array) -> tuple[float, float]:
    """Wilson's at 95%, for as many independent images as would vary as much as the groups do."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    count, error, degrees = len(wrong), float(wrong.mean()), len(sizes) - 1
    if not degrees:
        return 0.0, 1.0
    evidence = count * error * (1 - error)
    spread = ((np.bincount(group, wrong) - error * sizes) ** 2).sum() * len(sizes) / degrees
    # With few mistakes to go by, it is assumed that a group's images fail together.
    worth = count * (evidence + 1) / (max(spread, evidence) + count / len(sizes))
    z = 1.96 + (2.4 / degrees + 3 / degrees**2) * (len(sizes) < count)  # about Student's t
    middle = error + z**2 / (2 * worth)
    reach = z * math.sqrt(error * (1 - error) / worth + (z / (2 * worth)) ** 2)
    low, high = ((middle + sign * reach) / (1 + z**2 / worth) for sign in (-1, 1))
    return float(np.clip(low, 0, error)), float(np.clip(high, error, 1))


def fit_temperature(scores: Array, labels: Array) -> float:
    """The likeliest one. As in Platt's scaling, each label is doubted a little, in case none is missed."""
    scores, labels = scores[known := labels < scores.shape[1]].astype(np.float64), labels[known]
    if not len(labels) or scores.shape[1] < 2:
        return 1.0
    rivals = np.where(np.arange(scores.shape[1]) == labels[:, None], -np.inf, scores).max(axis=1)
    own = scores[np.arange(len(labels)), labels]
    target, low, high = (own + (rivals - own) / (len(labels) + 2)).sum(), -3.0, 3.0
    for _ in range(14):
        middle = (low + high) / 2
        is_too_sure = (probabilities(scores, math.exp(middle)) * scores).sum() > target
        low, high = (middle, high) if is_too_sure else (low, middle)
    return round(math.exp(middle), 3)


def probabilities(scores: Array, temperature: float) -> Array:
    return np.exp(log_softmax(np, scores / temperature))


def narrowed(features: Array) -> Array:
    """Wide ones are added up with random signs, which keeps their cosines."""
    if (width := features.shape[1]) <= WIDEST_FEATURES:
        return features
    signs = 1 - 2 * (draw(np.ones(1, np.uint32), np.arange(width, dtype=np.uint32)) % 2).astype(np.float32)
    padded = np.pad(features * signs, ((0, 0), (0, -width % WIDEST_FEATURES)))
    return padded.reshape(len(features), -1, WIDEST_FEATURES).sum(axis=1)


def familiar_with(features: Array, groups: Array, held_out: Array) -> OutlierDetector:
    """From the narrowed features of some training images, and of any that were held out."""
    peaks = np.abs(features).max(axis=1, keepdims=True)
    examples = np.rint(127 * features / np.maximum(peaks, 1e-30)).astype(np.int8)
    own = np.where(groups[:, None] == groups, -1, _cosines(features, examples)).max(axis=1)
    nearest = own, _cosines(held_out, examples).max(axis=1)
    least = min(np.quantile(each, _UNSURE_SHARE) for each in nearest if len(each))
    return OutlierDetector(examples, np.array([least], np.float32))


def are_strange(familiar: OutlierDetector, features: Array) -> NDArray[np.bool_]:
    return np.asarray(_cosines(narrowed(features), familiar.examples).max(axis=1) < familiar.least)


def _cosines(features: Array, examples: Array) -> Array:
    rows, columns = (
        each / np.maximum(np.linalg.norm(each, axis=1, keepdims=True), 1e-30)
        for each in (features, examples.astype(np.float32))
    )
    return np.einsum("ik,jk->ij", rows, columns, optimize=True)
