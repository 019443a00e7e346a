"""The step's images, from bytes to channels-last floats, edited and distorted on the way if asked."""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Feed
from lenet_cli.backends.cpu.compiler.arguments import Kernel
from lenet_cli.backends.cpu.compiler.language import Floats, Integers, Piece, Tile, blocks, where, zeros
from lenet_cli.backends.cpu.ops.matmul import add_products
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last
from lenet_cli.backends.cpu.runtime.stage import Stage
from lenet_cli.model.distortion import GRID, knot_weights
from lenet_cli.model.edits import EDIT_LENGTH, GREY, Edit
from lenet_cli.system.arrays import Array

INTERLEAVED_CHANNELS = 4  # up to so many planes are interleaved in registers, and stored as whole vectors


class Source(NamedTuple):
    images: Array  # (all images, channels, rows, columns)
    white: int
    indices: Integers  # (steps * batch,): which image is where
    cursor: Integers  # (1,): the step


class Editing(NamedTuple):
    edits: Floats  # (steps * batch, EDIT_LENGTH)
    cursor: Integers  # (1,): the step
    columns: Integers  # (columns * channels,): the column of each value in a row
    channels: Integers  # and its channel


class Distortion(NamedTuple):
    grids: Floats  # (steps * batch, 2, GRID, GRID): each knot's source row, and then its column
    cursor: Integers  # (1,): the step
    down: Floats  # (rows, GRID): each knot's share in each row
    across: Floats  # (GRID, columns)


def bind(resources: Resources, feed: Feed, x: Array) -> list[Stage]:
    """Each stage reads what the one before it wrote, and the last writes `x`."""
    x, lanes = channels_last(x), resources.unit.lanes
    _, height, width, channels = x.shape
    changes: list[tuple[Kernel, Editing | Distortion]] = []
    if feed.rows.edits is not None:
        columns, planes = resources.constant(np.divmod(np.arange(width * channels), channels), np.int32)
        edits = feed.rows.edits.reshape(-1, EDIT_LENGTH)
        changes.append((edit_images, Editing(edits, feed.cursor, columns, planes)))
    if feed.rows.grids is not None:
        down, across = resources.constant(knot_weights(height)), resources.constant(knot_weights(width).T)
        grids = feed.rows.grids.reshape(-1, 2, GRID, GRID)
        changes.append((distort_images, Distortion(grids, feed.cursor, down, across)))
    buffers = [*(resources.zeros(x.shape) for _ in changes), x]
    source = Source(feed.images, feed.white, feed.rows.indices.ravel(), feed.cursor)
    return [resources.by_image(scale_images, source, buffers[0], lanes)] + [
        resources.by_image(kernel, before, change, after, lanes)
        for (kernel, change), before, after in zip(changes, buffers, buffers[1:], strict=False)
    ]


def scale_images(piece: Piece, source: Source, x: Floats, lanes: int) -> None:
    """`x` is (images, rows, columns, channels)."""
    channels = x.shape[3]
    for image in range(piece.first, piece.last):
        planes = source.images[source.indices[source.cursor[0] * len(x) + image]].reshape(channels, -1)
        pixels = x[image].reshape(-1, channels)
        for part in blocks(len(pixels), lanes):
            if channels <= INTERLEAVED_CHANNELS:
                scaled = planes[:, part].astype(np.float32) / source.white
                pixels[part].reshape(-1)[:] = scaled.T.reshape(-1)
            else:
                for channel in range(channels):
                    pixels[part, channel] = planes[channel, part].astype(np.float32) / source.white


def edit_images(piece: Piece, upright: Floats, editing: Editing, x: Floats, lanes: int) -> None:
    """Both are (images, rows, columns, channels). All rows of an image read the same columns."""
    _, height, width, channels = x.shape
    for image in range(piece.first, piece.last):
        edit = Edit(*editing.edits[editing.cursor[0] * len(x) + image])
        before, after = upright[image].reshape(height, -1), x[image].reshape(height, -1)
        for part in blocks(width * channels, lanes):
            columns = editing.columns[part].astype(np.float32)
            turned = columns + edit.mirrored * (width - 1 - 2 * columns)
            sources = (
                _reflected(turned + edit.right, width).astype(np.int32) * channels + editing.channels[part]
            )
            in_hole = (columns >= edit.hole_left) & (columns < edit.hole_left + edit.hole_side)
            for row in range(height):
                values = before[int(_reflected(np.float32(row) + edit.down, height))][sources]
                values = _clamp(values * edit.gain + edit.offset, 1)
                if edit.hole_top <= row < edit.hole_top + edit.hole_side:
                    values = where(in_hole, GREY, values)
                after[row, part] = values


def _reflected(places: Tile, side: int) -> Tile:
    return _clamp(side - 1 - abs(side - 1 - abs(places)), side - 1)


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
