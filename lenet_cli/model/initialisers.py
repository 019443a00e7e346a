"""Initial weights: uniform draws from one Mersenne Twister stream, slot after slot."""

import math
from collections.abc import Callable

import numpy as np

from lenet_cli.model.layers import Conv, Dense
from lenet_cli.model.layers.measured import Measured
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import Model, Node, Slot
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array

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


def initialise(model: Model, initialiser: str, seed: int, images: Array = None) -> Weights:
    """A measured first layer is made from `images`, if they are given."""
    stream = np.random.RandomState(seed)
    parameters = np.empty(model.parameter_count, np.float32)
    statistics = np.empty(model.statistic_count, np.float32)
    for node in model.nodes:
        for slot in node.statistics:
            slot.view(statistics).fill(slot.tensor.fill)
        for slot in node.parameters:
            if not slot.tensor.fan_in:
                slot.view(parameters)[...] = slot.tensor.fill
                continue
            bound = INITIALISERS[initialiser](node, slot)
            for start in range(slot.start, slot.stop, _BLOCK):
                block = parameters[start : min(start + _BLOCK, slot.stop)]
                # Two words a value, low first, as libstdc++'s uniform_real_distribution<double> takes them.
                low, high = stream.randint(0, 2**32, (len(block), 2), dtype=np.uint32).T
                unit = np.minimum((low + high * 2.0**32) / 2.0**64, np.nextafter(1.0, 0.0))
                block[:] = unit * (2 * bound) - bound
        if initialiser == "identity" and isinstance(node.layer, Conv):
            _pass_channels_on(node.parameters[0].view(parameters))
    weights = Weights(model, parameters, statistics, ModelMetadata(model.input_shape))
    if isinstance(word := model.layers[0], Measured) and images is not None:
        first, tensors = model.nodes[0], weights.tensors()
        for slot, values in zip(first.parameters + first.statistics, word.measure(images), strict=True):
            tensors[slot.name][...] = values
    return weights


def _pass_channels_on(kernels: Array) -> None:
    """Each of the first filters copies one channel."""
    filters, channels, size, _ = kernels.shape
    copying = np.arange(min(filters, channels))
    kernels[copying] = 0
    kernels[copying, copying, size // 2, size // 2] = 1
