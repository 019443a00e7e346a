"""Making a picture look like the images that a network was trained on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenet_cli.model.layers.base import Shape
from lenet_cli.model.record import Fit, Preparation
from lenet_cli.pictures.frames import find_frame
from lenet_cli.pictures.ink import dilate, find_ink
from lenet_cli.pictures.marks import isolate_digit
from lenet_cli.pictures.resizing import as_picture, resize
from lenet_cli.system.arrays import Array

BLANK = "the image looks blank, so its answer means nothing"
SEVERAL = "there seem to be several digits, and only one is read; crop the picture to one"

# As in MNIST: the digit's box as a share of the image, and a stroke's width as a share of that box.
_BOX = 20 / 28
_STROKE = 0.125
_MNIST_SIDE = 28
_LARGEST_READY = 64  # the side up to which a picture may be one of a data set
_FINE = 120  # the side at which strokes are thickened
# White paper inside a black frame, unlike strokes, takes this much of the image and of its own box.
_WHITE_CELL_AREA, _WHITE_CELL_FILL = 0.4, 0.82


class Prepared(NamedTuple):
    image: NDArray[np.uint8]  # channels, height, width
    warning: str | None


def prepare(picture: Image.Image, shape: Shape, preparation: Preparation, fit: Fit | None = None) -> Prepared:
    """`picture` is in mode L or RGB, as read_picture gives it."""
    resized = resize(picture, shape, fit)
    if preparation == "resize":
        return Prepared(resized, BLANK if np.ptp(resized, axis=(1, 2)).max() < 4 else None)
    channels, height, width = shape
    if not fit:
        if _is_ready(resized.max(0), exact=picture.size == (width, height)):
            return Prepared(resized, None)
        return _as_strokes(picture, shape)
    # The training images were resized too, from squares like MNIST's as far as anyone can tell.
    side, is_small = max(_MNIST_SIDE, height, width), max(picture.size) <= _LARGEST_READY
    before = resize(picture, (channels, *picture.size[::-1]) if is_small else (channels, side, side))
    if _is_ready(before.max(0), exact=is_small):
        return Prepared(resized, None)
    square, warning = _as_strokes(picture, (channels, side, side))
    return Prepared(resize(as_picture(square), shape, fit), warning)


def _as_strokes(picture: Image.Image, shape: Shape) -> Prepared:
    channels, height, width = shape
    ink, at_edge = find_ink(picture)
    digit, several = isolate_digit(ink * ~find_frame(ink > 0), at_edge)
    if digit is None:
        return Prepared(np.zeros(shape, np.uint8), BLANK)
    image = _centre(_fit(digit, round(_BOX * min(height, width))), height, width)
    return Prepared(image[None].repeat(channels, 0), SEVERAL if several else None)


def _is_ready(image: Array, exact: bool) -> bool:
    """Whether it shows bright strokes on true black, centred, unframed and of a fitting size, already."""
    if image.max() < (128 if exact else 200) or np.percentile(image, 40) > 8:
        return False
    marked = image > 32
    rows, columns = np.nonzero(marked)
    height, width = np.ptp(rows) + 1, np.ptp(columns) + 1
    is_white_cell = marked.mean() > _WHITE_CELL_AREA and len(rows) > _WHITE_CELL_FILL * height * width
    if is_white_cell or find_frame(marked).any():
        return False
    span = max(height / image.shape[0], width / image.shape[1])
    off_centre = np.abs((_centre_of_mass(image) + 0.5) / image.shape - 0.5).max()
    if exact:  # KMNIST and EMNIST fill the image, and are centred by their box, not by mass
        middle = np.array([rows.min() + height / 2, columns.min() + width / 2])
        fills = span > 0.8 and np.abs(middle / image.shape - 0.5).max() < 0.08
        return bool(span > 0.55 and off_centre < (0.15 if fills else 0.06))
    return bool(0.6 < span < 0.8 and off_centre < 0.04 and width < 1.3 * height)


def _fit(digit: Array, box: int) -> Array:
    """The digit with full, even strokes of the usual width, scaled to fit a square."""
    level = np.percentile(digit[digit > 0], 60)
    fine = _scale(np.rint((digit / level).clip(max=1) * 255).astype(np.uint8), _FINE)
    fine = (fine * (255 / max(1, np.percentile(fine[fine > 0], 80)))).clip(max=255).astype(np.uint8)
    solid = np.pad(fine > 96, 1)
    outline = np.count_nonzero(np.diff(solid, axis=0)) + np.count_nonzero(np.diff(solid, axis=1))
    stroke = 2.5 * solid.sum() / outline  # twice area over outline, allowing for the outline's steps
    if (reach := round((_STROKE * _FINE - stroke) / 2.3)) > 0:
        fine = dilate(np.pad(fine, reach), reach)
    small = _scale(fine, box)
    return np.rint(small * (255 / max(1, small.max()))).astype(np.uint8)


def _scale(image: Array, longer_side: int) -> Array:
    height, width = (max(1, round(side * longer_side / max(image.shape))) for side in image.shape)
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.HAMMING))


def _centre_of_mass(image: Array) -> Array:
    return np.array([np.average(np.arange(len(sums)), weights=sums) for sums in (image.sum(1), image.sum(0))])


def _centre(digit: Array, height: int, width: int) -> NDArray[np.uint8]:
    size = np.array([height, width])
    top, left = np.rint(size / 2 - _centre_of_mass(digit)).clip(0, size - digit.shape).astype(int)
    image = np.zeros((height, width), np.uint8)
    image[top : top + digit.shape[0], left : left + digit.shape[1]] = digit
    return image
