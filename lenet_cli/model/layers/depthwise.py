"""Layers in which each output channel depends on only one input channel."""

import math
from dataclasses import dataclass
from typing import Self

from lenet_cli.model.layers.base import Backward, LayerContext, Shape, Tensor, TensorRole, stride_of
from lenet_cli.model.layers.conv import Sliding
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class Depthwise(Sliding):
    """A convolution with one kernel for each channel."""

    size: int
    same: bool = False
    stride: int = 1

    prefix = "dw"
    syntax = r"(?:dw|depthwise)(\d+)(?:s(\d+))?(same|valid|)"
    examples = "dw3same, dw3s2same"

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        size, stride, padding = groups
        return cls(int(size), same=padding == "same", stride=stride_of(stride) or 1)

    def __str__(self) -> str:
        return f"dw{self.kernel_text}"

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        weights = Tensor(TensorRole.WEIGHT, (shape[0], 1, self.size, self.size), self.size**2)
        return weights, Tensor(TensorRole.BIAS, shape[:1], self.size**2)

    def flops(self, shape: Shape) -> int:
        return 2 * math.prod(self.output_shape(shape)) * self.size**2

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        xp = context.xp
        weights, bias = context.parameters
        padded, inside, taps = self.padded_with_taps(xp, x)
        factors = weights.reshape(len(weights), -1, 1, 1).swapaxes(0, 1)
        y = sum(padded[tap] * factor for tap, factor in zip(taps, factors, strict=True)) + bias[:, None, None]

        def backward(dy: Array) -> tuple[Array, ...]:
            axes = (0, 2, 3)
            d_padded = xp.zeros_like(padded)
            for tap, factor in zip(taps, factors, strict=True):
                d_padded[tap] += dy * factor
            d_weights = xp.stack([(dy * padded[tap]).sum(axis=axes) for tap in taps], axis=1)
            return d_padded[inside], d_weights.reshape(weights.shape), dy.sum(axis=axes)

        return y, backward


@dataclass(frozen=True)
class Scale(Sliding):
    """A learned factor for each channel, which starts small. Ops run it as a depthwise 1x1 with no bias."""

    prefix = syntax = examples = "scale"
    size = 1
    same = False
    stride = 1

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        return (Tensor(TensorRole.WEIGHT, shape[:1], fill=0.1),)

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        factors = context.parameters[0][:, None, None]
        return x * factors, lambda dy: (dy * factors, (dy * x).sum(axis=(0, 2, 3)))
