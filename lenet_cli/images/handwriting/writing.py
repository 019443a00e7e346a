"""Deciding which marks on a page are digits, and whether they can be trusted to be a number."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from lenet_cli.images.handwriting.clutter import MOST_MARKS, Written
from lenet_cli.images.handwriting.grouping import in_rows, join_strokes
from lenet_cli.images.handwriting.marks import Mark, find_marks
from lenet_cli.images.handwriting.morphology import Ink, unpool

MOST_DIGITS = 64
NO_NUMBER = f"this is no number, or has over {MOST_DIGITS} digits; only its main mark is read, so crop it"
TOUCHING = (
    "digits seem to touch, and are read as one; write them apart, or crop the picture if they are small"
)
STRAY = "a point, a sign or another mark by the digits is not read"
BRACKETED = "the ends of a box or brackets seem to be read as 1s; crop them away"
PARTED = "a gap may part two numbers, which are read as one; crop the picture to one of them"

_LEAST_DOT = 0.015  # of a digit's mass
_LEAST_HIGH_DOT = 0.04  # level with a digit's top, where a speck is likelier than a sign
_LEAST_DOT_IN_GAP = 0.004  # where erasing a line may have taken most of a point
_WIDEST_GAP = 2.5  # between two digits of a number, in heights
_CROSSINGS_OF_TWO, _CROSSINGS_OF_MANY = 1.9, 4  # strokes in a row of pixels, on average
_CROSSINGS_OF_LOOP = 2.1  # a round 0 or 6 with a curl has up to so many


class Writing(NamedTuple):
    main: Mark  # the heaviest digit near the middle
    rows: list[list[Mark]]
    doubt: str | None  # why the answer cannot be trusted


class _Hand(NamedTuple):
    """The usual digit of a picture."""

    height: float
    mass: float


def find_writing(ink: Ink, written: Written, *, are_letters: bool) -> Writing:
    """Group the ink of the written marks into digits and rows. Letters may have more strokes than digits."""
    strokes = _strokes_of(ink, written)
    marks = join_strokes(strokes, _tallest_digit(written), written.cell)
    main = max(marks, key=lambda mark: mark.mass * mark.centrality(ink.shape))
    peers = [mark for mark in marks if mark.mass > main.mass / 4 and mark.height < 2 * main.height]
    hand = _Hand(*np.median([(mark.height, mark.mass) for mark in peers], axis=0))
    digits = [mark for mark in marks if mark is main or _is_digit(mark, hand)]
    others = [mark for mark in marks if mark not in digits]
    rows = in_rows(digits)
    neighbours = [pair for row in rows for pair in itertools.pairwise(row)]

    is_crowded = len(digits) > MOST_DIGITS or main.crossings > _CROSSINGS_OF_MANY
    has_wide_gap = any(left.gaps(right)[1] > _WIDEST_GAP * hand.height for left, right in neighbours)
    is_much_unread = 2 * sum(mark.mass for mark in others) > sum(mark.mass for mark in digits)
    if is_crowded or has_wide_gap or is_much_unread:
        return Writing(main, [[main]], NO_NUMBER)
    if any(_is_two_digits(digit, hand, are_letters=are_letters) for digit in digits):
        return Writing(main, rows, TOUCHING)
    if any(map(_is_bracketed, rows)):
        return Writing(main, rows, BRACKETED)
    if any(_is_parted(row, hand) for row in rows):
        return Writing(main, rows, PARTED)

    has_point = any(_is_point(stroke, *pair, hand) for stroke in strokes for pair in neighbours)
    unread = [mark for mark in others if not any(_is_full_stop(mark, row[-1], hand) for row in rows)]
    has_stray = any(_is_stray(mark, digit, hand, ink.shape) for mark in unread for digit in digits)
    return Writing(main, rows, STRAY if has_point or has_stray else None)


def _strokes_of(ink: Ink, written: Written) -> list[Mark]:
    """Return the connected pixels of the written marks, which are on a coarser grid."""
    grid = np.zeros(written.shape, bool)
    grid[*Mark.of_all(written.marks).cells.T] = True
    is_written = unpool(grid, written.cell, ink.shape) & (ink > 0)
    return heapq.nlargest(MOST_MARKS, find_marks(ink, is_written), key=lambda mark: mark.mass)


def _tallest_digit(written: Written) -> float:
    """Return the greatest height of a digit in pixels. A few marks may be one digit, and so say nothing."""
    heights = [mark.height for mark in written.marks if mark.mass > 0.15 * written.lead.mass]
    return 1.5 * written.cell * float(np.median(heights)) if len(heights) > 3 else math.inf


def _is_digit(mark: Mark, hand: _Hand) -> bool:
    return 0.5 < mark.height / hand.height < 2 and mark.mass > hand.mass / 10


def _is_two_digits(mark: Mark, hand: _Hand, *, are_letters: bool) -> bool:
    if mark.width > 1.6 * max(hand.height, mark.height):
        return True
    most_crossings = _CROSSINGS_OF_TWO if mark.width > mark.height else _CROSSINGS_OF_LOOP
    return not are_letters and mark.width > 0.8 * mark.height and mark.crossings > most_crossings


def _is_bracketed(row: list[Mark]) -> bool:
    """Tell whether both ends of a row are narrow, and reach beyond the rest above and below."""
    if len(row) < 3:
        return False
    top, bottom = np.median([(mark.top, mark.bottom) for mark in row[1:-1]], axis=0)
    beyond = 0.1 * (bottom - top)
    ends = row[0], row[-1]
    are_narrow = all(end.width < 0.4 * end.height for end in ends)
    return are_narrow and all(end.top < top - beyond and end.bottom > bottom + beyond for end in ends)


def _is_parted(row: list[Mark], hand: _Hand) -> bool:
    """Tell whether one gap of a row is far wider than the others, as between two cells of a table."""
    gaps = sorted(left.gaps(right)[1] for left, right in itertools.pairwise(row))
    return len(gaps) > 1 and gaps[-1] > max(1.2 * hand.height, 3 * gaps[-2])


def _is_point(stroke: Mark, left: Mark, right: Mark, hand: _Hand) -> bool:
    """Tell whether a stroke is a point between two digits. It may have been joined to either of them."""
    is_in_gap = left.right < stroke.left and stroke.right < right.left
    least_mass = _LEAST_DOT_IN_GAP if is_in_gap else _LEAST_DOT
    is_dot = stroke.mass > least_mass * hand.mass and stroke.size < 0.7 * hand.height
    below_middle = (stroke.y - (left.y + right.y) / 2) / hand.height
    return is_dot and left.x < stroke.x < right.x and 0.3 < below_middle < 0.8


def _is_full_stop(mark: Mark, last: Mark, hand: _Hand) -> bool:
    """Tell whether a mark is a dot after a row's last digit, where it changes nothing."""
    down, _ = mark.gaps(last)
    return mark.size < 0.4 * hand.height and mark.x > last.x and down < 0.3 * hand.height


def _is_stray(mark: Mark, digit: Mark, hand: _Hand, shape: tuple[int, ...]) -> bool:
    """Tell whether a mark is a dot beside the digit, a sign near it, or smaller writing anywhere."""
    down, across = (gap / hand.height for gap in mark.gaps(digit))
    is_high = mark.y < digit.top + 0.25 * digit.height
    least_mass = _LEAST_HIGH_DOT if is_high else _LEAST_DOT
    is_dot = mark.mass > least_mass * hand.mass and down < 0.1 and across < 0.6
    is_sign = mark.mass > hand.mass / 10 and max(down, across) < 1
    has_size_of_writing = 0.3 < mark.height / hand.height < 2 and mark.mass > hand.mass / 20
    return is_dot or is_sign or (has_size_of_writing and mark.centrality(shape) > 0.03)
