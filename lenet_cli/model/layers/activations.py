"""Element-wise non-linearities."""

import math
from dataclasses import dataclass
from typing import Any

from lenet_cli.model.layers.base import Backward, Layer, LayerContext
from lenet_cli.system.arrays import Array

GELU_SCALE, GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715


def sigmoid(xp: Any, x: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * x)  # unlike 1 / (1 + exp(-x)), this cannot overflow


@dataclass(frozen=True)
class ReLU(Layer):
    prefix = syntax = examples = "relu"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        return context.xp.maximum(x, 0), lambda dy: (dy * (x > 0),)


@dataclass(frozen=True)
class Tanh(Layer):
    prefix = syntax = examples = "tanh"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        y = context.xp.tanh(x)
        return y, lambda dy: (dy * (1 - y * y),)


@dataclass(frozen=True)
class Sigmoid(Layer):
    prefix = syntax = examples = "sigmoid"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        y = sigmoid(context.xp, x)
        return y, lambda dy: (dy * y * (1 - y),)


@dataclass(frozen=True)
class GELU(Layer):
    """In its usual approximation by tanh, which is written here as a sigmoid."""

    prefix = syntax = examples = "gelu"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        gate = sigmoid(context.xp, GELU_SCALE * x * (1 + GELU_CUBIC * x * x))

        def backward(dy: Array) -> tuple[Array, ...]:
            d_gate = gate * (1 - gate) * GELU_SCALE * (1 + 3 * GELU_CUBIC * x * x)
            return (dy * (gate + x * d_gate),)

        return x * gate, backward
