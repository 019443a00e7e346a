"""Affine and elastic distortion, both expressed as one coarse grid.

A grid is (2, GRID, GRID): the source row and column of knots that are spread evenly over the output,
corner to corner. Pixels between knots interpolate linearly, which reproduces an affine map exactly.
So a back end's gather needs to know nothing of angles, scales or strengths.
"""

from typing import Any

import numpy as np

from lenet_cli.model.randomness import draw
from lenet_cli.system.arrays import Array

GRID = 5
# Half-widths of uniform distributions. Shifts are shares of the image's side.
ROTATION = 0.12  # radians
STRETCH = 0.072
SHEAR = 0.072
SHIFT = 0.036
ELASTIC_SHIFT = 0.035
_STREAM = np.full(1, 0xFFFF, np.uint32)  # keeps these random numbers apart from dropout's and the edits'


def draw_grids(keys: Array, height: int, width: int, strength: float = 1.0) -> Array:
    """Draw a random grid for each key."""
    words = draw(draw(keys, _STREAM)[..., None], np.arange(6 + 2 * GRID**2, dtype=np.uint32))
    units = words.view(np.int32).astype(np.float32) * np.float32(strength * 2**-31)  # within +-strength
    turn, tall, wide, slant, down, right = (units[..., index, None, None] for index in range(6))
    knots = np.linspace(-0.5, 0.5, GRID, dtype=np.float32)
    rows = knots[:, None] * (height - 1) * (1 + STRETCH * tall)
    columns = knots * (width - 1) * (1 + STRETCH * wide) + SHEAR * slant * rows
    cosine, sine = np.cos(ROTATION * turn), np.sin(ROTATION * turn)
    elastic = ELASTIC_SHIFT * units[..., 6:].reshape(*keys.shape, 2, GRID, GRID)
    source_rows = cosine * rows - sine * columns + height * (SHIFT * down + elastic[..., 0, :, :])
    source_columns = sine * rows + cosine * columns + width * (SHIFT * right + elastic[..., 1, :, :])
    return np.stack([source_rows + (height - 1) / 2, source_columns + (width - 1) / 2], axis=-3)


def knot_weights(side: int) -> Array:
    """Return the (side, GRID) weights of each knot in each pixel, along one axis."""
    distance = np.linspace(0, GRID - 1, side)[:, None] - np.arange(GRID)
    return np.maximum(1 - np.abs(distance), 0).astype(np.float32)


def distort(xp: Any, images: Array, grids: Array) -> Array:
    """Sample floating-point images bilinearly. Beyond its edge, an image repeats the edge."""
    count, _, height, width = images.shape
    down, across = (xp.asarray(knot_weights(side), images.dtype) for side in (height, width))
    source = down @ grids @ across.T
    rows = source[:, 0].clip(0, height - 1)
    columns = source[:, 1].clip(0, width - 1)
    top, left = rows.astype(np.int32), columns.astype(np.int32)
    bottom, right = xp.minimum(top + 1, height - 1), xp.minimum(left + 1, width - 1)
    bottom_share, right_share = (rows % 1)[..., None], (columns % 1)[..., None]
    image = xp.arange(count)[:, None, None]

    def along(row: Array) -> Array:
        return images[image, :, row, left] * (1 - right_share) + images[image, :, row, right] * right_share

    return (along(top) * (1 - bottom_share) + along(bottom) * bottom_share).transpose(0, 3, 1, 2)
