"""Counting a network's mistakes, with the images split over the ranks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import InferenceContext
from lenet_cli.model.edits import Edit
from lenet_cli.model.loss import Loss
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.training.ranks import Ranks


class Measurement(NamedTuple):
    errors: int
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
        return Measurement(int(errors), errors / self._count, total / self._count)
