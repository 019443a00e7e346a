"""Running a model's frozen layers once for each image, and not once in every epoch or every run."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import InferenceContext, require_memory
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.splits.fingerprints import fingerprints_of
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.scoring import Inputs
from lenet_cli.model.edits import views
from lenet_cli.model.layers.custom import Custom
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights
from lenet_cli.storage.feature_cache import FeatureCache
from lenet_cli.storage.tensor_files import checksum_of
from lenet_cli.system.progress import progress
from lenet_cli.system.version import VERSION

log = logging.getLogger(__name__)

FLOPS_FOR_A_VALUE = 100_000  # features are cached on disk if each value takes this many operations to compute
SAVED_VALUES = 1 << 20  # the cache is written after this many values, so that a stopped run loses little


@dataclass(frozen=True, eq=False)
class FrozenLayers:
    """A model that is cut in two, behind a frozen layer. The outputs of the first part are the features."""

    weights: Weights  # the layers before the cut, with their weights
    rest: Model  # the layers after the cut, whose inputs are the features

    @classmethod
    def of(cls, weights: Weights, most_features: int) -> Self | None:
        """Cut the model behind a frozen layer, or return None if no layer suits.

        The cut is at the last frozen output that has at most `most_features` values, and that no skip
        connection passes by.
        """
        model = weights.model
        for node in reversed(model.nodes):
            if node.frozen and model.is_cut_point(node) and math.prod(node.output_shape) <= most_features:
                before = replace(model, nodes=model.nodes[: node.position + 1])
                after = replace(model, nodes=model.nodes[node.position + 1 :])
                return cls(replace(weights, model=before), after)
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
        cache = self._cache(backend)
        missing = np.arange(len(images))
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
        saved = 0  # how many of the missing images have been added to the cache
        unsaved = []
        with progress("Running the frozen layers", "images", len(missing)) as bar:
            for batch, rows in InferenceContext.of(backend, self.weights, images).batches():
                if cache:
                    unsaved.append(rows)
                    if (batch.stop - saved) * rows.shape[1] >= SAVED_VALUES or batch.stop == len(missing):
                        cache.add(fingerprints[missing[saved : batch.stop]], np.concatenate(unsaved))
                        saved = batch.stop
                        unsaved = []
                yield missing[batch], rows
                bar.update(len(rows))

    @property
    def is_worth_caching(self) -> bool:
        """Tell whether the features are slow to compute, and use no user's layer, whose code may change."""
        model = self.weights.model
        has_own_code = any(isinstance(node.layer, Custom) for node in model.nodes)
        return not has_own_code and model.flops >= FLOPS_FOR_A_VALUE * math.prod(self.rest.input_shape)

    def _cache(self, backend: Backend) -> FeatureCache | None:
        if not self.is_worth_caching:
            return None
        return FeatureCache(checksum_of(f"{VERSION} {backend.name} {backend.describe()} {self._digest}")[:32])

    @cached_property
    def _digest(self) -> str:
        """A digest of everything in the frozen layers that decides the features."""
        model = self.weights.model
        parameters = self.weights.parameters[: model.parameter_count]
        statistics = self.weights.statistics[: model.statistic_count]
        layers = repr([model.input_shape, *((node.layer, node.inputs) for node in model.nodes)])
        return checksum_of(layers, parameters, statistics)


class FeatureStore:
    """Keeps the features of a run's data sets. With no frozen layers, it hands out the images themselves."""

    def __init__(self, frozen: FrozenLayers | None, backend: Backend, ranks: Ranks) -> None:
        self._frozen = frozen
        self._backend = backend
        self._ranks = ranks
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
