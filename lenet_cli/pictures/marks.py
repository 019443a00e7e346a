"""Which of the marks on a page make up the digit, and which are specks, page edges or other digits."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from lenet_cli.system.arrays import Array

_GRID = 160  # marks are traced on at most this many cells a side, which also bridges small gaps
_SPECK = 0.025  # of the picture's side


@dataclass(frozen=True)
class _Mark:
    cells: Array  # (count, 2): rows and columns
    mass: float

    @property
    def extent(self) -> Array:
        return np.ptp(self.cells, axis=0) + 1

    @property
    def size(self) -> int:
        return int(self.extent.max())

    def gaps(self, other: Self) -> Array:
        """Between the two bounding boxes, down and across; negative where they overlap."""
        return np.maximum(self.cells.min(0) - other.cells.max(0), other.cells.min(0) - self.cells.max(0)) - 1

    def joined(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.cells, other.cells]), self.mass + other.mass)


def isolate_digit(ink: Array, at_edge: Array) -> tuple[Array | None, bool]:
    """The ink of the main digit, cropped (None if there is none), and whether there seem to be others."""
    cell = math.ceil(max(ink.shape) / _GRID)
    mass, edge_mass = pool(ink, cell), pool(ink * at_edge, cell)
    marks = [_Mark(cells, mass[*cells.T].sum()) for cells in trace(mass > 0)]
    marks = [mark for mark in marks if edge_mass[*mark.cells.T].sum() < 0.8 * mark.mass]
    candidates = [mark for mark in marks if mark.size > max(2, _SPECK * max(mass.shape))]
    if not candidates:
        return None, False
    digit = max(candidates, key=lambda mark: mark.mass * _centrality(mark, mass.shape))
    others = [mark for mark in marks if mark is not digit and mark.mass > 0.03 * digit.mass]
    while (place := next((i for i, mark in enumerate(others) if _belongs(mark, digit)), None)) is not None:
        digit = digit.joined(others.pop(place))
    height, width = digit.extent
    several = width > 1.6 * height or any(_is_rival(mark, digit) for mark in others)
    chosen = np.zeros(mass.shape, bool)
    chosen[*digit.cells.T] = True
    own = ink * chosen.repeat(cell, 0).repeat(cell, 1)[: ink.shape[0], : ink.shape[1]]
    rows, columns = np.nonzero(own)
    return own[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1], bool(several)


def pool(values: Array, cell: int) -> Array:
    """The sum over each square of `cell` pixels a side."""
    rows, columns = (np.arange(0, side, cell) for side in values.shape)
    return np.add.reduceat(np.add.reduceat(values, columns, 1), rows, 0)


def trace(mask: Array) -> list[Array]:
    """The cells of each connected part."""
    left = set(map(tuple, np.argwhere(mask).tolist()))
    parts = []
    while left:
        part = [left.pop()]
        for row, column in part:
            touching = left & {(row + down, column + across) for down in (-1, 0, 1) for across in (-1, 0, 1)}
            left -= touching
            part += touching
        parts.append(np.array(part))
    return parts


def _centrality(mark: _Mark, shape: tuple[int, ...]) -> float:
    """1 in the middle of the picture, and nearly 0 for what runs along its sides."""
    return float(np.sin(np.pi * (mark.cells + 0.5) / shape).prod(1).mean() ** 2)


def _is_rival(mark: _Mark, digit: _Mark) -> bool:
    return bool(0.6 < mark.extent[0] / digit.extent[0] < 1.7 and mark.mass > 0.25 * digit.mass)


def _belongs(mark: _Mark, digit: _Mark) -> bool:
    down, across = mark.gaps(digit) / digit.size
    height, width = digit.joined(mark).extent
    if mark.size > 2 * digit.size or (across > 0 and width > 1.3 * height):
        return False
    if _is_rival(mark, digit):  # half of a broken digit lies closer than a neighbour would
        return bool(down < 0.25 and across < 0.05 and width < 1.2 * height)
    speck = mark.size < 0.2 * digit.size
    return bool(max(down, across) < (0.06 if speck else 0.3))
