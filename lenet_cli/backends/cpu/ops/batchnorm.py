"""Batch normalisation with ReLU and GELU fused.

Each pass needs two sums for each channel over the whole batch. Each image is summed by itself, one
small stage turns the sums into coefficients, and what is left is linear in each element.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Doubles, Floats, Piece, Tile, blocks, zeros
from lenet_cli.backends.cpu.ops.activations import Series, behind_gelu, gelu, gelu_series
from lenet_cli.backends.cpu.ops.elementwise import behind_relu, rectified
from lenet_cli.backends.cpu.ops.resources import Resources, by_place
from lenet_cli.backends.cpu.runtime.stage import Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import ReLU
from lenet_cli.model.layers.batchnorm import EPSILON, MOMENTUM


class Coefficients(NamedTuple):
    """Each is (channels,). y = (x - mean) * gain + bias; dx = dy * gain - (x - mean) * tilt - shift."""

    bias: Floats
    mean: Floats
    inverse_deviation: Floats
    gain: Floats
    tilt: Floats
    shift: Floats


class Normalisation(NamedTuple):
    x: Floats  # (images, places, channels)
    sums: Doubles  # (images, 2, channels)
    coefficients: Coefficients
    relu: bool
    gelu: Series  # which follows the ReLU, if there are both
    lanes: int


def bind(resources: Resources, operands: Operands) -> Op:
    (batch, channels), lanes = operands.x.shape[:2], resources.unit.lanes
    x = by_place(operands.x)
    (scale, bias), sums = operands.parameters, resources.zeros((batch, 2, channels), np.float64)
    coefficients = Coefficients(bias, *resources.zeros((5, channels)))
    norm, grain = (
        Normalisation(x, sums, coefficients, operands.has(ReLU), gelu_series(operands), lanes),
        max(1, 4096 // x[0].size),
    )
    forward = [
        Stage(
            settle_forward, channels, (norm, scale, *operands.statistics, operands.training), grain=2 * lanes
        ),
        resources.by_image(normalise, norm, by_place(operands.y), grain=grain),
    ]
    if not operands.training:
        return Op(forward)
    backward = [
        resources.by_image(sum_gradients, norm, by_place(operands.dy), grain=grain),
        Stage(settle_backward, channels, (norm, *operands.gradients), grain=2 * lanes),
    ]
    if operands.dx is not None:
        backward.append(
            resources.by_image(
                input_gradient, norm, by_place(operands.dy), by_place(operands.dx), grain=grain
            )
        )
    return Op([resources.by_image(sum_inputs, norm, grain=grain), *forward], backward)


def sum_inputs(piece: Piece, norm: Normalisation) -> None:
    """Each image's sums of x and of x * x."""
    _, places, channels = norm.x.shape
    for image in range(piece.first, piece.last):
        for part in blocks(channels, 2 * norm.lanes):
            plain, squares = zeros(norm.sums[image, :, part].shape, np.float64)
            for place in range(places):
                values = norm.x[image, place, part].astype(np.float64)
                plain, squares = plain + values, squares + values * values
            norm.sums[image, 0, part], norm.sums[image, 1, part] = plain, squares


def settle_forward(
    piece: Piece, norm: Normalisation, scale: Floats, means: Floats, variances: Floats, training: bool
) -> None:
    """The items are channels, and so is the one axis of each array. `means` and `variances` are running."""
    count, table = len(norm.x) * norm.x.shape[1], norm.coefficients
    for part in blocks(norm.x.shape[2], norm.lanes):
        if piece.first <= part.start < piece.last:
            mean, variance = means[part].astype(np.float64), variances[part].astype(np.float64)
            if training:
                mean, mean_square = _over_batch(norm.sums[:, :, part]) / count
                variance = abs(mean_square - mean * mean)  # rounding can take a constant channel's below zero
                means[part] += MOMENTUM * (mean - means[part])
                variances[part] += MOMENTUM * (variance * (count / max(count - 1, 1)) - variances[part])
            table.mean[part], table.inverse_deviation[part] = mean, 1 / np.sqrt(variance + EPSILON)
            table.gain[part] = scale[part] * table.inverse_deviation[part]


def normalise(piece: Piece, norm: Normalisation, y: Floats) -> None:
    _, places, channels = y.shape
    for image in range(piece.first, piece.last):
        for place in range(places):
            for part in blocks(channels, 4 * norm.lanes):
                values = rectified(_normalised(norm, image, place, part), norm.relu)
                y[image, place, part] = gelu(values, norm.gelu)


def sum_gradients(piece: Piece, norm: Normalisation, dy: Floats) -> None:
    """Each image's sums of the gradient, and of its product with x - mean."""
    _, places, channels = dy.shape
    for image in range(piece.first, piece.last):
        for part in blocks(channels, 4 * norm.lanes):
            plain, products = zeros(norm.sums[image, :, part].shape)
            for place in range(places):
                if norm.gelu:  # too costly to do twice
                    dy[image, place, part] = behind_gelu(
                        dy[image, place, part], _normalised(norm, image, place, part), norm.gelu
                    )
                gradient = _gradient(norm, dy, image, place, part)
                plain, products = plain + gradient, products + gradient * _centred(norm, image, place, part)
            norm.sums[image, 0, part], norm.sums[image, 1, part] = plain, products


def settle_backward(piece: Piece, norm: Normalisation, d_scale: Floats, d_bias: Floats) -> None:
    count, table = len(norm.x) * norm.x.shape[1], norm.coefficients
    for part in blocks(norm.x.shape[2], norm.lanes):
        if piece.first <= part.start < piece.last:
            plain, products = _over_batch(norm.sums[:, :, part])
            d_bias[part], d_scale[part] = plain, products * table.inverse_deviation[part]
            table.tilt[part] = table.gain[part] / count * d_scale[part] * table.inverse_deviation[part]
            table.shift[part] = table.gain[part] / count * plain


def input_gradient(piece: Piece, norm: Normalisation, dy: Floats, dx: Floats) -> None:
    (_, places, channels), table = dy.shape, norm.coefficients
    for image in range(piece.first, piece.last):
        for place in range(places):
            for part in blocks(channels, 2 * norm.lanes):
                through_batch = _centred(norm, image, place, part) * table.tilt[part] + table.shift[part]
                dx[image, place, part] = (
                    _gradient(norm, dy, image, place, part) * table.gain[part] - through_batch
                )


def _gradient(norm: Normalisation, dy: Floats, image: int, place: int, part: slice) -> Tile:
    """`dy` carried back through the ReLU. Doing that twice is quicker than storing it."""
    return behind_relu(dy[image, place, part], _normalised(norm, image, place, part), norm.relu)


def _centred(norm: Normalisation, image: int, place: int, part: slice) -> Tile:
    return norm.x[image, place, part] - norm.coefficients.mean[part]


def _normalised(norm: Normalisation, image: int, place: int, part: slice) -> Tile:
    return _centred(norm, image, place, part) * norm.coefficients.gain[part] + norm.coefficients.bias[part]


def _over_batch(sums: Doubles) -> Tile:
    total = zeros(sums.shape[1:], np.float64)
    for image in range(len(sums)):
        total += sums[image]
    return total
