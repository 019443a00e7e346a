"""Small grey thumbnails, on which images are compared, and how to compare many in linear time."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIDE = 16
_FINE, _COARSE = 0.4, 1.5  # blurs, in a thumbnail's pixels. Their difference drops both noise and lighting.
_VALUES = 1 << 20  # converted at a time


def thumbnails(images: NDArray[np.uint8], indices: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return the thumbnails of some images, as rows of length 1."""
    rows = band_passed(images, indices, _FINE)[:, 0]
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1)[:, None]  # a blank image stays near 0
    return rows


def band_passed(images: NDArray[np.uint8], indices: NDArray[np.intp], *blurs: float) -> NDArray[np.float32]:
    """Return (indices, blurs, pixels): each image shrunk with each blur, less the coarsely blurred image."""
    _, channels, height, width = images.shape
    rows = np.empty((len(indices), len(blurs), SIDE * SIDE), np.float32)
    step = max(1, _VALUES // (channels * height * width))
    for start in range(0, len(indices), step):
        block = images[indices[start : start + step]]
        grey = block[:, 0].astype(np.float32)
        for channel in range(1, channels):  # which is quicker than a sum over that axis
            grey += block[:, channel]
        grey /= channels
        coarse = _shrunk(grey, _COARSE)
        for column, blur in enumerate(blurs):
            rows[start : start + step, column] = _shrunk(grey, blur) - coarse
    return rows


def mirrored(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return rows.reshape(-1, SIDE, SIDE)[:, :, ::-1].reshape(rows.shape)


def by_class(labels: NDArray[np.integer], order: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Return the indices of each class, sorted by `order`."""
    indices = np.lexsort((order, labels))
    return np.split(indices, np.flatnonzero(np.diff(labels[indices])) + 1)


def neighbourhoods(rows: NDArray[Any], indices: NDArray[np.intp], most: int) -> Iterator[NDArray[np.intp]]:
    """Cut the indices into blocks of at most `most` similar rows.

    Each cut runs across the direction in which the rows vary most, which seldom parts a tight group.
    """
    if len(indices) <= most:
        yield indices
        return
    sample = rows[indices[:: len(indices) // 256]].astype(np.float32)
    sample -= sample.mean(axis=0)
    direction = sample[np.abs(sample).sum(axis=1).argmax()]
    for _ in range(5):
        direction = np.sign(sample @ direction) @ sample
    along = np.concatenate([rows[part] @ direction for part in np.array_split(indices, len(indices) // 256)])
    order = np.argsort(along, kind="stable")
    third = len(order) // 3
    cut = third + np.diff(along[order[third : 2 * third]]).argmax() + 1  # at the widest gap near the middle
    yield from neighbourhoods(rows, indices[order[:cut]], most)
    yield from neighbourhoods(rows, indices[order[cut:]], most)


def _shrunk(grey: NDArray[np.float32], blur: float) -> NDArray[np.float32]:
    count, height, width = grey.shape
    narrow = (grey.reshape(-1, width) @ _blur_matrix(width, blur).T).reshape(count, height, SIDE)
    return np.asarray(_blur_matrix(height, blur) @ narrow).reshape(count, -1)


@cache
def _blur_matrix(side: int, blur: float) -> NDArray[np.float32]:
    """Return the (SIDE, side) matrix that blurs and shrinks one axis."""
    offsets = (np.arange(side) + 0.5) * (SIDE / side) - (np.arange(SIDE)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / (blur * max(1, SIDE / side))) ** 2)
    weights[weights < 1e-9] = 0  # tiny floats are slow
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
