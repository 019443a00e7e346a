"""ResNet's basic block: two 3x3 convolutions, whose result is added to their input."""

from dataclasses import dataclass
from typing import Self

from lenet_cli.model.layers.activations import ReLU
from lenet_cli.model.layers.base import Backward, Block, Layer, LayerContext, Part, Shape, stride_of
from lenet_cli.model.layers.batchnorm import BatchNorm
from lenet_cli.model.layers.conv import Conv
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class Add(Layer):
    """It has two inputs, so only a block can place it."""

    prefix = syntax = examples = "add"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        return x + context.shortcut, lambda dy: (dy, dy)


@dataclass(frozen=True)
class Residual(Block):
    filters: int
    stride: int = 1

    prefix = "res"
    syntax = r"res(\d+)(?:s(\d+))?"
    examples = "res64, res128s2"

    @classmethod
    def from_groups(cls, *groups: str) -> Self:
        if int(groups[0]) < 1:
            raise ValueError("the filter count must be at least 1")
        return cls(int(groups[0]), stride_of(groups[1]) or 1)

    def __str__(self) -> str:
        return f"res{self.filters}" + f"s{self.stride}" * (self.stride > 1)

    def parts(self, shape: Shape) -> list[Part]:
        first, second = Conv(self.filters, 3, True, self.stride), Conv(self.filters, 3, True)
        parts = [Part(layer) for layer in (first, BatchNorm(), ReLU(), second, BatchNorm())]
        if self.stride == 1 and shape[0] == self.filters:
            return [*parts, Part(Add(), back=(1, 6)), Part(ReLU())]
        projection = Part(Conv(self.filters, 1, stride=self.stride), back=(6,)), Part(BatchNorm())
        return [*parts, *projection, Part(Add(), back=(3, 1)), Part(ReLU())]
