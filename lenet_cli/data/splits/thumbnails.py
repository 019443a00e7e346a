"""Small grey thumbnails, on which images are compared, and how to compare many in linear time."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

SIDE = 16  # of a thumbnail, in pixels
# Two blurs, in a thumbnail's pixels. Their difference drops both noise and lighting.
_FINE_BLUR = 0.4
_COARSE_BLUR = 1.5
_BLOCK_VALUES = 1 << 20  # pixel values that are converted to floats at a time


def thumbnails(images: NDArray[np.uint8], indices: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return the thumbnails of some images, as unit vectors. Their dot product is their similarity."""
    rows = band_passed(images, indices, _FINE_BLUR)[:, 0]
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1)[:, None]  # a blank image stays near 0
    return rows


def band_passed(images: NDArray[np.uint8], indices: NDArray[np.intp], *blurs: float) -> NDArray[np.float32]:
    """Shrink some images with each blur, and subtract the coarsely blurred image from the results.

    The shape of the result is (indices, blurs, SIDE * SIDE).
    """
    _, channels, height, width = images.shape
    rows = np.empty((len(indices), len(blurs), SIDE * SIDE), np.float32)
    step = max(1, _BLOCK_VALUES // (channels * height * width))
    for start in range(0, len(indices), step):
        block = images[indices[start : start + step]]
        grey = block[:, 0].astype(np.float32)
        for channel in range(1, channels):  # which is quicker than a sum over that axis
            grey += block[:, channel]
        grey /= channels
        coarse = _shrunk(grey, _COARSE_BLUR)
        for column, blur in enumerate(blurs):
            rows[start : start + step, column] = _shrunk(grey, blur) - coarse
    return rows


def mirrored(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return thumbnails flipped from left to right."""
    return rows.reshape(-1, SIDE, SIDE)[:, :, ::-1].reshape(rows.shape)


def by_class(labels: NDArray[np.integer], order: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Return the indices of each class, sorted by `order`."""
    indices = np.lexsort((order, labels))
    class_starts = np.flatnonzero(np.diff(labels[indices])) + 1
    return np.split(indices, class_starts)


def neighbourhoods(
    rows: NDArray[np.float32] | NDArray[np.int8], indices: NDArray[np.intp], most: int
) -> Iterator[NDArray[np.intp]]:
    """Cut the indices into blocks of at most `most` similar rows.

    Each cut runs across the direction in which the rows vary most, which seldom divides a tight group.
    """
    if len(indices) <= most:
        yield indices
        return
    stride = len(indices) // 256
    direction = _main_direction(rows[indices[::stride]].astype(np.float32))
    blocks = np.array_split(indices, stride)
    projections = np.concatenate([rows[block] @ direction for block in blocks])
    order = np.argsort(projections, kind="stable")

    # Cut at the widest gap in the middle third.
    third = len(order) // 3
    gaps = np.diff(projections[order[third : 2 * third]])
    cut = third + gaps.argmax() + 1
    yield from neighbourhoods(rows, indices[order[:cut]], most)
    yield from neighbourhoods(rows, indices[order[cut:]], most)


def _main_direction(sample: NDArray[np.float32]) -> NDArray[np.float32]:
    """Estimate the direction in which some rows vary most, by a few steps like those of power iteration."""
    centred = sample - sample.mean(axis=0)
    direction: NDArray[np.float32] = centred[np.abs(centred).sum(axis=1).argmax()]
    for _ in range(5):
        direction = np.sign(centred @ direction) @ centred
    return direction


def _shrunk(grey: NDArray[np.float32], blur: float) -> NDArray[np.float32]:
    """Blur and shrink grey images, and return each as a row of SIDE * SIDE values."""
    count, height, width = grey.shape
    narrow = (grey.reshape(-1, width) @ _blur_matrix(width, blur).T).reshape(count, height, SIDE)
    return np.asarray(_blur_matrix(height, blur) @ narrow).reshape(count, -1)


@cache
def _blur_matrix(side: int, blur: float) -> NDArray[np.float32]:
    """Return the (SIDE, side) matrix that blurs and shrinks one axis."""
    scale = SIDE / side
    input_centres = (np.arange(side) + 0.5) * scale
    output_centres = np.arange(SIDE)[:, None] + 0.5
    sigma = blur * max(1, scale)
    weights = np.exp(-0.5 * ((input_centres - output_centres) / sigma) ** 2)
    weights[weights < 1e-9] = 0  # tiny floats are slow
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
