"""From pictures or arrays to a network's input. Every command and the API come through here."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import describe_shape
from lenet_cli.data.files import File
from lenet_cli.data.limits import MAX_BYTES
from lenet_cli.images.handwriting.readiness import are_ready, is_like_training
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

if TYPE_CHECKING:
    from lenet_cli.images.preparing import Note, Prepared

log = logging.getLogger(__name__)

Images: TypeAlias = NDArray[np.uint8]  # count, channels, height, width

MAX_BYTES_IN_MEMORY = 64 << 20  # bytes: a job that streams its images keeps a larger set on disk


def picture_inputs(
    files: Sequence[File], source: object, metadata: ModelMetadata
) -> Iterator[tuple[int, "Prepared | LenetError"]]:
    """Yield each file's index, with its input for the network or its error, in no fixed order."""
    from lenet_cli.data.decoding import each_picture
    from lenet_cli.images.preparing import network_input

    return each_picture(files, source, partial(network_input, metadata=metadata))


def array_inputs(images: Images, source: object, metadata: ModelMetadata) -> tuple[Images, dict[int, "Note"]]:
    """Preprocess arrays of bytes as pictures would be. Return the inputs, and any notes by index."""
    inputs = resized(images, source, metadata, streams=metadata.preparation != "strokes")
    notes: dict[int, Note] = {}
    if metadata.preparation != "strokes":
        return inputs, notes
    _, channels, height, width = images.shape
    doubtful = np.arange(len(images))  # the indices of the images that may need the handwriting clean-up
    if is_like_training(height, width, metadata) and channels <= metadata.shape[0]:
        doubtful = np.flatnonzero(~are_ready(images, lenient=True))
    if len(doubtful) and channels in (1, 3):
        from lenet_cli.images.preparing import network_input
        from lenet_cli.images.resizing import as_picture

        if inputs is images:
            inputs = inputs.copy()
        metadata = replace(metadata, pixel_max=None)  # it has been applied already
        for index in doubtful.tolist():
            inputs[index], notes[index] = network_input(as_picture(images[index]), metadata)
    return inputs, notes


def resized(images: Images, source: object, metadata: ModelMetadata, *, streams: bool = False) -> Images:
    """Return the images in the network's shape: the same array, if they have that shape already."""
    shape = images.shape[1:]
    if shape == metadata.shape:
        return images
    if shape[0] != metadata.shape[0] and {shape[0], metadata.shape[0]} != {1, 3}:
        raise LenetError(
            f"{source}: the images have {shape[0]} channels, and the network takes {metadata.shape[0]}; "
            "give images with as many"
        )
    from lenet_cli.images.resizing import resize_array

    result = allocate(source, len(images), metadata.shape, streams)
    for index, image in enumerate(images):
        result[index] = resize_array(image, metadata.shape, metadata.fit, metadata.resize_order)
    return result


def allocate(source: object, count: int, shape: Shape, streams: bool) -> Images:
    """Return room for `count` images. With `streams`, a large set gets `Spilled` instead of an array."""
    if streams and count * math.prod(shape) > MAX_BYTES_IN_MEMORY:
        from lenet_cli.data.spill import Spilled

        return cast(Images, Spilled(count, shape))  # it has all of an array that a streaming job uses
    require_room(source, count, shape)
    return np.zeros((count, *shape), np.uint8)


def require_shape(shape: Shape, metadata: ModelMetadata, what: str, whose: str = "the network's") -> None:
    """Refuse labelled arrays of another size, unless a fit is set. They are probably the wrong file."""
    if shape != metadata.shape and not metadata.fit:
        advice = f"give images of one size, or resize them with {flag('fit', 'stretch')}"
        raise LenetError(
            f"{what} are {describe_shape(shape)}, and {whose} are {describe_shape(metadata.shape)}; {advice}"
        )


def require_room(source: object, count: int, shape: Shape) -> None:
    """Refuse a set whose resized images would take more than `MAX_BYTES`."""
    size = count * math.prod(shape)
    if size > MAX_BYTES:
        raise LenetError(
            f"{source}: {count:,} images of {describe_shape(shape)} take {size:,} bytes, and the limit is "
            f"{MAX_BYTES:,}; give a smaller {flag('image_size')}, or use a part of them"
        )
