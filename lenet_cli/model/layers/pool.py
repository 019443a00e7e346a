"""Pooling over windows that do not overlap. Rows and columns that fill no window are dropped."""

from dataclasses import dataclass
from typing import Self

from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Shape
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class Pool(Layer):
    size: int

    prefix = "pool"

    @classmethod
    def from_groups(cls, *groups: str) -> Self:
        if int(groups[0]) < 1:
            raise ValueError("the window size must be at least 1")
        return cls(int(groups[0]))

    def output_shape(self, shape: Shape) -> Shape:
        channels, height, width = shape
        if min(height, width) < self.size:
            raise ValueError(
                f"a {self.size}x{self.size} window does not fit a {height}x{width} input; "
                "remove a pooling layer or use larger images"
            )
        return channels, height // self.size, width // self.size

    def places(self, x: Array) -> list[Array]:
        """One view of `x` for each place in the window, in reading order."""
        _, rows, columns = self.output_shape(x.shape[1:])
        size = self.size
        return [
            x[..., down : rows * size : size, right : columns * size : size]
            for down in range(size)
            for right in range(size)
        ]


@dataclass(frozen=True)
class MaxPool(Pool):
    syntax = r"(?:max)?pool(\d+)"
    examples = "pool2"

    def __str__(self) -> str:
        return f"pool{self.size}"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        candidates = context.xp.stack(self.places(x))

        def backward(dy: Array) -> tuple[Array, ...]:
            winner = candidates.argmax(axis=0)  # a tie credits the first maximum only
            dx = context.xp.zeros_like(x)
            for index, place in enumerate(self.places(dx)):
                place[...] = dy * (winner == index)
            return (dx,)

        return candidates.max(axis=0), backward


@dataclass(frozen=True)
class AveragePool(Pool):
    syntax = r"avgpool(\d+)"
    examples = "avgpool2"

    def __str__(self) -> str:
        return f"avgpool{self.size}"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        def backward(dy: Array) -> tuple[Array, ...]:
            dx = context.xp.zeros_like(x)
            for place in self.places(dx):
                place[...] = dy / self.size**2
            return (dx,)

        return sum(self.places(x)) / self.size**2, backward
