"""What a command starts from: nothing, a saved network in any of its forms, or a published one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from lenet_cli.model.layer_list import DEFAULT_MODEL
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import MNIST_SHAPE, ModelMetadata
from lenet_cli.model.seen import Seen
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Checkpoint, load_checkpoint
from lenet_cli.storage.outputs import DESCRIPTION
from lenet_cli.storage.tensor_files import metadata_of
from lenet_cli.storage.torch_file import load_export
from lenet_cli.storage.weight_files import is_described, load_weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path
from lenet_cli.transfer.pretrained import PRETRAINED, load_pretrained


@dataclass(frozen=True, eq=False)
class StartingPoint:
    weights: Weights | None = None
    checkpoint: Checkpoint | None = None  # whose run it resumes
    bare_files: Path | None = None  # a folder without model.json, whose files take the size of the images
    layer_list: str = DEFAULT_MODEL  # that the bare files are taken for
    adapts: bool = False  # whether its class layer is replaced, if the data has other classes
    inputs: tuple[Path, ...] = ()  # that it only reads, and no output may replace

    @classmethod
    def at(cls, path: Path, layer_list: str | None = None) -> Self:
        """A folder of weights, a checkpoint or an export."""
        if path.is_file() or (path.suffix == ".safetensors" and not path.is_dir()):
            weights = load_export(path) if "model" in metadata_of(path) else load_checkpoint(path).weights
            return cls(_having(layer_list, weights, path), inputs=(path,))
        if is_described(path):
            return cls(_having(layer_list, load_weights(path), path))
        if not any(path.glob("*.bin")):
            load_weights(path)  # says what is missing, without waiting for the data
        return cls(bare_files=path, layer_list=layer_list or DEFAULT_MODEL)

    @classmethod
    def to_adapt(cls, name: str, layer_list: str | None, asked: ModelMetadata) -> Self:
        """Of --init_from. Only a published network takes the size and the fit that are asked for."""
        path = PRETRAINED[name].file.fetch() if name in PRETRAINED else user_path(name)
        if not path.exists() or (path.is_dir() and not (is_described(path) or any(path.glob("*.bin")))):
            raise LenetError(
                f"{flag('init_from')}: there are no weights at {path}; name a folder of weights, "
                f"a checkpoint, a .safetensors export, {' or '.join(PRETRAINED)}"
            )
        inputs = path, path / DESCRIPTION, *path.glob("*.bin")
        if path.is_dir() or metadata_of(path).keys() & {"run", "model"}:
            return replace(cls.at(path, layer_list), adapts=True, inputs=inputs)
        return cls(_having(layer_list, load_pretrained(path, asked), path), adapts=True, inputs=inputs)

    @classmethod
    def from_network(cls, weights: Weights, layer_list: str | None) -> Self:
        return cls(_having(layer_list, weights, "the network"), adapts=True)

    @property
    def is_new(self) -> bool:
        return not (self.weights or self.bare_files)

    @property
    def metadata(self) -> ModelMetadata | None:
        return self.weights.metadata if self.weights else None

    @property
    def seen(self) -> Seen:
        return self.weights.seen if self.weights else Seen(complete=self.is_new)

    def network(self, shape: Shape = MNIST_SHAPE) -> Weights | None:
        """`shape` is that of the images at hand."""
        return load_weights(self.bare_files, self.layer_list, shape) if self.bare_files else self.weights


def _having(layer_list: str | None, weights: Weights, place: object) -> Weights:
    if layer_list and not weights.model.has_layers(layer_list):
        raise LenetError(
            f"{flag('model', layer_list)} contradicts the weights in {place}, which are "
            f"{weights.model.layer_list}; leave {flag('model')} out, or give that list"
        )
    return weights
