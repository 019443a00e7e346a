"""Telling ink from paper in a photo, whatever the light, the polarity and the lines on the paper."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from lenet_cli.images.handwriting.contrast import FAINTEST_INK, contrast_of, narrowest_contrast, strength_of
from lenet_cli.images.handwriting.frames import find_frame
from lenet_cli.images.handwriting.lines import without_lines
from lenet_cli.images.handwriting.morphology import Ink, Mask, Pixels
from lenet_cli.images.handwriting.polarity import has_dark_ink
from lenet_cli.images.handwriting.readiness import LARGEST_READY
from lenet_cli.images.handwriting.ruling import without_ruling

WORKING_SIDE = 640
_DEEPEST_SHADOW = 0.8  # at the picture's sides, as a share of the ink's strength


class FoundInk(NamedTuple):
    """The ink of a picture, which may have been made smaller."""

    levels: Ink  # from 0 to about 1
    at_edge: Mask  # where it may be only the edge of the page
    margin: int  # pixels of paper that were added on every side


def find_ink(grey: Image.Image) -> FoundInk:
    """Find the ink of a grey picture, without the lines of a form, of ruled paper or of a cell's frame."""
    grey = _at_working_size(grey)
    is_dark = has_dark_ink(grey)
    pixels = np.asarray(grey) if is_dark else ~np.asarray(grey)
    margin = grey.width if _is_cropped_one(pixels) else 0
    pixels = np.pad(pixels, margin, constant_values=pixels.max())

    # A dark band along a side is a stroke if paper lies beyond it, and a desk if more of the same does.
    # `ink` assumes the first, and `inner` the second.
    reach, inner = narrowest_contrast(pixels, is_ink=is_dark)
    ink = contrast_of(pixels, reach, is_ink=is_dark, beyond_picture="maximum")
    paper_level, noise = _paper_level_and_noise(inner)
    ink, inner = (ink - paper_level).clip(0), (inner - paper_level).clip(0)
    at_edge = inner < ink / 2

    is_cell = max(grey.size) <= LARGEST_READY  # which has too few pixels to tell lines by their shape
    faintest = max(FAINTEST_INK, 6 * noise)
    strength = strength_of(inner, faintest)
    if strength >= faintest:
        strokes = np.where(ink < inner + _DEEPEST_SHADOW * strength, inner, ink).astype(np.uint8)
        if not is_cell:
            strokes = without_lines(strokes, strength)
        ink = without_ruling(strokes, strength).astype(np.float32)
        strength = strength_of(np.minimum(ink, inner), faintest)
    elif faintest > FAINTEST_INK and max(grey.size) > 250:  # averaging may lift a stroke out of the grain
        return find_ink(grey.reduce(3))
    if strength < faintest:
        return FoundInk(np.zeros_like(ink), at_edge, margin)

    floor = min(max(0.25 * strength, 3.5 * noise), 0.6 * strength)
    levels = (ink - np.float32(floor)).clip(0) / np.float32(strength - floor)
    if is_cell:
        levels[find_frame(levels > 0)] = 0
    return FoundInk(levels, at_edge, margin)


def _at_working_size(grey: Image.Image) -> Image.Image:
    """Shrink a large picture, and blur away some of its grain."""
    grey = grey.copy()
    grey.thumbnail((WORKING_SIDE, WORKING_SIDE), Image.Resampling.BOX)
    if max(grey.size) <= 100:
        return grey
    return grey.filter(ImageFilter.BoxBlur(max(grey.size) / WORKING_SIDE))


def _is_cropped_one(pixels: Pixels) -> bool:
    """Tell whether the picture is a narrow one of a 1, which shows too little paper to judge by."""
    height, width = pixels.shape
    middle_tone = (int(pixels.min()) + int(pixels.max())) / 2
    is_dark = pixels < middle_tone
    return bool(height > 2.5 * width and np.percentile(is_dark.mean(axis=1), 20) > 0.2)


def _paper_level_and_noise(contrast: Ink) -> tuple[np.float32, float]:
    """Estimate the mean and the deviation of the paper's contrast. A third of any picture is paper."""
    sample = np.sort(contrast[::2, ::2], axis=None)
    tenth, third = sample[sample.size // 10], sample[sample.size // 3]
    noise = 1.2 * float(third - tenth)
    return third + np.float32(noise / 2), noise
