"""From a trained network to integers: the range of each step's bytes, and the constants that follow."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.exports.integer.plan import IntegerPlan, Step
from lenet_cli.exports.integer.reference import (
    FRACTION_BITS,
    INT32,
    SCORE_SCALE,
    Constants,
    IntegerProgram,
    Rescale,
)
from lenet_cli.model.folding import behind_batch_norm
from lenet_cli.model.forward import in_batches, outputs_of
from lenet_cli.model.layers import BatchNorm
from lenet_cli.model.layers.base import LayerContext
from lenet_cli.model.model import IMAGES, Node
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress

OUTLIERS = 0.01  # the share of the images whose extreme values may be clipped
_MULTIPLIER_BITS = 15
_LARGEST_SHIFT = 47

_Floats = NDArray[np.floating]


class Grid(NamedTuple):
    """A quantisation, in which a byte stands for the value scale * (byte - zero)."""

    scale: float
    zero: int

    @classmethod
    def covering(cls, low: float, high: float) -> Self:
        """Return the grid whose bytes span this range, widened to include 0."""
        low, high = min(low, 0), max(high, 0)
        scale = (high - low) / 255 or 1
        return cls(scale, round(-low / scale))


class Observed(NamedTuple):
    """One node's outputs over the calibration images."""

    low: float
    high: float
    mean: _Floats  # (channels, height, width)


def quantise(weights: Weights, images: NDArray[np.uint8]) -> IntegerProgram:
    """Turn a network into an integer program, with ranges that are calibrated on `images`."""
    plan = IntegerPlan.of(weights.model)
    observed = _observe(weights, images)
    grids = {IMAGES: Grid(1 / 255, 0)}
    constants = []
    for step in plan.steps:
        output = observed[step.output]
        grids[step.output] = Grid.covering(output.low, output.high)
        constants.append(_constants(step, weights, observed, grids, is_last=step is plan.steps[-1]))
    return IntegerProgram(plan, tuple(constants))


def rounded_rows(rows: _Floats) -> tuple[NDArray[np.int8], _Floats]:
    """Round each row of weights to integers from -127 to 127. Return them, and each row's scale."""
    scales = np.maximum(np.abs(rows).max(axis=1) / 127, np.finfo(np.float32).tiny)
    return np.rint(rows / scales[:, None]).astype(np.int8), scales


def _observe(weights: Weights, images: NDArray[np.uint8]) -> dict[int, Observed]:
    """Run the network on the images, and return the range and the mean of each node's output."""
    extremes = defaultdict(list)  # for each batch, every image's negated minimum and its maximum
    totals: dict[int, _Floats] = {}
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
            totals[position] = totals.get(position, 0.0) + values.sum(axis=0, dtype=np.float64)
    observed = {}
    for position, parts in extremes.items():
        below, above = np.quantile(np.hstack(parts), 1 - OUTLIERS, axis=1, method="higher").tolist()
        observed[position] = Observed(-below, above, totals[position] / len(images))
    return observed


def _with_progress(weights: Weights, images: NDArray[np.uint8]) -> Iterator[NDArray[np.uint8]]:
    with progress("Calibrating", "images", len(images)) as bar:
        for batch in in_batches(weights.model, images):
            yield batch
            bar.update(len(batch))


def _constants(
    step: Step, weights: Weights, observed: dict[int, Observed], grids: dict[int, Grid], *, is_last: bool
) -> Constants:
    """Compute a step's constants. Each of its parts rounds to the grid that the next part reads."""
    source, output = grids[step.input], grids[step.output]
    target = output
    table = None
    if step.table:
        target, table = _tabulated(step.table, observed[step.table.inputs[0]], output)

    integers, gain, bias = _linear_part(step, weights, observed[step.input].mean, source)
    if is_last:
        gain = gain * SCORE_SCALE
        bias = bias * SCORE_SCALE
    else:
        fine = 2**FRACTION_BITS / target.scale
        gain = gain * fine
        bias = (bias + (target.zero + 0.5) * target.scale) * fine  # the half rounds to the nearest byte
    at_zero = 0
    if integers is not None and step.mixes_channels:
        at_zero = source.zero * integers.reshape(len(integers), -1).sum(axis=1)
    shortcut = None
    if step.shortcut is not None:
        other = grids[step.shortcut]
        shortcut = _rescale(other.scale / target.scale * 2**FRACTION_BITS, 0, other.zero)
    return Constants(source.zero, output.zero, integers, _rescale(gain, bias, at_zero), shortcut, table)


def _linear_part(
    step: Step, weights: Weights, mean_input: _Floats, source: Grid
) -> tuple[NDArray[np.int8] | None, _Floats, _Floats]:
    """Return a step's rounded weights, and the gain and bias that turn each channel's sum into its value.

    The gain and the bias include the step's batch norms.
    """
    integers = None
    if step.sum and step.sum.parameters:
        integers, gain, bias = _rounded_layer(step.sum, weights, mean_input)
    else:
        channels = step.output_shape[0]
        gain = np.ones(channels) / step.taps
        bias = np.zeros(channels)
    gain = gain * source.scale
    for node in step.nodes:
        if isinstance(node.layer, BatchNorm):
            factor, bias = behind_batch_norm(weights, node, bias)
            gain = gain * factor
        elif node is step.pool and integers is not None:  # the highest sum must give the highest value
            integers[gain < 0] *= -1
            gain = abs(gain)
    return integers, gain, bias


def _rounded_layer(
    node: Node, weights: Weights, mean_input: _Floats
) -> tuple[NDArray[np.int8], _Floats, _Floats]:
    """Return a layer's weights as bytes, their scales, and a bias that cancels rounding's mean error."""
    exact, bias = (slot.view(weights.parameters).astype(np.float64) for slot in node.parameters)
    rows = exact.reshape(len(exact), -1)
    integers, scales = rounded_rows(rows)
    lost = (rows - integers * scales[:, None]).reshape(exact.shape)
    corrected, _ = node.layer.forward(mean_input[None], LayerContext(np, [lost, bias]))
    return integers.reshape(exact.shape), scales, corrected.mean(axis=(0, 2, 3))


def _tabulated(node: Node, inputs: Observed, output: Grid) -> tuple[Grid, NDArray[np.uint8]]:
    """Return a grid for an activation's input, and the output byte for each of its 256 points.

    The grid leaves out the ends of the range, where the function is flat.
    """

    def as_bytes(x: _Floats) -> NDArray[np.uint8]:
        y, _ = node.layer.forward(x, LayerContext(np))
        levels: _Floats = np.rint(y / output.scale) + output.zero
        return levels.clip(0, 255).astype(np.uint8)

    x = np.linspace(inputs.low, inputs.high, 4096)
    changes = np.flatnonzero(np.diff(as_bytes(x)))
    if not len(changes):
        return output, as_bytes(np.full(256, inputs.low))
    # Two more entries at each end keep the flat values themselves in the table.
    low, high = x[changes[0]], x[changes[-1] + 1]
    grid = Grid.covering(low - (high - low) / 128, high + (high - low) / 128)
    return grid, as_bytes(grid.scale * (np.arange(256) - grid.zero))


def _rescale(gain: _Floats | float, offset: _Floats | float, at_zero: NDArray[np.int64] | int) -> Rescale:
    """Return the integer form of the function from a sum to gain * (sum - at_zero) + offset."""
    gain = np.atleast_1d(gain)
    largest = 2**_MULTIPLIER_BITS - 1
    shift = (_MULTIPLIER_BITS - np.frexp(gain)[1]).clip(0, _LARGEST_SHIFT)
    multiplier = np.rint(np.ldexp(gain, shift)).clip(-largest, largest)
    rounded_gain = np.ldexp(multiplier, -shift)
    whole_offset = np.rint(offset - rounded_gain * at_zero).clip(-INT32.max, INT32.max)
    return Rescale(whole_offset.astype(np.int64), multiplier.astype(np.int64), shift.astype(np.int64))
