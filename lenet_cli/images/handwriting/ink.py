"""Telling ink from paper in a photo, whatever the light, the polarity and the ruling."""

import numpy as np
from PIL import Image, ImageFilter

from lenet_cli.system.arrays import Array

_WORKING_SIDE = 640
_FAINTEST = 8  # the weakest ink that counts, of 255
_DEEPEST_SHADOW = 0.8  # at the frame, as a share of the ink's strength
_SLOPES = np.linspace(-0.21, 0.21, 43)  # of ruled lines: up to 12 degrees

# Bold strokes are sought on a thumbnail.
_THUMBNAIL = 32
_BOLDEST_REACH = 7  # half the width of the widest blot, in its pixels
_PAPER_SPREAD, _STROKE_LEVEL = 0.15, 0.4  # distances from the paper's level, as shares of the contrast
_LEAST_PAPER = 0.4  # of the picture
_CROWDED = 0.25  # of its middle
_PAGE_OUTLINE, _PAGE_UNWRITTEN = 0.85, 0.65  # of the least rectangle around a page


def find_ink(picture: Image.Image) -> tuple[Array, Array, int]:
    """Each pixel's ink, from 0 to about 1; where it may be only the page's edge; and the margin added."""
    grey = picture.convert("L")
    grey.thumbnail((_WORKING_SIDE, _WORKING_SIDE), Image.Resampling.BOX)
    if max(grey.size) > 100:
        grey = grey.filter(ImageFilter.BoxBlur(max(grey.size) / _WORKING_SIDE))
    dark_ink = _is_dark_on_light(grey)
    pixels = np.asarray(grey) if dark_ink else ~np.asarray(grey)
    margin = grey.width * (grey.height > 2.5 * grey.width)  # a cropped 1 has more ink than paper
    pixels = np.pad(pixels, margin, constant_values=pixels.max())
    reach, inner = _narrowest_window(pixels, dark_ink)
    # A dark band at the frame is a stroke if paper lies beyond it, and the table if more of the same does.
    ink = _contrast(pixels, reach, dark_ink, beyond_frame="maximum")
    # At least a third of any picture is paper. From that third come the mean and deviation of its noise.
    tenth, third = np.sort(inner[::2, ::2], None)[[inner[::2, ::2].size // part for part in (10, 3)]]
    noise = 1.2 * float(third - tenth)
    ink, inner = ((values - (third + np.float32(noise / 2))).clip(0) for values in (ink, inner))
    at_edge, faintest = inner < ink / 2, max(_FAINTEST, 6 * noise)
    if (strength := _strength(inner)) >= faintest:
        np.copyto(ink, inner, where=ink < inner + _DEEPEST_SHADOW * strength)
        ink = _without_ruling(ink.astype(np.uint8), strength)
        strength = _strength(np.minimum(ink, inner))
    elif faintest > _FAINTEST and max(grey.size) > 250:  # averaging may lift a stroke out of the grain
        return find_ink(grey.reduce(3))
    if strength < faintest:
        return np.zeros(ink.shape), at_edge, margin
    floor = min(max(0.25 * strength, 3.5 * noise), 0.6 * strength)
    return (ink - np.float32(floor)).clip(0) / np.float32(strength - floor), at_edge, margin


def dilate(values: Array, reach: int) -> Array:
    """The maximum within `reach` of each place, in time that grows only with its logarithm."""
    values = np.pad(values, reach)
    for _ in range(2):
        covered = 1
        while step := min(covered, 2 * reach + 1 - covered):
            values = np.maximum(values[step:], values[:-step])
            covered += step
        values = np.ascontiguousarray(values.T)
    return values


def close(pixels: Array, reach: int, beyond_frame: Array = "edge") -> Array:
    """`pixels` with everything dark and narrow filled in from around it."""
    closed = ~dilate(~dilate(np.pad(pixels, reach, beyond_frame), reach), reach)
    return closed[reach:-reach, reach:-reach]


def _is_dark_on_light(grey: Image.Image) -> bool:
    """Whether the strongest marks that stand out from the local median, which is the paper, are dark."""
    grey = grey.reduce(1 + max(grey.size) // 400)
    if (dark := _bold_polarity(grey)) is not None:  # among bold strokes, the local median is ink
        return dark
    median = np.asarray(grey.resize((24, 24), Image.Resampling.BOX).filter(ImageFilter.MedianFilter(13)))
    strengths = []
    for pixels, paper in ((np.asarray(grey), median), (~np.asarray(grey), ~median)):
        # Taking the darkest nearby, or that of the middle, keeps shadows' edges and page corners out of it.
        paper = np.minimum(~dilate(~paper, 1), paper[12, 12])
        paper = np.asarray(Image.fromarray(paper).resize(grey.size, Image.Resampling.BILINEAR))
        papers = (np.minimum(paper, close(pixels, max(grey.size) // part + 1)) for part in (8, 24))
        strengths.append(sum(_strength(np.maximum(paper, pixels) - pixels) for paper in papers))
    return 1.3 * strengths[0] + 4 * _FAINTEST >= strengths[1]  # in doubt, it is ink on paper


def _bold_polarity(grey: Image.Image) -> bool | None:
    """Whether the bold strokes that crowd the middle of even paper are dark; None if there are none."""
    pixels = np.asarray(grey.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX), np.float32)
    darkest, paper, lightest = np.percentile(pixels, (3, 50, 97))
    contrast = max(paper - darkest, lightest - paper)
    if contrast < 4 * _FAINTEST or (np.abs(pixels - paper) < _PAPER_SPREAD * contrast).mean() < _LEAST_PAPER:
        return None
    dark = bool(paper - darkest > lightest - paper)
    strokes = (paper - pixels if dark else pixels - paper) > _STROKE_LEVEL * contrast
    margin = _THUMBNAIL // 4
    if strokes[margin:-margin, margin:-margin].mean() < _CROWDED:
        return None
    too_wide = not dilate(~strokes, _BOLDEST_REACH).all()
    return None if too_wide or _is_page(strokes) else dark


def _is_page(region: Array) -> bool:
    """Whether it is a rectangle at some angle, whole but for the writing on it, as a page on a table is."""
    behind = (np.rot90(np.maximum.accumulate(np.rot90(region, turns)), -turns) for turns in range(4))
    rows, columns = np.nonzero(np.all(list(behind), axis=0))  # the region with its holes filled
    turned = (columns + 1j * rows) * np.exp(1j * np.linspace(0, np.pi / 2, 30))[:, None]
    box = ((np.ptp(turned.real, axis=1) + 1) * (np.ptp(turned.imag, axis=1) + 1)).min()
    return bool(len(rows) >= _PAGE_OUTLINE * box and region.sum() >= _PAGE_UNWRITTEN * box)


def _narrowest_window(pixels: Array, dark_ink: bool) -> tuple[int, Array]:
    """The least reach that takes in the strokes, and the contrast with it. Wider things are shadows."""
    reach = max(pixels.shape) // 7 + 1
    contrast = _contrast(pixels, reach, dark_ink)
    strokes = contrast >= min(contrast.max(), 0.8 * _strength(contrast))
    while reach > 16:
        narrower = _contrast(pixels, reach // 2, dark_ink)
        if (narrower[strokes] < contrast[strokes] / 3).mean() > 0.02:
            break
        reach, contrast = reach // 2, narrower
    return reach, contrast


def _contrast(pixels: Array, reach: int, dark_ink: bool, beyond_frame: Array = "edge") -> Array:
    paper = close(pixels, reach, beyond_frame)
    if not dark_ink:
        return (paper - pixels).astype(np.float32)
    # Ink takes a share of the light that falls on it, so dividing evens out shadows.
    return (paper - pixels) * np.float32(255) / np.maximum(paper, max(32, paper.max() // 2))


def _strength(ink: Array) -> float:
    """The level of the strongest marks that are more than specks, leaving out the rim of the picture."""
    rows, columns = ((6 * np.hanning(side + 2)[1:-1]).clip(max=1).astype(np.float32) for side in ink.shape)
    count = min(ink.size, max(4, max(ink.shape) // 5))
    levels = np.bincount((ink * rows[:, None] * columns).astype(np.uint8).ravel())
    return float(np.count_nonzero(levels[::-1].cumsum() >= count) - 1)


def _without_ruling(ink: Array, strength: float) -> Array:
    if min(ink.shape) < 64:
        return ink
    thin = dilate(ink - ~close(~ink, max(ink.shape) // 70 + 1), max(ink.shape) // 300 + 1)
    ruling = np.maximum(_ruling(thin, strength), _ruling(thin.T, strength).T)
    kept = np.where(ink > ruling * np.float32(1.4), ink, 0)
    return np.minimum(ink, close(kept, max(ink.shape) // 100 + 1))  # mends the strokes that a line cut


def _ruling(ink: Array, strength: float) -> Array:
    """The level of the nearly horizontal lines that cross the picture, at each pixel that they cover."""
    height, width = ink.shape
    margin, columns, weakest = width // 8, np.arange(width), max(_FAINTEST / 2, strength / 6)
    probes = np.linspace(0, width - 1, 40).astype(int)
    if (ink[:, probes].max(0) > weakest).mean() < 0.6:
        return np.zeros_like(ink)
    padded = np.pad(ink, ((margin, margin), (0, 0)))
    rises = margin + np.rint(_SLOPES[:, None] * (columns - width / 2)).astype(int)
    # For each slope and starting row, the ink along that line, weakest first.
    along = np.sort(padded[np.arange(height)[:, None] + rises[:, None, probes], probes].astype(np.int32))
    levels = along[:, :, 12]
    # Lines as dark as the pen may be strokes: one or two of a digit that fills the picture, or a row's 1s.
    crossing = along[:, :, 6].max(0) > strength / 3
    if np.count_nonzero(crossing[1:] & ~crossing[:-1]) < 3 or height > 1.5 * width:
        levels = np.minimum(levels, int(0.45 * strength))
    ruling = np.zeros_like(padded)
    for rise, level in zip(rises, levels, strict=True):
        lines = np.flatnonzero(level > weakest)[:, None]
        ruling[lines + rise, columns] = np.maximum(ruling[lines + rise, columns], level[lines])
    return ruling[margin : margin + height]
