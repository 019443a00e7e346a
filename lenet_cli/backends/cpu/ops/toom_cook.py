"""The matrices of Winograd's convolution F(side, size), derived by polynomial interpolation.

In one dimension, outputs = OUTPUT.T @ ((KERNEL @ taps) * (INPUT @ inputs)). In two, each matrix is applied
along both axes. The points come in pairs of opposite sign, which halves the work of applying them.
"""

import functools
from typing import NamedTuple, TypeAlias

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Tile, stack
from lenet_cli.system.arrays import Array

# Factors that are applied one after the other. They are compiled in, so their zeros cost nothing.
Matrix: TypeAlias = tuple[tuple[tuple[float, ...], ...], ...]

POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity. With more, rounding errors would grow too large.


class Transforms(NamedTuple):
    """Each takes its operand into the domain of the products. Their transposes lead out of it."""

    input: Matrix
    kernel: Matrix
    output: Matrix


def apply(matrix: Matrix, vectors: Tile) -> Tile:
    """matrix @ vectors, in a kernel."""
    rows = vectors.copy()
    for factor in matrix:
        rows = [_weighted_sum(_terms(weights), rows) for weights in factor]
    return stack(rows)


@functools.cache
def transposed(matrix: Matrix) -> Matrix:
    return tuple(tuple(zip(*factor, strict=True)) for factor in reversed(matrix))


@functools.cache
def transforms(side: int, size: int, stride: int = 1) -> Transforms:
    """For `side` outputs of a kernel of `size` taps.

    With a stride of 2, the even taps meet only the even inputs, and the odd taps the odd. Each such phase
    is a convolution with no stride, and has its own rows of the matrices.
    """
    span = stride * (side - 1) + size
    inputs, kernel, output = np.zeros((span, span)), np.zeros((span, size)), np.zeros((span, side))
    butterfly, first = np.eye(span), 0
    for phase in range(stride):
        taps = len(range(phase, size, stride))
        rows = slice(first, first + side + taps - 1)
        inputs[rows, phase::stride], kernel[rows, phase::stride], output[rows] = _interpolating(side, taps)
        for row in range(first + 1, rows.stop - 2, 2) if taps > 1 else ():
            butterfly[row : row + 2, row : row + 2] = [[1, 1], [1, -1]]
        first = rows.stop
    return Transforms(*(_factored(matrix, butterfly) for matrix in (inputs, kernel, output)))


def _interpolating(side: int, size: int) -> tuple[Array, Array, Array]:
    if size == 1:
        return np.eye(side), np.ones((side, 1)), np.eye(side)
    points = np.array(POINTS[: side + size - 2], float)
    others = [np.delete(points, index) for index in range(len(points))]
    inputs = [np.append(np.poly(roots)[::-1], 0) for roots in others]
    scales = [1 / np.prod(point - roots) for point, roots in zip(points, others, strict=True)]

    def powers(count: int) -> Array:
        return np.vstack([points[:, None] ** np.arange(count), np.eye(count)[-1]])

    kernel = powers(size) * np.array([*scales, 1])[:, None]
    return np.vstack([*inputs, np.poly(points)[::-1]]), kernel, powers(side)


def _factored(matrix: Array, butterfly: Array) -> Matrix:
    """The rows of a pair of points are the sum and the difference of an even and an odd part."""
    parts = (np.linalg.inv(butterfly) @ matrix).round(12) + 0.0
    return tuple(tuple(map(tuple, factor.tolist())) for factor in (parts, butterfly))


def _weighted_sum(terms: list[tuple[int, float]], rows: list[Tile]) -> Tile:
    total = rows[terms[0][0]] * terms[0][1]
    for index, weight in terms[1:]:
        total += rows[index] * weight
    return total


@functools.cache
def _terms(weights: tuple[float, ...]) -> list[tuple[int, float]]:
    """The weights that are not zero, with their places. Starting from a 1 saves a multiplication."""
    return sorted([term for term in enumerate(weights) if term[1]], key=lambda term: term[1] != 1)
