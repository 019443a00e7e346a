"""A whole network as one safetensors file, under the names that PyTorch's modules give their tensors."""

import base64
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lenet_cli.model.layers import LSTM
from lenet_cli.model.manifest import SplitManifest
from lenet_cli.model.weights import Weights
from lenet_cli.storage.description import Description, parse_json
from lenet_cli.storage.seen_file import pack_seen
from lenet_cli.storage.tensor_files import opened
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

_MOST_SEEN = 64 << 20  # bytes, since a header may have 100 MB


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
    with opened(path) as file:
        header = file.metadata()
        description = Description.from_json(parse_json(header["model"]))
        model = description.model
        if 4 * model.parameter_count > path.stat().st_size:
            raise ValueError
        vectors = [np.zeros(count, np.float32) for count in (model.parameter_count, model.statistic_count)]
        for name, ours in _by_torch_name(Weights(model, vectors[0], vectors[1], description.metadata)):
            if (theirs := file.get_tensor(name)).shape != ours.shape or not np.isfinite(theirs).all():
                raise LenetError(
                    f"its {name} has another shape, or values that are not finite; export it again"
                )
            ours[...] = theirs
        return description.with_values(vectors[0], vectors[1], base64.b64decode(header.get("seen", "")))


def _by_torch_name(weights: Weights) -> Iterator[tuple[str, Array]]:
    """Views of the network's vectors, but for an LSTM's second bias, which we do not have."""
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
