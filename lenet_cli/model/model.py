"""A model: a graph of layers with their names, shapes and slots in the flat vectors. It holds no values."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from lenet_cli.model.layer_list import parse_layers
from lenet_cli.model.layers import Dense, Layer
from lenet_cli.model.layers.base import Role, Shape, Tensor
from lenet_cli.model.layers.measured import Measured
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

MAX_VALUES = 2**31 - 1  # kernels index a vector with 32 bits
IMAGES = -1  # the position of the model's input


class TooLarge(LenetError):
    """A model that fits its images, and no memory."""


@dataclass(frozen=True)
class Slot:
    """A named window on a flat vector. Its file is the name plus `.bin`."""

    name: str
    tensor: Tensor
    start: int

    @property
    def size(self) -> int:
        return math.prod(self.tensor.shape)

    @property
    def stop(self) -> int:
        return self.start + self.size

    @property
    def is_bias(self) -> bool:
        return self.tensor.role is Role.BIAS

    def view(self, vector: Array) -> Array:
        return vector[self.start : self.stop].reshape(self.tensor.shape)


@dataclass(frozen=True)
class Node:
    """A layer at its place in a model."""

    name: str
    position: int
    layer: Layer
    inputs: tuple[int, ...]  # the positions of earlier nodes, or IMAGES
    input_shape: Shape
    output_shape: Shape
    parameters: tuple[Slot, ...]
    statistics: tuple[Slot, ...]
    word: str  # the name of the block that it is part of, such as res2; or else its own
    frozen: bool  # training leaves it as it is. Frozen nodes come before all others.


@dataclass(frozen=True)
class Model:
    nodes: tuple[Node, ...]  # the last is the class layer, unless this is only a part of a model
    layers: tuple[Layer, ...]  # as listed: with blocks whole, and without the class layer

    @classmethod
    def build(cls, layer_list: str, input_shape: Shape, classes: int) -> Self:
        """Lay out a named model or a layer list, followed by the class layer. Allocates nothing."""
        nodes: list[Node] = []
        seen: Counter[str] = Counter()
        parameters: list[Slot] = []
        statistics: list[Slot] = []
        shapes, layers = {IMAGES: input_shape}, parse_layers(layer_list)

        def next_name(layer: Layer) -> str:
            seen[layer.prefix] += 1
            return f"{layer.prefix}{seen[layer.prefix]}"

        for word in (*layers, Dense(classes)):
            try:
                parts = word.parts(shapes[len(nodes) - 1])
            except ValueError as error:
                raise LenetError(f"{word}: {error}") from None
            word_name = next_name(word)
            for layer, back in parts:
                name, position = next_name(layer) if len(parts) > 1 else word_name, len(nodes)
                inputs = tuple(position - steps for steps in back)
                shape = shapes[inputs[0]]
                try:
                    shapes[position] = output = layer.output_shape(shape)
                except ValueError as error:
                    raise LenetError(f"{name}: {error}") from None
                own_parameters = _append_slots(parameters, name, layer.parameters(shape))
                own_statistics = _append_slots(statistics, name, layer.statistics(shape))
                if max(math.prod(output), parameters[-1].stop if parameters else 0) > MAX_VALUES:
                    raise TooLarge(
                        f"{name} ({layer}) is too large for memory: it takes the model past {MAX_VALUES:,} "
                        "values; use fewer units or smaller images"
                    )
                slots, frozen = (own_parameters, own_statistics), isinstance(word, Measured)
                nodes.append(Node(name, position, layer, inputs, shape, output, *slots, word_name, frozen))
        return cls(tuple(nodes), layers)

    def consumers(self, position: int) -> list[Node]:
        """The nodes that take the output at `position`."""
        return [node for node in self.nodes if position in node.inputs]

    def is_only_way(self, node: Node) -> bool:
        """Whether all later nodes know the images only through this one."""
        return all(min(each.inputs) >= node.position for each in self.nodes if each.position > node.position)

    def frozen_through(self, name: str | None) -> Self:
        """With this layer or block frozen, and all before it. A measured layer always is."""
        last = 0 if isinstance(self.layers[0], Measured) else IMAGES
        if name not in (None, "none"):
            named = [node.position for node in self.nodes[:-1] if name in (node.name, node.word, "all")]
            if not named:
                words = dict.fromkeys(node.word for node in self.nodes[:-1])
                raise LenetError(
                    f"{flag('freeze')}: {name!r} is no layer before the model's last; "
                    f"choose from {', '.join(words)}, all, none"
                )
            last = named[-1]
        return replace(self, nodes=tuple(replace(node, frozen=node.position <= last) for node in self.nodes))

    @property
    def layer_list(self) -> str:
        """The text that builds this model again."""
        return ",".join(map(str, self.layers))

    def has_layers(self, layer_list: str) -> bool:
        return parse_layers(layer_list) == self.layers

    @property
    def input_shape(self) -> Shape:
        return self.nodes[0].input_shape

    @property
    def classes(self) -> int:
        return self.nodes[-1].output_shape[0]

    @property
    def head(self) -> slice:
        """Of the class layer's parameters."""
        return slice(self.nodes[-1].parameters[0].start, self.nodes[-1].parameters[-1].stop)

    @property
    def parameters(self) -> tuple[Slot, ...]:
        return _in_order(slot for node in self.nodes for slot in node.parameters)

    @property
    def statistics(self) -> tuple[Slot, ...]:
        return tuple(slot for node in self.nodes for slot in node.statistics)

    @property
    def parameter_count(self) -> int:
        return self.parameters[-1].stop if self.parameters else 0

    @property
    def statistic_count(self) -> int:
        return self.statistics[-1].stop if self.statistics else 0

    @property
    def learning(self) -> tuple[Slot, ...]:
        """The parameters that training changes."""
        return _in_order(slot for node in self.nodes if not node.frozen for slot in node.parameters)

    @property
    def learning_span(self) -> slice:
        stop = self.learning[-1].stop if self.learning else 0
        return slice(stop - self.learning_count, stop)

    @property
    def learning_count(self) -> int:
        return sum(slot.size for slot in self.learning)

    @property
    def running_span(self) -> slice:
        """Of the statistics that training changes."""
        slots = [slot for node in self.nodes if not node.frozen for slot in node.statistics]
        return slice(slots[0].start, slots[-1].stop) if slots else slice(0)

    @property
    def flops(self) -> int:
        """Of one image's forward pass."""
        return sum(node.layer.flops(node.input_shape) for node in self.nodes)


def _in_order(slots: Iterable[Slot]) -> tuple[Slot, ...]:
    """That of the vector, which differs from the layers' only where MPI ranks have split a layer."""
    return tuple(sorted(slots, key=lambda slot: slot.start))


def _append_slots(table: list[Slot], name: str, tensors: tuple[Tensor, ...]) -> tuple[Slot, ...]:
    first = len(table)
    for tensor in tensors:
        table.append(Slot(name + tensor.role.value, tensor, table[-1].stop if table else 0))
    return tuple(table[first:])
