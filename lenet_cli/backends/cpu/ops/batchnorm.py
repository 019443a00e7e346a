"""Batch normalisation with ReLU, GELU and 2x2 max-pooling fused.

Each pass needs two sums for each channel over the whole batch. Each image is summed by itself, one
small stage turns the sums into coefficients, and what is left is linear in each element. Behind a pool, only
the input that won each window has a gradient from above, so the backward sums are taken over those.
"""

import functools
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Doubles, Floats, Piece, Tile, blocks, stack, where, zeros
from lenet_cli.backends.cpu.ops.activations import Series, behind_gelu, gelu, gelu_series
from lenet_cli.backends.cpu.ops.elementwise import behind_relu, rectified
from lenet_cli.backends.cpu.ops.resources import Resources, by_place, channels_last
from lenet_cli.backends.cpu.runtime.stage import Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import MaxPool, ReLU
from lenet_cli.model.layers.batchnorm import EPSILON, MOMENTUM
from lenet_cli.system.arrays import Array

FEW_CHANNELS = 4  # as of an image: one place's would leave most of a vector empty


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


class Winners(NamedTuple):
    """Of each pool window. Both are (images, windows, channels)."""

    norm: Normalisation  # of the inputs that won
    places: Array  # in bytes: where each lies in its window, in reading order


def bind(resources: Resources, operands: Operands) -> Op:
    (batch, channels), lanes = operands.x.shape[:2], resources.unit.lanes
    x, y, dy = by_place(operands.x), by_place(operands.y), by_place(operands.dy)
    (scale, bias), sums = operands.parameters, resources.zeros((batch, 2, channels), np.float64)
    coefficients = Coefficients(bias, *resources.zeros((5, channels)))
    norm = Normalisation(x, sums, coefficients, operands.has(ReLU), gelu_series(operands), lanes)
    by_image = functools.partial(resources.by_image, grain=max(1, 4096 // x[0].size))
    settling = norm, scale, *operands.statistics, operands.training
    forward = [Stage(settle_forward, channels, settling, grain=2 * lanes)]
    winners = None
    if operands.has(MaxPool):
        winners = Winners(norm._replace(x=resources.zeros(y.shape)), resources.zeros(y.shape, np.uint8))
        forward.append(by_image(normalise_and_pool, norm, operands.x.shape[3], winners, y))
    else:
        forward.append(by_image(normalise, norm, y))
    if not operands.training:
        return Op(forward)

    backward = [
        by_image(sum_gradients, winners.norm if winners else norm, dy),
        Stage(settle_backward, channels, (norm, *operands.gradients), grain=2 * lanes),
    ]
    if operands.dx is not None and winners:
        backward.append(by_image(unpooled_input_gradient, norm, winners, dy, channels_last(operands.dx)))
    elif operands.dx is not None:
        backward.append(by_image(input_gradient, norm, dy, by_place(operands.dx)))
    return Op([by_image(sum_inputs, norm), *forward], backward)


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
        if channels <= FEW_CHANNELS:
            _normalise_across_places(norm, norm.x[image].reshape(-1), y[image].reshape(-1))
        else:
            for place in range(places):
                for part in blocks(channels, 4 * norm.lanes):
                    y[image, place, part] = _activated(norm, image, place, part)


def _normalise_across_places(norm: Normalisation, x: Floats, y: Floats) -> None:
    """Normalise one image's values. Vectors run across places, so that a few channels fill their lanes."""
    table = norm.coefficients
    mean, gain, bias = [_repeated(each, norm) for each in (table.mean, table.gain, table.bias)]
    for part in blocks(len(x), len(mean)):
        count = len(x[part])
        values = (x[part] - mean[:count]) * gain[:count] + bias[:count]
        y[part] = gelu(rectified(values, norm.relu), norm.gelu)


def _repeated(by_channel: Floats, norm: Normalisation) -> Tile:
    """Repeat the channels' values once for each lane, which gives whole vectors."""
    channels = norm.x.shape[2]
    return stack([by_channel[:channels].copy()] * norm.lanes).reshape(-1)


def normalise_and_pool(piece: Piece, norm: Normalisation, width: int, winners: Winners, y: Floats) -> None:
    """`width` is that of the inputs."""
    _, windows, channels = y.shape
    for image in range(piece.first, piece.last):
        for window in range(windows):
            places = _places_of(window, width)
            for part in blocks(channels, 2 * norm.lanes):
                best = _activated(norm, image, places[0], part)
                best_input = norm.x[image, places[0], part].copy()
                winner = zeros(best.shape, np.int32)
                for index in (1, 2, 3):
                    values = _activated(norm, image, places[index], part)
                    stays = values <= best
                    best_input = where(stays, best_input, norm.x[image, places[index], part])
                    best, winner = where(stays, best, values), where(stays, winner, index)
                y[image, window, part] = best
                winners.norm.x[image, window, part] = best_input
                winners.places[image, window, part] = winner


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
    _, places, channels = dy.shape
    for image in range(piece.first, piece.last):
        for place in range(places):
            for part in blocks(channels, 2 * norm.lanes):
                from_above = _gradient(norm, dy, image, place, part) * norm.coefficients.gain[part]
                dx[image, place, part] = from_above - _through_batch(norm, image, place, part)


def unpooled_input_gradient(
    piece: Piece, norm: Normalisation, winners: Winners, dy: Floats, dx: Floats
) -> None:
    """`dx` is (images, rows, columns, channels)."""
    _, height, width, channels = dx.shape
    for image in range(piece.first, piece.last):
        places = dx[image].reshape(-1, channels)
        if height % 2 or width % 2:  # a last odd row or column lies in no window
            for place in range(len(places)):
                for part in blocks(channels, 2 * norm.lanes):
                    places[place, part] = -_through_batch(norm, image, place, part)
        for window in range(dy.shape[1]):
            for part in blocks(channels, 2 * norm.lanes):
                from_above = _gradient(winners.norm, dy, image, window, part) * norm.coefficients.gain[part]
                winner = winners.places[image, window, part].astype(np.int32)
                for index, place in enumerate(_places_of(window, width)):
                    share = where(winner == np.int32(index), from_above, 0)
                    places[place, part] = share - _through_batch(norm, image, place, part)


def _places_of(window: int, width: int) -> tuple[int, int, int, int]:
    row, column = divmod(window, width // 2)
    corner = 2 * (row * width + column)
    return corner, corner + 1, corner + width, corner + width + 1


def _through_batch(norm: Normalisation, image: int, place: int, part: slice) -> Tile:
    """Return what an input's gradient loses through the batch's mean and variance."""
    return _centred(norm, image, place, part) * norm.coefficients.tilt[part] + norm.coefficients.shift[part]


def _activated(norm: Normalisation, image: int, place: int, part: slice) -> Tile:
    return gelu(rectified(_normalised(norm, image, place, part), norm.relu), norm.gelu)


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
