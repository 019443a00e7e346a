"""The fixed arrays that ops are bound to, and the host-side description of a run of steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lenet_cli.model.edits import Augmentation
from lenet_cli.model.layers.base import Layer
from lenet_cli.model.loss import Loss
from lenet_cli.model.model import Model, Node
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class StepConfig:
    """What a training step does, beside running the model."""

    global_batch: int  # the gradient is the sum over this context's images, divided by this
    loss: Loss = field(default_factory=Loss)
    optimizer: Optimizer = field(default_factory=Optimizer)
    augment: bool = False
    edits: Augmentation = field(default_factory=Augmentation)


@dataclass(frozen=True, eq=False)
class Chunk:
    """All that changes from step to step, a row for each step."""

    indices: Array  # (steps, batch) int32: which images
    keys: Array  # (steps, batch) uint32: each image's random key
    coefficients: Array  # (steps, COEFFICIENTS) float32, from Optimizer.coefficients
    grids: Array = None  # (steps, batch, 2, GRID, GRID) float32, when augmenting
    edits: Array = None  # (steps, batch, EDIT_LENGTH) float32, when there are any

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, steps: slice) -> "Chunk":
        return Chunk(*(None if rows is None else rows[steps] for rows in vars(self).values()))

    def __add__(self, later: "Chunk") -> "Chunk":
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return Chunk(*(None if pair[0] is None else np.concatenate(pair) for pair in pairs))


@dataclass(frozen=True, eq=False)
class Feed:
    """A chunk on the device, with the data that it points into. A step reads row `cursor[0]`."""

    images: Array  # (count, channels, height, width): uint8, or the float32 outputs of frozen layers
    labels: Array  # (count,) int32; None when not training
    rows: Chunk
    losses: Array  # (steps, batch): each image's loss
    mistakes: Array  # (steps, batch): 1 for an image that got the wrong answer, and else 0
    cursor: Array  # (1,) int32
    flops: int = 0  # of one image's forward pass, which says how many threads are worth while

    @property
    def batch(self) -> int:
        return int(self.losses.shape[1])

    @property
    def white(self) -> int:
        """What the gather divides by."""
        return 255 if self.images.dtype == "uint8" else 1


@dataclass(frozen=True, eq=False)
class State:
    """The flat vectors on the device. Contexts share them and own none."""

    model: Model
    parameters: Array
    statistics: Array
    gradient: Array = None  # which scoring can do without
    moments: Array = None  # (Optimizer.moments, the parameters that learn)

    @property
    def trainable(self) -> tuple[Array, Array]:
        """The parameters that learn, and their gradient."""
        span = self.model.trainable_span
        return self.parameters[span], self.gradient[span]


@dataclass(frozen=True, eq=False)
class Operands:
    """The layers that one op runs, with its buffers.

    Activations are (batch, channels, height, width), with the strides that the back end chose.
    """

    nodes: tuple[Node, ...]
    state: State
    feed: Feed
    training: bool
    inputs: Sequence[Array]  # those that the layers do not give each other, in their order
    y: Array
    d_inputs: Sequence[Array]  # None where no earlier layer needs it
    dy: Array  # None where no backward pass runs. The op may overwrite it.
    adds_to_dx: bool = False  # a later layer with the same input has written its part already

    @property
    def x(self) -> Array:
        return self.inputs[0]

    @property
    def dx(self) -> Array:
        return self.d_inputs[0]

    def has(self, kind: type[Layer]) -> bool:
        return any(isinstance(node.layer, kind) for node in self.nodes)

    @property
    def parameters(self) -> list[Array]:
        return [slot.view(self.state.parameters) for node in self.nodes for slot in node.parameters]

    @property
    def gradients(self) -> list[Array]:
        return [slot.view(self.state.gradient) for node in self.nodes for slot in node.parameters]

    @property
    def statistics(self) -> list[Array]:
        return [slot.view(self.state.statistics) for node in self.nodes for slot in node.statistics]
