"""What a command starts from: nothing, a saved network in any of its forms, or a pretrained one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lenet_cli.data.loading import LoadedData
from lenet_cli.data.splits.missing_hashes import manifest_with_hashes
from lenet_cli.model.layer_list import DEFAULT_MODEL
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.manifest import SplitManifest
from lenet_cli.model.metadata import MNIST_SHAPE, ModelMetadata
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Checkpoint, load_checkpoint
from lenet_cli.storage.tensor_files import metadata_of
from lenet_cli.storage.torch_file import load_export
from lenet_cli.storage.weight_files import is_described, load_weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


@dataclass(frozen=True, eq=False)
class StartingPoint:
    """The network that a command starts from. With neither `weights` nor `bare_files`, it is a new one."""

    weights: Weights | None = None
    checkpoint: Checkpoint | None = None  # set only when a run is resumed
    bare_files: Path | None = None  # a folder without model.json, whose files take the size of the images
    layer_list: str = DEFAULT_MODEL  # the model that the bare files are assumed to hold
    init_from: str | None = None  # the name or path that it was found by
    is_pretrained: bool = False  # whether it is one of timm's files
    adapts: bool = False  # whether its class layer is replaced, if the data has other classes
    inputs: tuple[Path, ...] = ()  # the files that it was read from, which no output may replace

    @classmethod
    def at(cls, path: Path) -> Self:
        """Load a folder of weights, a checkpoint or an export."""
        if path.is_file() or (path.suffix == ".safetensors" and not path.is_dir()):
            weights = load_export(path) if "model" in metadata_of(path) else load_checkpoint(path).weights
            return cls(weights, inputs=(path,))
        if is_described(path):
            return cls(load_weights(path))
        if not any(path.glob("*.bin")):
            load_weights(path)  # says what is missing, without waiting for the data
        return cls(bare_files=path)

    @property
    def is_new(self) -> bool:
        return not (self.weights or self.bare_files)

    @property
    def has_trained(self) -> bool:
        """Tell whether it has trained on a user's images, which then decided its preprocessing."""
        return not self.is_pretrained and (len(self.manifest) > 0 or not self.manifest.is_complete)

    @property
    def metadata(self) -> ModelMetadata | None:
        return self.weights.metadata if self.weights else None

    @property
    def manifest(self) -> SplitManifest:
        return self.weights.manifest if self.weights else SplitManifest(is_complete=self.is_new)

    def manifest_for(self, loaded: LoadedData) -> SplitManifest:
        """Return the manifest by which this data is to be split."""
        return manifest_with_hashes(self.weights, loaded) if self.weights else self.manifest

    def network(self, shape: Shape = MNIST_SHAPE) -> Weights | None:
        """Return its weights. Bare files are taken to be for images of `shape`."""
        return load_weights(self.bare_files, self.layer_list, shape) if self.bare_files else self.weights

    def require_model(self, layer_list: str | None) -> None:
        """Refuse a `--model` that differs from the saved one."""
        if layer_list and self.weights and not self.weights.model.has_layers(layer_list):
            raise LenetError(
                f"{flag('model', layer_list)} contradicts the saved weights, which are "
                f"{self.weights.model.layer_list}; leave {flag('model')} out, or give that list"
            )
