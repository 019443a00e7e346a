"""The integer program in NumPy. It is the specification, and the C gives the same bits."""

from typing import NamedTuple

import numpy as np

from lenet_cli.exports.integer.plan import Plan, Step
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
    output_zero: int
    weights: Array  # int8, shaped as the layer's own
    rescale: Rescale  # after products, its offset makes up for `input_zero`, which they do not subtract
    shortcut: Rescale | None
    table: Array  # 256 bytes


class Program(NamedTuple):
    plan: Plan
    constants: tuple[Constants, ...]  # of each step

    def scores(self, images: Array) -> Array:
        """(count, classes) int32, from (count, channels, height, width) bytes."""
        values = {IMAGES: images.astype(np.int64)}
        *hidden, (last, constants) = zip(self.plan.steps, self.constants, strict=True)
        for step, own in hidden:
            total = own.rescale(_sums(step, own, values[step.input]))
            if own.shortcut and step.shortcut is not None:
                total += own.shortcut(values[step.shortcut])
            rounded = (total >> FRACTION_BITS).clip(0, 255)
            values[step.output] = own.table[rounded].astype(np.int64) if step.table else rounded
        scores = constants.rescale(_sums(last, constants, values[last.input]))
        return scores[:, :, 0, 0].clip(INT32.min, INT32.max).astype(np.int32)


def _sums(step: Step, constants: Constants, x: Array) -> Array:
    """The first two parts of a step."""
    x, weights = x - constants.input_zero, constants.weights  # and so padding adds nothing
    if step.sum and weights is None:
        x = _in_integers(step.sum, x * step.taps)
    elif step.sum:
        zeros = weights.reshape(len(weights), -1).sum(axis=1) * constants.input_zero * step.mixes_channels
        x = _in_integers(step.sum, x, weights, zeros)
    return _in_integers(step.pool, x) if step.pool else x


def _in_integers(node: Node, x: Array, *parameters: Array) -> Array:
    """The layer's own code. Sums of whole numbers are exact in float64, and far quicker than in int64."""
    context = LayerContext(np, [each.astype(np.float64) for each in parameters])
    return node.layer.forward(x.astype(np.float64), context)[0].round().astype(np.int64)
