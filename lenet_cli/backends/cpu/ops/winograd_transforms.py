"""Into Winograd's domain and out of it, one band at a time. A band is a row of tiles in one image.

Every transform is two passes of a small matrix, down the columns and along the rows, on vectors of
channels. Neighbouring tiles of the input overlap, so a whole band shares the pass down its columns.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks, scratch, stack, unrolled, zeros
from lenet_cli.backends.cpu.ops.conv_output import Output, store_window, window_gradient
from lenet_cli.backends.cpu.ops.toom_cook import Matrix, apply, transposed


class Band(NamedTuple):
    image: int
    row: int  # of tiles
    side: int  # of a tile's outputs
    tiles: Floats  # (tiles across, span, span, channels or filters), in Winograd's domain


def transform_kernels(
    piece: Piece,
    weights: Floats,  # (channels, size, size, filters); or with channels and filters swapped, here and below
    kernels: Floats,  # (span * span, channels, filters)
    matrix: Matrix,
    lanes: int,
) -> None:
    (_, size, _, filters), span = weights.shape, len(matrix[-1])
    for channel in range(piece.first, piece.last):
        for part in blocks(filters, lanes):
            taps = weights[channel, :, :, part]
            halfway = scratch((span, size, lanes))[:, :, : taps.shape[2]]
            for column in range(size):
                halfway[:, column] = apply(matrix, taps[:, column])
            for row in range(span):
                kernels[row * span : row * span + span, channel, part] = apply(matrix, halfway[row])


def gather_kernel_gradient(sums: Floats, taps: Floats, matrix: Matrix, lanes: int) -> None:
    """From (span * span, channels, filters) to (channels, size, size, filters)."""
    (channels, size, _, filters), span = taps.shape, len(matrix[-1])
    halfway = scratch((span, size, lanes))
    for channel in range(channels):
        for part in blocks(filters, lanes):
            for row in range(span):
                halfway[row] = apply(transposed(matrix), sums[row * span : row * span + span, channel, part])
            for column in range(size):
                taps[channel, :, column, part] = apply(transposed(matrix), halfway[:, column])


def transform_inputs(x: Floats, border: int, band: Band, halfway: Floats, matrix: Matrix, lanes: int) -> None:
    """`halfway` is (span, columns with the border, channels). Its columns outside the image stay zero."""
    (_, height, width, channels), span = x.shape, len(halfway)
    tops = [band.side * band.row + down - border for down in range(span)]
    lines = [x[band.image, min(max(top, 0), height - 1)] for top in tops]
    overhangs = border or (height - span) % band.side
    present = [np.float32(0 <= top < height if overhangs else 1) for top in tops]
    for column in range(min(width, halfway.shape[1] - border)):
        for part in blocks(channels, lanes):
            values = [line[column, part] * weight for line, weight in zip(lines, present, strict=True)]
            halfway[:, border + column, part] = apply(matrix, stack(values))
    for row in range(span):
        for tile in range(len(band.tiles)):
            for part in blocks(halfway.shape[2], lanes):
                band.tiles[tile, row, :, part] = apply(
                    matrix, halfway[row, band.side * tile : band.side * tile + span, part]
                )


def gather_input_gradient(
    dx: Floats, border: int, band: Band, halfway: Floats, matrix: Matrix, lanes: int
) -> None:
    """The transpose of `transform_inputs`: where tiles overlap, their gradients add."""
    (_, height, width, channels), span, across = dx.shape, len(halfway), len(band.tiles)
    overlap = span - band.side
    for row in range(span):
        for part in blocks(halfway.shape[2], lanes):
            carried = zeros((overlap, lanes))
            for tile in range(across):
                values = apply(transposed(matrix), band.tiles[tile, row, :, part])
                joined = [values[at] + carried[at] if at < overlap else values[at] for at in range(band.side)]
                halfway[row, band.side * tile : band.side * tile + band.side, part] = stack(joined)
                carried = values[band.side :]
            halfway[row, band.side * across :, part] = carried
    for column in range(min(width, halfway.shape[1] - border)):
        for part in blocks(channels, lanes):
            for down, value in enumerate(apply(transposed(matrix), halfway[:, border + column, part])):
                top = band.side * band.row + down - border
                if 0 <= top < height:
                    cell = dx[band.image, top, column, part]
                    cell[:] = cell + value if down < overlap and band.row else value


def gather_outputs(band: Band, output: Output, matrix: Matrix, lanes: int) -> None:
    (across, span, _, _), pairs = band.tiles.shape, band.side // 2
    for tile in range(across):
        for part in blocks(output.y.shape[3], lanes):
            width = output.y[0, 0, 0, part].shape[0]
            products, halfway = (
                band.tiles[tile, :, :, part.start : part.start + lanes],
                scratch((span, band.side, lanes)),
            )
            for row in range(span):
                halfway[row] = apply(transposed(matrix), products[row])
            for pair in range(pairs):
                left, right = [apply(transposed(matrix), halfway[:, 2 * pair + side]) for side in range(2)]
                for half in unrolled(pairs):
                    window = [
                        each[:width]
                        for each in (left[2 * half], right[2 * half], left[2 * half + 1], right[2 * half + 1])
                    ]
                    store_window(
                        output, window, band.image, pairs * band.row + half, pairs * tile + pair, part
                    )


def transform_output_gradient(
    output: Output, dy: Floats, band: Band, bias_sum: Floats, matrix: Matrix, lanes: int
) -> None:
    """The transpose of `gather_outputs`."""
    (across, span, _, _), pairs = band.tiles.shape, band.side // 2
    for tile in range(across):
        for part in blocks(dy.shape[3], lanes):
            gradients = band.tiles[tile, :, :, part]
            halfway = scratch((band.side, span, lanes))[:, :, : gradients.shape[2]]
            for half in range(pairs):
                row = pairs * band.row + half
                windows = [
                    window_gradient(output, dy, band.image, row, pairs * tile + pair, part)
                    for pair in range(pairs)
                ]
                for down in unrolled(2):
                    line = [windows[column // 2][2 * down + column % 2] for column in range(band.side)]
                    halfway[2 * half + down] = apply(matrix, stack(line))
            for column in range(span):
                gradients[:, column] = apply(matrix, halfway[:, column])
            bias_sum[part] += gradients[1, 1]  # at the point 1, a polynomial is the sum of its coefficients
