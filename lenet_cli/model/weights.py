"""A model's values on the host, with what is needed to use them on new images."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.metadata import ModelMetadata, class_name
from lenet_cli.model.model import Model
from lenet_cli.model.seen import Seen


@dataclass(frozen=True, eq=False)
class Weights:
    model: Model
    parameters: NDArray[np.float32]
    statistics: NDArray[np.float32]
    metadata: ModelMetadata
    seen: Seen = field(default_factory=Seen)

    @property
    def labels(self) -> tuple[str, ...]:
        """What each class is called."""
        return tuple(class_name(self.metadata.class_names, place) for place in range(self.model.classes))

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        """A view of every parameter and running statistic, by slot name."""
        parameters = {slot.name: slot.view(self.parameters) for slot in self.model.parameters}
        return parameters | {slot.name: slot.view(self.statistics) for slot in self.model.statistics}
