"""Initial weights: uniform draws from one Mersenne Twister stream, slot after slot."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.layers import Conv, Dense
from lenet_cli.model.layers.measured import Measured
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import Model, Node, Slot
from lenet_cli.model.weights import Weights

_BLOCK = 1 << 16  # values drawn at a time, so that a huge layer needs no huge temporaries


def _original(node: Node, slot: Slot) -> float:
    # lenet.cu counts a dense layer's outputs into its fan, which makes those weights unusually small.
    fan = slot.tensor.fan_in * (node.layer.units if isinstance(node.layer, Dense) else 1)
    return float(np.sqrt(np.float32(3) / np.float32(fan)))


# Each gives the bound of a slot's uniform distribution.
INITIALISERS: dict[str, Callable[[Node, Slot], float]] = {
    "original": _original,
    "fan_in": lambda _, slot: math.sqrt(1 / slot.tensor.fan_in),
    "xavier": lambda _, slot: 0.0 if slot.is_bias else math.sqrt(3 / slot.tensor.fan_in),
    "he": lambda _, slot: 0.0 if slot.is_bias else math.sqrt(6 / slot.tensor.fan_in),
    "identity": lambda _, slot: 0.0 if slot.is_bias else math.sqrt(1 / slot.tensor.fan_in),
}


def initialise(model: Model, initialiser: str, seed: int, images: NDArray[np.uint8] | None = None) -> Weights:
    """Return new weights for a model. A measured first layer is computed from `images`, if they are given."""
    stream = np.random.RandomState(seed)
    parameters = np.empty(model.parameter_count, np.float32)
    statistics = np.empty(model.statistic_count, np.float32)
    for slot in model.statistics:
        slot.view(statistics).fill(slot.tensor.fill)
    for node in model.nodes:
        for slot in node.parameters:
            if slot.tensor.fan_in:
                bound = INITIALISERS[initialiser](node, slot)
                _fill_uniform(parameters[slot.start : slot.stop], bound, stream)
            else:
                slot.view(parameters)[...] = slot.tensor.fill
        if initialiser == "identity" and isinstance(node.layer, Conv):
            _pass_channels_on(node.parameters[0].view(parameters))
    weights = Weights(model, parameters, statistics, ModelMetadata(model.input_shape))
    if images is not None:
        _measure_first_layer(weights, images)
    return weights


def _fill_uniform(values: NDArray[np.float32], bound: float, stream: "np.random.RandomState") -> None:
    """Fill a vector with uniform draws between -bound and bound."""
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        # Two words a value, low first, as libstdc++'s uniform_real_distribution<double> takes them.
        low, high = stream.randint(0, 2**32, (len(block), 2), dtype=np.uint32).T
        unit = np.minimum((low + high * 2.0**32) / 2.0**64, np.nextafter(1.0, 0.0))
        block[:] = unit * (2 * bound) - bound


def _measure_first_layer(weights: Weights, images: NDArray[np.uint8]) -> None:
    """Set the first layer's values from the images, if it is a measured layer."""
    layer = weights.model.layers[0]
    if not isinstance(layer, Measured):
        return
    node = weights.model.nodes[0]
    tensors = weights.tensors()
    for slot, values in zip(node.parameters + node.statistics, layer.measure(images), strict=True):
        tensors[slot.name][...] = values


def _pass_channels_on(kernels: NDArray[np.float32]) -> None:
    """Make each of the first filters copy one input channel, as PyTorch's `dirac_` does."""
    filters, channels, size, _ = kernels.shape
    copying = np.arange(min(filters, channels))
    kernels[copying] = 0
    kernels[copying, copying, size // 2, size // 2] = 1
