"""The class layer in closed form: ridge regression from standardised features to the classes' indicators."""

import numpy as np

from lenet_cli.system.arrays import Array

MOST_FEATURES = 4096
PENALTY = 0.5  # for each feature. It is a prior, so its say shrinks as the images grow in number.
FLOOR = 0.01  # of the mean variance, added to each feature's
GAIN = 10  # makes the scores about as sure as logits should be
_BLOCK = 2048  # images at a time


def ridge_head(features: Array, labels: Array, pool: Array, classes: int, balanced: bool) -> Array:
    """The weights and then the bias, from the images at the places `pool`."""
    features, counts = features.reshape(len(features), -1), np.bincount(labels[pool], minlength=classes)
    shares = len(pool) / np.count_nonzero(counts) / np.maximum(counts, 1) if balanced else np.ones(classes)
    width, origin = features.shape[1], features[pool[:_BLOCK]].mean(axis=0, dtype=np.float64)
    squares, sums = np.zeros((width, width)), np.zeros((classes, width))
    for block in np.array_split(pool, -(-len(pool) // _BLOCK)):
        roots = np.sqrt(shares[labels[block], None])
        rows = (features[block] - origin) * roots
        squares += rows.T @ rows
        np.add.at(sums, labels[block], rows * roots)
    mean, priors = sums.sum(axis=0) / len(pool), counts * shares / len(pool)
    squares -= len(pool) * np.outer(mean, mean)
    variances = squares.diagonal() / len(pool)
    squares += np.diag(PENALTY * width * (variances + FLOOR * variances.mean() + 1e-12))
    weights = np.linalg.solve(squares, (sums - len(pool) * np.outer(priors, mean)).T).T
    return GAIN * np.concatenate([weights.ravel(), priors - weights @ (origin + mean)]).astype(np.float32)
