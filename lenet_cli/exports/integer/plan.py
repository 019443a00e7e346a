"""Fusing a model's layers into steps, and placing their outputs in one arena. It needs no weights.

Every step has the same parts, in this order, and may lack any but the third:

    a sum over a window -> max-pool -> rescaling to bytes, with a shortcut added -> table

Batch norms fold into the rescaling. A ReLU is free: bytes whose range starts at 0 hold nothing negative.
The table is a lookup that applies any other activation. A tap is one term of a sum. The arena is the one
block of memory that holds all outputs.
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

MOST_TAPS = 65_000  # a sum of this many products of two bytes still fits 32 bits
TAPS_AT_ONCE = 4  # in the inner loop of products.c
_PRODUCTS = Conv, Dense
_SUMS = *_PRODUCTS, Depthwise, AveragePool, GlobalAveragePool
_TABLES = GELU, ExactGELU, Sigmoid, Tanh
_KNOWN = *_SUMS, *_TABLES, MaxPool, Add, BatchNorm, Dropout, ReLU
_SETTINGS = "filters", "units", "size", "same", "stride", "rate"


class Window(NamedTuple):
    """The part of its input that a layer reads for one output."""

    height: int = 1
    width: int = 1
    stride: int = 1
    padding: int = 0

    @classmethod
    def of(cls, node: Node | None) -> Self:
        """Return a node's window: its whole input for a dense layer, and a single pixel for None."""
        if node is None:
            return cls()
        layer = node.layer
        if isinstance(layer, Sliding | Pool):
            return cls(layer.size, layer.size, layer.step, layer.padding)
        return cls(*node.input_shape[1:])

    @property
    def area(self) -> int:
        return self.height * self.width


@dataclass(frozen=True)
class Step:
    """Consecutive nodes that run as one. `input`, `shortcut` and `output` are positions of nodes."""

    nodes: tuple[Node, ...]

    def first(self, *kinds: type[Layer]) -> Node | None:
        """Return the step's first node whose layer is of one of these kinds, or None."""
        return next((node for node in self.nodes if isinstance(node.layer, kinds)), None)

    @property
    def sum(self) -> Node | None:
        return self.first(*_SUMS)

    @property
    def mixes_channels(self) -> bool:
        """Tell whether each output reads all input channels, as in a convolution or a dense layer."""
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
        """Return the position of the node whose output this step adds to its own, or None."""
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
        """Count the terms of one output's sum."""
        channels = self.input_shape[0] if self.mixes_channels else 1
        return Window.of(self.sum).area * channels

    @property
    def patch_bytes(self) -> int:
        """Count the bytes that products.c needs for the inputs of two pixels, or for two filters' weights."""
        if not self.mixes_channels:
            return 0
        return 2 * _rounded_up(self.taps, TAPS_AT_ONCE)

    def takes(self, node: Node) -> bool:
        """Tell whether `node`, the only reader of this step's output, can become a part of it."""
        layer = node.layer
        is_empty = all(isinstance(each.layer, Dropout) for each in self.nodes)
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
class IntegerPlan:
    """The steps of an integer program, and where their buffers lie in the arena."""

    steps: tuple[Step, ...]  # the last is the class layer, whose scores go to the caller
    image_rows: int | None  # how many of the image's rows the arena holds at a time; None for all
    starts: dict[int, int]  # the offset in the arena of the image and of each step's output, by position
    patch_starts: tuple[int, ...]  # the offset of each step's patches
    arena_bytes: int

    @classmethod
    def of(cls, model: Model) -> Self:
        """Plan a model, or raise a LenetError if it has no integer form."""
        if why := refusal(model):
            raise LenetError(why)
        steps = _fused(model)
        rows = _image_rows(steps)
        return cls(steps, rows, *_placed(steps, rows))

    @property
    def waiting_sums(self) -> int:
        """Count the sums that wait for the rest of a pool's window: two pixels' for each pair of filters."""
        filters = [step.output_shape[0] for step in self.steps if step.mixes_channels and step.pool]
        return 2 * _rounded_up(max(filters, default=1), 2)


def refusal(model: Model) -> str | None:
    """Return the reason why a model has no integer form, or None if it has one."""
    for node in model.nodes:
        if type(node.layer) not in _KNOWN or not node.layer.uses_only(*_SETTINGS):
            return (
                f"{node.name} ({node.layer}) has no integer form; "
                f"train a model without it, such as {flag('preset', 'photos_small')} for photos, "
                "or export to .h or .onnx"
            )
        taps = Step((node,)).taps
        if node.parameters and taps > MOST_TAPS:
            return (
                f"{node.name} ({node.layer}) has {taps:,} inputs to each output, whose sum could overflow "
                "32 bits; put a pool before it"
            )
    return None


def _fused(model: Model) -> tuple[Step, ...]:
    """Group the nodes into as few steps as possible. The class layer is always a step of its own."""
    steps = [Step(model.nodes[:1])]
    for node in model.nodes[1:-1]:
        if model.consumers(steps[-1].output) == [node] and steps[-1].takes(node):
            steps[-1] = Step((*steps[-1].nodes, node))
        else:
            steps.append(Step((node,)))
    return *steps, Step(model.nodes[-1:])


def _image_rows(steps: tuple[Step, ...]) -> int | None:
    """Return how many of the image's rows must be held at a time, as a power of two, or None for all.

    That is the rows under two rows of the first step's output, since a pair of pixels may lie in both.
    """
    first, *others = steps
    kernel, pool = Window.of(first.sum), Window.of(first.pool)
    last_row = (pool.stride + pool.height - 1) * kernel.stride + kernel.height - 1
    rows = 1 << last_row.bit_length()
    is_read_again = any(IMAGES in (step.input, step.shortcut) for step in others)
    return None if is_read_again or rows >= first.input_shape[1] else rows


@dataclass
class _Buffer:
    size: int
    first: int  # the index of the step that writes it
    last: int  # the index of the last step that reads it
    start: int = 0


def _placed(steps: tuple[Step, ...], image_rows: int | None) -> tuple[dict[int, int], tuple[int, ...], int]:
    """Lay out the arena. Return the starts of the outputs, the starts of the patches, and its size."""
    last_read = {source: index for index, step in enumerate(steps) for source in (step.input, step.shortcut)}
    channels, height, width = steps[0].input_shape
    buffers = {IMAGES: _Buffer(channels * (image_rows or height) * width, 0, last_read[IMAGES])}
    patches = [_Buffer(step.patch_bytes, index, index) for index, step in enumerate(steps)]
    distinct = [buffers[IMAGES], *patches]
    for index, step in enumerate(steps[:-1]):
        # A step can overwrite a buffer that it reads only at the pixel which it is about to write.
        reusable = step.shortcut if step.sum or step.pool else step.input
        if reusable is not None and reusable != IMAGES and last_read[reusable] == index:
            buffers[step.output] = buffers[reusable]
        else:
            buffers[step.output] = _Buffer(math.prod(step.output_shape), index, index)
            distinct.append(buffers[step.output])
        buffers[step.output].last = last_read[step.output]
    _assign_starts(distinct)
    starts = {position: buffer.start for position, buffer in buffers.items()}
    patch_starts = tuple(patch.start for patch in patches)
    arena_bytes = max(buffer.start + buffer.size for buffer in distinct)
    return starts, patch_starts, arena_bytes


def _assign_starts(buffers: list[_Buffer]) -> None:
    """Give each buffer, largest first, the lowest offset that is free for as long as it is in use."""
    placed: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda each: -each.size):
        for other in sorted(placed, key=lambda each: each.start):
            overlap_in_time = other.first <= buffer.last and buffer.first <= other.last
            if overlap_in_time and other.start < buffer.start + buffer.size:
                end = other.start + _rounded_up(other.size, 4)  # aligned words load fastest
                buffer.start = max(buffer.start, end)
        placed.append(buffer)


def _rounded_up(number: int, multiple: int) -> int:
    return number + -number % multiple
