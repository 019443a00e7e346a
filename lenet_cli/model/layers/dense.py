"""The fully connected layer, over inputs flattened as channel, row, column."""

import math
from dataclasses import dataclass
from typing import Self

from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Shape, Tensor, TensorRole
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class Dense(Layer):
    units: int

    prefix = "ip"  # "inner product", as in the original's file names
    syntax = r"dense(\d+)"
    examples = "dense500"

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        units = int(groups[0])
        if units < 1:
            raise ValueError("it needs at least one unit")
        return cls(units)

    def __str__(self) -> str:
        return f"dense{self.units}"

    def output_shape(self, shape: Shape) -> Shape:
        return self.units, 1, 1

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        inputs = math.prod(shape)
        weights = Tensor(TensorRole.WEIGHT, (self.units, inputs), fan_in=inputs)
        bias = Tensor(TensorRole.BIAS, (self.units,), fan_in=inputs)
        return weights, bias

    def flops(self, shape: Shape) -> int:
        return 2 * self.units * math.prod(shape)

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        weights, bias = context.parameters
        flat = x.reshape(len(x), -1)
        y = flat @ weights.T + bias

        def backward(dy: Array) -> tuple[Array, ...]:
            dy = dy.reshape(len(x), self.units)
            dx = (dy @ weights).reshape(x.shape)
            d_weights = dy.T @ flat
            d_bias = dy.sum(axis=0)
            return dx, d_weights, d_bias

        return y[:, :, None, None], backward
