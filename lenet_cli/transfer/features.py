"""Running a model's frozen layers once for each image, and not once in every epoch or every run."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import InferenceContext, require_memory
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.splits.fingerprints import fingerprints_of
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.edits import views
from lenet_cli.model.layers.custom import Custom
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights
from lenet_cli.storage.feature_cache import FeatureCache
from lenet_cli.storage.tensor_files import seal
from lenet_cli.system.progress import progress
from lenet_cli.system.version import VERSION

log = logging.getLogger(__name__)

FLOPS_FOR_A_VALUE = 100_000  # from which features are worth keeping on disk
SAVED_VALUES = 1 << 20  # at a time, so that a run which is stopped loses little

Inputs: TypeAlias = NDArray[np.uint8] | NDArray[np.float32]  # images, or their features


@dataclass(frozen=True, eq=False)
class FrozenLayers:
    """A model that is cut in two, behind a frozen layer. The outputs of the first part are the features."""

    weights: Weights  # of the layers before the cut
    rest: Model  # which takes the features for its images

    @classmethod
    def of(cls, weights: Weights, most_features: int) -> Self | None:
        """Cut at the last frozen output that all later layers depend on, and that is small enough."""
        model = weights.model
        for node in reversed([node for node in model.nodes if node.frozen]):
            if model.is_only_way(node) and math.prod(node.output_shape) <= most_features:
                before, after = model.nodes[: node.position + 1], model.nodes[node.position + 1 :]
                return cls(replace(weights, model=replace(model, nodes=before)), replace(model, nodes=after))
        return None

    def features(self, backend: Backend, images: NDArray[np.uint8], ranks: Ranks) -> NDArray[np.float32]:
        """Return the images' features. Each rank computes a share, and gets them all."""
        features = np.zeros((len(images), math.prod(self.rest.input_shape)), np.float32)
        share = ranks.share(len(images))
        for indices, rows in self.batches(backend, images[share]):
            features[share][indices] = rows
        ranks.add_up(features)
        return features.reshape(-1, *self.rest.input_shape)

    def batches(
        self, backend: Backend, images: NDArray[np.uint8]
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
        """Yield some images' indices and their features: first those in the cache, and then the others."""
        cache, missing = self._cache(backend), np.arange(len(images))
        if cache:
            fingerprints = fingerprints_of(images)
            is_cached = np.zeros(len(images), bool)
            for indices, rows in cache.find(fingerprints):
                is_cached[indices] = True
                yield indices, rows
            missing = missing[~is_cached]
        if len(missing) < len(images):
            cached = len(images) - len(missing)
            log.info(f"The features of {cached:,} of {len(images):,} images are in the cache")
            images = images.take(missing, axis=0)
        if not len(missing):
            return
        require_memory(backend, self.weights.model)
        saved, unsaved = 0, []
        with progress("Running the frozen layers", "images", len(missing)) as bar:
            for done, rows in InferenceContext.of(backend, self.weights, images).batches():
                if cache:
                    unsaved.append(rows)
                    if (done.stop - saved) * rows.shape[1] >= SAVED_VALUES or done.stop == len(missing):
                        cache.add(fingerprints[missing[saved : done.stop]], np.concatenate(unsaved))
                        saved, unsaved = done.stop, []
                yield missing[done], rows
                bar.update(len(rows))

    @property
    def is_worth_caching(self) -> bool:
        model = self.weights.model
        has_own_code = any(isinstance(node.layer, Custom) for node in model.nodes)
        return not has_own_code and model.flops >= FLOPS_FOR_A_VALUE * math.prod(self.rest.input_shape)

    def _cache(self, backend: Backend) -> FeatureCache | None:
        if not self.is_worth_caching:
            return None
        return FeatureCache(seal(f"{VERSION} {backend.name} {backend.describe()} {self._digest}")[:32])

    @cached_property
    def _digest(self) -> str:
        model, parameters, statistics = self.weights.model, self.weights.parameters, self.weights.statistics
        layers = repr([model.input_shape, *((node.layer, node.inputs) for node in model.nodes)])
        return seal(layers, parameters[: model.parameter_count], statistics[: model.statistic_count])


class FeatureStore:
    """Keeps the features of a run's data sets. With no frozen layers, it hands out the images themselves."""

    def __init__(self, frozen: FrozenLayers | None, backend: Backend, ranks: Ranks) -> None:
        self._frozen, self._backend, self._ranks = frozen, backend, ranks
        self._features: dict[Dataset, NDArray[np.float32]] = {}

    def inputs(self, dataset: Dataset, indices: NDArray[np.intp] | None = None) -> Inputs:
        """Return the inputs of the layers that learn, for a whole set or for some of its images."""
        if not self._frozen:
            return _images(dataset, indices)
        if indices is not None and dataset not in self._features:
            return self._frozen.features(self._backend, _images(dataset, indices), self._ranks)
        if dataset not in self._features:
            self._features[dataset] = self._frozen.features(self._backend, dataset.images, self._ranks)
        return self._features[dataset] if indices is None else self._features[dataset][indices]

    def for_scoring(
        self, weights: Weights, dataset: Dataset, indices: NDArray[np.intp] | None = None
    ) -> tuple[Weights, Inputs]:
        """Return the layers that must still run to score these images, and the inputs of those layers."""
        if not self._frozen or views(weights.metadata):  # each view has other features
            return weights, _images(dataset, indices)
        return replace(weights, model=self._frozen.rest), self.inputs(dataset, indices)


def _images(dataset: Dataset, indices: NDArray[np.intp] | None) -> NDArray[np.uint8]:
    images: NDArray[np.uint8] = dataset.images if indices is None else dataset.images.take(indices, axis=0)
    return images
