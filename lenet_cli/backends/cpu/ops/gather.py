"""The step's images, from bytes to channels-last floats, distorted on the way if asked."""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Feed
from lenet_cli.backends.cpu.compiler.language import Floats, Integers, Piece, Tile, blocks, where, zeros
from lenet_cli.backends.cpu.ops.matmul import add_products
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last
from lenet_cli.backends.cpu.runtime.stage import Stage
from lenet_cli.model.distortion import GRID, knot_weights
from lenet_cli.system.arrays import Array


class Source(NamedTuple):
    images: Integers  # (all images, channels, rows, columns) bytes
    indices: Integers  # (steps * batch,): which image is where
    cursor: Integers  # (1,): the step


class Distortion(NamedTuple):
    grids: Floats  # (steps * batch, 2, GRID, GRID): each knot's source row, and then its column
    cursor: Integers  # (1,): the step
    down: Floats  # (rows, GRID): each knot's share in each row
    across: Floats  # (GRID, columns)


def bind(resources: Resources, feed: Feed, x: Array) -> list[Stage]:
    x, lanes = channels_last(x), resources.unit.lanes
    source = Source(feed.images, feed.rows.indices.ravel(), feed.cursor)
    if feed.rows.grids is None:
        return [resources.by_image(scale_images, source, x, lanes)]
    upright = resources.zeros(x.shape)
    down = resources.constant(knot_weights(x.shape[1]))
    across = resources.constant(knot_weights(x.shape[2]).T)
    distortion = Distortion(feed.rows.grids.reshape(-1, 2, GRID, GRID), feed.cursor, down, across)
    return [
        resources.by_image(scale_images, source, upright, lanes),
        resources.by_image(distort_images, upright, distortion, x, lanes),
    ]


def scale_images(piece: Piece, source: Source, x: Floats, lanes: int) -> None:
    """`x` is (images, rows, columns, channels)."""
    channels = x.shape[3]
    for image in range(piece.first, piece.last):
        planes = source.images[source.indices[source.cursor[0] * len(x) + image]].reshape(channels, -1)
        pixels = x[image].reshape(-1, channels)
        for channel in range(channels):
            for part in blocks(len(pixels), lanes):
                pixels[part, channel] = planes[channel, part].astype(np.float32) / 255


def distort_images(piece: Piece, upright: Floats, distortion: Distortion, x: Floats, lanes: int) -> None:
    """Both are (images, rows, columns, channels). The knots are interpolated across, and then down."""
    _, height, width, _ = x.shape
    for image in range(piece.first, piece.last):
        grids = distortion.grids[distortion.cursor[0] * len(x) + image]
        for part in blocks(width, lanes):
            across = distortion.across[:GRID, part]
            lines = [add_products(zeros(across.shape), grid, across) for grid in grids]
            for row in range(height):
                rows, columns = [_interpolate(each, distortion.down[row]) for each in lines]
                _sample(
                    upright[image], _clamp(rows, height - 1), _clamp(columns, width - 1), x[image, row, part]
                )


def _interpolate(lines: Tile, shares: Floats) -> Tile:
    total = 0
    for line, share in zip(lines, shares, strict=True):
        total += share * line
    return total


def _clamp(places: Tile, last: int) -> Tile:
    return where(places > 0, where(places < last, places, last), 0)


def _sample(image: Floats, rows: Tile, columns: Tile, pixels: Floats) -> None:
    """Bilinearly, at each of these places."""
    height, width, channels = image.shape
    top, left = rows.astype(np.int32), columns.astype(np.int32)
    down, right = rows - top.astype(np.float32), columns - left.astype(np.float32)
    corner = (top * width + left) * channels
    below = corner + (top < height - 1).astype(np.int32) * (width * channels)
    beside = (left < width - 1).astype(np.int32) * channels
    for channel in range(channels):
        values = image.reshape(-1)[channel:]
        upper = values[corner] + (values[corner + beside] - values[corner]) * right
        lower = values[below] + (values[below + beside] - values[below]) * right
        pixels[:, channel] = upper + (lower - upper) * down
