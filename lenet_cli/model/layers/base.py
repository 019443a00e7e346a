"""The base class of all layers, and the types that its methods use. `__init__.py` says how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from lenet_cli.system.arrays import Array

Shape: TypeAlias = tuple[int, int, int]  # channels, height, width; a vector is (units, 1, 1)
# A backward pass takes the gradient of the output. It returns a tuple: the gradient of each input, and then
# the gradient of each parameter.
Backward: TypeAlias = Callable[[Array], tuple[Array, ...]]


class TensorRole(Enum):
    """What a tensor is for. The member's name is PyTorch's word, and its value ends the tensor's name."""

    WEIGHT = ""
    BIAS = ".bias"
    RUNNING_MEAN = ".mean"
    RUNNING_VAR = ".variance"


class Tensor(NamedTuple):
    """A parameter or running statistic, as its layer declares it."""

    role: TensorRole
    shape: tuple[int, ...]
    fan_in: int = 0  # the inputs to each output, which scale its random start; with 0, it starts as `fill`
    fill: Array = 0.0  # one number for all its values, or an array of them


@dataclass(frozen=True)
class LayerContext:
    """What `Layer.forward` needs beside its input."""

    xp: Any  # the array module: NumPy or CuPy
    parameters: Sequence[Array] = ()  # the values of the tensors that `Layer.parameters` declares, in order
    statistics: Sequence[Array] = ()  # the same for `Layer.statistics`; updated in place while training
    training: bool = False
    keys: Array = None  # a uint32 for each image, new every step, from which to draw random numbers
    position: int = 0  # the layer's index in the model, so that two layers draw different numbers
    needs_input_gradient: bool = True  # False: that gradient is ignored, so the layer may return zeros
    further_inputs: Sequence[Array] = ()  # the inputs after the first, for a layer such as Add


class Sublayer(NamedTuple):
    """One of the layers that a block expands to."""

    layer: "Layer"
    back: tuple[int, ...] = (1,)  # for each input, how many layers earlier it is made; 1 is the layer before


def stride_of(text: str | None) -> int | None:
    """Parse the optional stride in a layer's word, such as the 2 in `conv64x3s2`."""
    if text and int(text) < 1:
        raise ValueError("the stride must be at least 1")
    return int(text) if text else None


@dataclass(frozen=True)
class Layer(ABC):
    """A layer's settings and its maths. It holds no weights: `forward` gets them in its context.

    A subclass is a frozen dataclass whose fields are its settings. It sets `prefix`, `syntax` and `examples`,
    and implements `forward`. The rest is optional:

    - With settings, override `from_match` and `__str__`.
    - With weights, override `parameters`.
    - If the output's shape differs from the input's, override `output_shape`.

    A `shape` argument is always that of one image's input to the layer.
    """

    prefix: ClassVar[str]  # starts the names of its instances: "conv" gives conv1, conv2, ...
    syntax: ClassVar[str]  # a regular expression for its word in `--model`, with a group for each setting
    examples: ClassVar[str]  # some such words, for the message about an unknown layer

    @abstractmethod
    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        """Return the output, and a function that does the backward pass.

        The input and the output are both (images, channels, height, width). Call `context.xp` in place of
        NumPy, so that the same code runs on a GPU.
        """

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        """Build the layer from the groups that `syntax` matched. Raise ValueError for a bad setting."""
        return cls()

    def __str__(self) -> str:
        """Return its word in `--model`. That is saved with the weights, so it must parse to this layer."""
        return self.syntax

    def output_shape(self, shape: Shape) -> Shape:
        """Return the shape of one image's output. Raise ValueError if the input does not fit."""
        return shape

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        """Declare the tensors that the optimizer trains. Each needs a different role."""
        return ()

    def statistics(self, shape: Shape) -> tuple[Tensor, ...]:
        """Declare the tensors that `forward` itself updates, such as batch norm's running mean."""
        return ()

    def flops(self, shape: Shape) -> int:
        """Count the operations in one image's matrix products or convolutions. A multiply-add is two."""
        return 0

    def scratch(self, shape: Shape) -> int:
        """Estimate how many temporary values `forward` holds for each image, beside input and output."""
        return 4 * shape[0] * shape[1] * shape[2]

    def sublayers(self, shape: Shape) -> list[Sublayer]:
        """Return the layers that a model runs for this one. Only a `Block` has other layers than itself."""
        return [Sublayer(self)]

    def uses_only(self, *settings: str) -> bool:
        """Tell whether all other settings have their defaults, so that code which ignores them is right."""
        others = [field for field in fields(self) if field.name not in settings]
        return all(getattr(self, field.name) == field.default for field in others)


class Block(Layer):
    """A layer that stands for others, such as `res64`. It overrides `sublayers`, and not `forward`."""

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        raise TypeError("a model runs the sublayers of a block, and never the block")
