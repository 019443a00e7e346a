"""The integer program in NumPy. It is the specification, and the C gives the same bits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.exports.integer.plan import IntegerPlan, Step
from lenet_cli.model.layers.base import LayerContext
from lenet_cli.model.model import IMAGES, Node

FRACTION_BITS = 8  # a rescaled sum has this many bits below those of its byte
SCORE_SCALE = 4096  # a score is the class layer's output times this
INT32 = np.iinfo(np.int32)


class Rescale(NamedTuple):
    """A multiplication by a fraction, plus an offset. Each field has an entry per channel, or one for all."""

    offset: NDArray[np.int64]  # within int32
    multiplier: NDArray[np.int64]  # within int16
    shift: NDArray[np.int64]

    def __call__(self, sums: NDArray[np.int64]) -> NDArray[np.int64]:
        offset, multiplier, shift = (each[:, None, None] for each in self)
        return (sums * multiplier >> shift) + offset


class Constants(NamedTuple):
    """The numbers that one step needs. A part that the step lacks is None."""

    input_zero: int  # the byte that stands for 0
    output_zero: int
    weights: NDArray[np.int8] | None  # shaped as the layer's own
    rescale: Rescale  # after products, its offset makes up for `input_zero`, which they do not subtract
    shortcut: Rescale | None
    table: NDArray[np.uint8] | None  # the activation's output for each of the 256 bytes


class IntegerProgram(NamedTuple):
    """A network in integers."""

    plan: IntegerPlan
    constants: tuple[Constants, ...]  # for each step of the plan

    def scores(self, images: NDArray[np.uint8]) -> NDArray[np.int32]:
        """Return the (count, classes) scores for (count, channels, height, width) images."""
        values = {IMAGES: images.astype(np.int64)}
        *hidden, (last, constants) = zip(self.plan.steps, self.constants, strict=True)
        for step, own in hidden:
            total = own.rescale(_sums(step, own, values[step.input]))
            if own.shortcut and step.shortcut is not None:
                total += own.shortcut(values[step.shortcut])
            rounded = (total >> FRACTION_BITS).clip(0, 255)
            values[step.output] = rounded if own.table is None else own.table[rounded].astype(np.int64)
        scores = constants.rescale(_sums(last, constants, values[last.input]))
        return scores[:, :, 0, 0].clip(INT32.min, INT32.max).astype(np.int32)


def _sums(step: Step, constants: Constants, x: NDArray[np.int64]) -> NDArray[np.int64]:
    """Run the first two parts of a step: the sum over a window, and the max-pool."""
    x = x - constants.input_zero  # so that padding adds nothing
    weights = constants.weights
    if step.sum and weights is not None:
        bias = np.zeros(len(weights), np.int64)
        if step.mixes_channels:  # products.c does not subtract `input_zero`, so add its share back
            bias = weights.reshape(len(weights), -1).sum(axis=1) * constants.input_zero
        x = _in_integers(step.sum, x, weights, bias)
    elif step.sum:  # an average, which this turns into a sum
        x = _in_integers(step.sum, x * step.taps)
    return _in_integers(step.pool, x) if step.pool else x


def _in_integers(node: Node, x: NDArray[np.int64], *parameters: NDArray[np.integer]) -> NDArray[np.int64]:
    """Run a layer's own code on whole numbers. Their sums are exact in float64, and faster than in int64."""
    context = LayerContext(np, [each.astype(np.float64) for each in parameters])
    y: NDArray[np.float64] = node.layer.forward(x.astype(np.float64), context)[0]
    return y.round().astype(np.int64)
