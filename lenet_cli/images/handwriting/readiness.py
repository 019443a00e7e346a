"""Whether images show bright strokes on true black, centred, unframed and of a fitting size, already."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.arrays import Array

LARGEST_READY = 64  # the side up to which a resized picture may be one of a data set
FRAME_BAND, SHORTEST_LINE = 0.25, 0.72  # shares of a side: how near it a frame's line lies, and its length
# White paper inside a black frame, unlike strokes, takes this much of the image and of its own box.
_WHITE_CELL_AREA, _WHITE_CELL_FILL = 0.4, 0.82
_BLOCK = 1 << 20  # pixels


def is_like_training(height: int, width: int, metadata: ModelMetadata) -> bool:
    """Whether an image of this size may be one of the network's own set. Such a one is judged leniently."""
    return max(height, width) <= LARGEST_READY if metadata.fit else (height, width) == metadata.shape[1:]


def are_ready(images: NDArray[np.uint8], lenient: bool) -> NDArray[np.bool_]:
    """Of (count, channels, height, width) bytes."""
    step = max(1, _BLOCK // images[0].size)
    blocks = (images[start : start + step].max(axis=1) for start in range(0, len(images), step))
    return np.concatenate([_are_ready(block, lenient) for block in blocks])


def _are_ready(images: Array, lenient: bool) -> Array:
    marked, sides = images > 32, np.array(images.shape[1:])
    lines = marked.any(axis=2), marked.any(axis=1)
    starts = np.column_stack([each.argmax(axis=1) for each in lines])
    box = sides - starts - np.column_stack([each[:, ::-1].argmax(axis=1) for each in lines])
    masses = images.sum(axis=2, dtype=np.uint32), images.sum(axis=1, dtype=np.uint32)
    centre = np.column_stack(
        [(each * np.arange(each.shape[1])).sum(1) / each.sum(1).clip(1) for each in masses]
    )
    span, off_centre = (box / sides).max(axis=1), np.abs((centre + 0.5) / sides - 0.5).max(axis=1)
    if lenient:  # KMNIST and EMNIST fill the image, and are centred by their box, not by mass
        fills = (span > 0.8) & (np.abs((starts + box / 2) / sides - 0.5).max(axis=1) < 0.08)
        ready = (span > 0.55) & (off_centre < np.where(fills, 0.15, 0.06))
    else:
        ready = (span > 0.6) & (span < 0.8) & (off_centre < 0.04) & (box[:, 1] < 1.3 * box[:, 0])
    ready &= (images.max(axis=(1, 2)) >= (128 if lenient else 200)) & ((images <= 8).mean(axis=(1, 2)) > 0.4)
    area = marked.sum(axis=(1, 2))
    ready &= (area <= _WHITE_CELL_AREA * sides.prod()) | (area <= _WHITE_CELL_FILL * box.prod(axis=1))
    # The search for a frame is slow, and few images have a line that could be part of one.
    turned = (np.rot90(marked, turns, (1, 2)) for turns in range(4))
    reach = np.max([each[:, : round(FRAME_BAND * each.shape[1])].any(1).mean(1) for each in turned], axis=0)
    for place in np.flatnonzero(ready & ((reach >= SHORTEST_LINE) | (sides.max() > LARGEST_READY))):
        from lenet_cli.images.handwriting.frames import find_frame

        ready[place] = not find_frame(marked[place]).any()
    return ready
