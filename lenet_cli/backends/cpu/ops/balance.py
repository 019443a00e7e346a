"""The length of each channel's weights, by which mixed precision balances the channels (see pairs.py)."""

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks, scratch, zeros
from lenet_cli.backends.cpu.ops.layout import clear
from lenet_cli.backends.cpu.ops.pairs import LEAST_SQUARE
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.runtime.stage import Role, Stage

CHANNELS = 128  # that are measured in one pass down the filters


def measuring_balance(resources: Resources, weights: Floats, balance: Floats) -> Stage:
    """`weights` is a (channels, size, size, filters) view, with either of its ends first in memory."""
    channels, size, _, filters = weights.shape
    lanes = resources.unit.lanes
    if weights.strides[0] > weights.strides[3]:
        rows = weights.transpose(0, 3, 1, 2).reshape(channels, -1)
        return Stage(measure_rows, channels, (rows, balance, lanes), Role.MEASURES, CHANNELS)
    columns = weights.transpose(3, 0, 1, 2).reshape(filters, -1)
    return Stage(measure_columns, channels, (columns, balance, size**2, lanes), Role.MEASURES, CHANNELS)


def measure_rows(piece: Piece, rows: Floats, balance: Floats, lanes: int) -> None:
    """Each channel has one row."""
    for channel in range(piece.first, piece.last):
        squares, rest = zeros((4 * lanes,)), np.float32(0)
        for part in blocks(rows.shape[1], 4 * lanes):
            terms = rows[channel, part] * rows[channel, part]
            if len(terms) == len(squares):
                squares += terms
            else:
                rest = terms.sum()
        balance[channel] = np.sqrt(squares.sum() + rest + LEAST_SQUARE)


def measure_columns(piece: Piece, columns: Floats, balance: Floats, taps: int, lanes: int) -> None:
    """Each channel has `taps` neighbouring columns."""
    for run in blocks(columns.shape[1], CHANNELS * taps):
        first = run.start // taps
        if piece.first <= first < piece.last:
            some = columns[:, run]
            squares = scratch((some.shape[1],))
            clear(squares, lanes)
            for row in range(len(some)):
                for part in blocks(len(squares), 4 * lanes):
                    squares[part] += some[row, part] * some[row, part]
            for channel in range(len(squares) // taps):
                start = channel * taps
                balance[first + channel] = np.sqrt(squares[start : start + taps].sum() + LEAST_SQUARE)
