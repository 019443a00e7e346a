"""The length of each channel's weights, by which mixed precision balances the channels (see pairs.py).

A channel's weights may be large because its values are small, or because a filter's outputs are large. The
weights cannot always tell which, so each filter counts with the square root of its length. Where either is a
thousand times the usual, the balance is then wrong by a factor of thirty at most.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks, scratch, zeros
from lenet_cli.backends.cpu.ops.layout import clear
from lenet_cli.backends.cpu.ops.pairs import LEAST_SQUARE
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.runtime.stage import Role, Stage

GROUP = 128  # channels or filters that are measured in one pass down the rows


class Measurement(NamedTuple):
    """Of the length of some rows, or of some groups of neighbouring columns."""

    matrix: Floats
    factors: Floats | None  # of the squares that are summed: one for each column, or for each row
    results: Floats  # (rows or groups, copies of each)
    inverts: bool  # whether the results are one over the lengths
    lanes: int


def measuring_balance(resources: Resources, weights: Floats, balance: Floats) -> list[Stage]:
    """`weights` is a (channels, size, size, filters) view, with either of its ends first in memory."""
    (channels, size, _, filters), lanes = weights.shape, resources.unit.lanes
    if weights.strides[0] > weights.strides[3]:
        matrix, factors = (
            weights.transpose(0, 3, 1, 2).reshape(channels, -1),
            resources.zeros((filters, size**2)),
        )
        of_filters, of_channels = measure_columns, measure_rows
    else:
        matrix, factors = weights.transpose(3, 0, 1, 2).reshape(filters, -1), resources.zeros((filters, 1))
        of_filters, of_channels = measure_rows, measure_columns
    first = Measurement(matrix, None, factors, True, lanes)
    second = Measurement(matrix, factors.ravel(), balance[:, None], False, lanes)
    return [
        Stage(of_filters, filters, (first, size**2), Role.MEASURES_FILTERS, GROUP),
        Stage(of_channels, channels, (second, size**2), Role.MEASURES_CHANNELS, GROUP),
    ]


def measure_rows(piece: Piece, measurement: Measurement, taps: int) -> None:
    """The items are rows, so the number of `taps` does not matter."""
    matrix, factors, width = measurement.matrix, measurement.factors, 4 * measurement.lanes
    for row in range(piece.first, piece.last):
        squares, rest = zeros((width,)), np.float32(0)
        for part in blocks(matrix.shape[1], width):
            terms = matrix[row, part] * matrix[row, part]
            terms = terms if factors is None else terms * factors[part]
            if len(terms) == width:
                squares += terms
            else:
                rest = terms.sum()
        _record(measurement, row, squares.sum() + rest)


def measure_columns(piece: Piece, measurement: Measurement, taps: int) -> None:
    """The items are groups of `taps` columns."""
    matrix, factors, lanes = measurement.matrix, measurement.factors, measurement.lanes
    for run in blocks(matrix.shape[1], GROUP * taps):
        first = run.start // taps
        if piece.first <= first < piece.last:
            some = matrix[:, run]
            squares = scratch((some.shape[1],))
            clear(squares, lanes)
            for row in range(len(some)):
                factor = 1 if factors is None else factors[row]
                for part in blocks(len(squares), 4 * lanes):
                    squares[part] += some[row, part] * some[row, part] * factor
            for group in range(len(squares) // taps):
                start = group * taps
                _record(measurement, first + group, squares[start : start + taps].sum())


def _record(measurement: Measurement, index: int, squares: np.float32) -> None:
    length = np.sqrt(squares + LEAST_SQUARE)
    measurement.results[index] = 1 / length if measurement.inverts else length
