"""Temperature scaling, which makes a confidence of 80% right about 80% of the time."""

import math

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.loss import log_softmax

_LOG_RANGE = 3.0  # the temperature lies between exp(-3) and exp(3)
_BISECTIONS = 14


def probabilities(scores: NDArray[np.floating], temperature: float) -> NDArray[np.float32]:
    """Return the softmax of each row of scores, after dividing them by the temperature."""
    return np.asarray(np.exp(log_softmax(np, scores / temperature)))


def fit_temperature(scores: NDArray[np.floating], labels: NDArray[np.int32]) -> float:
    """Return the temperature under which the labels are likeliest.

    As in Platt's scaling, the labels are smoothed a little, so that a set with no mistake has a solution too.
    """
    is_known = labels < scores.shape[1]
    scores, labels = scores[is_known].astype(np.float64), labels[is_known]
    if not len(labels) or scores.shape[1] < 2:
        return 1.0
    label_scores = scores[np.arange(len(labels)), labels]
    is_label = np.arange(scores.shape[1]) == labels[:, None]
    best_other_scores = np.where(is_label, -np.inf, scores).max(axis=1)
    target = (label_scores + (best_other_scores - label_scores) / (len(labels) + 2)).sum()
    # The likelihood peaks where the expected score equals the labels' score.
    low, high = -_LOG_RANGE, _LOG_RANGE
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        expected = (probabilities(scores, math.exp(middle)) * scores).sum()
        if expected > target:  # the network is too sure
            low = middle
        else:
            high = middle
    return round(math.exp(middle), 3)
