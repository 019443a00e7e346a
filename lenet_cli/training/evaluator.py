"""Counting a network's mistakes, with the images split over the ranks."""

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import State
from lenet_cli.backends.context import InferenceContext
from lenet_cli.system.arrays import Array
from lenet_cli.training.ranks import Ranks


class Evaluator:
    def __init__(self, backend: Backend, state: State, images: Array, labels: Array, ranks: Ranks) -> None:
        share = ranks.share(len(images))
        self._labels, self._ranks = labels[share], ranks
        self._context = InferenceContext(backend, state, images[share]) if len(self._labels) else None

    def errors(self) -> int:
        """Of the weights that the state holds now."""
        mine = (self._context.scores().argmax(axis=1) != self._labels).sum() if self._context else 0
        return int(self._ranks.total(mine)[0])
