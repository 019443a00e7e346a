"""A model: a graph of layers with their names, shapes and slots in the flat vectors. It holds no values."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from lenet_cli.model.layer_list import parse_layers
from lenet_cli.model.layers import Dense, Layer
from lenet_cli.model.layers.base import Shape, Sublayer, Tensor, TensorRole
from lenet_cli.model.layers.measured import Measured
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

MAX_VALUES = 2**31 - 1  # kernels index a vector with 32 bits
IMAGES = -1  # stands for the model's input, wherever a node's position is expected


class TooLarge(LenetError):
    """The model's layers fit the images, but it has too many values."""


@dataclass(frozen=True)
class Slot:
    """The part of a flat vector that holds one tensor. It is saved in the file `<name>.bin`."""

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
        return self.tensor.role is TensorRole.BIAS

    def view(self, vector: Array) -> Array:
        """Return the tensor's values in `vector`, in its own shape and without a copy."""
        return vector[self.start : self.stop].reshape(self.tensor.shape)


@dataclass(frozen=True)
class Node:
    """A layer within a model, with its name, inputs, shapes and slots."""

    name: str
    position: int  # its index in the whole model
    layer: Layer
    inputs: tuple[int, ...]  # the positions of earlier nodes, or IMAGES
    input_shape: Shape
    output_shape: Shape
    parameters: tuple[Slot, ...]
    statistics: tuple[Slot, ...]
    word: str  # the name of the block that it is part of, such as res2; or else its own
    frozen: bool  # whether training leaves it as it is. Frozen nodes come before all others.


@dataclass(frozen=True)
class Model:
    nodes: tuple[Node, ...]  # the last is the class layer, unless this is only a part of a model
    layers: tuple[Layer, ...]  # as listed: with blocks whole, and without the class layer

    @classmethod
    def build(cls, layer_list: str, input_shape: Shape, classes: int) -> Self:
        """Build a named model or a layer list, followed by the class layer. No weights are allocated."""
        layers = parse_layers(layer_list)
        builder = _NodeBuilder(input_shape)
        for layer in (*layers, Dense(classes)):
            builder.add(layer)
        return cls(tuple(builder.nodes), layers)

    def consumers(self, position: int) -> list[Node]:
        """Return the nodes that read the output of the node at `position`."""
        return [node for node in self.nodes if position in node.inputs]

    def is_cut_point(self, node: Node) -> bool:
        """Tell whether all later nodes depend on the images only through this one."""
        return all(min(each.inputs) >= node.position for each in self.nodes if each.position > node.position)

    def frozen_through(self, name: str | None) -> Self:
        """Return the model with the named layer or block frozen, and all before it.

        `name` may also be "all" or "none". A measured first layer is always frozen.
        """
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
        nodes = tuple(replace(node, frozen=node.position <= last) for node in self.nodes)
        return replace(self, nodes=nodes)

    @property
    def layer_list(self) -> str:
        """Return the `--model` text that builds this model again."""
        return ",".join(map(str, self.layers))

    def has_layers(self, layer_list: str) -> bool:
        """Tell whether `layer_list` describes this model, however it is spelled."""
        return parse_layers(layer_list) == self.layers

    @property
    def input_shape(self) -> Shape:
        return self.nodes[0].input_shape

    @property
    def classes(self) -> int:
        return self.nodes[-1].output_shape[0]

    @property
    def head(self) -> slice:
        """Return the part of the parameter vector that belongs to the class layer."""
        return slice(self.nodes[-1].parameters[0].start, self.nodes[-1].parameters[-1].stop)

    @property
    def parameters(self) -> tuple[Slot, ...]:
        return _in_order(slot for node in self.nodes for slot in node.parameters)

    @property
    def statistics(self) -> tuple[Slot, ...]:
        return tuple(slot for node in self.nodes for slot in node.statistics)

    @property
    def parameter_count(self) -> int:
        return _end_of(self.parameters)

    @property
    def statistic_count(self) -> int:
        return _end_of(self.statistics)

    @property
    def trainable(self) -> tuple[Slot, ...]:
        """Return the slots of the parameters that training changes."""
        return _in_order(slot for node in self.nodes if not node.frozen for slot in node.parameters)

    @property
    def trainable_span(self) -> slice:
        """Return the part of the parameter vector that training changes."""
        stop = _end_of(self.trainable)
        return slice(stop - self.trainable_count, stop)

    @property
    def trainable_count(self) -> int:
        return sum(slot.size for slot in self.trainable)

    @property
    def running_span(self) -> slice:
        """Return the part of the statistics vector that training changes."""
        slots = [slot for node in self.nodes if not node.frozen for slot in node.statistics]
        return slice(slots[0].start, slots[-1].stop) if slots else slice(0)

    @property
    def flops(self) -> int:
        """Count the floating-point operations in one image's forward pass."""
        return sum(node.layer.flops(node.input_shape) for node in self.nodes)


class _NodeBuilder:
    """Turns layers into nodes, giving each its name, its shapes and the next free slots."""

    def __init__(self, input_shape: Shape) -> None:
        self.nodes: list[Node] = []
        self._output_shapes = {IMAGES: input_shape}  # by position
        self._prefix_counts: Counter[str] = Counter()
        self._parameters: list[Slot] = []
        self._statistics: list[Slot] = []

    def add(self, layer: Layer) -> None:
        """Append a node for a layer, or one for each layer of a block."""
        try:
            sublayers = layer.sublayers(self._output_shapes[len(self.nodes) - 1])
        except ValueError as error:
            raise LenetError(f"{layer}: {error}") from None
        word = self._next_name(layer)
        for sublayer in sublayers:
            name = self._next_name(sublayer.layer) if len(sublayers) > 1 else word
            self._add_node(sublayer, name, word, frozen=isinstance(layer, Measured))

    def _next_name(self, layer: Layer) -> str:
        self._prefix_counts[layer.prefix] += 1
        return f"{layer.prefix}{self._prefix_counts[layer.prefix]}"

    def _add_node(self, sublayer: Sublayer, name: str, word: str, *, frozen: bool) -> None:
        layer = sublayer.layer
        position = len(self.nodes)
        inputs = tuple(position - steps for steps in sublayer.back)
        input_shape = self._output_shapes[inputs[0]]
        try:
            output_shape = layer.output_shape(input_shape)
        except ValueError as error:
            raise LenetError(f"{name}: {error}") from None
        parameters = _append_slots(self._parameters, name, layer.parameters(input_shape))
        statistics = _append_slots(self._statistics, name, layer.statistics(input_shape))
        if max(math.prod(output_shape), _end_of(self._parameters)) > MAX_VALUES:
            raise TooLarge(
                f"{name} ({layer}) is too large for memory: it takes the model past {MAX_VALUES:,} "
                "values; use fewer units or smaller images"
            )
        self._output_shapes[position] = output_shape
        self.nodes.append(
            Node(
                name, position, layer, inputs, input_shape, output_shape, parameters, statistics, word, frozen
            )
        )


def _in_order(slots: Iterable[Slot]) -> tuple[Slot, ...]:
    """Sort slots as they lie in the vector. That is the layers' order, unless MPI ranks split a layer."""
    return tuple(sorted(slots, key=lambda slot: slot.start))


def _end_of(slots: Sequence[Slot]) -> int:
    return slots[-1].stop if slots else 0


def _append_slots(table: list[Slot], name: str, tensors: tuple[Tensor, ...]) -> tuple[Slot, ...]:
    """Append a slot for each of a node's tensors to `table`, and return the new slots."""
    first = len(table)
    for tensor in tensors:
        table.append(Slot(name + tensor.role.value, tensor, _end_of(table)))
    return tuple(table[first:])
