"""Finding what is left of a form's cell around a digit: up to four straight lines near the picture's sides.

Each side is examined as the top, and is known by the quarter turns of `np.rot90` that bring it there.
"""

import math

import numpy as np

from lenet_cli.images.handwriting.ink import dilate
from lenet_cli.images.handwriting.marks import pool, trace, unpool
from lenet_cli.images.handwriting.readiness import FRAME_BAND, SHORTEST_LINE
from lenet_cli.system.arrays import Array

_GRID = 64  # lines are sought on at most this many cells a side, where a hairline is hard to miss
_SMALLEST_GRID = 16
_WIDEST_CELL = 1.3  # times its height
_SLOPES = np.linspace(-0.09, 0.09, 25)  # up to 5 degrees
_FULL_ROW = 0.9  # a row is part of a line if it is marked this much as often as the line's best row
# The rest are shares of the picture's side.
_RIM = 0.15  # marks that stay this near the sides are scraps of the frame
_THICKEST_LINE = 0.16
_SHORTEST_DIGIT = 0.3
_OVERHANG = 0.07  # how far a frame runs on past the digit, at both ends
_LONE_OVERHANG = 0.12  # a single line is more often a stroke
_FAR_SIDE = 0.91  # how far from a line's side a character that fills the picture ends
_WIDEST_STEM, _FAR_SIDE_OF_STEM = 0.4, 0.82  # a narrow rest, as of a T, need not reach as far


def find_frame(marked: Array) -> Array:
    """Where the frame and all beyond it lie, given where there is ink. All false if there is no frame."""
    cell = math.ceil(max(marked.shape) / _GRID)
    return unpool(_frame_on_grid(pool(marked, cell) > 0), cell, marked.shape)


def _frame_on_grid(marked: Array) -> Array:
    sides = range(4) if min(marked.shape) >= _SMALLEST_GRID else ()
    lines = {turns: depth for turns in sides if (depth := _line_depth(np.rot90(marked, turns))) is not None}
    is_row = marked.shape[1] > _WIDEST_CELL * marked.shape[0]  # in which upright lines alone are 1s
    while lines and not (is_row and lines.keys() <= {1, 3}):
        frame = np.zeros_like(marked)
        for turns, depth in lines.items():
            turned = np.rot90(frame, turns)
            turned |= np.arange(len(turned))[:, None] <= depth + 1  # one more row, for a ragged edge
        digit = _without_scraps(marked & ~frame)
        clear_of_lines = digit & ~dilate(frame, 1)
        if clear_of_lines.any(1).mean() < _SHORTEST_DIGIT:  # the lines are the character, such as L, E or H
            break
        views = {
            turns: (depth, np.rot90(marked, turns), np.rot90(digit, turns)) for turns, depth in lines.items()
        }
        if len(lines) > 1 and all(_touches(*view) for view in views.values()):  # such as N, B or a square 8
            break
        least_overhang = _OVERHANG if len(lines) > 1 else _LONE_OVERHANG
        if not (strokes := {turns for turns, view in views.items() if _is_stroke(*view, least_overhang)}):
            return frame & ~dilate(digit, 1)
        lines = {turns: depth for turns, depth in lines.items() if turns not in strokes}
    return np.zeros_like(marked)


def _line_depth(marked: Array) -> Array | None:
    """For each column, the lowest row of the line near the top; None if there is no line."""
    height, width = marked.shape
    columns, rows = np.arange(width), np.arange(round(FRAME_BAND * height))
    if marked[rows].any(0).mean() < SHORTEST_LINE:
        return None
    rises = _SLOPES[:, None] * (columns - width / 2)
    rises = np.rint(np.concatenate([rises - 0.25, rises + 0.25])).astype(int)  # a line may lie between rows
    # For each slope and starting row, the share of that line which is marked.
    covered = marked[(rows[:, None] + rises[:, None]).clip(0, height - 1), columns].mean(2)
    slope = (covered**4).sum(1).argmax()  # the one at which the ink gathers in the fullest rows
    if (fullest := covered[slope].max()) < SHORTEST_LINE:
        return None
    return np.maximum(rises[slope] + np.flatnonzero(covered[slope] >= _FULL_ROW * fullest)[-1], 0)


def _without_scraps(marked: Array) -> Array:
    kept = np.zeros_like(marked)
    for cells in trace(marked):
        kept[*cells.T] = (np.abs((cells + 0.5) / marked.shape - 0.5).max(1) < 0.5 - _RIM).any()
    return kept


def _touches(depth: Array, marked: Array, digit: Array) -> bool:
    columns = np.arange(len(depth))
    return bool((marked[depth + 1, columns] & digit[depth + 2, columns]).any())


def _is_stroke(depth: Array, marked: Array, digit: Array, least_overhang: float) -> bool:
    """Whether the line at the top is part of the character, as the bar of a 7, a 5 or a T is."""
    height, width = marked.shape
    thickness = (marked & (np.arange(height)[:, None] <= depth)).sum(0)
    line_columns, digit_columns = np.flatnonzero(thickness), np.flatnonzero(digit.any(0))
    overhang = min(digit_columns[0] - line_columns[0], line_columns[-1] - digit_columns[-1]) / width
    far_end = (np.flatnonzero(digit.any(1))[-1] + 1) / height
    if not _touches(depth, marked, digit):
        return bool(overhang < (least_overhang if far_end > _FAR_SIDE else _OVERHANG))
    is_stem = len(digit_columns) < _WIDEST_STEM * width
    fills_picture = far_end > (_FAR_SIDE_OF_STEM if is_stem else _FAR_SIDE)
    return bool(fills_picture or overhang < least_overhang or np.median(thickness) > _THICKEST_LINE * height)
