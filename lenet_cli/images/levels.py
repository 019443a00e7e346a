"""Stored values as bytes."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.metadata import Levels
from lenet_cli.system.arrays import Array, in_blocks

BYTES = 0, 255
LEEWAY = 2  # an image with values past this many times `pixel_max` is taken for an ordinary one
NEARLY_BLACK = 32  # the brightest pixel of such images
_SAMPLE = 10_000  # values
_BLOCK = 1 << 20  # values converted at a time, so that a huge set needs no huge temporaries


def are_beyond(values: Array, levels: Levels | None) -> bool:
    """Whether so many lie so far outside the levels that they must be on another scale."""
    if not (levels and values.size):
        return False
    (black, white), sample = levels, values.flat[:: (values.size // _SAMPLE) | 1]
    return bool((np.abs(sample - (black + white) / 2) > (LEEWAY - 0.5) * (white - black)).mean() > 0.25)


def peak_if_dark(images: Array) -> int | None:
    """Return the value of the brightest pixel, if all but one image in a hundred are nearly black."""
    peak = bright = 0
    for block in in_blocks(images):
        peaks = block.max(axis=(1, 2, 3))
        bright += int(np.count_nonzero(peaks > NEARLY_BLACK))
        if bright > len(images) // 100:
            return None
        peak = max(peak, int(peaks.max(initial=0, where=peaks <= NEARLY_BLACK)))
    return peak


def beyond(levels: Levels | None) -> str:
    return "the values lie far outside the network's, from {:g} to {:g}; scale them as its own were".format(
        *levels or BYTES
    )


def to_bytes(images: Array, levels: Levels, pixel_max: int | None = None) -> NDArray[np.uint8]:
    """The first axis counts images. Values beyond the levels are clipped, and NaN is black."""
    pixel_max = pixel_max if pixel_max and pixel_max < 255 else None
    if images.dtype == np.uint8 and not pixel_max:
        return np.ascontiguousarray(images)
    (black, white), result = levels, np.empty(images.shape, np.uint8)
    step = max(1, _BLOCK // images[0].size)
    for start in range(0, len(images), step):
        with np.errstate(all="ignore"):
            block = images[start : start + step]
            block = np.nan_to_num((block - np.float32(black)) * np.float32(255 / (white - black)), copy=False)
            if pixel_max:
                is_dim = block.reshape(len(block), -1).max(axis=1) <= LEEWAY * pixel_max
                block[is_dim] *= np.float32(255 / pixel_max)
        result[start : start + step] = np.rint(block.clip(0, 255, out=block), out=block)
    return result
