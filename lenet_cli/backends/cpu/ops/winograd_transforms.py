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
    step: int  # from one tile's inputs to the next's
    border: int  # of zeros around the input
    tiles: Floats  # (tiles across, span, span, channels or filters), in Winograd's domain


def transform_kernels(
    piece: Piece,
    weights: Floats,  # (channels, size, size, filters); or with channels and filters swapped, here and below
    kernels: Floats,  # (span * span, panels, channels, a panel's filters)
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
            panel, first = divmod(part.start, kernels.shape[3])
            places = kernels[:, panel, channel, first : first + taps.shape[2]]
            for row in range(span):
                places[row * span : row * span + span] = apply(matrix, halfway[row])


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


def transform_inputs(x: Floats, band: Band, halfway: Floats, matrix: Matrix, lanes: int) -> None:
    """`halfway` is (span, columns with the border, channels). Its columns outside the image stay zero."""
    _inputs_down_columns(x[band.image], band, halfway, matrix, lanes)
    span, _, channels = halfway.shape
    for row in range(span):
        for tile in range(len(band.tiles)):
            left = band.step * tile
            for part in blocks(channels, lanes):
                band.tiles[tile, row, :, part] = apply(matrix, halfway[row, left : left + span, part])


def _inputs_down_columns(image: Floats, band: Band, halfway: Floats, matrix: Matrix, lanes: int) -> None:
    """A row outside the image is read from its edge, and multiplied by zero."""
    (height, width, channels), span = image.shape, len(halfway)
    rows = [band.step * band.row + down - band.border for down in range(span)]
    lines = [image[min(max(row, 0), height - 1)] for row in rows]
    may_overhang = band.border or (height - span) % band.step
    weights = [np.float32(0 <= row < height if may_overhang else 1) for row in rows]
    for column in range(min(width, halfway.shape[1] - band.border)):
        for part in blocks(channels, lanes):
            values = stack([line[column, part] * weight for line, weight in zip(lines, weights, strict=True)])
            halfway[:, band.border + column, part] = apply(matrix, values)


def gather_input_gradient(
    dx: Floats, adds: bool, band: Band, halfway: Floats, matrix: Matrix, lanes: int
) -> None:
    """The transpose of `transform_inputs`: where tiles overlap, their gradients add."""
    span, _, channels = halfway.shape
    overlap = span - band.step
    for row in range(span):
        for part in blocks(channels, lanes):
            carried = zeros((overlap, lanes))
            for tile in range(len(band.tiles)):
                left, values = band.step * tile, apply(transposed(matrix), band.tiles[tile, row, :, part])
                joined = [values[at] + carried[at] if at < overlap else values[at] for at in range(band.step)]
                halfway[row, left : left + band.step, part], carried = stack(joined), values[band.step :]
            halfway[row, band.step * len(band.tiles) :, part] = carried
    _gradient_down_columns(dx[band.image], adds, band, halfway, matrix, lanes)


def _gradient_down_columns(
    image: Floats, adds: bool, band: Band, halfway: Floats, matrix: Matrix, lanes: int
) -> None:
    """The rows that the band above has written are added to."""
    (height, width, channels), overlap = image.shape, len(halfway) - band.step
    for column in range(min(width, halfway.shape[1] - band.border)):
        for part in blocks(channels, lanes):
            for down, value in enumerate(apply(transposed(matrix), halfway[:, band.border + column, part])):
                row = band.step * band.row + down - band.border
                if 0 <= row < height:
                    cell = image[row, column, part]
                    cell[:] = cell + value if adds or (down < overlap and band.row) else value


def gather_outputs(band: Band, output: Output, matrix: Matrix, lanes: int) -> None:
    across, span, _, _ = band.tiles.shape
    halfway = scratch((span, band.side, lanes))
    for tile in range(across):
        for part in blocks(output.y.shape[3], lanes):
            products = band.tiles[tile, :, :, part.start : part.start + lanes]
            for row in range(span):
                halfway[row] = apply(transposed(matrix), products[row])
            _outputs_down_columns(halfway, band, tile, part, output, matrix)


def _outputs_down_columns(
    halfway: Floats, band: Band, tile: int, part: slice, output: Output, matrix: Matrix
) -> None:
    """Two columns at a time, which make a column of windows."""
    windows, width = band.side // 2, len(output.y[0, 0, 0, part])
    for across in range(windows):
        left, right = [apply(transposed(matrix), halfway[:, 2 * across + i])[:, :width] for i in range(2)]
        for down in unrolled(windows):
            window = [left[2 * down], right[2 * down], left[2 * down + 1], right[2 * down + 1]]
            store_window(output, window, band.image, windows * band.row + down, windows * tile + across, part)


def transform_output_gradient(
    output: Output, dy: Floats, band: Band, bias_sum: Floats, matrix: Matrix, lanes: int
) -> None:
    """The transpose of `gather_outputs`. It also adds the band's gradients to `bias_sum`."""
    (across, span, _, _), windows = band.tiles.shape, band.side // 2
    for tile in range(across):
        for part in blocks(dy.shape[3], lanes):
            gradients = band.tiles[tile, :, :, part]
            halfway = scratch((band.side, span, lanes))[:, :, : gradients.shape[2]]
            for down in range(windows):
                row, first = windows * band.row + down, windows * tile
                line = [window_gradient(output, dy, band.image, row, first + i, part) for i in range(windows)]
                for half in unrolled(2):
                    cells = [line[column // 2][2 * half + column % 2] for column in range(band.side)]
                    halfway[2 * down + half] = apply(matrix, stack(cells))
            for column in range(span):
                gradients[:, column] = apply(matrix, halfway[:, column])
            bias_sum[part] += gradients[1, 1]  # at the point 1, a polynomial is the sum of its coefficients
