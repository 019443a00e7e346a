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
from lenet_cli.backends.comparison import ShortRun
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
from lenet_cli.data.network_classes import require_classes
from lenet_cli.data.pixels import require_shape, resized
from lenet_cli.data.sources import Sources
from lenet_cli.evaluation.scoring import RepeatedScorer, Scorer
from lenet_cli.model.forward import in_batches, outputs_of
from lenet_cli.model.model import IMAGES
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.storage.weight_files import save_weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path

if TYPE_CHECKING:
    from lenet_cli.evaluation.answers import Answer


class Network:
    """A trained network, from `train` or `Network.load`. It takes images as bytes, or floats from 0 to 1."""

    def __init__(self, weights: Weights, read_from: tuple[Path, ...] = ()) -> None:
        self._weights = weights
        # The user may write to `weights`, and checksums show that. They are None until it is first read.
        self._original_checksum: int | None = None
        self._scored_checksum: int | None = None  # for the weights that `_scorers` were made with
        self._scorers: dict[tuple[str, bool | None], Scorer] = {}
        self._read_from = tuple(path.absolute() for path in read_from)  # no export may replace these

    def __repr__(self) -> str:
        return f"<Network {self._weights.model.layer_list} with {self._weights.model.classes} classes>"

    def __copy__(self) -> Self:
        """Copy the weights too, since neither network would notice a write through the other."""
        return copy.deepcopy(self)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load a network from a folder of weight files, a checkpoint or a .safetensors export."""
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
        """Write the network as .onnx, .safetensors, .html, .c or .h, by the path's suffix.

        An export that rounds the weights needs training images. Give some as `images` if the network's own
        data cannot be found.
        """
        from lenet_cli.exports.exporting import export_network
        from lenet_cli.exports.images import NoTrainingImages

        start = StartingPoint(weights_of(self), inputs=self._read_from)
        sized = None if images is None else self._sized(images)
        try:
            export_network(start, user_path(os.fspath(path)), Sources(), images=sized, int8=int8)
        except NoTrainingImages as error:
            # The error's own advice names flags, which this method does not take.
            raise LenetError(f"{_without_advice(error)}; give some training images as images=") from None

    @property
    def weights(self) -> dict[str, NDArray[np.float32]]:
        """Each tensor under its file's name, such as `conv1.bias`. Assigning to one takes effect."""
        if self._original_checksum is None:
            self._original_checksum = self._scored_checksum = _checksum(self._weights)
        return _Tensors(self._weights.tensors())

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class, in the order of the network's outputs."""
        return self._weights.labels

    def probabilities(
        self, images: ArrayLike, *, backend: str = "auto", tta: bool | None = None
    ) -> NDArray[np.float32]:
        """Return the probabilities, with a row for each image and a column for each class."""
        return self._scorer(backend, tta).probabilities(self._sized(images))

    def classify(self, images: Any, *, backend: str = "auto", tta: bool | None = None) -> Any:
        """Return a `Classification` for one image, or a list for many. It takes what `predict` takes."""
        from lenet_cli.evaluation.answers import answers
        from lenet_cli.evaluation.unlabelled import from_python

        inputs, is_one = from_python(images, self._weights.metadata)
        found = []
        for answer in answers(self._scorer(backend, tta), inputs, with_probabilities=True):
            label = self._label(answer)
            found.append(Classification(label, answer.confidence, answer.unsure, answer.probabilities))
        return found[0] if is_one else found

    def predict(self, images: Any, *, backend: str = "auto", tta: bool | None = None) -> Any:
        """Return the class of one image, or an array for many. A class without a name is a number.

        Images are arrays, Pillow's images or paths, and are prepared as `lenet-train predict` does it.
        A picture of several digits gives a string, such as "007".
        """
        from lenet_cli.evaluation.answers import answers
        from lenet_cli.evaluation.unlabelled import from_python  # which loads Pillow

        inputs, is_one = from_python(images, self._weights.metadata)
        scorer = self._scorer(backend, tta)
        has_several_digits = any(len(note.digits) > 1 for note in inputs.notes.values())
        if has_several_digits:
            found = np.array([self._label(answer) for answer in answers(scorer, inputs)], object)
        else:
            has_names = bool(self._weights.metadata.class_names)
            labels = np.array(self.class_names if has_names else range(len(self.class_names)))
            best_classes, _ = scorer.best_answers(inputs.images)
            found = labels[best_classes]
        return found.item() if is_one else found

    def unsure(self, images: Any, *, backend: str = "auto") -> Any:
        """Tell whether an image, or each of many, is unlike the training images.

        It takes images as `predict` does.
        """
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
        """Return each layer's output by the layer's name, and the prepared images as `input`.

        It takes images as `predict` does. Each output has the shape (images, channels, height, width), or
        (images, units) if its height and width are 1.
        """
        from lenet_cli.evaluation.unlabelled import from_python

        model = self._weights.model
        inputs, _ = from_python(images, self._weights.metadata)
        batches = [outputs_of(self._weights, batch) for batch in in_batches(model, inputs.images)]
        names = {IMAGES: "input"} | {node.position: node.name for node in model.nodes}
        found = {}
        for position, name in names.items():
            values = np.concatenate([batch.pop(position) for batch in batches], dtype=np.float32)
            found[name] = values[:, :, 0, 0] if values.shape[2:] == (1, 1) else values
        return found

    def gradients(
        self, images: ArrayLike, labels: ArrayLike, *, backend: str = "reference"
    ) -> dict[str, NDArray[np.float32]]:
        """Return the gradient of the mean cross-entropy of one training batch, with the keys of `weights`.

        The network does not change.
        """
        model, metadata = self._weights.model, self._weights.metadata
        pixels = self._sized(images)
        numbers, names = as_labels(labels, "arrays")
        require_equal_counts(len(pixels), len(numbers), "arrays")
        batch = Dataset(pixels, numbers, class_names=names, numbered=names is None)
        if not batch.numbered:
            batch = match_classes(batch, metadata.class_names, model.classes)
        require_classes(batch, model.classes)
        chosen = choose_backend(backend or "reference", model=model)
        require_memory(chosen, model, len(batch))
        one_step = ShortRun(self._weights, StepConfig(len(batch)), batch.images, batch.labels)
        context = one_step.context(chosen)
        context.train(one_step.chunk())
        gradient = chosen.read(context.state.gradient)
        return {slot.name: slot.view(gradient) for slot in model.parameters}

    def _label(self, answer: "Answer") -> str | int:
        """Return the class's name, or its number if the classes have none. Several digits give a string."""
        is_number = len(answer.parts) == 1 and not self._weights.metadata.class_names
        return answer.parts[0].output if is_number else answer.label

    def _scorer(self, backend: str, tta: bool | None) -> Scorer:
        """Return the scorer of earlier calls, unless the weights have been written to since."""
        if self._original_checksum is not None:
            checksum = _checksum(self._weights)
            if checksum != self._scored_checksum:
                self._scorers = {}
                self._scored_checksum = checksum
        scorers = self._scorers  # another thread may replace the attribute, or add the same key
        key = backend, tta
        if key not in scorers:
            scorers.setdefault(key, RepeatedScorer(self._weights, Hardware(backend), tta=tta))
        return scorers[key]

    def _sized(self, given: ArrayLike) -> NDArray[np.uint8]:
        """Return an array of one image or many as bytes in the network's input shape."""
        metadata = self._weights.metadata
        values = as_array(given, "arrays", "images", "buif")
        require_unambiguous(values.shape, metadata)
        if is_one_image(values.shape, metadata):
            values = values[None]
        images = as_bytes(as_images(values, "arrays"), "arrays", metadata)
        require_shape(images.shape[1:], metadata, "the images")
        return resized(images, "arrays", metadata)


def weights_of(network: Network) -> Weights:
    """Return the network's weights. If the user has changed any, they may have been trained on anything."""
    weights = network._weights
    is_unchanged = network._original_checksum is None or _checksum(weights) == network._original_checksum
    return weights if is_unchanged else weights.after_unknown_changes()


def _without_advice(error: LenetError) -> str:
    """Return only the cause from an error's message, which has the form "cause; advice"."""
    cause, _, _ = str(error).rpartition(";")
    return cause or str(error)


def _checksum(weights: Weights) -> int:
    from zlib_ng.zlib_ng import crc32

    return crc32(weights.statistics.data, crc32(weights.parameters.data))


class _Tensors(dict[str, NDArray[np.float32]]):
    """Views of a network's vectors. An assignment writes through the view."""

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        if name not in self:
            raise LenetError(f"the network has no tensor {name!r}; choose from {', '.join(self)}")
        array = as_array(values, name, "weights", "buif")
        if array.shape != self[name].shape:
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
