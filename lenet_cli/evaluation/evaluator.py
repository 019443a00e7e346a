"""A network's answers and mistakes, with the images split over the ranks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import InferenceContext
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.scoring import Inputs, Scorer
from lenet_cli.model.edits import Edit
from lenet_cli.model.loss import Loss
from lenet_cli.model.outliers import WIDEST_FEATURES, narrowed
from lenet_cli.model.weights import Weights


class Measurement(NamedTuple):
    """The result of one validation."""

    error_rate: float
    mean_loss: float


class Evaluator:
    """Measures changing weights on one set, whose `inputs` are images or the features of frozen layers."""

    def __init__(
        self,
        backend: Backend,
        weights: Weights,
        inputs: Inputs,
        labels: NDArray[np.int32],
        ranks: Ranks,
        views: Sequence[Edit] = (),
    ) -> None:
        self._backend = backend
        self._ranks = ranks
        self._state = backend.place(weights)
        self._count = len(inputs)
        share = ranks.share(self._count)
        self._labels = labels[share]
        self._context: InferenceContext | None = None  # a rank may get none of a small set's images
        if len(self._labels):
            self._context = InferenceContext(backend, self._state, inputs[share], views)

    def measure(self, weights: Weights, loss: Loss) -> Measurement:
        """Return the error and the loss of these weights, which must be for the same model."""
        self._backend.write(self._state.parameters, weights.parameters)
        self._backend.write(self._state.statistics, weights.statistics)
        errors, total_loss = 0, 0.0
        batches = self._context.batches() if self._context else ()
        for batch, scores in batches:
            labels = self._labels[batch]
            errors += (scores.argmax(axis=1) != labels).sum()
            losses = loss.measure(np, scores.astype(np.float64), labels)[0]
            total_loss += losses.sum()
        errors, total_loss = self._ranks.total(errors, total_loss).tolist()
        return Measurement(errors / self._count, total_loss / self._count)


class Outputs(NamedTuple):
    """A network's answer for every image, and more of its outputs for a few "kept" images."""

    answers: NDArray[np.int32]
    scores: NDArray[np.float32]  # a row for each kept image
    features: NDArray[np.float32]  # the class layer's inputs for each kept image, after `narrowed`


def outputs_of(
    backend: Backend,
    weights: Weights,
    inputs: Inputs,
    ranks: Ranks,
    kept: NDArray[np.intp],
    *,
    keeps_scores: bool = True,
) -> Outputs:
    """Run the network, and keep the scores and the features of the images at the sorted indices `kept`.

    Each rank computes its share, and every rank gets the whole result. Without `keeps_scores`, the scores
    have no columns, which saves memory if there are many classes.
    """
    classes = weights.model.classes
    width = min(math.prod(weights.model.nodes[-1].input_shape), WIDEST_FEATURES)
    answers = np.zeros(len(inputs), np.int32)
    score_columns = classes if keeps_scores else 0
    scores = np.zeros((len(kept), score_columns), np.float32)
    features = np.zeros((len(kept), width), np.float32)
    share = ranks.share(len(inputs))
    if share.stop > share.start:
        for batch, rows in Scorer(weights, backend).outputs(inputs[share], with_features=len(kept) > 0):
            start, stop = share.start + batch.start, share.start + batch.stop
            answers[start : start + len(rows)] = rows[:, :classes].argmax(axis=1)
            first, last = np.searchsorted(kept, [start, min(stop, share.stop)])  # this batch's part of `kept`
            if first < last:
                kept_rows = rows[kept[first:last] - start]
                scores[first:last] = kept_rows[:, :score_columns]
                features[first:last] = narrowed(kept_rows[:, classes:])
    for values in (answers, scores, features):
        ranks.add_up(values)
    return Outputs(answers, scores, features)
