"""Fusing a model's layers into steps, and placing their outputs in one arena. It needs no weights.

Every step has the same parts, in this order, and may lack any but the third:

    a sum over a window -> max-pool -> rescaling to bytes, with a shortcut added -> table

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
    Depthwise,
    Dropout,
    ExactGELU,
    GlobalAveragePool,
    Layer,
    MaxPool,
    ReLU,
    Sigmoid,
    Tanh,
)
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.layers.conv import Sliding
from lenet_cli.model.layers.pool import Pool
from lenet_cli.model.model import IMAGES, Model, Node
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

MOST_TAPS = 65_000  # of a sum of bytes' products, which then fits 32 bits
TAPS_AT_ONCE = 4
_PRODUCTS = Conv, Dense
_SUMS = *_PRODUCTS, Depthwise, AveragePool, GlobalAveragePool
_TABLES = GELU, ExactGELU, Sigmoid, Tanh
_KNOWN = *_SUMS, *_TABLES, MaxPool, Add, BatchNorm, Dropout, ReLU
_SETTINGS = "filters", "units", "size", "same", "stride", "rate"


class Window(NamedTuple):
    height: int = 1
    width: int = 1
    stride: int = 1
    padding: int = 0

    @classmethod
    def of(cls, node: Node | None) -> Self:
        """A dense layer's is its whole input."""
        if node is None:
            return cls()
        if isinstance(layer := node.layer, Sliding | Pool):
            return cls(layer.size, layer.size, layer.step, layer.padding)
        return cls(*node.input_shape[1:])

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
    def sum(self) -> Node | None:
        return self.first(*_SUMS)

    @property
    def mixes_channels(self) -> bool:
        return bool(self.first(*_PRODUCTS))

    @property
    def pool(self) -> Node | None:
        return self.first(MaxPool)

    @property
    def table(self) -> Node | None:
        return self.first(*_TABLES)

    @property
    def name(self) -> str:
        return (self.sum or self.nodes[0]).name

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
    def input_shape(self) -> Shape:
        return self.nodes[0].input_shape

    @property
    def output_shape(self) -> Shape:
        return self.nodes[-1].output_shape

    @property
    def taps(self) -> int:
        """Of one sum."""
        return Window.of(self.sum).area * (self.input_shape[0] if self.mixes_channels else 1)

    @property
    def patch_bytes(self) -> int:
        """Of two places' inputs, and so of two filters' weights."""
        return 2 * self.mixes_channels * (self.taps + -self.taps % TAPS_AT_ONCE)

    def takes(self, node: Node) -> bool:
        """Whether `node`, the only reader of this step's output, can become a part of it."""
        layer, is_empty = node.layer, all(isinstance(each.layer, Dropout) for each in self.nodes)
        if isinstance(layer, GlobalAveragePool) and Window.of(node).area == 1 and self.sum:
            return True  # it does nothing
        if isinstance(layer, _SUMS):
            return is_empty
        if isinstance(layer, MaxPool):  # windows that overlap would repeat a convolution's work
            is_plain = layer.step >= layer.size and not layer.padding
            return is_empty or (is_plain and self.mixes_channels and not self.first(MaxPool, Add, *_TABLES))
        if isinstance(layer, BatchNorm | Add):
            return not self.first(ReLU, Add, *_TABLES)
        return not (isinstance(layer, _TABLES) and self.table)


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]  # the last is the class layer, whose scores go to the caller
    image_rows: int | None  # a power of two, if the arena holds only so many at a time
    starts: dict[int, int]  # in the arena, of the image and each other step's output
    patch_starts: tuple[int, ...]  # of each step
    arena_bytes: int

    @classmethod
    def of(cls, model: Model) -> Self:
        if why := refusal(model):
            raise LenetError(why)
        steps = _fused(model)
        rows = _image_rows(steps)
        return cls(steps, rows, *_placed(steps, rows))

    @property
    def waiting_sums(self) -> int:
        """Those of two places wait for the rest of a pool's window."""
        filters = [step.output_shape[0] for step in self.steps if step.mixes_channels and step.pool]
        return 4 * -(-max(filters, default=1) // 2)


def refusal(model: Model) -> str | None:
    """Why it has no integer form."""
    for node in model.nodes:
        if type(node.layer) not in _KNOWN or not node.layer.uses_only(*_SETTINGS):
            return (
                f"{node.name} ({node.layer}) has no integer form; "
                f"train a model without it, such as {flag('preset', 'photos_small')} for photos, "
                "or export to .h or .onnx"
            )
        if node.parameters and (taps := Step((node,)).taps) > MOST_TAPS:
            return (
                f"{node.name} ({node.layer}) has {taps:,} inputs to each output, whose sum could overflow "
                "32 bits; put a pool before it"
            )
    return None


def _fused(model: Model) -> tuple[Step, ...]:
    steps = [Step(model.nodes[:1])]
    for node in model.nodes[1:-1]:
        if model.consumers(steps[-1].output) == [node] and steps[-1].takes(node):
            steps[-1] = Step((*steps[-1].nodes, node))
        else:
            steps.append(Step((node,)))
    return *steps, Step(model.nodes[-1:])


def _image_rows(steps: tuple[Step, ...]) -> int | None:
    """Those under two rows of the first step's output, since the two places of a product may lie in both."""
    first, *others = steps
    kernel, pool = Window.of(first.sum), Window.of(first.pool)
    rows = 1 << ((pool.stride + pool.height - 1) * kernel.stride + kernel.height - 1).bit_length()
    is_read_again = any(IMAGES in (step.input, step.shortcut) for step in others)
    return None if is_read_again or rows >= first.input_shape[1] else rows


@dataclass
class _Buffer:
    size: int
    first: int  # the step that writes it, and
    last: int  # the last that reads it
    start: int = 0


def _placed(steps: tuple[Step, ...], image_rows: int | None) -> tuple[dict[int, int], tuple[int, ...], int]:
    """The largest buffer first, each at the lowest address that is free for as long as it lives."""
    last_read = {source: index for index, step in enumerate(steps) for source in (step.input, step.shortcut)}
    channels, height, width = steps[0].input_shape
    buffers = {IMAGES: _Buffer(channels * (image_rows or height) * width, 0, last_read[IMAGES])}
    patches = [_Buffer(step.patch_bytes, index, index) for index, step in enumerate(steps)]
    distinct = [buffers[IMAGES], *patches]
    for index, step in enumerate(steps[:-1]):
        # What a step reads only at the place that it is about to write, it can write over.
        spent = step.shortcut if step.sum or step.pool else step.input
        if spent is not None and spent != IMAGES and last_read[spent] == index:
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
                buffer.start = max(
                    buffer.start, other.start + other.size + -other.size % 4
                )  # whole words load fastest
        placed.append(buffer)
    starts = {position: buffer.start for position, buffer in buffers.items()}
    return starts, tuple(each.start for each in patches), max(each.start + each.size for each in placed)
