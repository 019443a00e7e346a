"""A trained network, as the Python API offers it."""

import os
import zlib
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_cli.backends.buffers import Recipe
from lenet_cli.backends.choice import choose_backend
from lenet_cli.backends.comparison import Trial
from lenet_cli.backends.context import require_memory
from lenet_cli.datasets.arrays import as_images, from_arrays
from lenet_cli.datasets.classes import match_classes
from lenet_cli.datasets.fitting import require_classes, require_shape
from lenet_cli.datasets.sizing import Sizing
from lenet_cli.inference.scoring import class_probabilities
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import load_checkpoint
from lenet_cli.storage.weight_files import load_weights, save_weights
from lenet_cli.system.paths import user_path


class Network:
    """Get one from `train` or `Network.load`. Images are bytes, or floats from 0 to 1."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._as_given = weights, zlib.crc32(weights.parameters.data)

    def __repr__(self) -> str:
        return f"<Network {self._weights.model.layer_list} with {self._weights.model.classes} classes>"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """From a folder of weight files, or from a checkpoint."""
        place = user_path(os.fspath(path))
        return cls(load_weights(place) if place.is_dir() else load_checkpoint(place).weights)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the `.bin` files, `model.json` and `model.seen`."""
        weights = self._weights
        if (
            zlib.crc32(weights.parameters.data) != self._as_given
        ):  # the new values may have been trained on anything
            weights = replace(weights, seen=replace(weights.seen, complete=False))
        save_weights(weights, user_path(os.fspath(folder)))

    @property
    def weights(self) -> dict[str, NDArray[np.float32]]:
        """Each tensor under its file's name, such as `conv1.bias`. Writing to one takes effect."""
        return self._weights.tensors()

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._weights.labels

    def probabilities(
        self, images: ArrayLike, *, backend: str = "auto", tta: bool = False
    ) -> NDArray[np.float32]:
        """A row for each image, and a column for each class."""
        pixels = self._sized(as_images(images, "arrays", self._weights.spec.pixel_max))
        return class_probabilities(self._weights, pixels, backend, tta=tta)

    def gradients(
        self, images: ArrayLike, labels: ArrayLike, *, backend: str = "reference"
    ) -> dict[str, NDArray[np.float32]]:
        """Of one training batch's mean cross-entropy, by the names of `weights`. Nothing changes."""
        model, spec = self._weights.model, self._weights.spec
        batch = from_arrays(images, labels, pixel_max=spec.pixel_max)
        batch = replace(batch, images=self._sized(batch.images))
        batch = batch if batch.numbered else match_classes(batch, spec.class_names, model.classes)
        require_classes(batch, model.classes)
        chosen = choose_backend(backend or "reference")
        require_memory(chosen, model, len(batch))
        trial = Trial(self._weights, Recipe(len(batch)), batch.images, batch.labels)
        context = trial.context(chosen)
        context.train(trial.chunk())
        gradient = chosen.read(context.state.gradient)
        return {slot.name: slot.view(gradient) for slot in model.parameters}

    def _sized(self, images: NDArray[np.uint8]) -> NDArray[np.uint8]:
        spec = self._weights.spec
        images = Sizing(spec.shape[1:], spec.fit, spec.shape[0]).images(images, "arrays")
        require_shape(images.shape[1:], spec.shape, "the images")
        return images
