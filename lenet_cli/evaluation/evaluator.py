"""A network's answers and mistakes, with the images split over the ranks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import InferenceContext
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.outliers import WIDEST_FEATURES, narrowed
from lenet_cli.model.edits import Edit
from lenet_cli.model.loss import Loss
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array


class Measurement(NamedTuple):
    error_rate: float
    mean_loss: float


class Evaluator:
    def __init__(
        self,
        backend: Backend,
        weights: Weights,
        images: Array,
        labels: Array,
        ranks: Ranks,
        views: Sequence[Edit] = (),
    ) -> None:
        self._backend, self._state = backend, (state := backend.place(weights))
        share = ranks.share(len(images))
        self._labels, self._ranks, self._count = labels[share], ranks, len(images)
        self._context = InferenceContext(backend, state, images[share], views) if len(self._labels) else None

    def measure(self, weights: Weights, loss: Loss) -> Measurement:
        """`weights` are laid out as those that it was made with."""
        self._backend.write(self._state.parameters, weights.parameters)
        self._backend.write(self._state.statistics, weights.statistics)
        errors, total = 0, 0.0
        for places, scores in self._context.batches() if self._context else ():
            errors += (scores.argmax(axis=1) != self._labels[places]).sum()
            total += loss.measure(np, scores.astype(np.float64), self._labels[places])[0].sum()
        errors, total = self._ranks.total(errors, total).tolist()
        return Measurement(errors / self._count, total / self._count)


class Outputs(NamedTuple):
    answers: Array  # of every image
    scores: Array  # of the kept ones
    features: Array  # the same, narrowed


def outputs_of(
    backend: Backend, weights: Weights, images: Array, ranks: Ranks, kept: Array, views: Sequence[Edit] = ()
) -> Outputs:
    """`kept` are rising places. Every rank gets the whole."""
    model, share = weights.model, ranks.share(len(images))
    width = model.classes + min(math.prod(model.nodes[-1].input_shape), WIDEST_FEATURES)
    answers, rows = np.zeros(len(images), np.int32), np.zeros((len(kept), width), np.float32)
    if len(mine := images[share]):
        context = InferenceContext.of(backend, weights, mine, views)
        for places, batch in context.batches(with_features=len(kept) > 0):
            answers[share][places] = batch[:, : model.classes].argmax(axis=1)
            first, stop = np.searchsorted(kept - share.start, [places.start, places.stop])
            if first < stop:
                scores, features = np.hsplit(
                    batch[kept[first:stop] - share.start - places.start], [model.classes]
                )
                rows[first:stop] = np.hstack([scores, narrowed(features)])
    ranks.add_up(answers)
    ranks.add_up(rows)
    return Outputs(answers, *np.hsplit(rows, [model.classes]))
