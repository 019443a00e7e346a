"""Arrays of any usual layout and type, checked and turned into a Dataset. Every format ends up here."""

import logging
import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_cli.datasets.dataset import Dataset
from lenet_cli.model.weights import Preparation
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

MAX_CLASSES = 10_000
_BLOCK = 1 << 20  # values converted at a time, so that a huge set needs no huge temporaries

log = logging.getLogger(__name__)


def from_arrays(images: ArrayLike, labels: ArrayLike, source: str = "arrays") -> Dataset:
    pixels, classes = as_images(images, source), as_labels(labels, source)
    if len(pixels) != len(classes):
        raise LenetError(
            f"{source}: the counts disagree, with {len(pixels):,} images and {len(classes):,} labels; "
            "give the labels that belong to these images"
        )
    return Dataset(pixels, classes, source, preparation=choose_preparation(pixels))


def as_images(array_like: ArrayLike, source: str) -> NDArray[np.uint8]:
    """Contiguous N,C,H,W bytes from N,H,W or N,H,W,C or N,C,H,W or rows that are flattened squares."""
    values = _as_numbers(array_like, source, "images")
    if values.ndim == 2 and (side := math.isqrt(values.shape[1])) ** 2 == values.shape[1]:
        values = values.reshape(-1, 1, side, side)
    elif values.ndim == 3:
        values = values[:, None]
    elif values.ndim != 4:
        raise LenetError(
            f"{source}: an array of shape {values.shape} is not a set of images; give (count, height, "
            "width), with or without channels, or one square image a row"
        )
    elif values.shape[3] < min(values.shape[1], 5):
        values = values.transpose(0, 3, 1, 2)
    if values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    scale = _pixel_scale(values, source)
    images = np.empty(values.shape, np.uint8)
    step = max(1, _BLOCK // values[0].size)
    for start in range(0, len(values), step):
        images[start : start + step] = np.rint(values[start : start + step] * np.float32(scale))
    return images


def as_labels(array_like: ArrayLike, source: str) -> NDArray[np.int32]:
    """Class numbers from a list, a column or one-hot rows."""
    values = _as_numbers(array_like, source, "labels")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and ((values == 1).sum(1) == 1).all() and np.count_nonzero(values) == len(values):
        log.info("%s: read the one-hot rows as class numbers", source)
        values = values.argmax(1)
    if values.ndim != 1:
        raise LenetError(
            f"{source}: the labels have shape {values.shape}, not one number an image; "
            "are images and labels swapped?"
        )
    with np.errstate(invalid="ignore"):
        labels: NDArray[np.int32] = values.astype(np.int32)
        wrong = (labels != values) | (labels < 0) | (labels >= MAX_CLASSES)
    if wrong.any():
        raise LenetError(
            f"{source}: the label of image {wrong.argmax() + 1:,} is {values[wrong.argmax()]}; "
            f"number the classes with whole numbers from 0 to {MAX_CLASSES - 1:,}"
        )
    return labels


def choose_preparation(images: NDArray[np.uint8]) -> Preparation:
    """Tell centred light strokes on black from anything else, by a sample of the images."""
    height, width = images.shape[2:]
    count = min(len(images), 256, max(1, _BLOCK // images[0].size))
    ink = images[np.linspace(0, len(images) - 1, count).astype(int)].max(1) > 40
    if not 0 < ink.mean() < 0.45:
        return "resize"
    # A stroke is thin: little of it has ink on all four sides, a tenth of the image away.
    reach = max(2, round(min(height, width) / 10))
    around = [np.roll(ink, shift, axis) for shift in (-reach, reach) for axis in (1, 2)]
    solid = np.logical_and.reduce([ink, *around]).sum() / ink.sum()
    ink = ink[ink.any((1, 2))]
    off_centre = max(
        np.abs(profile @ np.linspace(-0.5, 0.5, profile.shape[1]) / profile.sum(1)).mean()
        for profile in (ink.sum(1), ink.sum(2))
    )
    return "strokes" if solid < 0.3 and off_centre < 0.1 else "resize"


def _as_numbers(array_like: ArrayLike, source: str, what: str) -> Array:
    try:
        values = np.asarray(array_like)
    except (TypeError, ValueError):
        raise LenetError(f"{source}: the {what} do not form one array; give them all one size") from None
    if values.dtype.kind not in "buif":
        raise LenetError(f"{source}: the {what} are of type {values.dtype}; give integers or floats")
    if not values.size:
        raise LenetError(f"{source}: there are no {what} in it (shape {values.shape}); give at least one")
    return values


def _pixel_scale(values: Array, source: str) -> int:
    """What to multiply by to get bytes."""
    with np.errstate(invalid="ignore"):
        low, high = float(values.min()), float(values.max())
    if values.dtype.kind in "bf" and low > -0.001 and high < 1.001:
        log.info("%s: the pixels lie in 0..1, and were scaled and rounded to bytes", source)
        return 255
    # Fractions that stop at a few units were normalised; rounding them would leave black images.
    if not (low >= 0 and high <= 255) or (high < 8 and high % 1):
        raise LenetError(
            f"{source}: the pixels run from {low:g} to {high:g}; "
            "save them without normalising, as 0..255 or as floats in 0..1"
        )
    if values.dtype.kind == "f":
        log.info("%s: the pixels are floats in 0..255, and were rounded to bytes", source)
    return 1
