"""The fully connected layer, over inputs flattened as channel, row, column."""

import math
from dataclasses import dataclass
from typing import Self

from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Role, Shape, Tensor
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class Dense(Layer):
    units: int

    prefix = "ip"  # "inner product", as in the original's file names
    syntax = r"dense(\d+)"
    examples = "dense500"

    @classmethod
    def from_groups(cls, *groups: str) -> Self:
        if int(groups[0]) < 1:
            raise ValueError("it needs at least one unit")
        return cls(int(groups[0]))

    def __str__(self) -> str:
        return f"dense{self.units}"

    def output_shape(self, shape: Shape) -> Shape:
        return self.units, 1, 1

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        inputs = math.prod(shape)
        return Tensor(Role.WEIGHT, (self.units, inputs), inputs), Tensor(Role.BIAS, (self.units,), inputs)

    def flops(self, shape: Shape) -> int:
        return 2 * self.units * math.prod(shape)

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        weights, bias = context.parameters
        flat = x.reshape(len(x), -1)

        def backward(dy: Array) -> tuple[Array, ...]:
            dy = dy.reshape(len(x), self.units)
            return (dy @ weights).reshape(x.shape), dy.T @ flat, dy.sum(axis=0)

        return (flat @ weights.T + bias)[:, :, None, None], backward
