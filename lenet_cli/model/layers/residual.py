"""Blocks whose result is added to their input: ResNet's basic one, ConvNeXt's and MobileNetV4's."""

from dataclasses import dataclass
from typing import Self

from lenet_cli.model.layers.activations import ExactGELU, ReLU
from lenet_cli.model.layers.base import Backward, Block, Layer, LayerContext, Shape, Sublayer, stride_of
from lenet_cli.model.layers.batchnorm import BatchNorm
from lenet_cli.model.layers.conv import Conv
from lenet_cli.model.layers.depthwise import Depthwise, Scale
from lenet_cli.model.layers.layernorm import LayerNorm
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class Add(Layer):
    """The sum of two inputs. Only a block can use it, since `--model` cannot name a second input."""

    prefix = syntax = examples = "add"

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        return x + context.further_inputs[0], lambda dy: (dy, dy)


@dataclass(frozen=True)
class Residual(Block):
    """ResNet's basic block: two 3x3 convolutions, and a shortcut that is projected if the shape changes."""

    filters: int
    stride: int = 1

    prefix = "res"
    syntax = r"res(\d+)(?:s(\d+))?"
    examples = "res64, res128s2"

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        if int(groups[0]) < 1:
            raise ValueError("the filter count must be at least 1")
        return cls(int(groups[0]), stride_of(groups[1]) or 1)

    def __str__(self) -> str:
        stride = f"s{self.stride}" if self.stride > 1 else ""
        return f"res{self.filters}{stride}"

    def sublayers(self, shape: Shape) -> list[Sublayer]:
        first = Conv(self.filters, 3, same=True, stride=self.stride)
        second = Conv(self.filters, 3, same=True)
        sublayers = [Sublayer(layer) for layer in (first, BatchNorm(), ReLU(), second, BatchNorm())]
        if self.stride == 1 and shape[0] == self.filters:
            return [*sublayers, Sublayer(Add(), back=(1, 6)), Sublayer(ReLU())]
        projection = Sublayer(Conv(self.filters, 1, stride=self.stride), back=(6,)), Sublayer(BatchNorm())
        return [*sublayers, *projection, Sublayer(Add(), back=(3, 1)), Sublayer(ReLU())]


@dataclass(frozen=True)
class ConvNeXt(Block):
    """ConvNeXt's block: a depthwise 7x7 convolution, and two 1x1 convolutions that widen and narrow."""

    prefix = syntax = examples = "convnext"

    def sublayers(self, shape: Shape) -> list[Sublayer]:
        widening = Conv(4 * shape[0], 1)
        narrowing = Conv(shape[0], 1)
        branch = Depthwise(7, same=True), LayerNorm(), widening, ExactGELU(), narrowing, Scale()
        return [*map(Sublayer, branch), Sublayer(Add(), back=(1, 7))]


@dataclass(frozen=True)
class InvertedBottleneck(Block):
    """MobileNetV4's universal inverted bottleneck (Qin and others, arXiv:2404.10518).

    A 1x1 convolution widens the channels, and another narrows them. Each may follow a depthwise convolution.
    """

    filters: int
    expansion: int  # the factor by which the channels widen
    first_size: int  # of the depthwise kernel before the widening; 0 if there is none
    second_size: int  # of the one after it, which carries the stride
    stride: int = 1

    prefix = "uib"
    syntax = r"uib(\d+)e(\d+)k(\d+)k(\d+)(?:s(\d+))?"
    examples = "uib96e2k0k3, uib96e3k5k5s2"

    def __post_init__(self) -> None:
        if min(self.filters, self.expansion) < 1:
            raise ValueError("the filter count and the expansion must be at least 1")
        if any(size and size % 2 == 0 for size in (self.first_size, self.second_size)):
            raise ValueError("a kernel size must be odd, such as 3 or 5, or 0 for no kernel")
        if self.stride > 1 and not self.second_size:
            raise ValueError("the second kernel carries the stride, so its size cannot be 0")

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        filters, expansion, first_size, second_size = map(int, groups[:4])
        return cls(filters, expansion, first_size, second_size, stride_of(groups[4]) or 1)

    def __str__(self) -> str:
        stride = f"s{self.stride}" if self.stride > 1 else ""
        return f"uib{self.filters}e{self.expansion}k{self.first_size}k{self.second_size}{stride}"

    def sublayers(self, shape: Shape) -> list[Sublayer]:
        branch: list[Layer] = []
        if self.first_size:
            branch += [Depthwise(self.first_size, same=True), BatchNorm()]
        branch += [Conv(self.expansion * shape[0], 1), BatchNorm(), ReLU()]
        if self.second_size:
            branch += [Depthwise(self.second_size, same=True, stride=self.stride), BatchNorm(), ReLU()]
        branch += [Conv(self.filters, 1), BatchNorm()]
        sublayers = [Sublayer(layer) for layer in branch]
        if self.stride == 1 and shape[0] == self.filters:
            sublayers.append(Sublayer(Add(), back=(1, len(branch) + 1)))
        return sublayers
