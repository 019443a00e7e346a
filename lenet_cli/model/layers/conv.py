"""Convolution. As in cuDNN's sample and PyTorch, the kernel is not flipped."""

import math
from dataclasses import dataclass
from typing import Any, Self

from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Shape, Tensor, TensorRole, stride_of
from lenet_cli.system.arrays import Array


class Sliding(Layer):
    """The base class of layers that slide a square kernel over the image."""

    size: int  # the kernel's side
    same: bool  # whether the input is padded, so that a stride of 1 keeps its size
    stride: int

    def __post_init__(self) -> None:
        if not self.size:
            raise ValueError("the kernel size must be at least 1")
        if self.same and self.size % 2 == 0:
            raise ValueError("'same' padding needs an odd kernel size, such as 3 or 5")

    @property
    def step(self) -> int:
        """Return the stride, under the name that `Pool` has for it too."""
        return self.stride

    @property
    def padding(self) -> int:
        return self.size // 2 if self.same else 0

    @property
    def kernel_text(self) -> str:
        """Return the end of the layer's word, such as `3s2same`."""
        stride = f"s{self.stride}" if self.stride > 1 else ""
        padding = "same" if self.same else ""
        return f"{self.size}{stride}{padding}"

    def output_shape(self, shape: Shape) -> Shape:
        channels, height, width = shape
        shrink = self.size - 1 - 2 * self.padding
        if min(height, width) <= shrink:
            raise ValueError(
                f"a {self.size}x{self.size} kernel does not fit a {height}x{width} input; "
                "remove a pooling layer, or use a smaller kernel, 'same' padding or larger images"
            )
        return channels, (height - shrink - 1) // self.stride + 1, (width - shrink - 1) // self.stride + 1

    def padded_with_taps(self, xp: Any, x: Array) -> tuple[Array, Any, list[Any]]:
        """Pad `x`. Return the padded array, the index of `x` within it, and an index for each tap.

        A tap is one position in the kernel. Its index selects the inputs that its weight multiplies.
        """
        _, rows, columns = self.output_shape(x.shape[1:])
        pad, step = self.padding, self.stride
        taps = [
            (..., slice(down, down + rows * step, step), slice(right, right + columns * step, step))
            for down in range(self.size)
            for right in range(self.size)
        ]
        inside = ..., slice(pad, pad + x.shape[2]), slice(pad, pad + x.shape[3])
        return xp.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad))), inside, taps


@dataclass(frozen=True)
class Conv(Sliding):
    filters: int
    size: int
    same: bool = False
    stride: int = 1

    prefix = "conv"
    syntax = r"conv(\d+)x(\d+)(?:s(\d+))?(same|valid|)"
    examples = "conv20x5, conv32x3same, conv64x3s2same"

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        filters, size, stride, padding = groups
        if not int(filters):
            raise ValueError("the filter count must be at least 1")
        return cls(int(filters), int(size), same=padding == "same", stride=stride_of(stride) or 1)

    def __str__(self) -> str:
        return f"conv{self.filters}x{self.kernel_text}"

    def output_shape(self, shape: Shape) -> Shape:
        return self.filters, *super().output_shape(shape)[1:]

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        fan_in = shape[0] * self.size**2
        weights = Tensor(TensorRole.WEIGHT, (self.filters, shape[0], self.size, self.size), fan_in)
        return weights, Tensor(TensorRole.BIAS, (self.filters,), fan_in)

    def flops(self, shape: Shape) -> int:
        return 2 * math.prod(self.output_shape(shape)) * shape[0] * self.size**2

    def scratch(self, shape: Shape) -> int:
        return self.flops(shape) // self.filters + 2 * math.prod(self.output_shape(shape))

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        xp = context.xp
        weights, bias = context.parameters
        images, channels = x.shape[:2]
        _, rows, columns = self.output_shape(x.shape[1:])
        padded, inside, taps = self.padded_with_taps(xp, x)
        patches = xp.stack([padded[tap] for tap in taps], axis=2).reshape(images, -1, rows * columns)
        matrix = weights.reshape(self.filters, -1)
        y = matrix @ patches + bias[:, None]

        def backward(dy: Array) -> tuple[Array, ...]:
            dy = dy.reshape(y.shape)
            d_weights = xp.tensordot(dy, patches, axes=((0, 2), (0, 2))).reshape(weights.shape)
            d_padded = xp.zeros_like(padded)
            if context.needs_input_gradient:
                d_patches = (matrix.T @ dy).reshape(images, channels, len(taps), rows, columns)
                for index, tap in enumerate(taps):
                    d_padded[tap] += d_patches[:, :, index]
            return d_padded[inside], d_weights, dy.sum(axis=(0, 2))

        return y.reshape(images, self.filters, rows, columns), backward
