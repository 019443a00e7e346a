"""ResNet-18 as others publish it: one safetensors file whose tensors have torchvision's names."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lenet_cli.model.layers.batchnorm import EPSILON
from lenet_cli.model.model import Model
from lenet_cli.model.record import Record
from lenet_cli.model.seen import Seen
from lenet_cli.model.weights import Weights
from lenet_cli.storage.torch_file import TORCH_NAMES
from lenet_cli.system.errors import LenetError
from lenet_cli.system.fetching import HubFile
from lenet_cli.system.flags import flag

NAME = "resnet18"
SIDE = 224
PUBLISHED = HubFile(
    NAME,
    "timm/resnet18.a1_in1k",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "ResNet-18 as trained on ImageNet by Wightman, Touvron and Jégou (47 MB, Apache-2.0 licence)",
)
_CLASSES = 1000  # ImageNet's. With others, it has been trained on images that we know nothing of.
_MEANS, _DEVIATIONS = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # ImageNet's


def load_resnet(path: Path, record: Record) -> Weights:
    """It averages over the whole image, so its weights fit any size."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            present = set(file.keys())
            if "fc.bias" not in present:
                raise ValueError("it has no tensor fc.bias")
            model = Model.build(NAME, record.shape, max(1, file.get_tensor("fc.bias").size))
            vectors = (
                np.zeros(count, np.float32) for count in (model.parameter_count, model.statistic_count)
            )
            weights = Weights(
                model, next(vectors), next(vectors), record, Seen(complete=model.classes == _CLASSES)
            )
            tensors = weights.tensors()
            for ours, theirs in _names(model):
                if theirs in present:
                    values = file.get_tensor(theirs)
                    if values.shape != tensors[ours].shape or not np.isfinite(values).all():
                        raise ValueError(f"its {theirs} has another shape, or values that are not finite")
                    tensors[ours][...] = values
                elif not (ours.startswith("conv") and ours.endswith(".bias")):
                    raise ValueError(f"it has no tensor {theirs}")
            if "layer1.2.conv1.weight" in present:
                raise ValueError("it has more blocks")
    except (OSError, SafetensorError, ValueError, TypeError, AttributeError) as error:
        raise LenetError(
            f"{flag('init_from')}: {path} is neither a checkpoint, an export of ours nor a ResNet-18 in "
            f"torchvision's form ({error}); name one of those, or a folder of weights"
        ) from None
    tensors["normalise1"][:], tensors["normalise1.mean"][:] = 1, _MEANS
    tensors["normalise1.variance"][:] = _DEVIATIONS**2 - EPSILON
    return weights


def _names(model: Model) -> Iterator[tuple[str, str]]:
    """Each slot's name, and torchvision's for it."""
    in_block = "conv1", "bn1", "conv2", "bn2", "downsample.0", "downsample.1"
    modules = ["conv1", "bn1"]
    for stage in range(1, 5):
        modules += [f"layer{stage}.0.{name}" for name in in_block[: 4 if stage == 1 else 6]]
        modules += [f"layer{stage}.1.{name}" for name in in_block[:4]]
    for node, module in zip(
        [node for node in model.nodes[1:] if node.parameters], [*modules, "fc"], strict=True
    ):
        for slot in node.parameters + node.statistics:
            yield slot.name, f"{module}.{TORCH_NAMES[slot.tensor.suffix]}"
