"""Erasing the straight lines of a form: rules, the edges of a page, and the walls of boxes.

Handwriting has straight strokes too. A line is longer than they are, and so it is measured against the height
of the writing. A short one must be held at both ends, by other lines or by the picture's sides.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.images.handwriting.marks import connected_parts, find_marks, leading_mark
from lenet_cli.images.handwriting.morphology import Mask, Pixels, dilate, mended
from lenet_cli.images.handwriting.runs import StraightRuns

_FAINTEST_LINE, _FAINTEST_WRITING = 0.2, 0.25  # of the ink's strength
_DARKER = 1.5  # ink that is this many times as strong as a line is written over it
_SMALLEST_WRITING = 7  # pixels
_RIM = 2  # pixels, within which a line meets a side
# The least lengths in heights of the writing: of a free line, one that meets a side, a wall, and a box top.
_FREE_LINE, _RULE, _WALL, _TOP = 3.5, 2.0, 1.1, 0.7
_FEWEST_WALLS = 4
_HELD_SHARE = 0.7  # of a short line lies between the lines that hold it
_ROUNDS = 3  # of dropping the runs that nothing holds


class _Lines(NamedTuple):
    """Which of the runs are lines."""

    across: Mask
    upright: Mask


def without_lines(ink: Pixels, strength: float) -> Pixels:
    """Return the ink without the lines of a form. Strokes that cross a line stay whole."""
    marked = ink > _FAINTEST_LINE * strength
    across = StraightRuns.find(marked, is_upright=False)
    upright = StraightRuns.find(marked, is_upright=True)

    # The writing can be measured only once the lines are gone. So all that might be lines go first.
    least_height = max(_SMALLEST_WRITING, max(ink.shape) / 40)
    possible = _lines_among(across, upright, least_height)
    if not (possible.across.any() or possible.upright.any()):
        return ink
    writing = _erased(ink, across, upright, possible)
    lead = leading_mark(find_marks(writing, writing > _FAINTEST_WRITING * strength), ink.shape)
    if not lead or lead.height < _SMALLEST_WRITING:  # the lines are the character, as in a 7 or an E
        return ink
    return _erased(ink, across, upright, _lines_among(across, upright, lead.height))


def _lines_among(across: StraightRuns, upright: StraightRuns, height: float) -> _Lines:
    """Choose the runs that are lines of a form, given the height of the writing in pixels."""
    rim = np.ones(across.shape, bool)
    rim[_RIM:-_RIM, _RIM:-_RIM] = False

    def are_held(runs: StraightRuns, holders: Mask, least_span: float) -> Mask:
        spans = runs.spans_between(rim | dilate(holders, 1))
        return (spans >= least_span * height) & (spans > _HELD_SHARE * runs.lengths)

    def are_rules(runs: StraightRuns) -> Mask:
        return (runs.lengths >= _RULE * height) & (runs.spans_between(rim) > 0)

    is_long_across = are_rules(across) | (across.lengths >= _FREE_LINE * height)
    is_long_upright = are_rules(upright)  # one that stands free is a 1, however long it is
    is_across = across.lengths >= _TOP * height
    for _ in range(_ROUNDS):
        is_wall = are_held(upright, across.mask_of(is_across), _WALL)
        is_held = are_held(across, upright.mask_of(is_wall | is_long_upright), _TOP)
        was_across, is_across = is_across, is_long_across | is_held
        if np.array_equal(is_across, was_across):
            break

    # On ruled paper, a 1 may reach from one line to the next. A row of boxes has more walls than that.
    is_ruled = (across.spans_between(rim) == across.shape[1]).any()
    if is_ruled and len(connected_parts(upright.mask_of(is_wall))) < _FEWEST_WALLS:
        is_wall &= upright.spans_between(rim) > 0
    return _Lines(is_across, is_wall | is_long_upright)


def _erased(ink: Pixels, across: StraightRuns, upright: StraightRuns, lines: _Lines) -> Pixels:
    """Erase the lines, except where darker ink lies on them, and mend the strokes that they cut."""
    if not (lines.across.any() or lines.upright.any()):
        return ink
    peaks = dilate(ink, 1)
    levels = np.maximum(across.medians_of(lines.across, peaks), upright.medians_of(lines.upright, peaks))
    levels = np.where(levels, dilate(levels, 2), 0)  # the runs at a line's edges take its middle's level
    kept = np.where(ink > np.float32(_DARKER) * levels, ink, 0)
    return mended(ink, kept, max(ink.shape) // 200 + 3)
