"""The one function that makes a network's input of a picture. docs/export.md has it for other programs."""

from dataclasses import replace
from typing import NamedTuple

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
from lenet_cli.system.arrays import Array

BLANK = "the image looks blank, so its answer means nothing"
SEVERAL = "there seem to be several digits, and at this size only one is read; give a larger picture"

_NO_DATA = -9999, -32767, -32768  # as maps mark it

_MNIST_SIDE = 28


class Digit(NamedTuple):
    image: NDArray[np.uint8]
    row: int  # from 1
    box: tuple[int, ...]  # left, top, right and bottom, in the pixels of the upright picture


class Note(NamedTuple):
    remark: str | None = None  # why an image's answer cannot be trusted
    digits: tuple[Digit, ...] = ()  # in reading order, if they were looked for


class Prepared(NamedTuple):
    image: NDArray[np.uint8]  # channels, height, width. Of several digits, the main one.
    note: Note = Note()


class Surveyed(NamedTuple):
    """A picture that is only resized, and what it tells of its set."""

    image: NDArray[np.uint8]
    was_resized: bool
    background: Background | None  # if it has transparency
    is_deep: bool
    is_beyond: bool  # the network's levels
    extremes: Levels | None  # of its stored values, where they matter
    peak: int  # its brightest byte if it is nearly black, or else any that is brighter


def network_input(picture: Picture, metadata: ModelMetadata) -> Prepared:
    plain, _ = _plain(picture, metadata)
    shape, fit = metadata.shape, metadata.fit
    resized = resize(plain, shape, fit, metadata.resize_order)
    if metadata.preparation == "resize":
        if isinstance(picture, np.ndarray) and are_beyond(
            picture[..., :3][_is_data(picture[..., :3])], metadata.levels
        ):
            return Prepared(resized, Note(beyond(metadata.levels)))
        return Prepared(resized, Note(BLANK if np.ptp(resized, axis=(1, 2)).max() < 4 else None))
    # A network with a fit was trained on resized images: squares like MNIST's, as far as anyone can tell.
    side = max(_MNIST_SIDE, *shape[1:])
    canvas = (shape[0], side, side) if fit else shape
    lenient = is_like_training(plain.height, plain.width, metadata)
    judged = resize(plain, (shape[0], plain.height, plain.width) if lenient else canvas) if fit else resized
    if are_ready(judged[None], lenient=lenient)[0]:
        return Prepared(resized)
    return _as_strokes(plain, canvas, metadata, reduction_of(picture))


def surveyed(picture: Picture, metadata: ModelMetadata) -> Surveyed:
    """`metadata` may leave the channels to the picture."""
    (plain, background), (channels, height, width) = _plain(picture, metadata), metadata.shape
    shape = channels or len(plain.getbands()), height, width
    image, extremes = resize(plain, shape, metadata.fit, metadata.resize_order), None
    if isinstance(picture, np.ndarray) or (metadata.pixel_max and not background):
        values = (
            picture[..., :3] if isinstance(picture, np.ndarray) else np.asarray(picture.convert(plain.mode))
        )
        finite = values[_is_data(values)]
        extremes = (float(finite.min()), float(finite.max())) if finite.size else None
    is_deep = isinstance(picture, np.ndarray)
    is_beyond = is_deep and are_beyond(values[_is_data(values)], metadata.levels)
    was_resized, peak = plain.size != (width, height), int(image.max())
    if was_resized and peak <= NEARLY_BLACK:  # resizing dims a small bright spot
        peak = int(np.asarray(plain).max())
    return Surveyed(image, was_resized, background, is_deep, is_beyond, extremes, peak)


def _is_data(values: Array) -> Array:
    return (np.abs(values.astype(np.float32)) < MAX_LEVEL) & ~np.isin(values, _NO_DATA)


def _plain(picture: Picture, metadata: ModelMetadata) -> tuple[Image.Image, Background | None]:
    """In mode L or RGB, and what was put behind it."""
    pixel_max = None if isinstance(picture, np.ndarray) and metadata.levels else metadata.pixel_max
    plain, background = _opaque(
        _eight_bits(picture, metadata) if isinstance(picture, np.ndarray) else picture, metadata
    )
    return Image.fromarray(
        to_bytes(np.asarray(plain)[None], BYTES, pixel_max)[0]
    ) if pixel_max else plain, background


def _eight_bits(values: Array, metadata: ModelMetadata) -> Image.Image:
    if metadata.levels:
        scaled = to_bytes(values, metadata.levels)
        scaled[..., 3:] = values[..., 3:] // 256
    elif values.shape[2] > 1:
        scaled = (values // 256).astype(np.uint8)
    else:
        peak = np.nan_to_num(values).max()
        scaled = to_bytes(values, (0, 1 if peak <= 1 else 255 if peak <= 255 else max(65535, peak)))
    return Image.fromarray(scaled if scaled.shape[2] > 1 else scaled[..., 0])


def _opaque(picture: Image.Image, metadata: ModelMetadata) -> tuple[Image.Image, Background | None]:
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if not picture.has_transparency_data:
        return picture if picture.mode == mode else picture.convert(mode), None
    picture = picture if picture.mode == "RGBA" else picture.convert("RGBA")  # converting would copy it
    alpha, background = picture.getchannel("A"), metadata.background
    if alpha.getextrema()[0] == 255:
        return picture.convert(mode), None
    if not background:  # white, unless all that is drawn is light, and would vanish there
        drawn = picture.convert("L").histogram(alpha.point(lambda opacity: 255 * (opacity > 32)))
        background = "white" if sum(drawn[:160]) > sum(drawn) / 200 else "black"
    page = Image.new(mode, picture.size, background)
    page.paste(picture, mask=alpha)
    if (
        metadata.background
        and metadata.preparation == "strokes"
        and page.tobytes() == Image.new(mode, picture.size, background).tobytes()
    ):
        return _opaque(picture, replace(metadata, background=None))  # it is drawn in that very colour
    return page, background


def _as_strokes(picture: Image.Image, canvas: Shape, metadata: ModelMetadata, reduction: float) -> Prepared:
    """Find the digits of a photo, and make each look like the training images."""
    are_letters = not all(name.isdigit() for name in metadata.class_names or () if name)
    found = find_digits(picture, are_letters=are_letters)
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
