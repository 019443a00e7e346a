"""Long sums, which are cut into parts so that they fill the card. The parts are added in a fixed order."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from lenet_cli.backends.cuda import sources
from lenet_cli.backends.cuda.branches import Call
from lenet_cli.backends.cuda.device import Device
from lenet_cli.system.arrays import Array

_BLOCKS = 512  # about as many as a large card runs at once
_LEAST_SPAN = 4  # values for each thread
_UNCUT_SPAN = 20  # up to so many for each thread, a second kernel costs more than parts save
_MANY_PARTS = 16


class Output(NamedTuple):
    """A (height, width) result, stored as (width / area, height, area). kernels/output.cuh explains it."""

    values: Array
    height: int
    width: int
    area: int
    bias: Array = None
    bias_by_row: bool = True
    relu: bool = False
    winners: Array = None  # of 2x2 pooling

    @classmethod
    def matrix(cls, array: Array) -> "Output":
        """Return the output that has a row for each index of the array's first axis."""
        width = math.prod(array.shape[1:])
        return cls(array, len(array), width, area=width)

    @classmethod
    def activation(cls, array: Array) -> "Output":
        """Return the output that has a row for each channel of a (batch, channels, height, width) array."""
        batch, channels, area = sizes(array)
        return cls(array, channels, batch * area, area)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return *self[1:], self.values


class Parts(NamedTuple):
    """How the channels of an activation are cut. It depends on the shape alone, so every card adds alike."""

    batch: int
    channels: int
    area: int
    span: int  # the values in a part

    @classmethod
    def of(cls, activation: Array) -> "Parts":
        batch, channels, area = sizes(activation)
        each = math.ceil(batch * area / sources.THREADS)  # for a thread, if the channel is not cut
        if each > _UNCUT_SPAN:
            wanted = min(sources.THREADS, math.ceil(_BLOCKS / channels))
            each = max(_LEAST_SPAN, math.ceil(each / wanted))
        return cls(batch, channels, area, each * sources.THREADS)

    @property
    def per_channel(self) -> int:
        return math.ceil(self.batch * self.area / self.span)

    @property
    def threads(self) -> int:
        """Return the threads of a kernel that has a block for each part."""
        return self.channels * self.per_channel * sources.THREADS


def sizes(activation: Array) -> tuple[int, int, int]:
    batch, channels, height, width = activation.shape
    return batch, channels, height * width


def in_groups(count: int) -> int:
    """Return the threads of a kernel that has a group of them for each of `count` things."""
    return count * math.isqrt(sources.THREADS)


def add_parts(device: Device, partial: Array, parts: int, output: Output) -> Call:
    count, is_grouped = output.height * output.width, parts > _MANY_PARTS
    threads = in_groups(count) if is_grouped else count
    return device.kernel("add_parts", threads, partial, parts, is_grouped, *output.arguments)


def gradient_beside(device: Device, parts: Parts, gradient: Array, bind: Callable[[Array], Call]) -> Call:
    """Sum a parameter's gradient on a branch. `bind` takes the array that gets each part's share of it."""
    if parts.per_channel == 1:
        return device.branches.take().fork([bind(gradient)])
    partial = device.zeros((parts.per_channel, gradient.size))
    adding = add_parts(device, partial, parts.per_channel, Output.matrix(gradient))
    return device.branches.take().fork([bind(partial), adding])


def bias_gradient(device: Device, dy: Array, d_bias: Array) -> Call:
    parts = Parts.of(dy)
    return gradient_beside(
        device,
        parts,
        d_bias,
        lambda partial: device.kernel("sum_channels", parts.threads, dy, *parts, partial),
    )
