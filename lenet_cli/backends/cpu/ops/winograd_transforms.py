"""Into Winograd's domain and out of it, one band at a time. A band is a row of tiles in one image.

Every transform is two passes of a small matrix, down the columns and along the rows, on vectors of channels.
Between them lies `halfway`: (span, the band's columns, channels). Neighbouring tiles of the input overlap,
so a whole band shares the pass down its columns.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks, prefetch, scratch, stack
from lenet_cli.backends.cpu.ops.conv_output import (
    Output,
    activated,
    sides_before_pooling,
    store_window,
    sum_gradient,
)
from lenet_cli.backends.cpu.ops.toom_cook import Matrix, apply, span_of

AHEAD = 128  # floats


class Band(NamedTuple):
    image: int
    row: int  # of tiles
    rows: int  # of tiles, in an image
    tiles: Floats  # (tiles across, span, span, channels or filters), in Winograd's domain


class Side(NamedTuple):
    """How tiles cover the inputs, or the outputs."""

    matrix: Matrix  # into the domain
    size: int  # of a tile
    step: int  # from one tile to the next
    border: int  # of zeros
    lanes: int


def transform_inputs(x: Floats, band: Band, side: Side, halfway: Floats) -> None:
    """The columns of `halfway` that are outside the image stay zero."""
    rows = _rows(band, side, x.shape[1])
    lines, inside = _flat(x[band.image], side, halfway)
    for part in blocks(inside.shape[1], side.lanes):
        values = [lines[row, part] * np.float32(is_inside) for row, is_inside in rows]
        inside[:, part] = apply(side.matrix, stack(values))
    _into_tiles(halfway, band.tiles, side)


def transform_output_gradient(output: Output, dy: Floats, band: Band, side: Side, halfway: Floats) -> None:
    """The transpose of `gather_outputs`."""
    height, width = sides_before_pooling(output)
    rows = _rows(band, side, height)
    for column in range(width):
        for part in blocks(dy.shape[3], side.lanes):
            values = [
                sum_gradient(output, dy, band.image, row, column, part, is_inside) for row, is_inside in rows
            ]
            halfway[:, column, part] = apply(side.matrix, stack(values))
    _into_tiles(halfway, band.tiles, side)


def gather_input_gradient(dx: Floats, adds: bool, band: Band, side: Side, halfway: Floats) -> None:
    """The transpose of `transform_inputs`. The rows that the band above has written are added to."""
    _out_of_tiles(band.tiles, halfway, side)
    rows = _rows(band, side, dx.shape[1])
    lines, inside = _flat(dx[band.image], side, halfway)
    for part in blocks(inside.shape[1], side.lanes):
        values = apply(side.matrix, inside[:, part], transposed=True)
        for down, (row, is_inside) in enumerate(rows):
            if is_inside:
                cell, is_shared = lines[row, part], down < side.size - side.step and band.row > 0
                cell[:] = cell + values[down] if adds or is_shared else values[down]


def gather_outputs(output: Output, band: Band, side: Side, halfway: Floats, unpooled: Floats | None) -> None:
    """`unpooled` is a ring of rows, since a pool's window may lie in two bands."""
    _out_of_tiles(band.tiles, halfway, side)
    (height, width), filters = sides_before_pooling(output), output.y.shape[3]
    rows, top = _rows(band, side, height), side.step * band.row
    for column in range(width):
        for part in blocks(filters, side.lanes):
            sums = apply(side.matrix, halfway[:, column, part], transposed=True)
            for down, (row, is_inside) in enumerate(rows):
                if unpooled is not None:
                    unpooled[(top + down) % len(unpooled), column, part] = sums[down]
                elif is_inside:
                    output.y[band.image, row, column, part] = activated(output, sums[down], part)
    if unpooled is not None:
        for row in range(top // 2, min(top + side.size, height) // 2):
            upper = 2 * row % len(unpooled)
            for column in range(width // 2):
                for part in blocks(filters, side.lanes):
                    window = [unpooled[upper + i // 2, 2 * column + i % 2, part].copy() for i in range(4)]
                    store_window(output, window, band.image, row, column, part)


def gather_kernel_gradient(piece: Piece, sums: Floats, taps: Floats, matrix: Matrix, lanes: int) -> None:
    """From (span * span, channels, filters) to (channels, size, size, filters). The items are channels.

    Channels and filters may swap their parts.
    """
    (_, size, _, filters), span = taps.shape, span_of(matrix)
    for channel in range(piece.first, piece.last):
        for part in blocks(filters, lanes):
            halfway = scratch((span, size, lanes))[:, :, : len(taps[0, 0, 0, part])]
            for row in range(span):
                values = sums[row * span : row * span + span, channel, part]
                for each in values:  # the processor does not follow so many streams by itself
                    prefetch(each, AHEAD)
                halfway[row] = apply(matrix, values, transposed=True)
            place = taps[channel, :, :, part]
            if place.strides[2] > place.strides[0]:  # transposed in registers, to store whole vectors
                columns = stack([apply(matrix, halfway[:, each], transposed=True) for each in range(size)])
                place.transpose(2, 0, 1).reshape(-1)[:] = columns.transpose(2, 1, 0).reshape(-1)
            else:
                for column in range(size):
                    place[:, column] = apply(matrix, halfway[:, column], transposed=True)


def _flat(image: Floats, side: Side, halfway: Floats) -> tuple[Floats, Floats]:
    """The rows of the image, and their place in `halfway`. Vectors run across columns, so all lanes work."""
    (height, width, channels), (span, columns, _) = image.shape, halfway.shape
    start, length = side.border * channels, min(width, columns - side.border) * channels
    return image.reshape(height, -1), halfway.reshape(span, -1)[:, start : start + length]


def _rows(band: Band, side: Side, height: int) -> list[tuple[int, bool]]:
    """The band's rows, each moved into the image, and whether it was there. Most are known to be."""
    return [_row(band, side, height, down - side.border) for down in range(side.size)]


def _row(band: Band, side: Side, height: int, offset: int) -> tuple[int, bool]:
    row = side.step * band.row + offset
    if offset >= 0 and side.step * (band.rows - 1) + offset < height:
        return row, True
    return min(max(row, 0), height - 1), 0 <= row < height


def _into_tiles(halfway: Floats, tiles: Floats, side: Side) -> None:
    across, (span, _, channels) = len(tiles), halfway.shape
    for tile in range(across):
        left = side.step * tile
        for row in range(span):
            for part in blocks(channels, side.lanes):
                tiles[tile, row, :, part] = apply(side.matrix, halfway[row, left : left + side.size, part])


def _out_of_tiles(tiles: Floats, halfway: Floats, side: Side) -> None:
    """Where tiles overlap, their values add."""
    across, (span, _, channels) = len(tiles), halfway.shape
    for tile in range(across):
        left = side.step * tile
        for row in range(span):
            for part in blocks(channels, side.lanes):
                for right, value in enumerate(apply(side.matrix, tiles[tile, row, :, part], transposed=True)):
                    cell = halfway[row, left + right, part]
                    cell[:] = cell + value if right < side.size - side.step and tile > 0 else value
