"""Networks that others have trained on ImageNet, as safetensors files with timm's names for the tensors."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.layer_list import parse_layers
from lenet_cli.model.layers import BatchNorm, InvertedBottleneck
from lenet_cli.model.layers.batchnorm import EPSILON
from lenet_cli.model.manifest import SplitManifest
from lenet_cli.model.metadata import MIN_CLASSES, ModelMetadata
from lenet_cli.model.model import Model, Node
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.fetching import HubFile
from lenet_cli.system.flags import flag


class PretrainedModel(NamedTuple):
    """A network in timm's format. Its layers are those of the named model, and take images of any size."""

    file: HubFile
    # timm's name for each node that has parameters, except the first, `normalise`. The class layer is last.
    modules: tuple[str, ...]
    # ImageNet's numbers of classes. A file with another number was trained on images that we do not know.
    classes: tuple[int, ...] = (1000, 11821, 21841)
    side: int = 224  # the height and width of the images, unless the user asks for others
    # The mean and the standard deviation of each channel, by which timm normalises the images.
    means: tuple[float, ...] = (0.485, 0.456, 0.406)
    deviations: tuple[float, ...] = (0.229, 0.224, 0.225)


def _resnet_modules(*depths: int) -> tuple[str, ...]:
    """List the modules of a ResNet that has this many blocks in each stage."""
    modules = ["conv1", "bn1"]
    for stage, depth in enumerate(depths, start=1):
        for block in range(depth):
            names = ["conv1", "bn1", "conv2", "bn2"]
            if stage > 1 and block == 0:
                names += ["downsample.0", "downsample.1"]
            modules += [f"layer{stage}.{block}.{name}" for name in names]
    return *modules, "fc"


def _convnext_modules(*depths: int) -> tuple[str, ...]:
    """List the modules of a ConvNeXt that has this many blocks in each stage."""
    names = "conv_dw", "norm", "mlp.fc1", "mlp.fc2", "gamma"
    modules = ["stem.0", "stem.1"]
    for stage, depth in enumerate(depths):
        if stage > 0:
            modules += [f"stages.{stage}.downsample.0", f"stages.{stage}.downsample.1"]
        modules += [f"stages.{stage}.blocks.{block}.{name}" for block in range(depth) for name in names]
    return *modules, "head.norm", "head.fc"


def _mobilenet_modules(name: str) -> tuple[str, ...]:
    """List the modules of a named MobileNetV4, whose bottlenecks make up the third and the fourth stage."""

    def plain(*blocks: str) -> list[str]:
        return [f"blocks.{block}.{module}" for block in blocks for module in ("conv", "bn1")]

    modules = ["conv_stem", "bn1", *plain("0.0", "0.1", "1.0", "1.1")]
    bottlenecks = [layer for layer in parse_layers(name) if isinstance(layer, InvertedBottleneck)]
    stage, block = 1, 0
    for layer in bottlenecks:
        if layer.stride > 1:  # a layer with a stride starts a new stage
            stage, block = stage + 1, 0
        sizes = {"dw_start": layer.first_size, "pw_exp": 1, "dw_mid": layer.second_size, "pw_proj": 1}
        parts = [f"blocks.{stage}.{block}.{part}" for part, size in sizes.items() if size]
        modules += [f"{part}.{module}" for part in parts for module in ("conv", "bn")]
        block += 1
    return *modules, *plain("4.0"), "conv_head", "norm_head", "classifier"


PRETRAINED = {
    row.file.name: row
    for row in (
        PretrainedModel(
            HubFile(
                "resnet18",
                "timm/resnet18.a1_in1k",
                "491b427b45c94c7fb0e78b5474cc919aff584bbf",
                "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
                "ResNet-18 as trained on ImageNet by Wightman, Touvron and Jégou (47 MB, Apache-2.0 licence)",
            ),
            _resnet_modules(2, 2, 2, 2),
        ),
        PretrainedModel(
            HubFile(
                "convnext_tiny",
                "timm/convnext_tiny.fb_in22k",
                "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
                "2b40f8d53b566a8c08c0c75f93ff5ac6fa33bd213afb27ee40766af7ffe5943b",
                "ConvNeXt-T as trained on ImageNet-22k by Liu and others (178 MB, Apache-2.0 licence)",
            ),
            _convnext_modules(3, 3, 9, 3),
            side=192,
        ),
        PretrainedModel(
            HubFile(
                "mobilenetv4_small",
                "timm/mobilenetv4_conv_small.e2400_r224_in1k",
                "331fb803779522b685cf942e15f914fb6741c1eb",
                "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
                "MobileNetV4-Conv-Small as trained on ImageNet by Wightman (15 MB, Apache-2.0 licence)",
            ),
            _mobilenet_modules("mobilenetv4_small"),
        ),
    )
}


def metadata_for(name: str, asked: ModelMetadata) -> ModelMetadata:
    """Return a pretrained network's metadata, with the image size and the fit that are asked for."""
    _, height, width = asked.shape
    side = PRETRAINED[name].side
    return ModelMetadata(
        (3, height or side, width or side), fit=asked.fit, preparation="resize", frozen="all"
    )


def without_weights(name: str, asked: ModelMetadata) -> Weights:
    """Return a pretrained network's layers with zeros for weights, and with no trained class."""
    metadata = replace(metadata_for(name, asked), untrained_classes=tuple(range(MIN_CLASSES)))
    return _zeros(Model.build(name, metadata.shape, MIN_CLASSES), metadata)


def _zeros(model: Model, metadata: ModelMetadata) -> Weights:
    parameters = np.zeros(model.parameter_count, np.float32)
    return Weights(model, parameters, np.zeros(model.statistic_count, np.float32), metadata)


def load_pretrained(path: Path, asked: ModelMetadata) -> Weights:
    """Read one of timm's files. ImageNet's class layer is left out, and then no class counts as trained."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            present = set(file.keys())
            if any(file.get_slice(name).get_dtype() == "BF16" for name in present):
                import ml_dtypes  # noqa: F401 (it gives NumPy that type, and can take a second)
            for name, row in PRETRAINED.items():
                if f"{row.modules[0]}.weight" in present:
                    return _read(file, present, row, metadata_for(name, asked))
            raise ValueError("its tensors have other names")
    except (OSError, SafetensorError, ValueError, TypeError, AttributeError) as error:
        raise LenetError(
            f"{flag('init_from')}: {path} is neither a checkpoint, an export of ours nor timm's file of "
            f"one of {', '.join(PRETRAINED)} ({error}); name one of those, or a folder of weights"
        ) from None


def _read(file: Any, present: set[str], row: PretrainedModel, metadata: ModelMetadata) -> Weights:
    """Read an open file, whose tensors have the names in `present`. Raise ValueError if it does not fit."""
    head = f"{row.modules[-1]}.weight"
    classes = file.get_slice(head).get_shape()[0] if head in present else 0
    keeps_class_layer = classes not in (0, *row.classes)
    weights = without_weights(row.file.name, metadata)
    if keeps_class_layer:  # someone has tuned it, on images that we do not know
        weights = _zeros(Model.build(row.file.name, metadata.shape, classes), metadata)
        weights = replace(weights, manifest=SplitManifest(is_complete=False))

    nodes = [node for node in weights.model.nodes[1:] if node.parameters]
    if not keeps_class_layer:
        nodes.pop()
    tensors = weights.tensors()
    for node, module in zip(nodes, row.modules, strict=False):
        _read_module(file, present, module, weights.model, node, tensors)
    _refuse_other_modules(present, row)

    tensors["normalise1"][:] = 1
    tensors["normalise1.mean"][:] = row.means
    tensors["normalise1.variance"][:] = np.square(row.deviations) - EPSILON
    return weights


def _read_module(
    file: Any,
    present: set[str],
    module: str,
    model: Model,
    node: Node,
    tensors: dict[str, NDArray[np.float32]],
) -> None:
    """Copy the tensors of one of timm's modules into the node's `tensors`."""
    is_before_batch_norm = any(each.layer == BatchNorm() for each in model.consumers(node.position))
    for slot in node.parameters + node.statistics:
        name = module if module in present else f"{module}.{slot.tensor.role.name.lower()}"
        if name not in present:
            if slot.is_bias and is_before_batch_norm:  # timm has no bias there, so ours stays zero
                continue
            raise ValueError(f"it has no tensor {name}")
        values = file.get_tensor(name)
        target = tensors[slot.name]
        if values.squeeze().shape != target.squeeze().shape or not np.isfinite(values).all():
            raise ValueError(f"its {name} has another shape, or values that are not finite")
        target[...] = values.reshape(target.shape)


def _refuse_other_modules(present: set[str], row: PretrainedModel) -> None:
    """Raise ValueError for a tensor that belongs to none of the model's modules, as in a deeper network."""
    for name in sorted(present):
        module, _, _ = name.rpartition(".")
        if name not in row.modules and module not in row.modules:
            raise ValueError(f"it has more layers, such as {name}")
