"""Weights as safetensors, under the names that PyTorch's modules give their tensors."""

import json

import numpy as np
import safetensors.numpy

from lenet_cli.model.layers import LSTM
from lenet_cli.model.weights import Weights
from lenet_cli.storage.description import Description
from lenet_cli.storage.resnet import TORCH_NAMES


def to_safetensors(weights: Weights) -> bytes:
    ours, theirs = weights.tensors(), {}
    for node in weights.model.nodes:
        if isinstance(node.layer, LSTM):
            matrices, biases = (ours[slot.name] for slot in node.parameters)
            for matrix, bias, end in zip(matrices, biases, ("l0", "l0_reverse"), strict=False):
                from_input, from_hidden = np.hsplit(matrix, [-node.layer.units])
                theirs[f"{node.name}.weight_ih_{end}"] = from_input.copy()
                theirs[f"{node.name}.weight_hh_{end}"] = from_hidden.copy()
                theirs[f"{node.name}.bias_ih_{end}"] = bias
                theirs[f"{node.name}.bias_hh_{end}"] = np.zeros_like(bias)
            continue
        for slot in node.parameters + node.statistics:
            theirs[f"{node.name}.{TORCH_NAMES[slot.tensor.suffix]}"] = ours[slot.name]
    return safetensors.numpy.save(
        theirs, {"format": "pt", "model": json.dumps(Description.of(weights).to_json())}
    )
