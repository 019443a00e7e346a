"""Giving a picture the size that a network takes. docs/export.md states the same steps for other programs."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import Fit, ResizeOrder
from lenet_cli.system.errors import LenetError

FILTER = Image.Resampling.BILINEAR
REDUCING_GAP = 3  # stretching first shrinks by a whole factor, to no less than this many times the size

Box: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom


def resize(
    picture: Image.Image, shape: Shape, fit: Fit | None = None, order: ResizeOrder = "width_first"
) -> NDArray[np.uint8]:
    """Return the picture as channels, height, width. Unless `fit` says otherwise, it is stretched."""
    channels, height, width = shape
    if channels not in (1, 3):
        raise LenetError(f"the network takes {channels} channels, and a picture has 1 or 3; give arrays")
    fit_to_size = {"crop": _cropped, "pad": _padded}.get(fit or "stretch", _stretched)
    fitted = fit_to_size(picture, width, height, order)
    pixels = np.asarray(fitted.convert("L" if channels == 1 else "RGB"))
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def resize_array(
    image: NDArray[np.uint8], shape: Shape, fit: Fit | None, order: ResizeOrder = "width_first"
) -> NDArray[np.uint8]:
    """Resize an array as its picture would be. Unless it is grey or RGB, each channel is resized alone."""
    if shape[0] in (1, 3):
        return resize(as_picture(image), shape, fit, order)
    return np.concatenate([resize(Image.fromarray(plane), (1, *shape[1:]), fit, order) for plane in image])


def as_picture(image: NDArray[np.uint8]) -> Image.Image:
    """Turn a (channels, height, width) array into a Pillow image."""
    return Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))


def _stretched(picture: Image.Image, width: int, height: int, order: ResizeOrder) -> Image.Image:
    """Resize the whole picture to the size, whatever its proportions."""
    across = max(1, int(picture.width / width / REDUCING_GAP))
    down = max(1, int(picture.height / height / REDUCING_GAP))
    box = (0, 0, picture.width / across, picture.height / down)
    reduced = picture.reduce((across, down)) if across * down > 1 else picture
    return _resampled(reduced, width, height, box, order)


def _cropped(picture: Image.Image, width: int, height: int, order: ResizeOrder) -> Image.Image:
    """Resize the largest central part that has the right proportions."""
    kept_width, kept_height = float(picture.width), float(picture.height)
    if picture.width / picture.height > width / height:
        kept_width = width / height * picture.height
    elif picture.width / picture.height < width / height:
        kept_height = picture.width / (width / height)
    left, top = (picture.width - kept_width) / 2, (picture.height - kept_height) / 2
    return _resampled(picture, width, height, (left, top, left + kept_width, top + kept_height), order)


def _padded(picture: Image.Image, width: int, height: int, order: ResizeOrder) -> Image.Image:
    """Resize the whole picture in its own proportions, and centre it on black."""
    thinnest = math.ceil(max(picture.width / width, picture.height / height))  # a thinner side would vanish
    if min(picture.size) < thinnest:
        picture = picture.resize((max(picture.width, thinnest), max(picture.height, thinnest)), FILTER)
    inner_width = min(width, round(picture.width / picture.height * height))
    inner_height = min(height, round(picture.height / picture.width * width))
    inner = _resampled(picture, inner_width, inner_height, (0, 0, *picture.size), order)
    page = Image.new(picture.mode, (width, height))
    page.paste(inner, (round((width - inner_width) / 2), round((height - inner_height) / 2)))
    return page


def _resampled(picture: Image.Image, width: int, height: int, box: Box, order: ResizeOrder) -> Image.Image:
    """Resize the part in `box`, an axis at a time.

    Pillow's versions take the axes in different orders. That changes the rounding, and so the fingerprints.
    """
    if order == "pillow":
        return picture.resize((width, height), FILTER, box)
    left, top, right, bottom = box
    narrow = picture.resize((width, picture.height), FILTER, (left, 0, right, picture.height))
    return narrow.resize((width, height), FILTER, (0, top, width, bottom))
