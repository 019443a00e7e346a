"""The connected marks on a page, and their shapes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.images.handwriting.morphology import Indices, Ink, Mask, Pixels, runs_of

_OUTLINE = 200  # cells, between which distances are measured


@dataclass(frozen=True, eq=False)
class Mark:
    """Some cells with ink. A cell is a pixel, or a square of pixels."""

    cells: Indices  # (count, 2): rows and columns
    mass: float  # the sum of their ink

    @classmethod
    def of_all(cls, marks: list[Self]) -> Self:
        """Join some marks into one."""
        return cls(np.concatenate([mark.cells for mark in marks]), sum(mark.mass for mark in marks))

    @cached_property
    def box(self) -> Indices:
        """The first row and column, and those after the last."""
        return np.array([self.cells.min(0), self.cells.max(0) + 1])

    @cached_property
    def top(self) -> int:
        return int(self.box[0, 0])

    @cached_property
    def left(self) -> int:
        return int(self.box[0, 1])

    @cached_property
    def bottom(self) -> int:
        return int(self.box[1, 0])

    @cached_property
    def right(self) -> int:
        return int(self.box[1, 1])

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def size(self) -> int:
        return max(self.height, self.width)

    @cached_property
    def y(self) -> float:
        """The mean row of its cells."""
        return float(self.cells[:, 0].mean())

    @cached_property
    def x(self) -> float:
        """The mean column of its cells."""
        return float(self.cells[:, 1].mean())

    @cached_property
    def thickness(self) -> float:
        """The height that it would have if it lay level. That of a sloping line is small."""
        if self.width < 1.5 * self.height:
            return self.height
        rows, columns = (self.cells - (self.y, self.x)).T
        slope = rows @ columns / (columns @ columns)
        return min(self.height, float(np.ptp(rows - slope * columns)) + 1)

    @property
    def crossings(self) -> float:
        """The strokes in one of its rows, on average."""
        in_reading_order = np.sort(self.cells @ (self.right + 1, 1))
        return (np.count_nonzero(np.diff(in_reading_order) > 1) + 1) / self.height

    def gaps(self, other: Self) -> tuple[int, int]:
        """Return the gaps between the two boxes, down and across. An overlap is a negative gap."""
        down = max(self.top - other.bottom, other.top - self.bottom)
        across = max(self.left - other.right, other.left - self.right)
        return down, across

    def distance(self, other: Self) -> float:
        """Return the width of the paper between the two marks, where they are nearest."""
        return float(np.abs(self._outline[:, None] - other._outline).min()) - 1

    def centrality(self, shape: tuple[int, ...]) -> float:
        """Return 1 in the middle of a picture of this shape, and nearly 0 along its sides."""
        return float(np.sin(np.pi * (self.cells + 0.5) / shape).prod(1).mean() ** 2)

    def cut_from(self, ink: Ink) -> Ink:
        """Return its box of the picture, with no other mark's ink."""
        own = np.zeros((self.height, self.width), ink.dtype)
        own[*(self.cells - self.box[0]).T] = ink[*self.cells.T]
        return own

    @cached_property
    def _outline(self) -> NDArray[np.complex128]:
        """Some of the ends of its horizontal runs, as complex numbers."""
        points: NDArray[np.complex128] = self.cells @ np.array([1j, 1])
        breaks = np.flatnonzero(np.diff(points) != 1)
        ends = points[np.r_[0, breaks, breaks + 1, -1]]
        return np.asarray(ends[:: math.ceil(len(ends) / _OUTLINE)])


def find_marks(ink: Ink | Pixels, where: Mask) -> list[Mark]:
    """Return the connected parts of `where` as marks."""
    return [Mark(cells, float(ink[*cells.T].sum())) for cells in connected_parts(where)]


def leading_mark(marks: list[Mark], shape: tuple[int, ...]) -> Mark | None:
    """Return the mark that is likeliest to be a digit: heavy, near the middle, and not flat."""

    def likelihood(mark: Mark) -> float:
        uprightness = min(1, 1.5 * mark.height / mark.width)
        return mark.mass * mark.centrality(shape) * uprightness**2

    return max(marks, key=likelihood, default=None)


def connected_parts(mask: Mask) -> list[Indices]:
    """Return the cells of each connected part. Each run of a row is linked to those that it touches above."""
    rows, starts, stops = runs_of(mask)
    if not len(rows):
        return []
    pitch = mask.shape[1] + 1
    flat_starts, flat_stops = rows * pitch + starts, rows * pitch + stops
    first_above = np.searchsorted(flat_stops, flat_starts - pitch).tolist()
    after_above = np.searchsorted(flat_starts, flat_stops - pitch, "right").tolist()
    parents = list(range(len(rows)))

    def root(run: int) -> int:
        while parents[run] != run:
            parents[run] = parents[parents[run]]
            run = parents[run]
        return run

    for run in range(len(rows)):
        for other in range(first_above[run], after_above[run]):
            parents[root(other)] = run
    part_of_cell = np.repeat([root(run) for run in range(len(rows))], stops - starts)
    order = np.argsort(part_of_cell, kind="stable")
    return np.split(np.argwhere(mask)[order], np.flatnonzero(np.diff(part_of_cell[order])) + 1)
