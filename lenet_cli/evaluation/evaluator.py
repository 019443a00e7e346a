"""A network's answers and mistakes, with the images split over the ranks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import InferenceContext
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.model.edits import Edit
from lenet_cli.model.loss import Loss
from lenet_cli.model.outliers import WIDEST_FEATURES, narrowed
from lenet_cli.model.weights import Weights


class Measurement(NamedTuple):
    error_rate: float
    mean_loss: float


class Evaluator:
    """Measures changing weights on one set, whose `inputs` are images or the features of frozen layers."""

    def __init__(
        self,
        backend: Backend,
        weights: Weights,
        inputs: NDArray[Any],
        labels: NDArray[np.int32],
        ranks: Ranks,
        views: Sequence[Edit] = (),
    ) -> None:
        self._backend, self._ranks = backend, ranks
        self._state = backend.place(weights)
        self._count = len(inputs)
        share = ranks.share(self._count)
        self._labels = labels[share]
        self._context = (
            InferenceContext(backend, self._state, inputs[share], views) if len(self._labels) else None
        )

    def measure(self, weights: Weights, loss: Loss) -> Measurement:
        """Return the error and the loss of weights that have the layout of the first ones."""
        self._backend.write(self._state.parameters, weights.parameters)
        self._backend.write(self._state.statistics, weights.statistics)
        errors, total_loss = 0, 0.0
        for batch, scores in self._context.batches() if self._context else ():
            errors += (scores.argmax(axis=1) != self._labels[batch]).sum()
            total_loss += loss.measure(np, scores.astype(np.float64), self._labels[batch])[0].sum()
        errors, total_loss = self._ranks.total(errors, total_loss).tolist()
        return Measurement(errors / self._count, total_loss / self._count)


class Outputs(NamedTuple):
    answers: NDArray[np.int32]  # of every image
    scores: NDArray[np.float32]  # of the kept ones
    features: NDArray[np.float32]  # the class layer's inputs for the kept ones, narrowed


def outputs_of(
    backend: Backend,
    weights: Weights,
    inputs: NDArray[Any],
    ranks: Ranks,
    kept: NDArray[np.intp],
) -> Outputs:
    """Run the network, and keep more than the answer at the sorted indices `kept`. Every rank gets all."""
    classes, share = weights.model.classes, ranks.share(len(inputs))
    width = min(math.prod(weights.model.nodes[-1].input_shape), WIDEST_FEATURES)
    answers = np.zeros(len(inputs), np.int32)
    scores, features = np.zeros((len(kept), classes), np.float32), np.zeros((len(kept), width), np.float32)
    if share.stop > share.start:
        for batch, rows in Scorer(weights, backend).outputs(inputs[share], with_features=len(kept) > 0):
            start, stop = share.start + batch.start, share.start + batch.stop
            answers[start : start + len(rows)] = rows[:, :classes].argmax(axis=1)
            first, last = np.searchsorted(kept, [start, min(stop, share.stop)])
            if first < last:
                kept_rows = rows[kept[first:last] - start]
                scores[first:last] = kept_rows[:, :classes]
                features[first:last] = narrowed(kept_rows[:, classes:])
    for values in (answers, scores, features):
        ranks.add_up(values)
    return Outputs(answers, scores, features)
