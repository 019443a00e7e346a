"""Which marks on a page make up each digit, in which order those are read, and whether they are a number."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from lenet_cli.images.handwriting.marks import Mark, pool, trace, unpool
from lenet_cli.images.handwriting.readiness import SHORTEST_LINE
from lenet_cli.system.arrays import Array

MOST_DIGITS = 64
NO_NUMBER = f"this is no number, or has over {MOST_DIGITS} digits; only its main mark is read, so crop it"
TOUCHING = (
    "digits seem to touch, and are read as one; write them apart, or crop the picture if they are small"
)
STRAY = "a point, a sign or another mark by the digits is not read"

_MOST_PIECES = 300
_GRID = 160  # cells a side, on which the writing is first looked for. That bridges small gaps.
_SPECK = 0.025  # of the picture's side
_LEAST_DOT = 0.015  # of a digit's mass
_CROSSINGS_OF_TWO, _CROSSINGS_OF_MANY = 1.9, 4  # strokes in a row of pixels, on average


class Writing(NamedTuple):
    main: Mark  # the heaviest digit near the middle
    rows: list[list[Mark]]
    doubt: str | None


def find_writing(ink: Array, at_edge: Array, are_digits: bool) -> Writing | None:
    """`at_edge` is where ink may be only the edge of the page. Letters may have more strokes than digits."""
    cell = math.ceil(max(ink.shape) / _GRID)
    grid, heights = _written_cells(pool(ink, cell), pool(ink * at_edge, cell))
    if not heights:
        return None
    written = unpool(grid, cell, ink.shape) & (ink > 0)
    pieces = heapq.nlargest(_MOST_PIECES, _marks(ink, written), key=lambda mark: mark.mass)
    # A few marks may all be parts of one digit, and then say nothing of its height.
    marks = _gathered(pieces, 1.5 * cell * float(np.median(heights)) if len(heights) > 3 else math.inf, cell)
    main = max(marks, key=lambda mark: mark.mass * _centrality(mark, ink.shape))
    peers = [mark for mark in marks if mark.mass > main.mass / 4 and mark.height < 2 * main.height]
    height, mass = np.median([(mark.height, mark.mass) for mark in peers], axis=0)
    digits = [m for m in marks if m is main or (0.5 < m.height / height < 2 and m.mass > mass / 10)]
    others, rows = [mark for mark in marks if mark not in digits], _in_rows(digits)
    pairs = [pair for row in rows for pair in itertools.pairwise(row)]
    if (
        len(digits) > MOST_DIGITS
        or main.crossings > _CROSSINGS_OF_MANY
        or any(left.gaps(right)[1] > 2.5 * height for left, right in pairs)
        or 2 * sum(mark.mass for mark in others) > sum(mark.mass for mark in digits)
    ):
        return Writing(main, [[main]], NO_NUMBER)
    if any(
        digit.width > 1.6 * max(height, digit.height)
        or (are_digits and digit.width > 0.8 * digit.height and digit.crossings > _CROSSINGS_OF_TWO)
        for digit in digits
    ):
        return Writing(main, rows, TOUCHING)
    dots = [piece for piece in pieces if piece.mass > _LEAST_DOT * mass and piece.size < 0.7 * height]
    has_point = any(_is_point(dot, *pair, height) for dot in dots for pair in pairs)
    has_stray = any(_is_stray(other, digit, height, mass, ink.shape) for other in others for digit in digits)
    return Writing(main, rows, STRAY if has_point or has_stray else None)


def _marks(ink: Array, where: Array) -> list[Mark]:
    return [Mark(cells, ink[*cells.T].sum()) for cells in trace(where)]


def _written_cells(mass: Array, edge_mass: Array) -> tuple[Array, list[int]]:
    """Those that are no edge of the page and no frame; and the heights of the larger marks on them."""
    blots = [blot for blot in _marks(mass, mass > 0) if edge_mass[*blot.cells.T].sum() < 0.8 * blot.mass]
    large = [blot for blot in blots if blot.size > max(2, _SPECK * max(mass.shape))]
    written = np.zeros(mass.shape, bool)
    if not large:
        return written, []
    upright = [blot for blot in large if not _is_flat(blot)] or large
    lead = max(upright, key=lambda blot: blot.mass * _centrality(blot, mass.shape))
    blots = [blot for blot in blots if blot is lead or not _is_frame(blot, lead, mass.shape)]
    written[*np.concatenate([blot.cells for blot in blots]).T] = True
    return written, [blot.height for blot in blots if blot.mass > 0.15 * lead.mass]


def _centrality(mark: Mark, shape: tuple[int, ...]) -> float:
    """1 in the middle of the picture, and nearly 0 for what runs along its sides."""
    return float(np.sin(np.pi * (mark.cells + 0.5) / shape).prod(1).mean() ** 2)


def _is_flat(mark: Mark) -> bool:
    return mark.width > 6 * mark.height


def _is_frame(mark: Mark, digit: Mark, shape: tuple[int, ...]) -> bool:
    """Whether it underlines, or runs along the sides: for longer than a digit, or as a sliver at the rim."""
    depths = np.minimum(mark.cells, np.subtract(shape, 1) - mark.cells).min(1) / digit.height
    is_level = np.abs(mark.box - digit.box)[:, 0].max() < 0.2 * digit.height  # as a 1 would be
    is_sliver = depths.min() < 0.07 and depths.max() < 0.18 and digit.height < 0.8 * shape[0] and not is_level
    is_long = (
        mark.size > max(1.25 * digit.size, SHORTEST_LINE * max(shape)) and _centrality(mark, shape) < 0.1
    )
    is_underline = _is_flat(mark) and mark.width > 1.2 * digit.size and mark.centre[0] > digit.centre[0]
    return bool(is_sliver or is_long or is_underline)


def _gathered(pieces: list[Mark], tallest: float, bridge: int) -> list[Mark]:
    """The strokes of each digit as one mark. The nearest are joined first."""
    left, waiting, ties = dict[Mark, None](), list[tuple[float, int, Mark, Mark]](), itertools.count()

    def add(mark: Mark) -> None:
        for other in left:
            if mark.gaps(other).max() < 0.3 * max(mark.size, other.size) + bridge:
                heapq.heappush(waiting, (mark.distance(other), next(ties), mark, other))
        left[mark] = None

    for piece in pieces:
        add(piece)
    while waiting:
        distance, _, one, other = heapq.heappop(waiting)
        if one in left and other in left and _are_one(one, other, distance, tallest, bridge):
            del left[one], left[other]
            add(one.joined(other))
    return list(left)


def _are_one(one: Mark, other: Mark, distance: float, tallest: float, bridge: int) -> bool:
    small, large = sorted((one, other), key=lambda mark: mark.mass)
    down, across = small.gaps(large)
    height, width = np.ptp([*one.box, *other.box], axis=0)
    if small.mass < 0.03 * large.mass or max(height, width) < 4 * bridge:  # crumbs of a faint stroke
        return distance < bridge
    upright = [mark.width < 0.85 * mark.height for mark in (one, other)]  # half a digit is squat
    are_stacked = down > 0.12 * large.height and small.height > 0.6 * large.height and width > height / 5
    if (height > tallest and any(upright)) or (are_stacked and all(upright)):  # two rows
        return False
    if small.size > 2 * large.size or (across > 0 and width > 1.3 * height):
        return False
    if -down > 0.4 * height and -across < 0.7 * min(small.width, large.width):  # side by side, as digits are
        ends_high = abs(one.box[1, 0] - other.box[1, 0]) > 0.35 * height  # as the left half of a 4 does
        return bool(distance < (0.15 if ends_high else 0.05) * height and width < 1.2 * height)
    is_beside = across > 0 and small.centre[0] > large.box[0, 0] + 0.3 * large.height  # unlike a 5's bar
    if small.size < 0.2 * large.size or is_beside:
        return bool(max(down, across) < 0.06 * large.size)
    if small.height > 0.6 * large.height and small.mass > large.mass / 4:  # two halves, or two rows
        return bool(down < 0.2 * large.size and across < 0.05 * large.size and width < 1.2 * height)
    return bool(max(down, across) < 0.3 * large.size)


def _in_rows(digits: list[Mark]) -> list[list[Mark]]:
    """A digit goes on with the row whose last digit it is most level with, so a row may slope."""
    rows: list[list[Mark]] = []
    for digit in sorted(digits, key=lambda mark: mark.centre[1]):
        levels = [-digit.gaps(row[-1])[0] / min(digit.height, row[-1].height) for row in rows]
        if max(levels, default=0) > 0.3:
            rows[int(np.argmax(levels))].append(digit)
        else:
            rows.append([digit])
    return sorted(rows, key=lambda row: row[0].centre[0])


def _is_stray(mark: Mark, digit: Mark, height: float, mass: float, shape: tuple[int, ...]) -> bool:
    """A dot beside the digit, a sign near it, or smaller writing anywhere."""
    down, across = mark.gaps(digit) / height
    is_dot = mark.mass > _LEAST_DOT * mass and down < 0.1 and across < 0.6
    is_writing = 0.3 < mark.height / height < 2 and mark.mass > mass / 20 and _centrality(mark, shape) > 0.03
    return bool(is_dot or is_writing or (mark.mass > mass / 10 and max(down, across) < 1))


def _is_point(dot: Mark, left: Mark, right: Mark, height: float) -> bool:
    """Which may have been joined to either digit."""
    below_middle = (dot.centre[0] - (left.centre[0] + right.centre[0]) / 2) / height
    return bool(left.centre[1] < dot.centre[1] < right.centre[1] and 0.3 < below_middle < 0.8)
