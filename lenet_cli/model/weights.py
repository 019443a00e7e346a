"""A model's values on the host, with what is needed to use them on new images."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.manifest import OutOfFoldPredictions, SplitManifest
from lenet_cli.model.metadata import ModelMetadata, class_name
from lenet_cli.model.model import Model
from lenet_cli.model.outliers import OutlierDetector


@dataclass(frozen=True, eq=False)
class Weights:
    """A network: a model with its values, and what is known of its images."""

    model: Model
    parameters: NDArray[np.float32]
    statistics: NDArray[np.float32]
    metadata: ModelMetadata
    manifest: SplitManifest = field(default_factory=SplitManifest)
    out_of_fold: OutOfFoldPredictions | None = None
    outlier_detector: OutlierDetector | None = None

    def after_unknown_changes(self) -> Self:
        """Return the network without what no longer holds once its values have been changed elsewhere."""
        manifest = self.manifest.after_unknown_changes()
        return replace(self, manifest=manifest, out_of_fold=None, outlier_detector=None)

    @property
    def labels(self) -> tuple[str, ...]:
        """Return the name of each class."""
        return tuple(class_name(self.metadata.class_names, index) for index in range(self.model.classes))

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        """Return a view of every parameter and running statistic, by slot name."""
        parameters = {slot.name: slot.view(self.parameters) for slot in self.model.parameters}
        return parameters | {slot.name: slot.view(self.statistics) for slot in self.model.statistics}
