"""A model's values on the host, with what is needed to use them on new images."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.model import Model

# How a picture is made to look like the training images: as centred light strokes on black, or resized.
Preparation: TypeAlias = Literal["strokes", "resize"]


@dataclass(frozen=True, eq=False)
class Weights:
    model: Model
    parameters: NDArray[np.float32]
    statistics: NDArray[np.float32]
    class_names: tuple[str, ...] | None = None  # None: each class is called by its number
    preparation: Preparation = "strokes"
    held_out: bool = False  # whether a part of its training data was kept back as the test set

    @property
    def labels(self) -> tuple[str, ...]:
        """What each class is called."""
        return self.class_names or tuple(map(str, range(self.model.classes)))

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        """A view of every parameter and running statistic, by slot name."""
        parameters = {slot.name: slot.view(self.parameters) for slot in self.model.parameters}
        return parameters | {slot.name: slot.view(self.statistics) for slot in self.model.statistics}
