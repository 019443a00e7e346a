"""The matrices of Winograd's convolution F(4, size), derived by polynomial interpolation.

In one dimension, outputs = OUTPUT.T @ ((KERNEL @ taps) * (INPUT @ inputs)). In two, each matrix is applied
along both axes. The points come in pairs of opposite sign, which halves the work of applying them.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from lenet_cli.backends.cpu.language import Matrix
from lenet_cli.model.layers.base import Array

SIDE = 4  # of a tile of outputs
POINTS = {3: (0, 1, -1, 2, -2), 5: (0, 1, -1, 2, -2, 0.5, -0.5)}  # by kernel size; infinity comes last


class Transforms(NamedTuple):
    """Each takes its operand into the domain of the products. Their transposes lead out of it."""

    input: Matrix
    kernel: Matrix
    output: Matrix


@functools.cache
def transforms(size: int) -> Transforms:
    points = np.array(POINTS[size], float)
    others = [np.delete(points, index) for index in range(len(points))]
    inputs = [np.append(polynomial.polyfromroots(roots), 0) for roots in others]
    scales = [1 / np.prod(point - roots) for point, roots in zip(points, others, strict=True)]

    def powers(count: int) -> Array:
        return np.vstack([points[:, None] ** np.arange(count), np.eye(count)[-1]])

    return Transforms(
        _factored(np.vstack([*inputs, polynomial.polyfromroots(points)])),
        _factored(powers(size) * np.array([*scales, 1])[:, None]),
        _factored(powers(SIDE)),
    )


def _factored(matrix: Array) -> Matrix:
    """The rows of a pair of points are the sum and the difference of an even and an odd part."""
    butterfly = np.eye(len(matrix))
    for row in range(1, len(matrix) - 1, 2):
        butterfly[row : row + 2, row : row + 2] = [[1, 1], [1, -1]]
    parts = (np.linalg.inv(butterfly) @ matrix).round(12) + 0.0
    return Matrix(tuple(tuple(map(tuple, factor.tolist())) for factor in (parts, butterfly)))
