"""Arrays of any usual layout and type, checked and turned into images and labels."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_cli.data.names import class_key, natural
from lenet_cli.images.levels import BYTES, LEEWAY, NEARLY_BLACK, are_beyond, beyond, to_bytes
from lenet_cli.model.metadata import MAX_CLASSES, MAX_LEVEL, Levels, ModelMetadata
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_BLOCK = 1 << 20  # values
_SIGNED = -1, 1

log = logging.getLogger(__name__)


def require_equal_counts(images: int, labels: int, source: str) -> None:
    if images != labels:
        raise LenetError(
            f"{source}: the counts disagree, with {images:,} images and {labels:,} labels; "
            "give the labels that belong to these images"
        )


def as_images(array_like: ArrayLike, source: str) -> Array:
    """N,C,H,W from N,H,W or N,H,W,C or N,C,H,W or rows that are flattened squares."""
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
    """Tell whether an array lacks the axis that counts images."""
    if len(stored) == 2:
        flat = stored[1] == math.prod(metadata.shape) or (is_square(stored[1]) and stored[1] != stored[0])
        return not flat or (stored == metadata.shape[1:] and stored[0] > 1)
    has_planes = stored == metadata.shape or (metadata.fit is not None and stored[0] == metadata.shape[0])
    ends_in_channels = stored[-1] in (1, 3, 4) and stored[1:] != metadata.shape[1:]
    return len(stored) == 1 or (len(stored) == 3 and (has_planes or ends_in_channels))


def as_bytes(images: Array, source: str, metadata: ModelMetadata) -> NDArray[np.uint8]:
    if images.dtype == np.uint8:
        return to_bytes(images, BYTES, metadata.pixel_max)
    low, high = _extremes(images, source)
    if metadata.levels and not (metadata.levels == _SIGNED and high > LEEWAY):  # those may also be bytes
        if are_beyond(images, metadata.levels):
            raise LenetError(f"{source}: {beyond(metadata.levels)}")
        return to_bytes(images, metadata.levels)
    levels = _usual_levels(images, low, high)
    if not levels:
        cure = "save them without normalising, as 0..255 or as floats in 0..1"
        if low >= 0:
            cure += f", or give the value of white with {flag('pixel_max')}"
        raise LenetError(f"{source}: the pixels run from {low:g} to {high:g}; {cure}")
    if levels != BYTES or images.dtype.kind == "f":
        log.info("%s: the pixels lie in %d..%d, and were rounded to bytes", source, *levels)
    return to_bytes(images, levels, metadata.pixel_max)


def measure_levels(images: Array, source: str, metadata: ModelMetadata) -> ModelMetadata:
    if images.dtype == np.uint8 and not metadata.pixel_max:
        return metadata
    low, high = _extremes(images, source)
    if _usual_levels(images, low, high) == _SIGNED:  # which one bright image would not show
        return replace(metadata, levels=_SIGNED)
    is_normalised = images.dtype.kind == "f" and (low < 0 or high < 8)
    is_deep = not (is_normalised or _usual_levels(images, low, high))
    rows = images.reshape(len(images), -1)
    return with_levels(metadata, rows.min(axis=1), rows.max(axis=1), is_deep, source)


def with_levels(
    metadata: ModelMetadata, lows: Array, highs: Array, are_deep: bool, source: object
) -> ModelMetadata:
    """From each training image's least and greatest value. Levels that suit them stay."""
    # One image in a hundred may have a stray value, such as a hot pixel's.
    black, white = (
        float(np.quantile(lows, 0.01, method="lower")),
        float(np.quantile(highs, 0.99, method="higher")),
    )
    black = float(lows.min()) if black - float(lows.min()) <= white - black else black
    white = float(highs.max()) if float(highs.max()) - white <= white - black else white
    stated = metadata.pixel_max
    if stated and white > LEEWAY * stated:
        raise LenetError(
            f"{source}: the pixels reach {white:g}, far past the {stated} that {flag('pixel_max')} has made "
            f"white; give {flag('pixel_max', max(255, math.ceil(white)))}"
        )
    own_black, own_white = metadata.levels or (black, black)
    shared = min(white, own_white) - max(black, own_black)
    if not are_deep or (
        metadata.levels and (stated or LEEWAY * shared >= max(white - black, own_white - own_black))
    ):
        return metadata
    levels = (0, stated) if stated else (black, white if white > black else black + 1)
    log.info("%s: scaling the values so that %g is black and %g white", source, *levels)
    return replace(metadata, levels=levels)


def with_white_of(metadata: ModelMetadata, peaks: Array, source: object) -> ModelMetadata:
    """Take the white of nearly black images from the brightest pixel of each. A white that is set stays."""
    dark = peaks[peaks <= NEARLY_BLACK]
    are_dark = len(peaks) - len(dark) <= len(peaks) // 100 and dark.any()
    if metadata.pixel_max or metadata.levels or not are_dark:
        return metadata
    log.info("%s: the images are nearly black, so they are scaled to make %d white", source, dark.max())
    return replace(metadata, pixel_max=int(dark.max()))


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
    # A name that is not valid Unicode could not be saved or printed.
    valid = {text: text.encode(errors="backslashreplace").decode() for text in distinct}
    names: dict[str, str] = {}
    for name in sorted(valid.values(), key=natural):
        names.setdefault(class_key(name), name)
    places = {name: place for place, name in enumerate(names)}
    numbers = {text: places[class_key(name)] for text, name in valid.items()}
    return np.array([numbers[text] for text in texts], np.int32), tuple(names.values())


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


def _extremes(images: Array, source: str) -> Levels:
    with np.errstate(invalid="ignore"):
        low, high = float(images.min()), float(images.max())
    if not -MAX_LEVEL < low <= high < MAX_LEVEL:
        raise LenetError(
            f"{source}: the pixels run from {low:g} to {high:g}; replace those that are no numbers"
        )
    return low, high


def _usual_levels(images: Array, low: float, high: float) -> Levels | None:
    if images.dtype.kind in "bf" and low > -0.001 and high < 1.001:
        return 0, 1
    if -1.001 < low < -0.9 and high < 1.001:
        return _SIGNED
    # Fractions that stop at a few units were normalised; rounding them would leave black images.
    return BYTES if low >= 0 and high <= 255 and not (high < 8 and high % 1) else None
