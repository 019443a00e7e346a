"""A whole network as one safetensors file, under the names that PyTorch's modules give their tensors."""

import base64
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.layers import LSTM
from lenet_cli.model.manifest import SplitManifest
from lenet_cli.model.weights import Weights
from lenet_cli.storage.description import Description, parse_json
from lenet_cli.storage.seen_file import pack_seen
from lenet_cli.storage.tensor_files import opened
from lenet_cli.system.errors import LenetError

_MOST_SEEN = 64 << 20  # bytes of `model.seen` that are stored, since a header has a limit of 100 MB


def to_safetensors(weights: Weights) -> bytes:
    """Return a file to hand over. It has no paths, no perceptual hashes and no names of groups."""
    import safetensors.numpy

    data = weights.metadata.data if set(weights.metadata.data) == {"dataset"} else {}
    own = weights.manifest
    manifest = replace(SplitManifest.of(own.fingerprints, own.roles), is_complete=own.is_complete)
    weights = replace(weights, metadata=replace(weights.metadata, data=data), manifest=manifest)
    if weights.out_of_fold:
        weights = replace(weights, out_of_fold=weights.out_of_fold.without_scores())
    packed = pack_seen(weights)
    description = Description.of(weights, packed)
    seen = base64.b64encode(packed[:_MOST_SEEN]).decode()
    tensors = {name: np.ascontiguousarray(values) for name, values in _by_torch_name(weights)}
    return safetensors.numpy.save(
        tensors, {"format": "pt", "model": json.dumps(description.to_json()), "seen": seen}
    )


def load_export(path: Path) -> Weights:
    """Load a network from a file that `to_safetensors` wrote."""
    with opened(path) as file:
        header = file.metadata()
        description = Description.from_json(parse_json(header["model"]))
        model = description.model
        if 4 * model.parameter_count > path.stat().st_size:
            raise ValueError  # `opened` reports a damaged file
        parameters = np.zeros(model.parameter_count, np.float32)
        statistics = np.zeros(model.statistic_count, np.float32)
        for name, ours in _by_torch_name(Weights(model, parameters, statistics, description.metadata)):
            stored = file.get_tensor(name)
            if stored.shape != ours.shape or not np.isfinite(stored).all():
                raise LenetError(
                    f"its {name} has another shape, or values that are not finite; export it again"
                )
            ours[...] = stored
        return description.with_values(parameters, statistics, base64.b64decode(header.get("seen", "")))


def _by_torch_name(weights: Weights) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield PyTorch's name and a view of each tensor. An LSTM's second bias, which we lack, is zeros."""
    ours = weights.tensors()
    for node in weights.model.nodes:
        if not isinstance(node.layer, LSTM):
            for slot in node.parameters + node.statistics:
                yield f"{node.name}.{slot.tensor.role.name.lower()}", ours[slot.name]
            continue
        matrices, biases = (ours[slot.name] for slot in node.parameters)
        for matrix, bias, end in zip(matrices, biases, ("l0", "l0_reverse"), strict=False):
            parts = *np.hsplit(matrix, [-node.layer.units]), bias, np.zeros_like(bias)
            for name, part in zip(("weight_ih", "weight_hh", "bias_ih", "bias_hh"), parts, strict=True):
                yield f"{node.name}.{name}_{end}", part
