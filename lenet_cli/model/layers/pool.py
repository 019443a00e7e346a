"""Pooling. By default the windows do not overlap, and rows and columns that fill no window are dropped."""

from dataclasses import dataclass
from typing import Any, Self

from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Shape, stride_of
from lenet_cli.system.arrays import Array

_WINDOW = r"(\d+)(?:s(\d+))?(same|)"


@dataclass(frozen=True)
class Pool(Layer):
    """The base class of layers that reduce each square window to one value."""

    size: int
    stride: int | None = None  # None: the same as the size
    same: bool = False

    prefix = "pool"

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        size = int(groups[0])
        stride = stride_of(groups[1])
        same = bool(groups[2])
        if size < 1:
            raise ValueError("the window size must be at least 1")
        if same and size % 2 == 0:
            raise ValueError("'same' padding needs an odd window size, such as 3")
        return cls(size, None if stride == size else stride, same)

    def __str__(self) -> str:
        stride = f"s{self.stride}" if self.stride else ""
        padding = "same" if self.same else ""
        return f"pool{self.size}{stride}{padding}"

    @property
    def step(self) -> int:
        """Return the stride in effect."""
        return self.stride or self.size

    @property
    def padding(self) -> int:
        return self.size // 2 if self.same else 0

    def output_shape(self, shape: Shape) -> Shape:
        channels, height, width = shape
        reach = self.size - 2 * self.padding
        if min(height, width) < reach:
            raise ValueError(
                f"a {self.size}x{self.size} window does not fit a {height}x{width} input; "
                "remove a pooling layer or use larger images"
            )
        return channels, (height - reach) // self.step + 1, (width - reach) // self.step + 1

    def scratch(self, shape: Shape) -> int:
        channels, rows, columns = self.output_shape(shape)
        windows = self.size**2 * channels * rows * columns
        return super().scratch(shape) + 2 * windows  # argmax makes a second copy

    def padded(self, xp: Any, x: Array, value: float) -> Array:
        pad = (self.padding, self.padding)
        return xp.pad(x, ((0, 0), (0, 0), pad, pad), constant_values=value) if self.same else x

    def unpadded(self, padded: Array) -> Array:
        pad = self.padding
        height, width = padded.shape[2:]
        return padded[..., pad : height - pad, pad : width - pad]

    def taps(self, padded: Array) -> list[Array]:
        """Return a view for each position in the window, row by row. Each has the output's shape."""
        _, rows, columns = self.output_shape(self.unpadded(padded).shape[1:])
        step = self.step
        return [
            padded[..., down : down + rows * step : step, right : right + columns * step : step]
            for down in range(self.size)
            for right in range(self.size)
        ]


@dataclass(frozen=True)
class MaxPool(Pool):
    syntax = f"(?:max)?pool{_WINDOW}"
    examples = "pool2, pool3s2same"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        padded = self.padded(context.xp, x, -context.xp.inf)
        candidates = context.xp.stack(self.taps(padded))

        def backward(dy: Array) -> tuple[Array, ...]:
            winner = candidates.argmax(axis=0)  # a tie credits the first maximum only
            d_padded = context.xp.zeros_like(padded)
            for index, tap in enumerate(self.taps(d_padded)):
                tap += dy * (winner == index)
            return (self.unpadded(d_padded),)

        return candidates.max(axis=0), backward


@dataclass(frozen=True)
class AveragePool(Pool):
    """Average pooling. Padding counts as zeros, as it does in PyTorch."""

    syntax = f"avgpool{_WINDOW}"
    examples = "avgpool2"

    def __str__(self) -> str:
        return f"avg{super().__str__()}"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        padded = self.padded(context.xp, x, 0)

        def backward(dy: Array) -> tuple[Array, ...]:
            d_padded = context.xp.zeros_like(padded)
            for tap in self.taps(d_padded):
                tap += dy / self.size**2
            return (self.unpadded(d_padded),)

        return sum(self.taps(padded)) / self.size**2, backward


@dataclass(frozen=True)
class GlobalAveragePool(Layer):
    prefix = syntax = examples = "gap"

    def output_shape(self, shape: Shape) -> Shape:
        return shape[0], 1, 1

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        area = x.shape[2] * x.shape[3]
        return x.mean(axis=(2, 3), keepdims=True), lambda dy: (context.xp.broadcast_to(dy / area, x.shape),)
