"""Making the ink of one digit look like an image of MNIST."""

import numpy as np
from PIL import Image

from lenet_cli.images.handwriting.morphology import Ink, Pixels, dilate

# As in MNIST: the digit's box as a share of the image, and a stroke's width as a share of that box.
_BOX = 20 / 28
_STROKE = 0.125
_FINE_SIDE = 120  # at which strokes are thickened
_SOFT_SIDE = 28  # a digit of so few pixels has wide, soft edges at that side
_HIGHEST_FLOOR = 0.6  # of a stroke's brightness


def like_mnist(digit: Ink, height: int, width: int) -> Pixels:
    """Return an image of the digit with even strokes of the usual width, fitted and centred by mass."""
    fine = _with_usual_strokes(_with_full_strokes(digit), is_soft=max(digit.shape) <= _SOFT_SIDE)
    small = _scaled(fine, round(_BOX * min(height, width)))
    brightened = np.rint(small * (255 / max(1, small.max()))).astype(np.uint8)
    return _centred(brightened, height, width)


def _with_full_strokes(digit: Ink) -> Pixels:
    """Bring the digit to the fine size, and most of its ink to full brightness."""
    level = np.percentile(digit[digit > 0], 60)
    fine = _scaled(np.rint((digit / level).clip(max=1) * 255).astype(np.uint8), _FINE_SIDE)
    fine_level = max(1.0, float(np.percentile(fine[fine > 0], 80)))
    return (fine * (255 / fine_level)).clip(max=255).astype(np.uint8)


def _with_usual_strokes(fine: Pixels, *, is_soft: bool) -> Pixels:
    """Thicken thin strokes. Bold ones that are soft lose their edges, which opens their loops."""
    usual, stroke = _STROKE * _FINE_SIDE, _stroke_width(fine)
    if is_soft and stroke > usual:
        floor = min(_HIGHEST_FLOOR, 1.5 * (stroke / usual - 1))
        return np.asarray((fine - 255 * floor).clip(0) / (1 - floor)).astype(np.uint8)
    reach = max(0, round((usual - stroke) / 2.3))
    return dilate(np.pad(fine, reach), reach)


def _stroke_width(fine: Pixels) -> float:
    """Estimate it as twice the area over the outline, allowing for the outline's steps."""
    solid = np.pad(fine > 96, 1)
    outline = np.count_nonzero(np.diff(solid, axis=0)) + np.count_nonzero(np.diff(solid, axis=1))
    return 2.5 * np.count_nonzero(solid) / outline


def _scaled(image: Pixels, longer_side: int) -> Pixels:
    height, width = (max(1, round(side * longer_side / max(image.shape))) for side in image.shape)
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.HAMMING))


def _centred(digit: Pixels, height: int, width: int) -> Pixels:
    size = np.array([height, width])
    centre = [np.average(np.arange(len(sums)), weights=sums) for sums in (digit.sum(1), digit.sum(0))]
    top, left = np.rint(size / 2 - centre).clip(0, size - digit.shape).astype(int)
    image = np.zeros((height, width), np.uint8)
    image[top : top + digit.shape[0], left : left + digit.shape[1]] = digit
    return image
