"""Checking arrays of any usual layout and type, and turning them into images and labels.

"Levels" are the two stored values that mean black and white, such as 0 and 1, or 0 and 4095.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_cli.data.names import class_key, natural_sort_key
from lenet_cli.images.levels import BYTES, LEEWAY, NEARLY_BLACK, are_beyond, beyond, to_bytes
from lenet_cli.model.metadata import MAX_CLASSES, MAX_LEVEL, Levels, ModelMetadata
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_SAMPLE_VALUES = 1 << 20  # from which the order of a flat row's colours is decided
_SIGNED = -1, 1  # the levels of images that are centred on zero

log = logging.getLogger(__name__)


class Labels(NamedTuple):
    """The class of each image."""

    numbers: NDArray[np.int32]
    class_names: tuple[str, ...] | None  # by number. None: the labels were numbers already.


def require_equal_counts(images: int, labels: int, source: str) -> None:
    if images != labels:
        raise LenetError(
            f"{source}: the counts disagree, with {images:,} images and {labels:,} labels; "
            "give the labels that belong to these images"
        )


def as_images(array_like: ArrayLike, source: str) -> NDArray[Any]:
    """Return the images as (N, C, H, W). They may come as (N, H, W), (N, H, W, C) or flat squares too."""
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
    return values


def require_unambiguous(stored: tuple[int, ...], metadata: ModelMetadata) -> None:
    """Refuse an array from a program that may be one grey frame, or else a flat square image in each row."""
    if len(stored) == 2 and stored[1] != math.prod(metadata.shape) and not is_one_image(stored, metadata):
        side = math.isqrt(stored[1])
        raise LenetError(
            f"an array of shape {stored} may be one image or {stored[0]:,}; "
            f"give array[:, :, None] for one, or array.reshape(-1, {side}, {side}) for many"
        )


def is_one_image(stored: tuple[int, ...], metadata: ModelMetadata) -> bool:
    """Tell whether an array of the shape `stored` lacks the axis that counts images."""
    channels, height, width = metadata.shape
    if len(stored) == 2:
        rows, columns = stored
        has_flat_images = columns == channels * height * width or (is_square(columns) and columns != rows)
        return not has_flat_images or (stored == (height, width) and rows > 1)
    has_channels_first = stored == metadata.shape or (metadata.fit is not None and stored[0] == channels)
    has_channels_last = stored[-1] in (1, 3, 4) and stored[1:] != (height, width)
    return len(stored) == 1 or (len(stored) == 3 and (has_channels_first or has_channels_last))


def as_bytes(images: NDArray[Any], source: str, metadata: ModelMetadata) -> NDArray[np.uint8]:
    """Scale images to bytes, by the network's levels or else by the usual range that they lie in."""
    if images.dtype == np.uint8:
        return to_bytes(images, BYTES, metadata.pixel_max)
    low, high = _extremes(images, source)
    may_be_bytes = metadata.levels == _SIGNED and high > LEEWAY  # a network for -1..1 also takes 0..255
    if metadata.levels and not may_be_bytes:
        if are_beyond(images, metadata.levels):
            raise LenetError(f"{source}: {beyond(metadata.levels)}")
        return to_bytes(images, metadata.levels)
    levels = _usual_levels(images, low, high)
    if not levels:
        advice = "save them without normalising, as 0..255 or as floats in 0..1"
        if low >= 0:
            advice += f", or give the value of white with {flag('pixel_max')}"
        raise LenetError(f"{source}: the pixels run from {low:g} to {high:g}; {advice}")
    if levels != BYTES or images.dtype.kind == "f":
        log.info("%s: the pixels lie in %d..%d, and were rounded to bytes", source, *levels)
    return to_bytes(images, levels, metadata.pixel_max)


def measure_levels(images: NDArray[Any], source: str, metadata: ModelMetadata) -> ModelMetadata:
    """Return the metadata with the levels of these training images, where they need any."""
    if images.dtype == np.uint8 and not metadata.pixel_max:
        return metadata
    low, high = _extremes(images, source)
    if _usual_levels(images, low, high) == _SIGNED:  # kept, since one bright image would look like 0..1
        return replace(metadata, levels=_SIGNED)
    is_normalised = images.dtype.kind == "f" and (low < 0 or high < 8)
    is_deep = not (is_normalised or _usual_levels(images, low, high))
    rows = images.reshape(len(images), -1)
    return with_levels(metadata, rows.min(axis=1), rows.max(axis=1), source, are_deep=is_deep)


def with_levels(
    metadata: ModelMetadata, lows: NDArray[Any], highs: NDArray[Any], source: object, *, are_deep: bool
) -> ModelMetadata:
    """Return the metadata with levels that suit training images with these least and greatest values.

    Only deep images, which have more than 8 bits, get levels. Levels that suit them already are kept.
    """
    black, white = _black_and_white(lows, highs)
    stated = metadata.pixel_max
    if stated and white > LEEWAY * stated:
        raise LenetError(
            f"{source}: the pixels reach {white:g}, far past the {stated} that {flag('pixel_max')} has made "
            f"white; give {flag('pixel_max', max(255, math.ceil(white)))}"
        )
    if not are_deep:
        return metadata
    if metadata.levels and (stated or _mostly_overlap(metadata.levels, (black, white))):
        return metadata
    levels: Levels
    if stated:
        levels = 0, stated
    elif white > black:
        levels = black, white
    else:
        levels = black, black + 1
    log.info("%s: scaling the values so that %g is black and %g white", source, *levels)
    return replace(metadata, levels=levels)


def _black_and_white(lows: NDArray[Any], highs: NDArray[Any]) -> Levels:
    """Return the range of the images' values, without outliers that would more than double it."""
    # One image in a hundred may have a stray value, such as a hot pixel's.
    black = float(np.quantile(lows, 0.01, method="lower"))
    white = float(np.quantile(highs, 0.99, method="higher"))
    lowest, highest = float(lows.min()), float(highs.max())
    if black - lowest <= white - black:
        black = lowest
    if highest - white <= white - black:
        white = highest
    return black, white


def _mostly_overlap(first: Levels, second: Levels) -> bool:
    overlap = min(first[1], second[1]) - max(first[0], second[0])
    widest = max(second[1] - second[0], first[1] - first[0])
    return LEEWAY * overlap >= widest


def with_white_of(metadata: ModelMetadata, peaks: NDArray[Any], source: object) -> ModelMetadata:
    """Give nearly black images a `pixel_max`, unless white is set. `peaks` has each one's brightest pixel."""
    dark = peaks[peaks <= NEARLY_BLACK]
    are_dark = len(peaks) - len(dark) <= len(peaks) // 100 and dark.any()
    if metadata.pixel_max or metadata.levels or not are_dark:
        return metadata
    log.info("%s: the images are nearly black, so they are scaled to make %d white", source, dark.max())
    return replace(metadata, pixel_max=int(dark.max()))


def is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def is_image_size(count: int) -> bool:
    """Tell whether this many values make a square image, grey or in colour."""
    return count > 0 and (is_square(count) or (count % 3 == 0 and count >= 48 and is_square(count // 3)))


def as_labels(array_like: ArrayLike | None, source: str) -> Labels:
    """Turn a list, a column or one-hot rows into class numbers. Text labels also give class names."""
    values = as_array(array_like, source, "labels", "buifSU")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and _are_one_hot(values):
        log.info("%s: read the one-hot rows as class numbers", source)
        values = values.argmax(1)
    if values.ndim != 1:
        raise LenetError(
            f"{source}: the labels have shape {values.shape}, not one number an image; "
            "are images and labels swapped?"
        )
    if values.dtype.kind in "SU":
        return number_classes(_decoded(values), source)
    with np.errstate(invalid="ignore"):
        labels: NDArray[np.int32] = values.astype(np.int32)
        wrong = (labels != values) | (labels < 0) | (labels >= MAX_CLASSES)
    if wrong.any():
        raise LenetError(
            f"{source}: the label of image {wrong.argmax() + 1:,} is {values[wrong.argmax()]}; "
            f"number the classes with whole numbers from 0 to {MAX_CLASSES - 1:,}"
        )
    return Labels(labels, class_names=None)


def _are_one_hot(rows: NDArray[Any]) -> bool:
    ones_in_row = (rows == 1).sum(axis=1)
    return bool((ones_in_row == 1).all() and np.count_nonzero(rows) == len(rows))


def _decoded(texts: NDArray[Any]) -> list[str]:
    """Return an array of text as strings. It is decoded from its bytes, since a damaged file may hold any."""
    if texts.dtype.kind == "S":
        encoding = "utf-8"
    else:
        encoding = "utf-32-be" if texts.dtype.str[0] == ">" else "utf-32-le"
    encoded = np.ascontiguousarray(texts).view(f"V{texts.itemsize}").tolist()
    return [text.decode(encoding, "replace").rstrip("\0") for text in encoded]


def number_classes(texts: Sequence[str], source: object) -> Labels:
    """Number the distinct texts in natural order. Spellings such as `cat` and `CAT` are one class."""
    distinct = dict.fromkeys(texts)
    if len(distinct) > MAX_CLASSES:
        raise LenetError(
            f"{source} has {len(distinct):,} classes, and the limit is {MAX_CLASSES:,}; check the labels"
        )
    # A name that is not valid Unicode could not be saved or printed.
    valid = {text: text.encode(errors="backslashreplace").decode() for text in distinct}
    names: dict[str, str] = {}
    for name in sorted(valid.values(), key=natural_sort_key):
        names.setdefault(class_key(name), name)
    indices = {name: index for index, name in enumerate(names)}
    numbers = {text: indices[class_key(name)] for text, name in valid.items()}
    return Labels(np.array([numbers[text] for text in texts], np.int32), tuple(names.values()))


def _unflatten(rows: NDArray[Any], source: str) -> NDArray[Any]:
    """Reshape rows that are square images, grey or in colour, to (N, C, H, W)."""
    if is_square(rows.shape[1]):
        return rows.reshape(len(rows), 1, math.isqrt(rows.shape[1]), -1)
    # The right one of the two usual orders gives smoother images.
    side = math.isqrt(rows.shape[1] // 3)
    readings = {
        "pixel by pixel": rows.reshape(-1, side, side, 3).transpose(0, 3, 1, 2),
        "plane by plane": rows.reshape(-1, 3, side, side),
    }

    def roughness(order: str) -> float:
        sample = readings[order][: max(1, _SAMPLE_VALUES // rows.shape[1])].astype(np.float32)
        return sum(float(np.abs(np.diff(sample, axis=axis)).sum()) for axis in (2, 3))

    with np.errstate(all="ignore"):
        order = min(readings, key=roughness)
    log.info("%s: each row is a colour image, stored %s", source, order)
    return readings[order]


def as_array(array_like: ArrayLike | None, source: str, what: str, kinds: str) -> NDArray[Any]:
    """Return a non-empty array whose `dtype.kind` is among `kinds`. Messages call its values `what`."""
    try:
        values = np.asarray(array_like)
    except (TypeError, ValueError):
        raise LenetError(f"{source}: the {what} do not form one array; give them all one size") from None
    if values.dtype.kind not in kinds:
        raise LenetError(f"{source}: the {what} are of type {values.dtype}; give integers or floats")
    if not values.size:
        raise LenetError(f"{source}: there are no {what} in it (shape {values.shape}); give at least one")
    return values


def _extremes(images: NDArray[Any], source: str) -> Levels:
    """Return the least and the greatest value. Refuse NaN, infinity and the like."""
    with np.errstate(invalid="ignore"):
        low, high = float(images.min()), float(images.max())
    if not -MAX_LEVEL < low <= high < MAX_LEVEL:
        raise LenetError(
            f"{source}: the pixels run from {low:g} to {high:g}; replace those that are no numbers"
        )
    return low, high


def _usual_levels(images: NDArray[Any], low: float, high: float) -> Levels | None:
    """Return 0..1, -1..1 or 0..255, whichever the values from `low` to `high` suggest, or else None."""
    if images.dtype.kind in "bf" and low > -0.001 and high < 1.001:
        return 0, 1
    if -1.001 < low < -0.9 and high < 1.001:
        return _SIGNED
    # Fractions that stop at a few units were normalised; rounding them would leave black images.
    is_normalised = high < 8 and high % 1 != 0
    return BYTES if low >= 0 and high <= 255 and not is_normalised else None
