"""Arrays of any usual layout and type, checked and turned into a Dataset. Every format ends up here."""

import logging
import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_cli.datasets.dataset import Dataset
from lenet_cli.datasets.names import natural
from lenet_cli.model.record import Preparation
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

MAX_CLASSES = 10_000
_BLOCK = 1 << 20  # values converted at a time, so that a huge set needs no huge temporaries

log = logging.getLogger(__name__)


def from_arrays(
    images: ArrayLike, labels: ArrayLike, source: str = "arrays", pixel_max: int | None = None
) -> Dataset:
    pixels, (numbers, names) = as_images(images, source, pixel_max), as_labels(labels, source)
    require_equal_counts(len(pixels), len(numbers), source)
    return Dataset(pixels, numbers, source, names, choose_preparation(pixels), numbered=names is None)


def require_equal_counts(images: int, labels: int, source: str) -> None:
    if images != labels:
        raise LenetError(
            f"{source}: the counts disagree, with {images:,} images and {labels:,} labels; "
            "give the labels that belong to these images"
        )


def as_images(array_like: ArrayLike, source: str, pixel_max: int | None = None) -> NDArray[np.uint8]:
    """Contiguous N,C,H,W bytes from N,H,W or N,H,W,C or N,C,H,W or rows that are flattened squares."""
    values = as_array(array_like, source, "images", "buif")
    if values.ndim == 2 and is_image_size(values.shape[1]):
        values = _unflatten(values, source)
    elif values.ndim == 3:
        values = values[:, None]
    elif values.ndim != 4:
        raise LenetError(
            f"{source}: an array of shape {values.shape} is not a set of images; give (count, height, "
            "width), with or without channels, or one square image a row"
        )
    elif values.shape[3] < min(values.shape[1], 5):
        values = values.transpose(0, 3, 1, 2)
    if values.dtype == np.uint8 and not pixel_max:
        return np.ascontiguousarray(values)
    black, white = _black_and_white(values, source, pixel_max)
    images, scale = np.empty(values.shape, np.uint8), np.float32(255 / (white - black))
    step = max(1, _BLOCK // values[0].size)
    for start in range(0, len(values), step):
        block = values[start : start + step]
        images[start : start + step] = np.rint((block - np.float32(black) if black else block) * scale)
    return images


def is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def is_image_size(count: int) -> bool:
    """Whether this many values make a square image, grey or in colour."""
    return count > 0 and (is_square(count) or (count % 3 == 0 and count >= 48 and is_square(count // 3)))


def as_labels(array_like: ArrayLike, source: str) -> tuple[NDArray[np.int32], tuple[str, ...] | None]:
    """Class numbers from a list, a column or one-hot rows; for labels that are text, their names too."""
    values = as_array(array_like, source, "labels", "buifSU")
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
    if values.dtype.kind in "SU":
        encoding = (
            "utf-8" if values.dtype.kind == "S" else f"utf-32-{'be' if values.dtype.str[0] == '>' else 'le'}"
        )
        texts = np.ascontiguousarray(values).view(f"V{values.itemsize}").tolist()
        return number_classes([text.decode(encoding, "replace").rstrip("\0") for text in texts], source)
    with np.errstate(invalid="ignore"):
        labels: NDArray[np.int32] = values.astype(np.int32)
        wrong = (labels != values) | (labels < 0) | (labels >= MAX_CLASSES)
    if wrong.any():
        raise LenetError(
            f"{source}: the label of image {wrong.argmax() + 1:,} is {values[wrong.argmax()]}; "
            f"number the classes with whole numbers from 0 to {MAX_CLASSES - 1:,}"
        )
    return labels, None


def number_classes(texts: Sequence[str], source: object) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """Each text's place among the distinct ones, which are in natural order."""
    distinct = dict.fromkeys(texts)
    if len(distinct) > MAX_CLASSES:
        raise LenetError(
            f"{source} has {len(distinct):,} classes, and the limit is {MAX_CLASSES:,}; check the labels"
        )
    # A name that is not valid Unicode could not be saved or printed, and one accent has two spellings.
    valid = {text: text.encode(errors="backslashreplace").decode() for text in distinct}
    names: dict[str, str] = {}
    for name in sorted(valid.values(), key=natural):
        names.setdefault(unicodedata.normalize("NFC", name), name)
    places = {name: place for place, name in enumerate(names)}
    numbers = {text: places[unicodedata.normalize("NFC", name)] for text, name in valid.items()}
    return np.array([numbers[text] for text in texts], np.int32), tuple(names.values())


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


def _unflatten(rows: Array, source: str) -> Array:
    if is_square(rows.shape[1]):
        return rows.reshape(len(rows), 1, math.isqrt(rows.shape[1]), -1)
    # The right one of the two usual orders gives smoother images.
    side = math.isqrt(rows.shape[1] // 3)
    readings = {
        "pixel by pixel": rows.reshape(-1, side, side, 3).transpose(0, 3, 1, 2),
        "plane by plane": rows.reshape(-1, 3, side, side),
    }

    def roughness(order: str) -> float:
        sample = readings[order][: max(1, _BLOCK // rows.shape[1])].astype(np.float32)
        return sum(float(np.abs(np.diff(sample, axis=axis)).sum()) for axis in (2, 3))

    with np.errstate(all="ignore"):
        order = min(readings, key=roughness)
    log.info("%s: each row is a colour image, stored %s", source, order)
    return readings[order]


def as_array(array_like: ArrayLike, source: str, what: str, kinds: str) -> Array:
    try:
        values = np.asarray(array_like)
    except (TypeError, ValueError):
        raise LenetError(f"{source}: the {what} do not form one array; give them all one size") from None
    if values.dtype.kind not in kinds:
        raise LenetError(f"{source}: the {what} are of type {values.dtype}; give integers or floats")
    if not values.size:
        raise LenetError(f"{source}: there are no {what} in it (shape {values.shape}); give at least one")
    return values


def _black_and_white(values: Array, source: str, pixel_max: int | None) -> tuple[int, int]:
    """The values that become 0 and 255."""
    with np.errstate(invalid="ignore"):
        low, high = float(values.min()), float(values.max())
    if values.dtype.kind in "bf" and low > -0.001 and high < 1.001:
        log.info("%s: the pixels lie in 0..1, and were scaled and rounded to bytes", source)
        return 0, 1
    if -1.001 < low < -0.9 and high < 1.001:
        log.info("%s: the pixels lie in -1..1, and were scaled and rounded to bytes", source)
        return -1, 1
    if pixel_max and low >= 0:
        if high <= pixel_max:
            return 0, pixel_max
        log.warning(f"{source}: the pixels reach {high:g}, past --pixel_max={pixel_max}, and were not scaled")
    # Fractions that stop at a few units were normalised; rounding them would leave black images.
    if not (low >= 0 and high <= 255) or (high < 8 and high % 1):
        raise LenetError(
            f"{source}: the pixels run from {low:g} to {high:g}; "
            "save them without normalising, as 0..255 or as floats in 0..1"
            + ", or give the value of white with --pixel_max"
            * (low >= 0)
        )
    if values.dtype.kind == "f":
        log.info("%s: the pixels are floats in 0..255, and were rounded to bytes", source)
    return 0, 255
