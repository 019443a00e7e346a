"""Scaling stored pixel values to bytes. "Levels" are the two stored values that mean black and white."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.metadata import Levels
from lenet_cli.system.arrays import in_blocks

BYTES = 0, 255  # the levels of an ordinary image
LEEWAY = 2  # values may reach this many times the expected white. Past that, they are on another scale.
NEARLY_BLACK = 32  # an image with no brighter pixel is nearly black
_SAMPLE = 10_000  # values that `are_beyond` looks at
_BLOCK = 1 << 20  # values converted at a time, so that a huge set needs no huge temporaries


def are_beyond(values: NDArray[Any], levels: Levels | None) -> bool:
    """Tell whether so many values lie so far outside the levels that they must be on another scale."""
    if not (levels and values.size):
        return False
    black, white = levels
    step = (values.size // _SAMPLE) | 1  # odd, so that it seldom keeps to one column
    distances = np.abs(values.flat[::step] - (black + white) / 2)
    are_far = distances > (LEEWAY - 0.5) * (white - black)
    return bool(are_far.mean() > 0.25)


def peak_if_dark(images: NDArray[np.uint8]) -> int | None:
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
    """Return the message for values that `are_beyond` the network's levels."""
    black, white = levels or BYTES
    return (
        f"the values lie far outside the network's, from {black:g} to {white:g}; scale them as its own were"
    )


def to_bytes(images: NDArray[Any], levels: Levels, pixel_max: int | None = None) -> NDArray[np.uint8]:
    """Scale a batch of images from `levels` to 0..255. Values beyond them are clipped, and NaN is black.

    A `pixel_max` below 255 then brightens each image that is dim enough, so that this value becomes white.
    """
    pixel_max = pixel_max if pixel_max and pixel_max < 255 else None
    if images.dtype == np.uint8 and not pixel_max:
        return np.ascontiguousarray(images)
    black, white = levels
    result = np.empty(images.shape, np.uint8)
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
