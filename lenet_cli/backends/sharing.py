"""How MPI ranks share a step: which parameters each keeps, and the sums that they form together.

Each rank runs the layers on its own images, and the gradients are summed. The exception is a layer that is
split by units, as in split_dense.py.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import State
from lenet_cli.model.model import Model, Node, Slot
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array


class Group(Protocol):
    """What a step needs of the ranks."""

    rank: int
    size: int

    def shares(self, count: int) -> list[slice]: ...

    def add_up(self, vector: Array) -> None: ...

    def trade(self, parts: Sequence[Array], shapes: Sequence[tuple[int, int]]) -> list[Array]: ...


class Collective(NamedTuple):
    """A launch in which the ranks talk. It runs on the host, between two programs or graphs."""

    run: Callable[[], None]


class Sharing:
    """`model` lays out what this rank keeps: the other layers whole, then its units of the `split` ones."""

    def __init__(self, whole: Model, ranks: Group, split: Sequence[Node] = ()) -> None:
        self.ranks, self.split = ranks, {node.name for node in split}
        self._span = whole.trainable_span
        divided = [slot for node in split for slot in node.parameters]
        common = [slot for slot in whole.trainable if slot.name not in {each.name for each in divided}]
        self._common_count = sum(slot.size for slot in common)
        self._places: list[slice] = []  # where each of our slots lies among all the parameters that learn
        slots, start = {}, self._span.start
        for index, slot in enumerate(common + divided):
            first, tensor = slot.start - self._span.start, slot.tensor
            if index >= len(common):
                units, *inputs = tensor.shape
                share = ranks.shares(units)[ranks.rank]
                first += share.start * slot.size // units
                tensor = tensor._replace(shape=(share.stop - share.start, *inputs))
            slots[slot.name] = ours = Slot(slot.name, tensor, start)
            self._places.append(slice(first, first + ours.size))
            start = ours.stop
        nodes = (
            replace(node, parameters=tuple(slots.get(slot.name, slot) for slot in node.parameters))
            for node in whole.nodes
        )
        self.model = replace(whole, nodes=tuple(nodes))
        # Of what all ranks keep, only rank 0's copy goes into a sum over them.
        self._first_counted = self._common_count if split and ranks.rank else 0

    # Host arrays whose last axis runs over the parameters that learn

    def own(self, whole: Array) -> Array:
        return np.concatenate([whole[..., place] for place in self._places], axis=-1)

    def joined(self, own: Array) -> Array:
        """The whole, for every rank. They must all call this."""
        if not self.split:
            return own
        whole, start = np.zeros((*own.shape[:-1], self._span.stop - self._span.start), own.dtype), 0
        for place in self._places:
            stop = start + place.stop - place.start
            if start >= self._first_counted:
                whole[..., place] = own[..., start:stop]
            start = stop
        self.ranks.add_up(whole)
        return whole

    def own_weights(self, weights: Weights) -> Weights:
        if not self.split:
            return weights
        frozen, trainable = np.split(weights.parameters, [self._span.start])
        return replace(weights, model=self.model, parameters=np.concatenate([frozen, self.own(trainable)]))

    # For a step

    def summing_gradient(self, backend: Backend, state: State) -> list[Collective]:
        """That of a split layer covers the whole batch already."""
        common = state.trainable[1][: self._common_count]
        return [Collective(lambda: backend.reduce(common, self.ranks.add_up))]

    def counted_gradient(self, state: State) -> Array:
        """What this rank measures, for clipping."""
        return state.trainable[1][self._first_counted :]

    def summing_squares(self, backend: Backend, squares: Array) -> list[Collective]:
        def run() -> None:
            total = np.zeros(squares.shape)
            total[0] = backend.read(squares).sum(dtype=np.float64)
            self.ranks.add_up(total[:1])
            backend.write(squares, total)

        return [Collective(run)] if self.split else []
