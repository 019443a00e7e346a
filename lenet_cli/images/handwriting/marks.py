"""The connected marks on a page, and their shapes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lenet_cli.system.arrays import Array

_OUTLINE = 200  # cells, between which distances are measured


@dataclass(frozen=True, eq=False)
class Mark:
    cells: Array  # (count, 2): rows and columns
    mass: float

    @cached_property
    def box(self) -> Array:
        """The first row and column, and those after the last."""
        return np.array([self.cells.min(0), self.cells.max(0) + 1])

    @cached_property
    def centre(self) -> Array:
        return self.cells.mean(0)

    @property
    def height(self) -> int:
        return int(self.box[1, 0] - self.box[0, 0])

    @property
    def width(self) -> int:
        return int(self.box[1, 1] - self.box[0, 1])

    @property
    def size(self) -> int:
        return max(self.height, self.width)

    @property
    def crossings(self) -> float:
        """The strokes in one of its rows, on average."""
        places = np.sort(self.cells @ (self.box[1, 1] + 1, 1))
        return (np.count_nonzero(np.diff(places) > 1) + 1) / self.height

    def gaps(self, other: Self) -> Array:
        """Between the two boxes, down and across; negative where they overlap."""
        return np.maximum(self.box[0] - other.box[1], other.box[0] - self.box[1])

    def distance(self, other: Self) -> float:
        return float(np.abs(self._outline[:, None] - other._outline).min()) - 1

    def joined(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.cells, other.cells]), self.mass + other.mass)

    def cut_from(self, values: Array) -> Array:
        own = np.zeros((self.height, self.width), values.dtype)
        own[*(self.cells - self.box[0]).T] = values[*self.cells.T]
        return own

    @cached_property
    def _outline(self) -> Array:
        points = self.cells @ (1j, 1)
        breaks = np.flatnonzero(np.diff(points) != 1)
        ends = points[np.r_[0, breaks, breaks + 1, -1]]
        return ends[:: -(-len(ends) // _OUTLINE)]


def pool(values: Array, cell: int) -> Array:
    """The sum over each square of `cell` pixels a side."""
    rows, columns = (np.arange(0, side, cell) for side in values.shape)
    return np.add.reduceat(np.add.reduceat(values, columns, 1), rows, 0)


def unpool(cells: Array, cell: int, shape: tuple[int, ...]) -> Array:
    """Each square's value at all its pixels, in a picture of this shape."""
    return cells.repeat(cell, 0).repeat(cell, 1)[: shape[0], : shape[1]]


def trace(mask: Array) -> list[Array]:
    """The cells of each connected part. Each run of a row is linked to those that it touches above."""
    edges = np.diff(np.pad(mask, ((0, 0), (1, 1))).astype(np.int8))
    starts, stops, pitch = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0), edges.shape[1]
    above = np.searchsorted(stops, starts - pitch), np.searchsorted(starts, stops - pitch, "right")
    links = list(range(len(starts)))

    def root(run: int) -> int:
        while links[run] != run:
            links[run] = run = links[links[run]]
        return run

    for run, touched in enumerate(map(range, *above)):
        for other in touched:
            links[root(other)] = run
    parts = np.repeat([*map(root, links)], stops - starts)
    order = np.argsort(parts, kind="stable")
    return np.split(np.argwhere(mask)[order], np.flatnonzero(np.diff(parts[order])) + 1) if links else []
