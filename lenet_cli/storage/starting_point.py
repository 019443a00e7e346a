"""What a command starts from: nothing, a folder of weights, a checkpoint, or a published network."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from lenet_cli.datasets.downloads import has_checksum
from lenet_cli.model.layer_list import DEFAULT_MODEL
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.record import MNIST_SHAPE, Fit, Record
from lenet_cli.model.seen import Seen
from lenet_cli.model.weights import Weights
from lenet_cli.storage import resnet
from lenet_cli.storage.checkpoint import Checkpoint, is_checkpoint, load_checkpoint
from lenet_cli.storage.weight_files import is_described, load_weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path


@dataclass(frozen=True, eq=False)
class StartingPoint:
    weights: Weights | None = None
    checkpoint: Checkpoint | None = None
    resumes: bool = False  # the checkpoint's run
    bare_files: Path | None = None  # a folder without model.json, whose files take the size of the images
    layer_list: str = DEFAULT_MODEL  # that the bare files are taken for
    adapts: bool = False  # whether its class layer is replaced, if the data has other classes

    @classmethod
    def from_folder(cls, folder: Path, layer_list: str | None = None) -> Self:
        if not is_described(folder):
            if not any(folder.glob("*.bin")):
                load_weights(folder)  # says what is missing, without waiting for the data
            return cls(bare_files=folder, layer_list=layer_list or DEFAULT_MODEL)
        return cls(_having(layer_list, load_weights(folder), folder))

    @classmethod
    def to_adapt(
        cls, name: str, layer_list: str | None, size: tuple[int, int] | None, fit: Fit | None
    ) -> Self:
        """Of --init_from. Only a published network takes the size and the fit."""
        path = resnet.fetch_resnet() if name == resnet.NAME else user_path(name)
        if not path.exists() or (path.is_dir() and not (is_described(path) or any(path.glob("*.bin")))):
            raise LenetError(
                f"--init_from: there are no weights at {path}; name a folder of weights, "
                f"a checkpoint or {resnet.NAME}"
            )
        if path.is_dir():
            return replace(cls.from_folder(path, layer_list), adapts=True)
        if is_checkpoint(path):
            weights = load_checkpoint(path).weights
        else:
            shape = 3, *(size or (resnet.SIDE, resnet.SIDE))
            weights = resnet.load_resnet(path, Record(shape, preparation="resize", fit=fit or "crop"))
            # Another file may have been trained on anything.
            weights = replace(
                weights, seen=Seen(complete=name == resnet.NAME or has_checksum(path, resnet.SHA256))
            )
        return cls(_having(layer_list, weights, path), adapts=True)

    @classmethod
    def from_network(cls, weights: Weights, layer_list: str | None) -> Self:
        return cls(_having(layer_list, weights, "the network"), adapts=True)

    @classmethod
    def from_checkpoint(cls, path: Path, resumes: bool = False) -> Self:
        checkpoint = load_checkpoint(path)
        return cls(
            checkpoint.latest if resumes and checkpoint.latest else checkpoint.weights, checkpoint, resumes
        )

    @property
    def is_new(self) -> bool:
        return not (self.weights or self.bare_files)

    @property
    def record(self) -> Record | None:
        return self.weights.record if self.weights else None

    @property
    def seen(self) -> Seen:
        """What the network had seen when this run began, or the run that it resumes."""
        if self.checkpoint and self.resumes:
            return self.checkpoint.seen_before
        return self.weights.seen if self.weights else Seen(complete=self.is_new)

    @property
    def keeps_old_split(self) -> bool:
        """Whether release 0.1.0 took its test set out of its training data."""
        return bool(self.weights and self.weights.seen.was_split and self.seen.first_release)

    def network(self, shape: Shape = MNIST_SHAPE) -> Weights | None:
        """`shape` is that of the images at hand."""
        return load_weights(self.bare_files, self.layer_list, shape) if self.bare_files else self.weights


def _having(layer_list: str | None, weights: Weights, place: object) -> Weights:
    if layer_list and not weights.model.has_layers(layer_list):
        raise LenetError(
            f"--model={layer_list} contradicts the weights in {place}, which are "
            f"{weights.model.layer_list}; leave --model out, or give that list"
        )
    return weights
