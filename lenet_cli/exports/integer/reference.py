"""The integer program in NumPy. It is the specification, and `steps.c` gives the same bits."""

from typing import NamedTuple

import numpy as np

from lenet_cli.exports.integer.plan import Plan, Step, Window
from lenet_cli.model.layers.base import LayerContext
from lenet_cli.model.model import IMAGES, Node
from lenet_cli.system.arrays import Array

FRACTION_BITS = 8  # that a rescaled sum has beyond a byte's own
SCORE_SCALE = 4096  # a score is the class layer's output times this
INT32 = np.iinfo(np.int32)


class Rescale(NamedTuple):
    """Each has an entry for each channel, or one for all."""

    offset: Array  # within int32
    multiplier: Array  # within int16
    shift: Array

    def __call__(self, sums: Array) -> Array:
        offset, multiplier, shift = (each[:, None, None] for each in self)
        return (sums * multiplier >> shift) + offset


class Constants(NamedTuple):
    """Of one step. A part that it lacks is None."""

    input_zero: int  # the byte that stands for 0
    weights: Array  # int8, shaped as the layer's own
    rescale: Rescale
    shortcut: Rescale | None
    table: Array  # 256 bytes
    pools_lowest: Array  # for each channel: a negative scale followed the max-pool, and now comes before it
    average_zero: int  # as `input_zero`, of the bytes that are averaged
    average: Rescale | None


class Program(NamedTuple):
    plan: Plan
    constants: tuple[Constants, ...]  # of each step

    def scores(self, images: Array) -> Array:
        """(count, classes) int32, from (count, channels, height, width) bytes."""
        values = {IMAGES: images.astype(np.int64)}
        *hidden, (last, constants) = zip(self.plan.steps, self.constants, strict=True)
        for step, own in hidden:
            values[step.output] = _pooled(step, own, _activations(step, own, values))
        scores = constants.rescale(_sums(last, constants, values[last.input]))
        return scores[:, :, 0, 0].clip(-INT32.max, INT32.max).astype(np.int32)


def _sums(step: Step, constants: Constants, x: Array) -> Array:
    x = x - constants.input_zero  # and so padding adds nothing
    if not step.weighted:
        return x
    return _in_integers(step.weighted, x, constants.weights, np.zeros(len(constants.weights)))


def _activations(step: Step, constants: Constants, values: dict[int, Array]) -> Array:
    total = constants.rescale(_sums(step, constants, values[step.input]))
    if constants.shortcut and step.shortcut is not None:
        total += constants.shortcut(values[step.shortcut])
    return constants.table[_to_bytes(total)].astype(np.int64) if step.table else _to_bytes(total)


def _pooled(step: Step, constants: Constants, x: Array) -> Array:
    if not step.pool:
        return x
    if constants.average:
        totals = _in_integers(step.pool, (x - constants.average_zero) * Window.of(step.pool).area)
        return _to_bytes(constants.average(totals))
    sign = np.where(constants.pools_lowest, -1, 1)[:, None, None]
    return sign * _in_integers(step.pool, sign * x)


def _to_bytes(rescaled: Array) -> Array:
    return (rescaled >> FRACTION_BITS).clip(0, 255)


def _in_integers(node: Node, x: Array, *parameters: Array) -> Array:
    """The layer's own code. Sums of whole numbers are exact in float64, and far quicker than in int64."""
    context = LayerContext(np, [each.astype(np.float64) for each in parameters])
    return node.layer.forward(x.astype(np.float64), context)[0].astype(np.int64)
