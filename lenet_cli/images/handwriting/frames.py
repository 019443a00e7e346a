"""Finding what is left of a form's cell around a digit, in a small picture: up to four lines near its sides.

Each side is examined as the top, and is known by the quarter turns of `np.rot90` that bring it there.
"""

import math
from typing import NamedTuple

import numpy as np

from lenet_cli.images.handwriting.marks import connected_parts
from lenet_cli.images.handwriting.morphology import Indices, Mask, dilate, pool, unpool
from lenet_cli.images.handwriting.readiness import FRAME_BAND, SHORTEST_LINE

_GRID = 64  # lines are sought on at most this many cells a side, where a hairline is hard to miss
_SMALLEST_GRID = 16
_WIDEST_CELL = 1.3  # times its height
_UPRIGHT_SIDES = {1, 3}
_SLOPES = np.linspace(-0.09, 0.09, 25)  # up to 5 degrees
_FULL_ROW = 0.9  # a row is part of a line if it is marked this much as often as the line's best row
# The rest are shares of the picture's side.
_RIM = 0.15  # marks that stay this near the sides are scraps of the frame
_THICKEST_LINE = 0.16
_SHORTEST_DIGIT = 0.3
_CLEAR_GAP = 0.1  # between a digit and a line that is no part of it
_OVERHANG = 0.07  # how far a frame runs on past the digit, at both ends
_LONE_OVERHANG = 0.12  # a single line is more often a stroke
_FAR_SIDE = 0.91  # how far from a line's side a character that fills the picture ends
_WIDEST_STEM, _FAR_SIDE_OF_STEM = 0.4, 0.82  # a narrow rest, as of a T, need not reach as far


class _Side(NamedTuple):
    """The picture, turned so that one of its lines is at the top."""

    depth: Indices  # for each column, the line's lowest row
    marked: Mask
    digit: Mask  # what remains without any of the lines

    @property
    def touches_digit(self) -> bool:
        columns = np.arange(len(self.depth))
        return bool((self.marked[self.depth + 1, columns] & self.digit[self.depth + 2, columns]).any())


def find_frame(marked: Mask) -> Mask:
    """Return where the frame and all beyond it lie, given where there is ink. That may be nowhere."""
    cell = math.ceil(max(marked.shape) / _GRID)
    on_grid = pool(marked.astype(np.float32), cell) > 0
    return unpool(_frame_on_grid(on_grid), cell, marked.shape)


def _frame_on_grid(marked: Mask) -> Mask:
    """Take the lines near the sides for the frame, and drop those that are strokes until none is."""
    lines = _lines_near_sides(marked)
    is_row = marked.shape[1] > _WIDEST_CELL * marked.shape[0]  # in which upright lines alone are 1s
    while lines and not (is_row and lines.keys() <= _UPRIGHT_SIDES):
        frame = _up_to_lines(lines, marked.shape)
        digit = _without_scraps(marked & ~frame)
        clear_of_lines = digit & ~dilate(frame, 1)
        if clear_of_lines.any(1).mean() < _SHORTEST_DIGIT:  # the lines are the character, such as L, E or H
            break
        sides = {
            turns: _Side(lines[turns], np.rot90(marked, turns), np.rot90(digit, turns)) for turns in lines
        }
        if len(lines) > 1 and all(side.touches_digit for side in sides.values()):  # such as N or a square 8
            break
        least_overhang = _OVERHANG if len(lines) > 1 else _LONE_OVERHANG
        strokes = {turns for turns, side in sides.items() if _is_stroke(side, least_overhang)}
        if not strokes:
            return frame & ~dilate(digit, 1)
        lines = {turns: depth for turns, depth in lines.items() if turns not in strokes}
    return np.zeros_like(marked)


def _lines_near_sides(marked: Mask) -> dict[int, Indices]:
    """Return the depths of the lines, by the turns that bring each to the top."""
    if min(marked.shape) < _SMALLEST_GRID:
        return {}
    depths = {turns: _line_depth(np.rot90(marked, turns)) for turns in range(4)}
    return {turns: depth for turns, depth in depths.items() if depth is not None}


def _line_depth(marked: Mask) -> Indices | None:
    """Return the lowest row of the line near the top in each column, or None if there is no line."""
    height, width = marked.shape
    columns, rows = np.arange(width), np.arange(round(FRAME_BAND * height))
    if marked[rows].any(0).mean() < SHORTEST_LINE:
        return None
    exact_rises = _SLOPES[:, None] * (columns - width / 2)
    rises = np.rint(np.concatenate([exact_rises - 0.25, exact_rises + 0.25])).astype(
        int
    )  # between two rows too
    # For each slope and starting row, the share of that line which is marked.
    covered = marked[(rows[:, None] + rises[:, None]).clip(0, height - 1), columns].mean(2)
    slope = (covered**4).sum(1).argmax()  # the one at which the ink gathers in the fullest rows
    fullest = covered[slope].max()
    if fullest < SHORTEST_LINE:
        return None
    lowest_row = np.flatnonzero(covered[slope] >= _FULL_ROW * fullest)[-1]
    return np.asarray(np.maximum(rises[slope] + lowest_row, 0))


def _up_to_lines(lines: dict[int, Indices], shape: tuple[int, ...]) -> Mask:
    """Return the lines and all that is outside them, with one more row for a ragged edge."""
    frame = np.zeros(shape, bool)
    for turns, depth in lines.items():
        turned = np.rot90(frame, turns)  # a view
        turned |= np.arange(len(turned))[:, None] <= depth + 1
    return frame


def _without_scraps(marked: Mask) -> Mask:
    kept = np.zeros_like(marked)
    for cells in connected_parts(marked):
        from_middle = np.abs((cells + 0.5) / marked.shape - 0.5).max(1)
        kept[*cells.T] = (from_middle < 0.5 - _RIM).any()
    return kept


def _is_stroke(side: _Side, least_overhang: float) -> bool:
    """Tell whether the line at the top is part of the character, as the bar of a 7, a 5 or a T is."""
    height, width = side.marked.shape
    thickness = (side.marked & (np.arange(height)[:, None] <= side.depth)).sum(0)
    line_columns = np.flatnonzero(thickness)
    digit_rows, digit_columns = np.flatnonzero(side.digit.any(1)), np.flatnonzero(side.digit.any(0))
    is_apart = digit_rows[0] - side.depth.max() > _CLEAR_GAP * height
    if is_apart and len(line_columns) > 1.3 * len(digit_columns):
        return False
    overhang = min(digit_columns[0] - line_columns[0], line_columns[-1] - digit_columns[-1]) / width
    far_end = (digit_rows[-1] + 1) / height
    if not side.touches_digit:
        return bool(overhang < (least_overhang if far_end > _FAR_SIDE else _OVERHANG))
    is_stem = len(digit_columns) < _WIDEST_STEM * width
    fills_picture = far_end > (_FAR_SIDE_OF_STEM if is_stem else _FAR_SIDE)
    return bool(fills_picture or overhang < least_overhang or np.median(thickness) > _THICKEST_LINE * height)
