"""The optimizer's step in one pass over the flat vectors."""

import math
from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Feed, State
from lenet_cli.backends.cpu.language import Tile, Vectors, at, helper, load, sums
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop
from lenet_cli.model.optimizer import ADAM_EPSILON, CLIP_EPSILON, Optimizer

NEGLIGIBLE = np.float32(1e-30)  # state that decays below this becomes zero, since denormals are slow


def bind(shop: Workshop, feed: Feed, optimizer: Optimizer, state: State) -> list[Stage]:
    size, lanes = len(state.parameters), shop.target.lanes
    slots = shop.constant(
        [(slot.start, slot.stop, slot.is_bias) for slot in state.model.parameters], np.int64
    )
    settings = shop.constant(
        [
            *(optimizer.momentum, 1 - optimizer.beta1, 1 - optimizer.beta2),
            *(optimizer.weight_decay, optimizer.bias_rate, optimizer.clip_norm),
        ]
    )
    squares = shop.scratch(8, dtype=np.float64)
    vectors = state.parameters, state.gradient, state.moments.ravel()
    choices = optimizer.moments, optimizer.nesterov, optimizer.kind == "adamw"
    stages = [
        Stage(
            step, size, (*vectors, slots, feed.rows.coefficients, feed.cursor, settings, squares, *choices)
        ),
        Stage(advance, 1, (feed.cursor,)),
    ]
    if optimizer.clip_norm:
        stages.insert(
            0, Stage(sum_squares, size, (state.gradient, squares, Tile(1, lanes), lanes), keeps_sums=True)
        )
    return stages


def sum_squares(
    first: int, last: int, task: int, gradient: Any, squares: Any, zero: Vectors, lanes: int
) -> None:
    whole, total = last - (last - first) % lanes, zero
    for index in range(first, whole, lanes):
        values = load(zero, at(gradient, index), 0)
        total += values * values
    squares[task, 0] = sums(total)[0]
    for index in range(whole, last):
        squares[task, 0] += gradient[index] * gradient[index]


def step(
    first: int,
    last: int,
    _: int,
    parameters: Any,
    gradient: Any,
    moments: Any,
    slots: Any,
    coefficients: Any,
    cursor: Any,
    settings: Any,
    squares: Any,
    moment_count: int,
    nesterov: bool,
    decoupled: bool,
) -> None:
    momentum, mean_share, square_share = settings[0], settings[1], settings[2]
    decay, bias_rate, clip_norm = settings[3], settings[4], settings[5]
    row = at(coefficients, cursor[0])
    first_correction, second_correction = row[1], row[2]
    scale, squared_length = np.float32(1), 0.0
    if clip_norm:
        for task in range(len(squares)):
            squared_length += squares[task, 0]
        scale = np.float32(min(clip_norm / (math.sqrt(squared_length) + CLIP_EPSILON), 1.0))
    for slot in range(len(slots)):
        start, stop = max(first, slots[slot, 0]), min(last, slots[slot, 1])
        rate = row[0] * bias_rate if slots[slot, 2] else row[0]
        values, slopes = at(parameters, start), at(gradient, start)
        mean, square = at(moments, start), at(moments, len(parameters) + start)
        for i in range(stop - start):
            value, slope = values[i], slopes[i] * scale
            if decoupled:
                value -= rate * decay * value
            else:
                slope += decay * value
            if moment_count == 2:
                mean[i] = new_mean = _flushed(mean[i] + mean_share * (slope - mean[i]))
                square[i] = new_square = _flushed(square[i] + square_share * (slope * slope - square[i]))
                spread = math.sqrt(new_square) * second_correction + np.float32(ADAM_EPSILON)
                slope = new_mean * first_correction / spread
            elif moment_count == 1:
                mean[i] = velocity = _flushed(momentum * mean[i] + slope)
                slope = slope + momentum * velocity if nesterov else velocity
            values[i] = _flushed(value - rate * slope)


def advance(first: int, last: int, _: int, cursor: Any) -> None:
    cursor[0] += 1


@helper
def _flushed(value: Any) -> Any:
    return np.float32(0) if abs(value) < NEGLIGIBLE else value
