"""Element-wise non-linearities."""

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar

from lenet_cli.model.layers.base import Backward, Layer, LayerContext
from lenet_cli.system.arrays import Array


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


def polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    """Evaluate a polynomial whose coefficients start with that of the highest power."""
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@functools.cache
def odd_slopes(series: tuple[float, ...]) -> tuple[float, ...]:
    """Return the derivative of x * polynomial(series, x * x), as a polynomial in x * x."""
    powers = range(2 * len(series) - 1, 0, -2)
    return tuple(power * coefficient for power, coefficient in zip(powers, series, strict=True))


@dataclass(frozen=True)
class GELU(Layer):
    """GELU in its usual approximation by tanh, which is written here as the sigmoid of an odd polynomial."""

    prefix = syntax = examples = "gelu"
    series: ClassVar[tuple[float, ...]] = (0.044715 * math.sqrt(8 / math.pi), math.sqrt(8 / math.pi))

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        gate = sigmoid(context.xp, x * polynomial(self.series, x * x))

        def backward(dy: Array) -> tuple[Array, ...]:
            return (dy * (gate + x * gate * (1 - gate) * polynomial(odd_slopes(self.series), x * x)),)

        return x * gate, backward


@dataclass(frozen=True)
class ExactGELU(GELU):
    """GELU as defined with erf. Its polynomial is a minimax fit to that, and is off by at most 4e-6."""

    syntax = examples = "gelu_exact"
    series = (2.2252642e-06, -6.0934411e-05, -2.5095232e-04, 0.072939861, 1.5956552)
