"""From a trained network to integers: the range of each step's bytes, and the constants that follow."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from lenet_cli.exports.integer.plan import Plan, Step
from lenet_cli.exports.integer.reference import FRACTION_BITS, INT32, SCORE_SCALE, Constants, Program, Rescale
from lenet_cli.model.folding import behind_batch_norm
from lenet_cli.model.forward import in_batches, outputs_of
from lenet_cli.model.layers import BatchNorm
from lenet_cli.model.layers.base import LayerContext
from lenet_cli.model.model import IMAGES, Node
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress

OUTLIERS = 0.01  # the share of the images whose extreme values may be clipped
_MULTIPLIER_BITS, _LARGEST_SHIFT = 15, 47


class Grid(NamedTuple):
    """What bytes stand for: scale * (byte - zero)."""

    scale: float
    zero: int

    @classmethod
    def covering(cls, low: float, high: float) -> Self:
        low, high = min(low, 0), max(high, 0)
        scale = (high - low) / 255 or 1
        return cls(scale, round(-low / scale))


class Observed(NamedTuple):
    """One node's outputs over the calibration images."""

    low: float
    high: float
    mean: Array  # of each value


def quantise(weights: Weights, images: Array) -> Program:
    """`images` are those to calibrate on."""
    plan, observed = Plan.of(weights.model), _observe(weights, images)
    grids, constants = {IMAGES: Grid(1 / 255, 0)}, []
    for step in plan.steps:
        own, grids[step.output] = _constants(step, weights, observed, grids, step is plan.steps[-1])
        constants.append(own)
    return Program(plan, tuple(constants))


def rounded_rows(rows: Array) -> tuple[Array, Array]:
    """Bytes from -127 to 127, and a scale for each filter or unit."""
    scales = np.maximum(np.abs(rows).max(axis=1) / 127, np.finfo(np.float32).tiny)
    return np.rint(rows / scales[:, None]).astype(np.int8), scales


def _observe(weights: Weights, images: Array) -> dict[int, Observed]:
    extremes, totals = defaultdict(list), defaultdict[int, Array](float)
    for batch in _with_progress(weights, images):
        with np.errstate(all="ignore"):
            outputs = outputs_of(weights, batch)
        for position, values in outputs.items():
            if not np.isfinite(values).all():
                raise LenetError(
                    "the network's outputs overflow, as after diverging; "
                    f"train it with a lower {flag('learning_rate')}",
                    Exit.DIVERGED,
                )
            extremes[position].append(np.stack([-values.min(axis=(1, 2, 3)), values.max(axis=(1, 2, 3))]))
            totals[position] += values.sum(axis=0, dtype=np.float64)
    observed = {}
    for position, parts in extremes.items():
        below, above = np.quantile(np.hstack(parts), 1 - OUTLIERS, axis=1, method="higher").tolist()
        observed[position] = Observed(-below, above, totals[position] / len(images))
    return observed


def _with_progress(weights: Weights, images: Array) -> Iterator[Array]:
    with progress("Calibrating", "images", len(images)) as bar:
        for batch in in_batches(weights.model, images):
            yield batch
            bar.update(len(batch))


def _constants(
    step: Step, weights: Weights, observed: dict[int, Observed], grids: dict[int, Grid], is_last: bool
) -> tuple[Constants, Grid]:
    """Also gives the grid of the step's output. Each part rounds to the grid that the next one reads."""
    source, output = grids[step.input], Grid.covering(*observed[step.output][:2])
    target, table = output, None
    if step.table:
        target, table = _tabulated(step.table, observed[step.table.inputs[0]], output)

    channels = step.output_shape[0]
    integers, gain, bias = None, np.ones(channels) / step.taps, np.zeros(channels)
    if step.sum and step.sum.parameters:
        integers, gain, bias = _rounded_layer(step.sum, weights, observed[step.input].mean)
    gain = gain * source.scale
    for node in step.nodes:
        if isinstance(node.layer, BatchNorm):
            factor, bias = behind_batch_norm(weights, node, bias)
            gain = gain * factor
        elif node is step.pool and integers is not None:  # the highest sum must give the highest value
            integers[gain < 0] *= -1
            gain = abs(gain)

    if is_last:
        gain, bias = gain * SCORE_SCALE, bias * SCORE_SCALE
    else:  # to the nearest byte, once the fraction is dropped
        fine = 2**FRACTION_BITS / target.scale
        gain, bias = gain * fine, (bias + (target.zero + 0.5) * target.scale) * fine
    at_zero = 0
    if integers is not None and step.mixes_channels:
        at_zero = source.zero * integers.reshape(channels, -1).sum(axis=1)
    shortcut = None
    if step.shortcut is not None:
        other = grids[step.shortcut]
        shortcut = _rescale(other.scale / target.scale * 2**FRACTION_BITS, 0, other.zero)
    return Constants(
        source.zero, output.zero, integers, _rescale(gain, bias, at_zero), shortcut, table
    ), output


def _rounded_layer(node: Node, weights: Weights, mean_input: Array) -> tuple[Array, Array, Array]:
    """Its weights as bytes, their scales, and a bias that makes up for what rounding changes on average."""
    exact, bias = (slot.view(weights.parameters).astype(np.float64) for slot in node.parameters)
    rows = exact.reshape(len(exact), -1)
    integers, scales = rounded_rows(rows)
    lost = (rows - integers * scales[:, None]).reshape(exact.shape)
    corrected, _ = node.layer.forward(mean_input[None], LayerContext(np, [lost, bias]))
    return integers.reshape(exact.shape), scales, corrected.mean(axis=(0, 2, 3))


def _tabulated(node: Node, inputs: Observed, output: Grid) -> tuple[Grid, Array]:
    """The grid of the activation's input, and the byte for each. None is spent where the function is flat."""

    def as_bytes(x: Array) -> Array:
        y, _ = node.layer.forward(x, LayerContext(np))
        return (np.rint(y / output.scale) + output.zero).clip(0, 255).astype(np.uint8)

    x = np.linspace(inputs.low, inputs.high, 4096)
    changes = np.flatnonzero(np.diff(as_bytes(x)))
    if not len(changes):
        return output, as_bytes(np.full(256, inputs.low))
    # Two more entries at each end keep the flat values themselves in the table.
    low, high = x[changes[0]], x[changes[-1] + 1]
    grid = Grid.covering(low - (high - low) / 128, high + (high - low) / 128)
    return grid, as_bytes(grid.scale * (np.arange(256) - grid.zero))


def _rescale(gain: Array, offset: Array, at_zero: Array) -> Rescale:
    """Takes a sum to gain * (sum - at_zero) + offset."""
    gain, largest = np.atleast_1d(gain), 2**_MULTIPLIER_BITS - 1
    shift = (_MULTIPLIER_BITS - np.frexp(gain)[1]).clip(0, _LARGEST_SHIFT)
    multiplier = np.rint(np.ldexp(gain, shift)).clip(-largest, largest)
    offset = np.rint(offset - np.ldexp(multiplier, -shift) * at_zero).clip(-INT32.max, INT32.max)
    return Rescale(*(each.astype(np.int64) for each in (offset, multiplier, shift)))
