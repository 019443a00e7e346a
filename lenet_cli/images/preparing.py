"""Turning a picture into a network's input, in `network_input`. docs/export.md gives the same steps."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenet_cli.images.decoding import Picture, reduction_of
from lenet_cli.images.handwriting.centring import like_mnist
from lenet_cli.images.handwriting.digits import find_digits
from lenet_cli.images.handwriting.readiness import are_ready, is_like_training
from lenet_cli.images.levels import BYTES, NEARLY_BLACK, are_beyond, beyond, to_bytes
from lenet_cli.images.resizing import resize
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import MAX_LEVEL, Background, Levels, ModelMetadata

BLANK = "the image looks blank, so its answer means nothing"
SEVERAL = "there seem to be several digits, and at this size only one is read; give a larger picture"

_NO_DATA = -9999, -32767, -32768  # the values by which maps mark a pixel that has no data

_MNIST_SIDE = 28


class Digit(NamedTuple):
    """One digit that was found in a picture, as an input for the network."""

    image: NDArray[np.uint8]
    row: int  # from 1
    box: tuple[int, ...]  # left, top, right and bottom, in the pixels of the upright picture


class Note(NamedTuple):
    """What preprocessing has noticed about a picture."""

    remark: str | None = None  # why an image's answer cannot be trusted
    digits: tuple[Digit, ...] = ()  # in reading order, if they were looked for


class Prepared(NamedTuple):
    """A picture as the network's input."""

    image: NDArray[np.uint8]  # channels, height, width. Of several digits, the main one.
    note: Note = Note()


class Surveyed(NamedTuple):
    """A picture that is only resized, with the statistics from which its set's preprocessing is decided."""

    image: NDArray[np.uint8]
    was_resized: bool
    background: Background | None  # what was put behind it, if it has transparency
    is_deep: bool  # whether it has more than 8 bits a channel
    is_beyond: bool  # whether its values lie far outside the network's levels
    extremes: Levels | None  # its least and greatest stored value, if it is deep or `pixel_max` is set
    peak: int  # its brightest byte. Above `NEARLY_BLACK`, that of the resized image will do.


def network_input(picture: Picture, metadata: ModelMetadata) -> Prepared:
    """Resize a picture for a network. For a handwriting network, also clean it up if it needs that."""
    plain, _ = _plain(picture, metadata)
    resized = resize(plain, metadata.shape, metadata.fit, metadata.resize_order)
    if metadata.preparation == "resize":
        return Prepared(resized, Note(_remark(picture, resized, metadata)))

    channels, height, width = metadata.shape
    lenient = is_like_training(plain.height, plain.width, metadata)
    if metadata.fit:
        # Such a network was trained on resized images: squares like MNIST's, as far as anyone can tell.
        side = max(_MNIST_SIDE, height, width)
        canvas = channels, side, side
        judged = resize(plain, (channels, plain.height, plain.width) if lenient else canvas)
    else:
        canvas = metadata.shape
        judged = resized
    if are_ready(judged[None], lenient=lenient)[0]:
        return Prepared(resized)
    return _as_strokes(plain, canvas, metadata, reduction_of(picture))


def _remark(picture: Picture, resized: NDArray[np.uint8], metadata: ModelMetadata) -> str | None:
    """Return why the answer for a picture that is only resized cannot be trusted, or None."""
    if isinstance(picture, np.ndarray) and are_beyond(_valid_values(picture[..., :3]), metadata.levels):
        return beyond(metadata.levels)
    contrast = np.ptp(resized, axis=(1, 2)).max()
    return BLANK if contrast < 4 else None


def surveyed(picture: Picture, metadata: ModelMetadata) -> Surveyed:
    """Resize a picture and measure it. If the metadata has 0 channels, the picture keeps its own."""
    plain, background = _plain(picture, metadata)
    channels, height, width = metadata.shape
    shape = channels or len(plain.getbands()), height, width
    image = resize(plain, shape, metadata.fit, metadata.resize_order)

    extremes = None
    is_beyond = False
    if isinstance(picture, np.ndarray):
        values = _valid_values(picture[..., :3])
        extremes = _extremes(values)
        is_beyond = are_beyond(values, metadata.levels)
    elif metadata.pixel_max and not background:
        extremes = _extremes(_valid_values(np.asarray(picture.convert(plain.mode))))

    was_resized = plain.size != (width, height)
    peak = int(image.max())
    if was_resized and peak <= NEARLY_BLACK:  # resizing dims a small bright spot
        peak = int(np.asarray(plain).max())
    is_deep = isinstance(picture, np.ndarray)
    return Surveyed(image, was_resized, background, is_deep, is_beyond, extremes, peak)


def has_letters(metadata: ModelMetadata) -> bool:
    """Tell whether any of a network's classes is named other than by digits."""
    return not all(name.isdigit() for name in metadata.class_names or () if name)


def _valid_values(values: NDArray[Any]) -> NDArray[Any]:
    """Return the values as a flat array, without NaN, infinity and the marks for no data."""
    are_finite = np.abs(values.astype(np.float32)) < MAX_LEVEL
    valid: NDArray[Any] = values[are_finite & ~np.isin(values, _NO_DATA)]
    return valid


def _extremes(values: NDArray[Any]) -> Levels | None:
    return (float(values.min()), float(values.max())) if values.size else None


def _plain(picture: Picture, metadata: ModelMetadata) -> tuple[Image.Image, Background | None]:
    """Return a picture as 8-bit grey or RGB, and the background that was put behind any transparency."""
    pixel_max = metadata.pixel_max
    if isinstance(picture, np.ndarray):
        picture = _eight_bits(picture, metadata)
        if metadata.levels:  # they have set the white already
            pixel_max = None
    plain, background = _opaque(picture, metadata)
    if pixel_max:
        brightened = to_bytes(np.asarray(plain)[None], BYTES, pixel_max)
        plain = Image.fromarray(brightened[0])
    return plain, background


def _eight_bits(values: NDArray[np.float32], metadata: ModelMetadata) -> Image.Image:
    """Scale a deep picture to bytes, by the network's levels or else by the usual range of its values."""
    if metadata.levels:
        scaled = to_bytes(values, metadata.levels)
        scaled[..., 3:] = values[..., 3:] // 256  # the opacity has no levels
    elif values.shape[2] > 1:
        scaled = (values // 256).astype(np.uint8)
    else:
        peak = np.nan_to_num(values).max()
        white = next((usual for usual in (1, 255, 65535) if peak <= usual), peak)
        scaled = to_bytes(values, (0, white))
    return Image.fromarray(scaled if scaled.shape[2] > 1 else scaled[..., 0])


def _opaque(picture: Image.Image, metadata: ModelMetadata) -> tuple[Image.Image, Background | None]:
    """Return a picture in mode L or RGB, and the background that was put behind it if it needed one."""
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if not picture.has_transparency_data:
        return _in_mode(picture, mode), None
    picture = _in_mode(picture, "RGBA")
    alpha = picture.getchannel("A")
    if alpha.getextrema()[0] == 255:
        return picture.convert(mode), None
    background = metadata.background or _contrasting_background(picture, alpha)
    page = Image.new(mode, picture.size, background)
    page.paste(picture, mask=alpha)
    if metadata.background and metadata.preparation == "strokes":
        empty_page = Image.new(mode, picture.size, background)
        if page.tobytes() == empty_page.tobytes():  # it is drawn in the background's own colour
            return _opaque(picture, replace(metadata, background=None))
    return page, background


def _in_mode(picture: Image.Image, mode: str) -> Image.Image:
    """Convert a picture, without the copy that Pillow makes when it has that mode already."""
    return picture if picture.mode == mode else picture.convert(mode)


def _contrasting_background(picture: Image.Image, alpha: Image.Image) -> Background:
    """Return white, unless nearly all that is drawn is light, and would vanish on white."""
    is_drawn = alpha.point(lambda opacity: 255 if opacity > 32 else 0)
    histogram = picture.convert("L").histogram(is_drawn)
    dark_pixels = sum(histogram[:160])
    return "white" if dark_pixels > sum(histogram) / 200 else "black"


def _as_strokes(picture: Image.Image, canvas: Shape, metadata: ModelMetadata, reduction: float) -> Prepared:
    """Find the digits of a photo, and make each look like the training images."""
    found = find_digits(picture, are_letters=has_letters(metadata))
    if not found:
        return Prepared(np.zeros(metadata.shape, np.uint8), Note(BLANK))
    main, rows, doubt = found.writing
    if is_like_training(picture.height, picture.width, metadata) and rows != [[main]]:
        rows, doubt = [[main]], SEVERAL
    digits = {}
    for number, row in enumerate(rows, 1):
        for mark in row:
            centred = like_mnist(found.ink_of(mark), *canvas[1:])
            image = resize(Image.fromarray(centred), metadata.shape, metadata.fit)
            box = tuple(round(side * reduction) for side in found.box_of(mark))
            digits[mark] = Digit(image, number, box)
    return Prepared(digits[main].image, Note(doubt, tuple(digits.values())))
