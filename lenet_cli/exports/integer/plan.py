"""Fusing a model's layers into steps, and placing their outputs in one arena. It needs no weights.

Every step has the same parts, in this order, and may lack any but the second:

    convolution or dense layer -> rescaling to bytes, with a shortcut added -> table -> pool

Batch norms fold into the rescaling. A ReLU is free: bytes whose range starts at 0 hold nothing negative.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from lenet_cli.model.layers import (
    GELU,
    Add,
    AveragePool,
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    GlobalAveragePool,
    Layer,
    MaxPool,
    ReLU,
    Sigmoid,
    Tanh,
)
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.layers.pool import Pool
from lenet_cli.model.model import IMAGES, Model, Node
from lenet_cli.system.errors import LenetError

RESCALE_BYTES, TABLE_BYTES = 8, 256
_WEIGHTED = Conv, Dense
_TABLES = GELU, Sigmoid, Tanh
_AVERAGES = AveragePool, GlobalAveragePool
_POOLS = MaxPool, *_AVERAGES
_KNOWN = *_WEIGHTED, *_TABLES, *_POOLS, Add, BatchNorm, Dropout, ReLU
_SETTINGS = "filters", "units", "size", "same", "stride", "rate"


class Window(NamedTuple):
    height: int = 1
    width: int = 1
    stride: int = 1
    padding: int = 0

    @classmethod
    def of(cls, node: Node | None) -> Self:
        """A dense layer sees its input as one long row."""
        if node is None:
            return cls()
        if isinstance(layer := node.layer, Conv):
            return cls(layer.size, layer.size, layer.stride, layer.padding)
        if isinstance(layer, Pool):
            return cls(layer.size, layer.size, layer.step, layer.padding)
        return cls(1, math.prod(node.input_shape)) if isinstance(layer, Dense) else cls(*node.input_shape[1:])

    @property
    def area(self) -> int:
        return self.height * self.width


@dataclass(frozen=True)
class Step:
    """Its input, shortcut and output go by the positions of the nodes that make them."""

    nodes: tuple[Node, ...]

    def first(self, *kinds: type[Layer]) -> Node | None:
        return next((node for node in self.nodes if isinstance(node.layer, kinds)), None)

    @property
    def weighted(self) -> Node | None:
        return self.first(*_WEIGHTED)

    @property
    def table(self) -> Node | None:
        return self.first(*_TABLES)

    @property
    def pool(self) -> Node | None:
        return self.first(*_POOLS)

    @property
    def average(self) -> Node | None:
        return self.first(*_AVERAGES)

    @property
    def name(self) -> str:
        return (self.weighted or self.nodes[0]).name

    @property
    def input(self) -> int:
        return self.nodes[0].inputs[0]

    @property
    def shortcut(self) -> int | None:
        add = self.first(Add)
        if add is None:
            return None
        return add.inputs[1] if add is self.nodes[0] else min(add.inputs)

    @property
    def output(self) -> int:
        return self.nodes[-1].position

    @property
    def unpooled_shape(self) -> Shape:
        return self.pool.input_shape if self.pool else self.output_shape

    @property
    def output_shape(self) -> Shape:
        return self.nodes[-1].output_shape

    @property
    def fan_in(self) -> int:
        return self.weighted.parameters[0].tensor.fan_in if self.weighted else 0

    def takes(self, node: Node) -> bool:
        """Whether `node`, the only reader of this step's output, can become a part of it."""
        layer = node.layer
        if isinstance(layer, _WEIGHTED):
            return all(isinstance(each.layer, Dropout) for each in self.nodes)
        if isinstance(layer, BatchNorm):
            return not self.first(ReLU, Add, *_TABLES, *_AVERAGES)
        if isinstance(layer, Add):
            return not self.first(ReLU, Add, *_TABLES, *_POOLS)
        if isinstance(layer, _TABLES):
            return not self.first(*_TABLES, *_POOLS)
        if isinstance(layer, _POOLS):  # windows that overlap would repeat a convolution's work
            overlaps = isinstance(layer, Pool) and layer.step < layer.size
            return not self.pool and not (overlaps and self.weighted)
        return True


class Sizes(NamedTuple):
    weight_bytes: int  # in flash, with the rescaling and the tables
    ram_bytes: int  # the arena
    multiply_adds: int

    def __str__(self) -> str:
        return (
            f"{self.weight_bytes:,} bytes of flash for the weights, {self.ram_bytes:,} bytes of RAM, "
            f"{self.multiply_adds:,} multiply-adds"
        )


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]  # the last is the class layer, whose scores go to the caller
    starts: dict[int, int]  # in the arena, of each other step's output
    arena_bytes: int

    @classmethod
    def of(cls, model: Model) -> Self:
        steps = _fused(model)
        return cls(steps, *_placed(steps))

    @property
    def sizes(self) -> Sizes:
        weights = products = 0
        for step in self.steps:
            weights += step.output_shape[0] * (step.fan_in + RESCALE_BYTES) + TABLE_BYTES * bool(step.table)
            pooled = math.prod(step.output_shape) * Window.of(step.pool).area
            products += step.fan_in * min(pooled, math.prod(step.unpooled_shape))
        return Sizes(weights, self.arena_bytes, products)


def unknown_layer(model: Model) -> Node | None:
    """The first that has no integer form."""
    unknown = (n for n in model.nodes if type(n.layer) not in _KNOWN or not n.layer.uses_only(*_SETTINGS))
    return next(unknown, None)


def _fused(model: Model) -> tuple[Step, ...]:
    if node := unknown_layer(model):
        raise LenetError(
            f"{node.name} ({node.layer}) has no integer form in C; "
            "train a model without it, or export to .h or .onnx"
        )
    steps = [Step(model.nodes[:1])]
    for node in model.nodes[1:-1]:
        if model.consumers(steps[-1].output) == [node] and steps[-1].takes(node):
            steps[-1] = Step((*steps[-1].nodes, node))
        else:
            steps.append(Step((node,)))
    return *steps, Step(model.nodes[-1:])


@dataclass
class _Buffer:
    size: int
    first: int  # the step that writes it, and
    last: int  # the last that reads it
    start: int = 0


def _placed(steps: tuple[Step, ...]) -> tuple[dict[int, int], int]:
    """The largest buffer first, each at the lowest address that is free for as long as it lives."""
    last_read = {source: index for index, step in enumerate(steps) for source in (step.input, step.shortcut)}
    buffers: dict[int, _Buffer] = {}
    distinct = []
    for index, step in enumerate(steps[:-1]):
        # What a step reads only at the place that it is about to write, it can write over.
        spent = step.shortcut if step.weighted else step.input
        if spent is not None and spent != IMAGES and last_read[spent] == index and not step.pool:
            buffers[step.output] = buffers[spent]
        else:
            buffers[step.output] = _Buffer(math.prod(step.output_shape), index, index)
            distinct.append(buffers[step.output])
        buffers[step.output].last = last_read[step.output]
    placed: list[_Buffer] = []
    for buffer in sorted(distinct, key=lambda each: -each.size):
        for other in sorted(placed, key=lambda each: each.start):
            lives_too = other.first <= buffer.last and buffer.first <= other.last
            if lives_too and other.start < buffer.start + buffer.size:
                buffer.start = max(buffer.start, other.start + other.size)
        placed.append(buffer)
    starts = {position: buffer.start for position, buffer in buffers.items()}
    return starts, max(buffer.start + buffer.size for buffer in placed)
