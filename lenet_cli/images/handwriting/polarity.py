"""Telling whether the ink of a picture is darker or lighter than its paper."""

import numpy as np
from PIL import Image, ImageFilter

from lenet_cli.images.handwriting.contrast import CLEAR_INK, strength_of
from lenet_cli.images.handwriting.morphology import Mask, Pixels, close, dilate, erode

_LARGEST_SIDE = 400
_PAPER_GRID, _PAPER_WINDOW = 24, 13  # the paper's level is the median of such a window, on such a grid

# Bold strokes are sought on a thumbnail.
_THUMBNAIL = 32
_BOLDEST_REACH = 7  # half the width of the widest blot, in its pixels
_PAPER_SPREAD, _STROKE_LEVEL = 0.15, 0.4  # distances from the paper's level, as shares of the contrast
_LEAST_PAPER = 0.4  # of the picture
_CROWDED = 0.25  # of its middle
_MOST_AT_RIM = 0.4  # of its rim
_PAGE_OUTLINE, _PAGE_UNWRITTEN = 0.85, 0.65  # of the least rectangle around a page


def has_dark_ink(grey: Image.Image) -> bool:
    """Tell whether the strongest marks that stand out from the paper are dark. In doubt, they are."""
    grey = grey.reduce(1 + max(grey.size) // _LARGEST_SIDE)
    is_dark = _are_bold_strokes_dark(grey)
    if is_dark is not None:  # among bold strokes, the local median is ink
        return is_dark
    coarse = grey.resize((_PAPER_GRID, _PAPER_GRID), Image.Resampling.BOX)
    medians = np.asarray(coarse.filter(ImageFilter.MedianFilter(_PAPER_WINDOW)))
    pixels = np.asarray(grey)
    dark, light = _strength_of_dark_marks(pixels, medians), _strength_of_dark_marks(~pixels, ~medians)
    return 1.3 * dark + CLEAR_INK >= light


def _strength_of_dark_marks(pixels: Pixels, medians: Pixels) -> float:
    """Add up the strengths of the wide and the narrow marks that are darker than the paper."""
    # Taking the darkest nearby, or that of the middle, keeps the edges of shadows and pages out of it.
    middle = _PAPER_GRID // 2
    coarse = np.minimum(erode(medians, 1), medians[middle, middle])
    paper = np.asarray(Image.fromarray(coarse).resize(pixels.shape[::-1], Image.Resampling.BILINEAR))
    total = 0.0
    for reach in (max(pixels.shape) // 8 + 1, max(pixels.shape) // 24 + 1):
        around = np.minimum(paper, close(pixels, reach))
        total += strength_of(np.maximum(around, pixels) - pixels)
    return total


def _are_bold_strokes_dark(grey: Image.Image) -> bool | None:
    """Tell whether bold strokes that crowd the middle of even paper are dark, if there are any."""
    pixels = np.asarray(grey.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX), np.float32)
    darkest, paper, lightest = np.percentile(pixels, (3, 50, 97))
    contrast = max(paper - darkest, lightest - paper)
    is_paper = np.abs(pixels - paper) < _PAPER_SPREAD * contrast
    if contrast < CLEAR_INK or is_paper.mean() < _LEAST_PAPER:
        return None
    is_dark = bool(paper - darkest > lightest - paper)
    strokes = (paper - pixels if is_dark else pixels - paper) > _STROKE_LEVEL * contrast
    margin = _THUMBNAIL // 4
    if strokes[margin:-margin, margin:-margin].mean() < _CROWDED:
        return None
    is_too_wide = not dilate(~strokes, _BOLDEST_REACH).all()
    rim = np.concatenate([strokes[0], strokes[-1], strokes[:, 0], strokes[:, -1]])
    is_lighting = rim.mean() > _MOST_AT_RIM  # a patch of light or shadow, which goes on beyond the picture
    return None if is_too_wide or is_lighting or _is_page(strokes) else is_dark


def _is_page(region: Mask) -> bool:
    """Tell whether a region is a rectangle at some angle, whole but for the writing, as a page is."""
    filled = np.ones_like(region)
    for turns in range(4):
        behind = np.maximum.accumulate(np.rot90(region, turns))
        filled &= np.rot90(behind, -turns)
    rows, columns = np.nonzero(filled)
    turned = (columns + 1j * rows) * np.exp(1j * np.linspace(0, np.pi / 2, 30))[:, None]
    least_area = ((np.ptp(turned.real, axis=1) + 1) * (np.ptp(turned.imag, axis=1) + 1)).min()
    return bool(len(rows) >= _PAGE_OUTLINE * least_area and region.sum() >= _PAGE_UNWRITTEN * least_area)
