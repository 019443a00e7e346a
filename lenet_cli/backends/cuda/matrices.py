"""Arrays on the card, seen as matrices without being copied: weights, activations and their patches."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.system.arrays import Array

LARGEST_KERNEL = 127  # so that two overhangs can be added within a byte


class Axis(NamedTuple):
    """The rows or the columns of a matrix. Each has an offset into the array, and an overhang.

    An overhang has a byte for each edge of an image: top, bottom, left and right. If a kernel's tap lies past
    an edge, in the padding, then its byte and the output's add up to more than `LARGEST_KERNEL`.
    """

    offsets: NDArray[np.int32]
    overhangs: NDArray[np.int32]

    @property
    def size(self) -> int:
        return len(self.offsets)


class Matrix(NamedTuple):
    """An element lies at the sum of its row's and its column's offset. In the padding, it is 0."""

    array: Array
    rows: Axis
    columns: Axis

    @property
    def T(self) -> "Matrix":
        return Matrix(self.array, self.columns, self.rows)


def plain(array: Array) -> Matrix:
    """View an array with a row for each index of its first axis."""
    width = math.prod(array.shape[1:])
    return Matrix(array, _steps(len(array), width), _steps(width, 1))


def by_channel(array: Array) -> Matrix:
    """View a (batch, channels, height, width) array with a row for each channel."""
    batch, channels, height, width = array.shape
    area = height * width
    places = _nested(_steps(batch, channels * area), _steps(area, 1))
    return Matrix(array, _steps(channels, area), places)


def flipped(weights: Array) -> Matrix:
    """View a convolution's weights with a row for each input channel, and each kernel reversed."""
    filters, channels, size, _ = weights.shape
    area = size * size
    last_tap_first = Axis(np.arange(area, dtype=np.int32)[::-1], np.zeros(area, np.int32))
    taps = _nested(_steps(filters, channels * area), last_tap_first)
    return Matrix(weights, _steps(channels, area), taps)


def patches(x: Array, size: int, stride: int, padding: int, *, in_windows: bool = False) -> Matrix:
    """View images as im2col would copy them: a row for each channel and tap, and a column for each output.

    With `in_windows`, the four outputs of each 2x2 pooling window follow each other.
    An odd edge is then left out.
    """
    batch, channels, height, width = x.shape
    tap_rows, output_rows = _sliding(height, size, stride, padding, step=width, byte=0)
    tap_columns, output_columns = _sliding(width, size, stride, padding, step=1, byte=2)
    taps = _nested(_steps(channels, height * width), tap_rows, tap_columns)
    outputs = _nested(output_rows, output_columns)
    if in_windows:
        order = _window_order(output_rows.size, output_columns.size)
        outputs = Axis(outputs.offsets[order], outputs.overhangs[order])
    return Matrix(x, taps, _nested(_steps(batch, channels * height * width), outputs))


def _sliding(side: int, size: int, stride: int, padding: int, step: int, byte: int) -> tuple[Axis, Axis]:
    """Return the taps and the outputs along one side of an image. Its two edges have `byte` and the next."""

    def packed(before: NDArray[np.int32], after: NDArray[np.int32]) -> NDArray[np.int32]:
        return (before + 256 * after) << 8 * byte

    taps = np.arange(size, dtype=np.int32)
    of_taps = packed(LARGEST_KERNEL - taps, LARGEST_KERNEL - taps[::-1])
    starts = np.arange(-padding, side + padding - size + 1, dtype=np.int32)[::stride]
    of_outputs = packed(np.maximum(-starts, 0), np.maximum(starts + size - side, 0))
    return Axis(taps * step, of_taps), Axis(starts * step, of_outputs)


def _window_order(rows: int, columns: int) -> NDArray[np.int32]:
    places = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    pooled = places[: rows // 2 * 2, : columns // 2 * 2]
    windows = pooled.reshape(rows // 2, 2, columns // 2, 2).transpose(0, 2, 1, 3)
    return windows.ravel()


def _steps(count: int, step: int) -> Axis:
    return Axis(np.arange(count, dtype=np.int32) * step, np.zeros(count, np.int32))


def _nested(first: Axis, *later: Axis) -> Axis:
    """Combine axes as nested loops would, with the last one innermost."""
    offsets, overhangs = first
    for axis in later:
        offsets = np.add.outer(offsets, axis.offsets).ravel()
        overhangs = np.add.outer(overhangs, axis.overhangs).ravel()
    return Axis(offsets, overhangs)
