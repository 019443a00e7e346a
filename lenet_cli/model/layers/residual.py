"""Blocks whose result is added to their input: ResNet's basic one, and ConvNeXt's."""

from dataclasses import dataclass
from typing import Self

from lenet_cli.model.layers.activations import ExactGELU, ReLU
from lenet_cli.model.layers.base import Backward, Block, Layer, LayerContext, Part, Shape, stride_of
from lenet_cli.model.layers.batchnorm import BatchNorm
from lenet_cli.model.layers.conv import Conv
from lenet_cli.model.layers.depthwise import Depthwise, Scale
from lenet_cli.model.layers.layernorm import LayerNorm
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class Add(Layer):
    """It has two inputs, so only a block can place it."""

    prefix = syntax = examples = "add"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        return x + context.further_inputs[0], lambda dy: (dy, dy)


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


@dataclass(frozen=True)
class ConvNeXt(Block):
    prefix = syntax = examples = "convnext"

    def parts(self, shape: Shape) -> list[Part]:
        widening, narrowing = Conv(4 * shape[0], 1), Conv(shape[0], 1)
        branch = Depthwise(7, same=True), LayerNorm(), widening, ExactGELU(), narrowing, Scale()
        return [*map(Part, branch), Part(Add(), back=(1, 7))]
