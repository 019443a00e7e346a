"""The optimizer's step, in one pass over the flat vectors."""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Feed, State
from lenet_cli.backends.cpu.compiler.language import Doubles, Floats, Integers, Piece, Tile, where, zeros
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.model.optimizer import ADAM_EPSILON, CLIP_EPSILON, Optimizer
from lenet_cli.system.arrays import Array

NEGLIGIBLE = 1e-30  # state that decays below this becomes zero, since denormals are slow
GRAIN = 8192


class Vectors(NamedTuple):
    """Each is (the parameters that learn,). The last three are those of `Moments`, and may be None."""

    parameters: Floats
    gradient: Floats
    mean: Array
    square: Array
    average: Array


class Schedule(NamedTuple):
    coefficients: Floats  # (steps, COEFFICIENTS), as from Optimizer.coefficients
    cursor: Integers  # (1,): the step
    slots: Integers  # (slots, 2): where each tensor starts and stops
    treatments: Floats  # (slots, 2), as from Optimizer.treatment


class Settings(NamedTuple):
    kind: str
    nesterov: bool
    momentum: np.float32
    mean_share: np.float32  # 1 - beta1
    square_share: np.float32  # 1 - beta2
    clip_norm: np.float32


class Factors(NamedTuple):
    """What is the same for every value of a tensor in one step."""

    rate: np.float32
    weight_decay: np.float32
    mean_correction: np.float32
    square_correction: np.float32
    newest_share: np.float32
    clipping: np.float32


def bind_squares(resources: Resources, gradient: Floats) -> tuple[list[Stage], Doubles]:
    squares = resources.apart(resources.tasks, dtype=np.float64)
    arguments = gradient, squares, resources.unit.lanes
    return [Stage(sum_squares, len(gradient), arguments, Role.UPDATES, shares=resources.tasks)], squares


def bind(
    resources: Resources, feed: Feed, optimizer: Optimizer, state: State, squares: Doubles
) -> list[Stage]:
    vectors, lanes = Vectors(*state.trainable, *optimizer.named(state.moments)), resources.unit.lanes
    size, first = len(vectors.parameters), state.model.trainable_span.start
    places = [(slot.start - first, slot.stop - first) for slot in state.model.trainable]
    slots = resources.constant(places, np.int64)
    numbers = optimizer.momentum, 1 - optimizer.beta1, 1 - optimizer.beta2, optimizer.clip_norm
    with np.errstate(over="ignore"):  # a huge setting is tried, and diverges
        settings = Settings(optimizer.kind, optimizer.nesterov, *map(np.float32, numbers))
        treatments = resources.constant(list(map(optimizer.rate_and_decay, state.model.trainable)))
    schedule = Schedule(feed.rows.coefficients, feed.cursor, slots, treatments)
    return [
        Stage(update, size, (vectors, schedule, settings, squares, lanes), Role.UPDATES, GRAIN),
        Stage(advance, 1, (feed.cursor,)),
    ]


def sum_squares(piece: Piece, gradient: Floats, squares: Doubles, lanes: int) -> None:
    """`squares` is (shares,)."""
    whole, totals = piece.last - (piece.last - piece.first) % lanes, zeros((lanes,))
    for index in range(piece.first, whole, lanes):
        values = gradient[index : index + lanes]
        totals += values * values
    squares[piece.share] = totals.sum()
    for index in range(whole, piece.last):
        squares[piece.share] += gradient[index] * gradient[index]


def update(
    piece: Piece, vectors: Vectors, schedule: Schedule, settings: Settings, squares: Doubles, lanes: int
) -> None:
    rate, mean_correction, square_correction, newest_share = schedule.coefficients[schedule.cursor[0]]
    clipping = _clipping(squares, settings.clip_norm) if settings.clip_norm else np.float32(1)
    for slot in range(len(schedule.slots)):
        (start, stop), (multiplier, decay) = schedule.slots[slot], schedule.treatments[slot]
        first, last = max(piece.first, int(start)), min(piece.last, int(stop))
        factors = Factors(
            rate * multiplier, decay, mean_correction, square_correction, newest_share, clipping
        )
        whole = last - max(last - first, 0) % lanes
        for index in range(first, whole, lanes):
            _step(vectors, index, lanes, settings, factors)
        for index in range(whole, last):
            _step(vectors, index, 1, settings, factors)


def advance(_: Piece, cursor: Integers) -> None:
    cursor[0] += 1


def _clipping(squares: Doubles, clip_norm: np.float32) -> np.float32:
    total = np.float64(0)
    for share in range(len(squares)):
        total += squares[share]
    return np.float32(min(clip_norm / (np.sqrt(total) + CLIP_EPSILON), np.float64(1)))


def _step(vectors: Vectors, start: int, count: int, settings: Settings, factors: Factors) -> None:
    values = vectors.parameters[start : start + count].copy()
    gradient = vectors.gradient[start : start + count] * factors.clipping
    if settings.kind == "adamw":
        values -= factors.rate * factors.weight_decay * values
    else:
        gradient += factors.weight_decay * values
    if settings.kind == "adam" or settings.kind == "adamw":
        mean = _blend(vectors.mean[start : start + count], gradient, settings.mean_share)
        square = _blend(vectors.square[start : start + count], gradient * gradient, settings.square_share)
        deviation = np.sqrt(square) * factors.square_correction + ADAM_EPSILON
        gradient = mean * factors.mean_correction / deviation
    elif vectors.mean is not None:
        velocity = _flushed(settings.momentum * vectors.mean[start : start + count] + gradient)
        vectors.mean[start : start + count] = velocity
        gradient = gradient + settings.momentum * velocity if settings.nesterov else velocity
    values = _flushed(values - factors.rate * gradient)
    vectors.parameters[start : start + count] = values
    if vectors.average is not None:
        _blend(vectors.average[start : start + count], values, factors.newest_share)


def _blend(average: Floats, newest: Tile, share: np.float32) -> Tile:
    """Move a running average, and return it."""
    moved = _flushed(average + share * (newest - average))
    average[:] = moved
    return moved


def _flushed(values: Tile) -> Tile:
    return where(abs(values) < NEGLIGIBLE, 0, values)
