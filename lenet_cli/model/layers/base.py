"""What every layer provides: settings, a shape rule, tensors, and a plain forward and backward."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from lenet_cli.system.arrays import Array

Shape: TypeAlias = tuple[int, int, int]  # channels, height, width; a vector is (units, 1, 1)
# Takes the output's gradient. Returns one for each input, then one for each parameter.
Backward: TypeAlias = Callable[[Array], tuple[Array, ...]]


class Role(Enum):
    """Of a tensor in its layer. The name is PyTorch's for it, and the value ends its slot's name."""

    WEIGHT = ""
    BIAS = ".bias"
    RUNNING_MEAN = ".mean"
    RUNNING_VAR = ".variance"


class Tensor(NamedTuple):
    """A parameter or running statistic, as its layer declares it."""

    role: Role
    shape: tuple[int, ...]
    fan_in: int = 0  # 0: not random; every initialiser sets it to `fill`
    fill: Array = 0.0  # a number, or all its values


@dataclass(frozen=True)
class LayerContext:
    """What a layer needs beside its input."""

    xp: Any  # the array module
    parameters: Sequence[Array] = ()
    statistics: Sequence[Array] = ()  # updated in place while training
    training: bool = False
    keys: Array = None  # one uint32 for each image, new every step
    position: int = 0  # in the model, so that two layers draw different numbers from one key
    needs_input_gradient: bool = True
    further_inputs: Sequence[Array] = ()


class Part(NamedTuple):
    """One of the nodes that a word of the model list stands for."""

    layer: "Layer"
    back: tuple[int, ...] = (1,)  # for each input, how many nodes earlier it is made


def stride_of(text: str | None) -> int | None:
    """From the optional group of a layer's word."""
    if text and int(text) < 1:
        raise ValueError("the stride must be at least 1")
    return int(text) if text else None


@dataclass(frozen=True)
class Layer(ABC):
    """Immutable settings. Activations are (images, channels, height, width)."""

    prefix: ClassVar[str]  # of its name in a model: conv1, conv2, ...
    syntax: ClassVar[str]  # a regular expression for its word in a model list
    examples: ClassVar[str]

    @classmethod
    def from_groups(cls, *groups: str) -> Self:
        """Build from the groups of `syntax`. ValueError says what is wrong with them."""
        return cls()

    def __str__(self) -> str:
        """Its word in a model list."""
        return self.syntax

    def parts(self, shape: Shape) -> list[Part]:
        """A block is several nodes."""
        return [Part(self)]

    def uses_only(self, *settings: str) -> bool:
        """Whether its other settings have their defaults, so that code which knows only these is right."""
        return all(each.name in settings or getattr(self, each.name) == each.default for each in fields(self))

    def output_shape(self, shape: Shape) -> Shape:
        """ValueError says why the input does not fit."""
        return shape

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        return ()

    def statistics(self, shape: Shape) -> tuple[Tensor, ...]:
        return ()

    def flops(self, shape: Shape) -> int:
        """Of one image's forward products, done densely. A multiply-add counts as two."""
        return 0

    def scratch(self, shape: Shape) -> int:
        """Roughly how many values the plain code holds for each image, beside input and output."""
        return 4 * shape[0] * shape[1] * shape[2]

    @abstractmethod
    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        """Return the output, and the function that carries its gradient back."""


class Block(Layer):
    """A word that stands for other layers, its `parts`."""

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        raise TypeError("a model runs the parts of a block, and never the block")
