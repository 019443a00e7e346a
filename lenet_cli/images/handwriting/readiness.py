"""Telling whether images already look like MNIST's: bright strokes on black, centred and with no frame."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.images.handwriting.morphology import Indices, Mask, Pixels
from lenet_cli.model.metadata import ModelMetadata

LARGEST_READY = 64  # the side up to which a resized picture may be one of a data set
FRAME_BAND, SHORTEST_LINE = 0.25, 0.72  # shares of a side: how near it a frame's line lies, and its length
# White paper inside a black frame, unlike strokes, takes this much of the image and of its own box.
_WHITE_CELL_AREA, _WHITE_CELL_FILL = 0.4, 0.82
_BLOCK = 1 << 20  # pixels


def is_like_training(height: int, width: int, metadata: ModelMetadata) -> bool:
    """Tell whether an image of this size may be one of the network's own set, and so is judged leniently."""
    return max(height, width) <= LARGEST_READY if metadata.fit else (height, width) == metadata.shape[1:]


def are_ready(images: Pixels, *, lenient: bool) -> Mask:
    """Tell which images need no clean-up. Their shape is count, channels, height, width."""
    step = max(1, _BLOCK // images[0].size)
    blocks = (images[start : start + step].max(axis=1) for start in range(0, len(images), step))
    return np.concatenate([_are_ready(block, lenient=lenient) for block in blocks])


def _are_ready(images: Pixels, *, lenient: bool) -> Mask:
    marked, sides = images > 32, np.array(images.shape[1:])
    starts, box = _boxes(marked)
    span = (box / sides).max(axis=1)
    off_centre = np.abs((_centres_of_mass(images) + 0.5) / sides - 0.5).max(axis=1)
    if lenient:  # KMNIST and EMNIST fill the image, and are centred by their box, not by mass
        box_off_centre = np.abs((starts + box / 2) / sides - 0.5).max(axis=1)
        fills_image = (span > 0.8) & (box_off_centre < 0.08)
        ready = (span > 0.55) & (off_centre < np.where(fills_image, 0.15, 0.06))
    else:
        ready = (span > 0.6) & (span < 0.8) & (off_centre < 0.04) & (box[:, 1] < 1.3 * box[:, 0])
    is_bright = images.max(axis=(1, 2)) >= (128 if lenient else 200)
    is_on_black = (images <= 8).mean(axis=(1, 2)) > 0.4
    area = marked.sum(axis=(1, 2))
    is_white_cell = (area > _WHITE_CELL_AREA * sides.prod()) & (area > _WHITE_CELL_FILL * box.prod(axis=1))
    ready &= is_bright & is_on_black & ~is_white_cell
    for index in np.flatnonzero(ready & _may_have_frames(marked)):
        from lenet_cli.images.handwriting.frames import find_frame

        ready[index] = not find_frame(marked[index]).any()
    return np.asarray(ready)


def _boxes(marked: Mask) -> tuple[Indices, Indices]:
    """Return the first row and column of each image's ink, and its height and width."""
    lines = [np.asarray(marked.any(axis)) for axis in (2, 1)]
    before = np.column_stack([each.argmax(axis=1) for each in lines])
    after = np.column_stack([each[:, ::-1].argmax(axis=1) for each in lines])
    return before, marked.shape[1:] - before - after


def _centres_of_mass(images: Pixels) -> NDArray[np.float64]:
    masses = images.sum(axis=2, dtype=np.uint32), images.sum(axis=1, dtype=np.uint32)
    return np.column_stack([each @ np.arange(each.shape[1]) / each.sum(1).clip(1) for each in masses])


def _may_have_frames(marked: Mask) -> Mask:
    """Tell which images have enough ink along a side. Few have, and the search for a frame is slow."""
    if max(marked.shape[1:]) > LARGEST_READY:
        return np.ones(len(marked), bool)
    turned = (np.rot90(marked, turns, (1, 2)) for turns in range(4))
    bands = (each[:, : round(FRAME_BAND * each.shape[1])] for each in turned)
    return np.asarray(np.max([band.any(1).mean(1) for band in bands], axis=0) >= SHORTEST_LINE)
