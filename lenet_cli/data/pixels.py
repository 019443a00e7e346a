"""From pictures or arrays to a network's input. Every command and the API come through here."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import describe
from lenet_cli.data.files import File
from lenet_cli.data.limits import MAX_BYTES
from lenet_cli.images.handwriting.readiness import are_ready, is_like_training
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

if TYPE_CHECKING:
    from lenet_cli.images.preparing import Note, Prepared

log = logging.getLogger(__name__)

Images: TypeAlias = NDArray[np.uint8]  # count, channels, height, width

MOST_HELD = 64 << 20  # bytes of one set's images, for a job that streams them


def picture_inputs(
    files: Sequence[File], source: object, metadata: ModelMetadata
) -> Iterator[tuple[int, "Prepared | LenetError"]]:
    """Each file's place, with its input or why it has none. They come in any order."""
    from lenet_cli.data.decoding import each_picture
    from lenet_cli.images.preparing import network_input

    return each_picture(files, source, partial(network_input, metadata=metadata))


def array_inputs(images: Images, source: object, metadata: ModelMetadata) -> tuple[Images, dict[int, "Note"]]:
    """What each image would give as a picture, and the notes by place. Their levels are applied already."""
    inputs = resized(images, source, metadata, streams=metadata.preparation != "strokes")
    notes: dict[int, Note] = {}
    if metadata.preparation != "strokes":
        return inputs, notes
    doubtful = np.arange(len(images))
    if is_like_training(images.shape[2], images.shape[3], metadata) and images.shape[1] <= metadata.shape[0]:
        doubtful = np.flatnonzero(~are_ready(images, lenient=True))
    if len(doubtful) and images.shape[1] in (1, 3):
        from lenet_cli.images.preparing import network_input
        from lenet_cli.images.resizing import as_picture

        inputs, metadata = inputs.copy() if inputs is images else inputs, replace(metadata, pixel_max=None)
        for place in doubtful.tolist():
            inputs[place], notes[place] = network_input(as_picture(images[place]), metadata)
    return inputs, notes


def resized(images: Images, source: object, metadata: ModelMetadata, streams: bool = False) -> Images:
    shape = images.shape[1:]
    if shape == metadata.shape:
        return images
    if shape[0] != metadata.shape[0] and {shape[0], metadata.shape[0]} != {1, 3}:
        raise LenetError(
            f"{source}: the images have {shape[0]} channels, and the network takes {metadata.shape[0]}; "
            "give images with as many"
        )
    from lenet_cli.images.resizing import resize_array

    found: Images = allocate(source, len(images), metadata.shape, streams)
    for place, image in enumerate(images):
        found[place] = resize_array(image, metadata.shape, metadata.fit, metadata.resize_order)
    return found


def allocate(source: object, count: int, shape: Shape, streams: bool) -> Array:
    if streams and count * math.prod(shape) > MOST_HELD:
        from lenet_cli.data.spill import Spilled

        return Spilled(count, shape)
    require_room(source, count, shape)
    return np.zeros((count, *shape), np.uint8)


def require_shape(shape: Shape, metadata: ModelMetadata, what: str, whose: str = "the network's") -> None:
    """Labelled arrays of another size are likelier the wrong file than meant to be resized."""
    if shape != metadata.shape and not metadata.fit:
        cure = f"give images of one size, or resize them with {flag('fit', 'stretch')}"
        raise LenetError(f"{what} are {describe(shape)}, and {whose} are {describe(metadata.shape)}; {cure}")


def require_room(source: object, count: int, shape: Shape) -> None:
    if (size := count * math.prod(shape)) > MAX_BYTES:
        raise LenetError(
            f"{source}: {count:,} images of {describe(shape)} take {size:,} bytes, and the limit is "
            f"{MAX_BYTES:,}; give a smaller {flag('image_size')}, or use a part of them"
        )
