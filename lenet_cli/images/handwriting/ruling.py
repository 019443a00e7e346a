"""Removing the ruling of lined and squared paper, which is faint and crosses the whole picture."""

import numpy as np

from lenet_cli.images.handwriting.contrast import FAINTEST_INK
from lenet_cli.images.handwriting.morphology import Pixels, close, dilate, mended

_SMALLEST_SIDE = 64
_SLOPES = np.linspace(-0.21, 0.21, 43)  # up to 12 degrees
_PROBES = 40  # columns, at which each possible line is examined
_GAPS, _FEWEST_GAPS = (
    12,
    6,
)  # of the probes, at which a line may be missing; and a line that is as dark as a pen


def without_ruling(ink: Pixels, strength: float) -> Pixels:
    """Return the ink without ruled lines, and with the strokes mended that they cut."""
    if min(ink.shape) < _SMALLEST_SIDE:
        return ink
    side = max(ink.shape)
    wide_marks = ~close(~ink, side // 70 + 1)
    thin_marks = dilate(ink - wide_marks, side // 300 + 1)
    ruling = np.maximum(_ruling_across(thin_marks, strength), _ruling_across(thin_marks.T, strength).T)
    kept = np.where(ink > ruling * np.float32(1.4), ink, 0)
    return mended(ink, kept, side // 100 + 1)


def _ruling_across(ink: Pixels, strength: float) -> Pixels:
    """Return the level of the nearly horizontal lines that cross the picture, wherever they lie."""
    height, width = ink.shape
    weakest = max(FAINTEST_INK / 2, strength / 6)
    probes = np.linspace(0, width - 1, _PROBES).astype(int)
    if (ink[:, probes].max(0) > weakest).mean() < 0.6:
        return np.zeros_like(ink)
    margin, columns = width // 8, np.arange(width)
    padded = np.pad(ink, ((margin, margin), (0, 0)))
    rises = margin + np.rint(_SLOPES[:, None] * (columns - width / 2)).astype(int)
    # For each slope and starting row, the ink along that line, weakest first.
    along = np.sort(padded[np.arange(height)[:, None] + rises[:, None, probes], probes].astype(np.int32))
    levels = along[:, :, _GAPS]
    # Lines as dark as the pen may be strokes: one or two of a digit that fills the picture, or a row's 1s.
    is_dark_line = along[:, :, _FEWEST_GAPS].max(0) > strength / 3
    dark_lines = np.count_nonzero(is_dark_line[1:] & ~is_dark_line[:-1])
    if dark_lines < 3 or height > 1.5 * width:
        levels = np.minimum(levels, int(0.45 * strength))
    ruling = np.zeros_like(padded)
    for rise, level in zip(rises, levels, strict=True):
        lines = np.flatnonzero(level > weakest)[:, None]
        ruling[lines + rise, columns] = np.maximum(ruling[lines + rise, columns], level[lines])
    return ruling[margin : margin + height]
