"""Measuring how far each pixel stands out from the paper around it. The strokes given here are dark."""

import numpy as np

from lenet_cli.images.handwriting.morphology import Ink, PadMode, Pixels, close

FAINTEST_INK = 8  # of 255
CLEAR_INK = 4 * FAINTEST_INK  # a soft shadow stands out less than this
_NARROWEST_REACH = 16


def contrast_of(pixels: Pixels, reach: int, *, is_ink: bool, beyond_picture: PadMode = "edge") -> Ink:
    """Return how much darker than the paper the strokes are that are narrower than twice `reach`.

    `is_ink` is false for light strokes, such as chalk, whose picture has been inverted.
    """
    paper = close(pixels, reach, beyond_picture)
    difference = (paper - pixels).astype(np.float32)
    if not is_ink:
        return difference
    # Ink takes a share of the light that falls on it, so dividing evens out shadows.
    light = np.maximum(paper, max(32, paper.max() // 2))
    return np.asarray(difference * np.float32(255) / light)


def narrowest_contrast(pixels: Pixels, *, is_ink: bool) -> tuple[int, Ink]:
    """Return a reach that just takes in the strokes, and its contrast. Wider things are shadows."""
    reach = widest = max(pixels.shape) // 7 + 1
    contrast = contrast_of(pixels, reach, is_ink=is_ink)
    strokes = contrast >= min(contrast.max(), 0.8 * strength_of(contrast, CLEAR_INK))
    while reach > _NARROWEST_REACH:
        narrower = contrast_of(pixels, reach // 2, is_ink=is_ink)
        is_lost = narrower[strokes] < contrast[strokes] / 3
        if is_lost.mean() > 0.02:
            break
        reach, contrast = reach // 2, narrower
    if reach == widest:
        return reach, contrast
    reach += reach // 5  # with no room to spare, the middle of a wide stroke fades
    return reach, contrast_of(pixels, reach, is_ink=is_ink)


def strength_of(ink: Ink | Pixels, faintest: float = 0) -> float:
    """Return the level of the strongest marks that are more than specks, leaving out the picture's rim.

    Where few pixels reach `faintest`, the writing is small, and so fewer are needed.
    """
    rows, columns = (_fading_at_the_ends(side) for side in ink.shape)
    faded = (ink * rows[:, None] * columns).astype(np.uint8)
    at_least = np.bincount(faded.ravel(), minlength=256)[::-1].cumsum()[::-1]  # pixels, for each level
    visible = at_least[min(255, int(faintest))]
    needed = max(4, min(max(ink.shape) // 5, visible // 3))
    return float(np.count_nonzero(at_least >= min(needed, ink.size)) - 1)


def _fading_at_the_ends(length: int) -> Ink:
    return (6 * np.hanning(length + 2)[1:-1]).clip(max=1).astype(np.float32)
