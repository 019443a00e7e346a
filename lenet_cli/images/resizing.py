"""Giving a picture the size that a network takes. docs/export.md states the same steps for other programs."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import Fit
from lenet_cli.system.errors import LenetError

FILTER = Image.Resampling.BILINEAR
REDUCING_GAP = 3  # stretching first shrinks by a whole factor, to no less than this many times the size


def resize(picture: Image.Image, shape: Shape, fit: Fit | None = None) -> NDArray[np.uint8]:
    """As channels, height, width. Unless `fit` says otherwise, it is stretched."""
    channels, height, width = shape
    if channels not in (1, 3):
        raise LenetError(f"the network takes {channels} channels, and a picture has 1 or 3; give arrays")
    if fit == "crop":
        small = ImageOps.fit(picture, (width, height), FILTER)
    elif fit == "pad":
        thinnest = math.ceil(max(picture.width / width, picture.height / height))  # that leaves a pixel
        if min(picture.size) < thinnest:
            picture = picture.resize((max(picture.width, thinnest), max(picture.height, thinnest)), FILTER)
        small = ImageOps.pad(picture, (width, height), FILTER)
    else:
        small = picture.resize((width, height), FILTER, reducing_gap=REDUCING_GAP)
    return np.atleast_3d(np.asarray(small.convert("L" if channels == 1 else "RGB"))).transpose(2, 0, 1)


def resize_array(image: NDArray[np.uint8], shape: Shape, fit: Fit | None) -> NDArray[np.uint8]:
    """As its picture would be. Channels that no picture has go one by one."""
    if shape[0] in (1, 3):
        return resize(as_picture(image), shape, fit)
    return np.concatenate([resize(Image.fromarray(plane), (1, *shape[1:]), fit) for plane in image])


def as_picture(image: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
