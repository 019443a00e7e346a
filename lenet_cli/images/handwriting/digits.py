"""From a photo to the ink of each digit in it.

The steps are: find the paper, find the ink on it, leave out the clutter, and group the rest into digits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenet_cli.images.handwriting.clutter import Written, find_written
from lenet_cli.images.handwriting.ink import WORKING_SIDE, FoundInk, find_ink
from lenet_cli.images.handwriting.marks import Mark
from lenet_cli.images.handwriting.morphology import Indices, Ink
from lenet_cli.images.handwriting.paper import find_paper
from lenet_cli.images.handwriting.readiness import LARGEST_READY
from lenet_cli.images.handwriting.writing import Writing, find_writing
from lenet_cli.images.resizing import Box

# Writing gets a closer look if it is lower than so many pixels, and than this share of the picture's side.
_SMALL_HEIGHT, _SMALL_SHARE = 48, 0.25
_CLOSE_HEIGHT = 64  # of the writing in that look, in pixels
_PAPER_AROUND = 1.2  # the margin that is cut out with the writing, in heights of a digit
_WRITING_AROUND = 0.3  # marks within so many heights of the writing still belong to it
_SOLID = 0.45  # a speck covers this share of the square around it


class FoundDigits(NamedTuple):
    """The writing in a picture."""

    writing: Writing
    ink: FoundInk
    area: Box  # the part of the picture that `ink` covers

    def ink_of(self, digit: Mark) -> Ink:
        return digit.cut_from(self.ink.levels)

    def box_of(self, digit: Mark) -> Box:
        return _in_picture(digit.box, self.ink, self.area)


class _CloserLook(NamedTuple):
    picture: Image.Image
    area: Box  # of the whole picture
    written_part: Box  # as shares of its own sides


def find_digits(picture: Image.Image, *, are_letters: bool) -> FoundDigits | None:
    """Find the digits of a picture, or return None if it is blank. Letters may have more strokes."""
    grey = picture.convert("L")
    paper = find_paper(np.asarray(grey))
    found = _find_digits_on(grey, paper, are_letters=are_letters)
    whole = 0, 0, *grey.size
    if not found and paper != whole:  # the dark part may be what is written on, as a blackboard is
        return _find_digits_on(grey, whole, are_letters=are_letters)
    return found


def _find_digits_on(
    grey: Image.Image, paper: tuple[int, int, int, int], *, are_letters: bool
) -> FoundDigits | None:
    ink = find_ink(grey.crop(paper))
    written = find_written(ink)
    if not written:
        return None
    if max(grey.size) > LARGEST_READY and _is_small(written):
        return _find_small_digits(_closer_look(grey, paper, ink, written), are_letters=are_letters)
    return FoundDigits(find_writing(ink.levels, written, are_letters=are_letters), ink, paper)


def _is_small(written: Written) -> bool:
    height = written.lead.height
    return height * written.cell < _SMALL_HEIGHT and height < _SMALL_SHARE * max(written.shape)


def _find_small_digits(look: _CloserLook, *, are_letters: bool) -> FoundDigits | None:
    ink = find_ink(look.picture)
    written = find_written(ink, look.written_part)
    if not written:
        return None
    found = FoundDigits(find_writing(ink.levels, written, are_letters=are_letters), ink, look.area)
    are_specks = all(_is_speck(found.ink_of(mark)) for row in found.writing.rows for mark in row)
    return None if are_specks else found


def _is_speck(ink: Ink) -> bool:
    return bool(np.count_nonzero(ink > 0.5) > _SOLID * max(ink.shape) ** 2)


def _closer_look(grey: Image.Image, paper: Box, ink: FoundInk, written: Written) -> _CloserLook:
    """Cut the writing out of the picture with some paper around it, and enlarge it."""
    lead = written.lead
    writing = Mark.of_all([mark for mark in written.marks if mark.mass > lead.mass / 50])

    def box_around(mark: Mark, heights: float) -> Box:
        grown = mark.box + np.array([[-1], [1]]) * heights * lead.height
        return _in_picture(grown * written.cell, ink, paper)

    area = left, top, right, bottom = box_around(writing, _PAPER_AROUND)
    width, height = right - left, bottom - top
    _, lead_top, _, lead_bottom = box_around(lead, 0)
    scale = min(_CLOSE_HEIGHT / max(1, lead_bottom - lead_top), WORKING_SIDE / max(width, height))
    size = max(1, round(scale * width)), max(1, round(scale * height))
    inner = np.subtract(box_around(writing, _WRITING_AROUND), (left, top, left, top))
    written_part = tuple(inner / (width, height, width, height))
    return _CloserLook(grey.resize(size, Image.Resampling.BICUBIC, area), area, written_part)


def _in_picture(corners: Indices | NDArray[np.float64], ink: FoundInk, area: Box) -> Box:
    """Convert two corners, each a row and a column of the ink, to a box in the picture."""
    ink_size = np.array(ink.levels.shape) - 2 * ink.margin
    shares = ((corners - ink.margin) / ink_size).clip(0, 1)
    left, top, right, bottom = area
    (first_row, first_column), (last_row, last_column) = shares * (bottom - top, right - left)
    return left + first_column, top + first_row, left + last_column, top + last_row
