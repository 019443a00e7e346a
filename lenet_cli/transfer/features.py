"""Running a model's frozen layers once for each image, and not once in every epoch or every run."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lenet_cli import __version__
from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import InferenceContext, require_memory
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.layers.custom import Custom
from lenet_cli.model.model import Model
from lenet_cli.model.seen import fingerprints_of
from lenet_cli.model.weights import Weights
from lenet_cli.storage.feature_cache import FeatureCache
from lenet_cli.storage.tensor_files import seal
from lenet_cli.system.arrays import Array
from lenet_cli.system.progress import progress

log = logging.getLogger(__name__)

FLOPS_FOR_A_VALUE = 100_000  # from which features are worth keeping on disk
SAVED_VALUES = 1 << 20  # at a time, so that a run which is stopped loses little


@dataclass(frozen=True, eq=False)
class Features:
    frozen: Weights  # of the layers that give them
    rest: Model  # which takes them for its images

    @classmethod
    def of(cls, weights: Weights, most_values: int) -> Self | None:
        """The last frozen output that all later layers depend on, and that is small enough."""
        model = weights.model
        for node in reversed([node for node in model.nodes if node.frozen]):
            if model.is_only_way(node) and math.prod(node.output_shape) <= most_values:
                before, after = model.nodes[: node.position + 1], model.nodes[node.position + 1 :]
                return cls(replace(weights, model=replace(model, nodes=before)), replace(model, nodes=after))
        return None

    def compute(self, backend: Backend, images: Array, ranks: Ranks) -> Array:
        """Each rank computes a share, and gets them all."""
        features = np.zeros((len(images), math.prod(self.rest.input_shape)), np.float32)
        share = ranks.share(len(images))
        mine, images = features[share], images[share]
        cache, places = None, np.arange(len(mine))
        has_own_code = any(isinstance(node.layer, Custom) for node in self.frozen.model.nodes)
        if self.frozen.model.flops >= FLOPS_FOR_A_VALUE * mine.shape[1] and not has_own_code:
            cache = FeatureCache(
                seal(f"{__version__} {backend.name} {backend.describe()} {self._digest}")[:32]
            )
            places = cache.fill(prints := fingerprints_of(images), mine)
        if known := len(mine) - len(places):
            log.info(f"The features of {known:,} of {len(mine):,} images are known from an earlier run")
            images = images.take(places, axis=0)
        if len(places):
            require_memory(backend, self.frozen.model)
            saved = 0
            with progress("Running the frozen layers", "images", len(places)) as bar:
                for done, rows in InferenceContext.of(backend, self.frozen, images).batches():
                    mine[places[done]], unsaved = rows, places[saved : done.stop]
                    if cache and (len(unsaved) * rows.shape[1] >= SAVED_VALUES or done.stop == len(places)):
                        cache.add(prints[unsaved], mine[unsaved])
                        saved = done.stop
                    bar.update(len(rows))
        ranks.add_up(features)
        return features.reshape(-1, *self.rest.input_shape)

    @cached_property
    def _digest(self) -> str:
        model, parameters, statistics = self.frozen.model, self.frozen.parameters, self.frozen.statistics
        layers = repr([model.input_shape, *((node.layer, node.inputs) for node in model.nodes)])
        return seal(layers, parameters[: model.parameter_count], statistics[: model.statistic_count])
