"""A trained network, as the Python API offers it."""

import copy
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_cli.api.classification import Classification
from lenet_cli.backends.buffers import StepConfig
from lenet_cli.backends.choice import Hardware, choose_backend
from lenet_cli.backends.comparison import Trial
from lenet_cli.backends.context import require_memory
from lenet_cli.data.arrays import (
    as_array,
    as_bytes,
    as_images,
    as_labels,
    is_one_image,
    require_equal_counts,
    require_unambiguous,
)
from lenet_cli.data.classes import match_classes
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.fitting import require_classes
from lenet_cli.data.pixels import require_shape, resized
from lenet_cli.data.sources import Sources
from lenet_cli.evaluation.scoring import RepeatedScorer, Scorer
from lenet_cli.model.forward import in_batches, outputs_of
from lenet_cli.model.model import IMAGES
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.storage.weight_files import save_weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path

if TYPE_CHECKING:
    from lenet_cli.evaluation.answers import Answer


class Network:
    """Get one from `train` or `Network.load`. Images are bytes, or floats from 0 to 1."""

    def __init__(self, weights: Weights, read_from: tuple[Path, ...] = ()) -> None:
        self._weights = weights
        # Checksums, which only a network whose weights have been handed out has to take.
        self._as_given: int | None = None
        self._as_scored: int | None = None
        self._scorers: dict[tuple[str, bool | None], Scorer] = {}
        self._read_from = tuple(path.absolute() for path in read_from)  # which no export may replace

    def __repr__(self) -> str:
        return f"<Network {self._weights.model.layer_list} with {self._weights.model.classes} classes>"

    def __copy__(self) -> Self:
        """Copy the weights too, since neither network would notice a write through the other."""
        return copy.deepcopy(self)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """From a folder of weight files, a checkpoint or a .safetensors export."""
        start = StartingPoint.at(user_path(os.fspath(path)))
        weights = start.network()
        assert weights
        return cls(weights, start.inputs)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the `.bin` files, `model.json` and `model.seen`."""
        save_weights(weights_of(self), user_path(os.fspath(folder)))

    def export(
        self, path: str | os.PathLike[str], images: ArrayLike | None = None, *, int8: bool = False
    ) -> None:
        """Write .onnx, .safetensors, .html, .c or .h. Those that round need `images` if its data is gone."""
        from lenet_cli.exports.exporting import export_network
        from lenet_cli.exports.images import NoTrainingImages

        start = StartingPoint(weights_of(self), inputs=self._read_from)
        sized = None if images is None else self._sized(images)
        try:
            export_network(start, user_path(os.fspath(path)), Sources(), images=sized, int8=int8)
        except NoTrainingImages as error:
            cause = str(error).rpartition(";")[0] or str(error)  # without the flags that would mend it
            raise LenetError(f"{cause}; give some training images as images=") from None

    @property
    def weights(self) -> dict[str, NDArray[np.float32]]:
        """Each tensor under its file's name, such as `conv1.bias`. Assigning to one takes effect."""
        if self._as_given is None:
            self._as_given = self._as_scored = _checksum(self._weights)
        return _Tensors(self._weights.tensors())

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._weights.labels

    def probabilities(
        self, images: ArrayLike, *, backend: str = "auto", tta: bool | None = None
    ) -> NDArray[np.float32]:
        """A row for each image, and a column for each class."""
        return self._scorer(backend, tta).probabilities(self._sized(images))

    def classify(self, images: Any, *, backend: str = "auto", tta: bool | None = None) -> Any:
        """Return a `Classification` for one image, or a list for many. It takes what `predict` takes."""
        from lenet_cli.evaluation.answers import answers
        from lenet_cli.evaluation.unlabelled import from_python

        inputs, is_one = from_python(images, self._weights.metadata)
        found = []
        for answer in answers(self._scorer(backend, tta), inputs, in_full=True):
            label = self._label(answer)
            found.append(Classification(label, answer.confidence, answer.unsure, answer.probabilities))
        return found[0] if is_one else found

    def predict(self, images: Any, *, backend: str = "auto", tta: bool | None = None) -> Any:
        """The class of one image, or an array for many: a name, or a number if the classes have none.

        Images are arrays, Pillow's images or paths, and are prepared as `lenet-train predict` does it.
        A picture of several digits gives a string, such as "007".
        """
        from lenet_cli.evaluation.answers import answers
        from lenet_cli.evaluation.unlabelled import from_python  # which loads Pillow

        inputs, is_one = from_python(images, self._weights.metadata)
        names = np.array(
            self.class_names if self._weights.metadata.class_names else range(len(self.class_names))
        )
        if all(len(note.digits) < 2 for note in inputs.notes.values()):
            found = names[self._scorer(backend, tta).best_answers(inputs.images)[0]]
        else:
            read = answers(self._scorer(backend, tta), inputs)
            found = np.array([self._label(answer) for answer in read], object)
        return found.item() if is_one else found

    def unsure(self, images: Any, *, backend: str = "auto") -> Any:
        """Whether an image, or each of many as `predict` takes them, is unlike all the training images."""
        from lenet_cli.evaluation.answers import answers
        from lenet_cli.evaluation.unlabelled import from_python

        if not self._weights.outlier_detector:
            raise LenetError(
                "the network has no record of what its training images are like, which a run makes last; "
                "use the network that a run returns, or train it again"
            )
        inputs, is_one = from_python(images, self._weights.metadata)
        found = np.array([each.unsure for each in answers(self._scorer(backend, None), inputs)])
        return found.item() if is_one else found

    def activations(self, images: Any) -> dict[str, NDArray[np.float32]]:
        """Each layer's output by its name, and `input`, for images as `predict` takes them.

        Each is (images, channels, height, width), or (images, units) where height and width are 1.
        """
        from lenet_cli.evaluation.unlabelled import from_python

        model, pixels = self._weights.model, from_python(images, self._weights.metadata)[0].images
        batches = [outputs_of(self._weights, batch) for batch in in_batches(model, pixels)]
        found = {}
        for position, name in ((IMAGES, "input"), *((node.position, node.name) for node in model.nodes)):
            values = np.concatenate([batch.pop(position) for batch in batches], dtype=np.float32)
            found[name] = values[:, :, 0, 0] if values.shape[2:] == (1, 1) else values
        return found

    def gradients(
        self, images: ArrayLike, labels: ArrayLike, *, backend: str = "reference"
    ) -> dict[str, NDArray[np.float32]]:
        """Of one training batch's mean cross-entropy, by the names of `weights`. Nothing changes."""
        model, metadata = self._weights.model, self._weights.metadata
        pixels, (numbers, names) = self._sized(images), as_labels(labels, "arrays")
        require_equal_counts(len(pixels), len(numbers), "arrays")
        batch = Dataset(pixels, numbers, class_names=names, numbered=names is None)
        batch = batch if batch.numbered else match_classes(batch, metadata.class_names, model.classes)
        require_classes(batch, model.classes)
        chosen = choose_backend(backend or "reference", model=model)
        require_memory(chosen, model, len(batch))
        trial = Trial(self._weights, StepConfig(len(batch)), batch.images, batch.labels)
        context = trial.context(chosen)
        context.train(trial.chunk())
        gradient = chosen.read(context.state.gradient)
        return {slot.name: slot.view(gradient) for slot in model.parameters}

    def _label(self, answer: "Answer") -> str | int:
        """Return the class's name, or its number if the classes have none. Several digits give a string."""
        is_number = len(answer.parts) == 1 and not self._weights.metadata.class_names
        return answer.parts[0].output if is_number else answer.label

    def _scorer(self, backend: str, tta: bool | None) -> Scorer:
        """Return the scorer of earlier calls, unless the weights have been written to since."""
        if self._as_given is not None:
            checksum = _checksum(self._weights)
            if checksum != self._as_scored:
                self._scorers = {}
                self._as_scored = checksum
        scorers, key = self._scorers, (backend, tta)
        if key not in scorers:
            scorers.setdefault(key, RepeatedScorer(self._weights, Hardware(backend), tta))
        return scorers[key]

    def _sized(self, given: ArrayLike) -> NDArray[np.uint8]:
        metadata = self._weights.metadata
        values = as_array(given, "arrays", "images", "buif")
        require_unambiguous(values.shape, metadata)
        values = values[None] if is_one_image(values.shape, metadata) else values
        images = as_bytes(as_images(values, "arrays"), "arrays", metadata)
        require_shape(images.shape[1:], metadata, "the images")
        return resized(images, "arrays", metadata)


def weights_of(network: Network) -> Weights:
    """Return the network's weights. If the user has changed any, they may have been trained on anything."""
    weights = network._weights
    is_unchanged = network._as_given is None or _checksum(weights) == network._as_given
    return weights if is_unchanged else weights.after_unknown_changes()


def _checksum(weights: Weights) -> int:
    from zlib_ng.zlib_ng import crc32

    return crc32(weights.statistics.data, crc32(weights.parameters.data))


class _Tensors(dict[str, Array]):
    """Views of a network's vectors. An assignment writes through the view."""

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        if name not in self:
            raise LenetError(f"the network has no tensor {name!r}; choose from {', '.join(self)}")
        if (array := as_array(values, name, "weights", "buif")).shape != self[name].shape:
            raise LenetError(
                f"{name} has shape {self[name].shape}, and was given {array.shape}; "
                "give an array of its shape"
            )
        self[name][...] = array

    def update(self, *others: Any, **more: Any) -> None:
        for name, values in dict(*others, **more).items():
            self[name] = values

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a copy belongs to no network
