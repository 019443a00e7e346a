"""Layer normalisation. A place's channels lie together, so its sums are cheap to take again."""

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, Tile, blocks, zeros
from lenet_cli.backends.cpu.ops.layout import adding_up, clear
from lenet_cli.backends.cpu.ops.resources import Resources, by_place
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers.layernorm import EPSILON


def bind(resources: Resources, operands: Operands) -> Op:
    x, lanes = by_place(operands.x), resources.unit.lanes
    _, places, channels = x.shape
    lines = x.reshape(-1, channels), by_place(operands.y).reshape(-1, channels)
    forward = [resources.by_part(normalise_places, places, *lines, *operands.parameters, lanes, grain=places)]
    if operands.dy is None:
        return Op(forward)
    sums, dx = resources.zeros((len(x), 2, x.shape[2])), by_place(operands.dx)
    arguments = x, operands.parameters[0], by_place(operands.dy), dx, sums, lanes
    totals = (adding_up(resources, sums[:, which], each) for which, each in enumerate(operands.gradients))
    return Op(forward, [resources.by_image(through_places, *arguments), *totals])


def normalise_places(piece: Piece, x: Floats, y: Floats, scale: Floats, bias: Floats, lanes: int) -> None:
    """Activations are (the places of all images, channels)."""
    for place in range(piece.first, piece.last):
        mean, gain = _moments(x[place], lanes)
        for part in blocks(x.shape[1], 2 * lanes):
            y[place, part] = (x[place, part] - mean) * gain * scale[part] + bias[part]


def through_places(
    piece: Piece, x: Floats, scale: Floats, dy: Floats, dx: Floats | None, sums: Floats, lanes: int
) -> None:
    """`sums` gets each image's gradients of the scale and the bias."""
    _, places, channels = x.shape
    for image in range(piece.first, piece.last):
        clear(sums[image], lanes)
        for place in range(places):
            mean, gain = _moments(x[image, place], lanes)
            shift, tilt = np.float32(0), np.float32(0)
            for part in blocks(channels, 4 * lanes):
                normal, gradient = (x[image, place, part] - mean) * gain, dy[image, place, part].copy()
                sums[image, 0, part] += gradient * normal
                sums[image, 1, part] += gradient
                shift += (gradient * scale[part]).sum()
                tilt += (gradient * scale[part] * normal).sum()
            if dx is not None:
                for part in blocks(channels, 2 * lanes):
                    through_sums = (shift + (x[image, place, part] - mean) * gain * tilt) * (1 / channels)
                    dx[image, place, part] = (dy[image, place, part] * scale[part] - through_sums) * gain


def _moments(values: Floats, lanes: int) -> tuple[Tile, Tile]:
    """Their mean and inverse deviation."""
    mean = _mean_of_powers(values, np.float32(0), 1, lanes)
    return mean, 1 / np.sqrt(_mean_of_powers(values, mean, 2, lanes) + EPSILON)


def _mean_of_powers(values: Floats, centre: Tile, power: int, lanes: int) -> Tile:
    totals, rest = zeros((2 * lanes,)), np.float32(0)
    for part in blocks(len(values), 2 * lanes):
        terms = values[part] - centre
        terms = terms * terms if power == 2 else terms
        if len(terms) == len(totals):
            totals += terms
        else:
            rest = terms.sum()
    return (totals[:lanes] + totals[lanes:]).sum() * (1 / len(values)) + rest * (1 / len(values))
