"""Counting a network's mistakes, with the images split over the ranks."""

from collections.abc import Sequence

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import State
from lenet_cli.backends.context import InferenceContext
from lenet_cli.model.edits import Edit
from lenet_cli.system.arrays import Array
from lenet_cli.training.ranks import Ranks


class Evaluator:
    def __init__(
        self,
        backend: Backend,
        state: State,
        images: Array,
        labels: Array,
        ranks: Ranks,
        views: Sequence[Edit] = (),
    ) -> None:
        share = ranks.share(len(images))
        self._labels, self._ranks, self._count = labels[share], ranks, len(images)
        self._context = InferenceContext(backend, state, images[share], views) if len(self._labels) else None

    def errors(self) -> int:
        """Of the weights that the state holds now."""
        batches = self._context.batches() if self._context else ()
        mine = sum((scores.argmax(axis=1) != self._labels[places]).sum() for places, scores in batches)
        return int(self._ranks.total(mine)[0])

    def error_rate(self) -> float:
        return self.errors() / self._count
