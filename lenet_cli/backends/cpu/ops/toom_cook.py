"""The matrices of Winograd's convolution F(side, size), derived by polynomial interpolation.

In one dimension, outputs = OUTPUT.T @ ((KERNEL @ taps) * (INPUT @ inputs)). In two, each matrix is applied
along both axes. The points come in pairs of opposite sign, which halves the work of applying them.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Tile, stack
from lenet_cli.system.arrays import Array

# Matrices that are applied one after the other. They are compiled in, so their zeros cost nothing.
Factors: TypeAlias = tuple[tuple[tuple[float, ...], ...], ...]

# By a tile's inputs along an axis. With each point goes its negative; then come 0, if one more is needed, and
# infinity. Rounding errors double with every further real point, so beyond nine the pair i and -i joins
# them, although it takes three products for two.
POINTS: dict[int, tuple[complex, ...]] = {
    3: (1,),
    4: (1,),
    5: (1, 0.5),
    6: (1, 2),
    7: (1, 2, 0.25),
    8: (1, 2, 0.5),
    9: (1, 2.5, 0.625, 0.25),
    12: (1, 2.5, 1.25, 0.375, 1j),
}


class Matrix(NamedTuple):
    """Names one that takes its operand into the domain of the products. Its transpose leads out of it."""

    operand: str  # input, kernel or output
    side: int  # the outputs,
    size: int  # of a kernel of so many taps
    stride: int = 1


def apply(matrix: Matrix, vectors: Tile, transposed: bool = False) -> Tile:
    """matrix @ vectors, in a kernel."""
    rows = vectors.copy()
    for factor in factors(matrix, transposed):
        rows = [_weighted_sum(_terms(weights), rows) for weights in factor]
    return stack(rows)


@functools.cache
def span_of(matrix: Matrix) -> int:
    """Its rows: the products along one axis of a tile."""
    inputs = matrix.stride * (matrix.side - 1) + matrix.size
    return inputs + (1j in POINTS.get(inputs, ()))


@functools.cache
def factors(matrix: Matrix, transposed: bool = False) -> Factors:
    plain = _derived(matrix.side, matrix.size, matrix.stride)[matrix.operand]
    return tuple(tuple(zip(*factor, strict=True)) for factor in plain[::-1]) if transposed else plain


@functools.cache
def _derived(side: int, size: int, stride: int) -> dict[str, Factors]:
    """With a stride of 2, the even taps meet only the even inputs, and the odd taps the odd. Each such phase
    is a convolution with no stride, and has its own rows of the matrices."""
    kernel, output = np.zeros((0, size)), np.zeros((0, side))
    for phase in range(stride):
        taps = np.eye(size)[phase::stride]
        at_taps, at_outputs = _evaluating(side, len(taps))
        kernel, output = np.vstack([kernel, at_taps @ taps]), np.vstack([output, at_outputs])
    # The third matrix is whatever makes each output meet the right input at each tap.
    meets = np.add.outer(stride * np.arange(side), np.arange(size)).ravel()
    products = (output[:, :, None] * kernel[:, None]).reshape(len(kernel), -1)
    inputs = np.linalg.lstsq(products.T, np.eye(meets.max() + 1)[meets])[0]
    inputs[abs(inputs) < 1e-7 * abs(inputs).max(axis=1, keepdims=True)] = 0
    scales = np.array([[row[row != 0][-1]] for row in inputs])
    return {
        "input": _factored(inputs / scales, stride, -1),
        "kernel": _factored(kernel * scales, stride, 0),
        "output": _factored(output, 1, 0),
    }


def _evaluating(side: int, size: int) -> tuple[Array, Array]:
    """A row for each product: the powers of its point, for the taps and for the outputs."""
    if size == 1:
        return np.ones((side, 1)), np.eye(side)

    def rows(count: int) -> Iterator[Array]:
        for point in POINTS[side + size - 1]:
            powers = np.complex128(point) ** np.arange(count)
            if point.imag:
                yield from (powers.real, powers.imag, powers.real + powers.imag)
            else:
                yield from (powers.real, powers.real * (-1) ** np.arange(count))
        yield from np.eye(count)[[-1] if (side + size - 1) % 2 else [0, -1]]

    return np.array([*rows(size)]), np.array([*rows(side)])


def _factored(matrix: Array, stride: int, unit: int) -> Factors:
    """The rows of a pair of points share an even and an odd part. A weight of 1 in each saves a product."""
    parts: dict[tuple[float, ...], Array] = {}
    for index, row in enumerate(matrix):
        for parity in (0, 1):
            part = row * (np.arange(len(row)) // stride % 2 == parity)
            if part.any():
                weight = part[part != 0][unit]
                parts.setdefault(_rounded(part / weight), np.zeros(len(matrix)))[index] = weight
    return tuple(parts), tuple(map(_rounded, np.transpose([*parts.values()])))


def _rounded(weights: Array) -> tuple[float, ...]:
    return tuple(float(f"{weight:.10g}") + 0 for weight in weights)


def _weighted_sum(terms: list[tuple[int, float]], rows: list[Tile]) -> Tile:
    total = rows[terms[0][0]] * terms[0][1]
    for index, weight in terms[1:]:
        total += rows[index] * weight
    return total


@functools.cache
def _terms(weights: tuple[float, ...]) -> list[tuple[int, float]]:
    """The weights that are not zero, with their places. Starting from a 1 saves a multiplication."""
    return sorted([term for term in enumerate(weights) if term[1]], key=lambda term: term[1] != 1)
