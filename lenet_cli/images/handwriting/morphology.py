"""The types of a picture's arrays, and plain operations on them: dilation, closing, runs and pooling."""

from typing import Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]
Ink: TypeAlias = NDArray[np.float32]  # how far each pixel stands out from the paper
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
PadMode: TypeAlias = Literal["edge", "maximum"]

Value = TypeVar("Value", np.uint8, np.bool_)


def dilate(values: NDArray[Value], reach: int) -> NDArray[Value]:
    """Return the maximum within `reach` of each pixel, in time that grows only with its logarithm."""
    values = np.pad(values, reach)
    for _ in range(2):  # down the columns, and then down those of the transpose
        covered = 1
        while covered < 2 * reach + 1:
            step = min(covered, 2 * reach + 1 - covered)
            values = np.maximum(values[step:], values[:-step])
            covered += step
        values = np.ascontiguousarray(values.T)
    return values


def erode(values: NDArray[Value], reach: int) -> NDArray[Value]:
    """Return the minimum within `reach` of each pixel."""
    return ~dilate(~values, reach)


def close(values: NDArray[Value], reach: int, beyond_picture: PadMode = "edge") -> NDArray[Value]:
    """Fill in everything dark and narrow from around it."""
    padded = np.pad(values, reach, beyond_picture)
    closed = erode(dilate(padded, reach), reach)
    return closed[reach:-reach, reach:-reach]


def mended(ink: Pixels, kept: Pixels, reach: int) -> Pixels:
    """Put the erased ink back that lies in narrow gaps of the kept ink, so that cut strokes are whole."""
    return np.asarray(np.minimum(ink, close(kept, reach)))


def runs_of(mask: Mask) -> tuple[Indices, Indices, Indices]:
    """Return the row, the first column and the column after the last of each horizontal run."""
    changes = np.diff(np.pad(mask, ((0, 0), (1, 1))).astype(np.int8))
    rows, starts = np.divmod(np.flatnonzero(changes > 0), changes.shape[1])
    stops = np.flatnonzero(changes < 0) % changes.shape[1]
    return rows, starts, stops


def pool(ink: Ink, cell: int) -> Ink:
    """Return the sum over each square of `cell` pixels a side."""
    rows, columns = (np.arange(0, side, cell) for side in ink.shape)
    return np.asarray(np.add.reduceat(np.add.reduceat(ink, columns, 1), rows, 0))


def unpool(cells: Mask, cell: int, shape: tuple[int, ...]) -> Mask:
    """Give each square's value to all its pixels, in a picture of this shape."""
    return cells.repeat(cell, 0).repeat(cell, 1)[: shape[0], : shape[1]]
