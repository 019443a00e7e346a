"""Telling a number from what else is on its page: scraps at the sides, underlines and small print.

What might change the number's meaning is kept, such as a sign, a point or other handwriting.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from lenet_cli.images.handwriting.ink import FoundInk
from lenet_cli.images.handwriting.marks import Mark, find_marks, leading_mark
from lenet_cli.images.handwriting.morphology import pool
from lenet_cli.images.handwriting.readiness import SHORTEST_LINE
from lenet_cli.images.resizing import Box

MOST_MARKS = 300
_GRID = 160  # cells a side, on which the writing is looked for. That bridges small gaps.
_SMALLEST_MARK = 3  # cells
_MARGIN = 0.1  # the centrality of a mark in the outer tenth of the picture
_FLAT, _PRINT = 2.5, 4  # times as wide as high: an underline, and a line of letters


class Written(NamedTuple):
    """The marks that may be part of a number. They lie on a grid whose cells are squares of pixels."""

    marks: list[Mark]
    lead: Mark  # the likeliest digit among them
    cell: int  # pixels a side
    shape: tuple[int, ...]  # of the grid


def find_written(ink: FoundInk, within: Box = (0, 0, 1, 1)) -> Written | None:
    """Return the marks that may be part of a number, or None if the page has none.

    Only marks whose centres are `within` a box count. Its sides are shares of the picture's.
    """
    cell = math.ceil(max(ink.levels.shape) / _GRID)
    mass, edge_mass = pool(ink.levels, cell), pool(ink.levels * ink.at_edge, cell)
    shape = mass.shape
    marks = heapq.nlargest(MOST_MARKS, find_marks(mass, mass > 0), key=lambda mark: mark.mass)
    marks = [mark for mark in marks if edge_mass[*mark.cells.T].sum() < 0.8 * mark.mass]
    marks = [mark for mark in marks if _is_within(mark, within, shape)]
    lead = leading_mark([mark for mark in marks if mark.size >= _SMALLEST_MARK], shape)
    if not lead:
        return None
    marks = [mark for mark in marks if mark is lead or not _is_scrap_at_side(mark, lead, shape)]
    digits = _digits_around(lead, marks)
    possible_digits = [mark for mark in marks if mark in digits or _is_digit_high(mark, lead.height)]
    others = []
    for line in _in_lines([mark for mark in marks if mark not in digits], lead.height):
        if not _is_print_or_underline(Mark.of_all(line), digits, lead.height):
            others += [
                mark for mark in line if not _is_far_in_margin(mark, possible_digits, lead.height, shape)
            ]
    return Written(digits + others, lead, cell, shape)


def _is_within(mark: Mark, box: Box, shape: tuple[int, ...]) -> bool:
    left, top, right, bottom = box
    return left <= mark.x / shape[1] <= right and top <= mark.y / shape[0] <= bottom


def _is_scrap_at_side(mark: Mark, digit: Mark, shape: tuple[int, ...]) -> bool:
    """Tell whether a mark is a sliver at the picture's rim, is cut off by it, or follows it for long."""
    depths = np.minimum(mark.cells, np.subtract(shape, 1) - mark.cells).min(axis=1) / digit.height
    is_at_rim = depths.max() < 0.35 and (depths.min() < 0.07 or mark.height > 1.4 * digit.height)
    is_sliver = is_at_rim and digit.height < 0.8 * shape[0] and not _may_be_in_row(mark, digit, shape)
    is_apart = min(mark.gaps(digit)) > 0 and 4 * digit.height < max(shape)
    is_cut_off = depths.min() == 0 and is_apart and not _is_digit_high(mark, digit.height)
    is_long = mark.size > max(1.25 * digit.size, SHORTEST_LINE * max(shape))
    return bool(is_sliver or is_cut_off or (is_long and mark.centrality(shape) < _MARGIN))


def _may_be_in_row(mark: Mark, digit: Mark, shape: tuple[int, ...]) -> bool:
    """Tell whether a thin or small mark may be a 1 or a point in the digit's row."""
    down, _ = mark.gaps(digit)
    if _is_digit_high(mark, digit.height):
        return -down > 0.5 * digit.height and mark.mass > digit.mass / 5
    return mark.size < 0.3 * digit.height and down < 0 and mark.left > 0 and mark.right < shape[1]


def _is_digit_high(mark: Mark, height: int) -> bool:
    return 0.7 < mark.height / height < 1.4


def _digits_around(lead: Mark, marks: list[Mark]) -> list[Mark]:
    """Return the marks of about the lead's height that it reaches, from neighbour to neighbour."""
    waiting = [mark for mark in marks if mark is not lead and mark.thickness > 0.6 * lead.height]
    digits = [lead]
    for digit in digits:  # which grows meanwhile
        near = [mark for mark in waiting if _is_within_reach(mark, digit, lead.height)]
        waiting = [mark for mark in waiting if mark not in near]
        digits += near
    return digits


def _is_within_reach(mark: Mark, digit: Mark, height: int) -> bool:
    down, across = mark.gaps(digit)
    return down < height and across < 4 * height


def _in_lines(marks: list[Mark], height: int) -> list[list[Mark]]:
    """Group marks that follow each other closely from left to right, as letters and words do."""
    lines: list[list[Mark]] = []
    for mark in sorted(marks, key=lambda mark: mark.left):
        for line in lines:
            down, across = np.min([mark.gaps(each) for each in line[-3:]], axis=0)
            if down < 0 and across < 0.5 * height:
                line.append(mark)
                break
        else:
            lines.append([mark])
    return lines


def _is_print_or_underline(line: Mark, digits: list[Mark], height: int) -> bool:
    """Tell whether a line of marks is flat, and lies above or below the digits."""
    is_thin = line.thickness < 0.35 * height
    if line.width < (_FLAT if is_thin else _PRINT) * line.thickness or line.thickness > 0.7 * height:
        return False
    nearest = min(digits, key=line.distance)
    if nearest.top + 0.25 * height < line.y < nearest.bottom - 0.2 * height:  # a sign, or smaller digits
        return False
    if line.width > 1.5 * height:  # which no bar of a 5 is
        return True
    down, _ = line.gaps(nearest)
    return line.y > nearest.bottom or down > 0.15 * height


def _is_far_in_margin(mark: Mark, digits: list[Mark], height: int, shape: tuple[int, ...]) -> bool:
    """Tell whether a mark is in the margin, and far from all the digits."""
    is_far = all(max(mark.gaps(digit)) > height for digit in digits)
    return is_far and mark.centrality(shape) < _MARGIN
