"""A network as a C99 header: shapes, weights, and one image with each layer's output to test a port on."""

from dataclasses import replace

import numpy as np

from lenet_cli.exports.c_text import array, prefix_of, string
from lenet_cli.exports.integer.rounding import rounded_rows
from lenet_cli.model.forward import outputs_of
from lenet_cli.model.loss import log_softmax
from lenet_cli.model.model import IMAGES, Model, Node, Slot
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array

_PREAMBLE = """\
/* Written by lenet-train. Layers: {layers}, then the class layer and softmax.
 *
 * Arrays are row-major. Activations are [channel][row][column], and a dense layer reads them in that order.
 * Convolution weights are [filter][channel][row][column], not flipped; dense weights are [unit][input].
 * The network's input is a pixel divided by 255.{fit}{rounding}
 */
#ifndef {guard}
#define {guard}

#include <stdint.h>
"""
_ROUNDING = """
 * A weight is its int8 value times the scale of its filter or unit. The expected outputs are those of
 * the rounded weights, in floating point."""


def rounded(weights: Weights) -> Weights:
    """Return the network that an int8 header describes."""
    parameters = weights.parameters.copy()
    for slot in filter(_is_rounded, weights.model.parameters):
        integers, scales = _quantise(slot, weights)
        slot.view(parameters)[...] = (integers * scales[:, None]).reshape(slot.tensor.shape)
    return replace(weights, parameters=parameters)


def to_header(weights: Weights, name: str, image: Array, label: int | None, *, int8: bool) -> bytes:
    """Return the header. `name` starts every identifier. An image with no label gets the network's answer."""
    prefix = prefix_of(name)
    model, macro = weights.model, prefix.upper()
    described = rounded(weights) if int8 else weights
    tensors, outputs = described.tensors(), outputs_of(described, image[None])
    scores = outputs[model.nodes[-1].position][:, :, 0, 0]
    label = int(scores.argmax()) if label is None else label

    def define(**numbers: int) -> str:
        return "".join(f"#define {macro}_{key.upper()} {number}\n" for key, number in numbers.items())

    def shape(of: str, sides: tuple[int, ...]) -> str:
        return define(
            **{f"{of}_{axis}": n for axis, n in zip(("channels", "height", "width"), sides, strict=True)}
        )

    fit = f" Images get its size as by --fit={weights.metadata.fit}." if weights.metadata.fit else ""
    names = ", ".join(map(string, weights.labels))
    parts = [
        _PREAMBLE.format(
            layers=model.layer_list, fit=fit, rounding=_ROUNDING if int8 else "", guard=f"{macro}_WEIGHTS_H"
        ),
        shape("input", model.input_shape) + define(classes=model.classes, test_label=label),
        f"static const char *const {prefix}_class_names[{model.classes}] = {{{names}}};\n",
        array(f"{prefix}_test_image", image),
    ]
    for node in model.nodes:
        settings = {f"{node.name}_{key}": int(n) for key, n in vars(node.layer).items() if isinstance(n, int)}
        parts.append(
            f"/* {node.name}: {node.layer}{_sources(model, node)} "
            f"*/\n{define(**settings)}{shape(node.name, node.output_shape)}"
        )
        for slot in node.parameters + node.statistics:
            identifier = f"{prefix}_{node.name}_{slot.tensor.role.value[1:] or 'weight'}"
            if int8 and _is_rounded(slot):
                integers, scales = _quantise(slot, weights)
                parts.append(array(identifier, integers.reshape(slot.tensor.shape)))
                parts.append(array(f"{prefix}_{node.name}_scale", scales))
            else:
                parts.append(array(identifier, tensors[slot.name]))
        parts.append(array(f"{prefix}_{node.name}_expected", outputs[node.position][0]))
    parts.append(array(f"{prefix}_probabilities_expected", np.exp(log_softmax(np, scores))[0]))
    return "\n".join([*parts, "#endif\n"]).encode()


def _sources(model: Model, node: Node) -> str:
    """Name a node's inputs, unless its only one is the node before it."""
    names = (model.nodes[source].name if source != IMAGES else "the input" for source in node.inputs)
    return "" if node.inputs == (node.position - 1,) else f" of {' and '.join(names)}"


def _is_rounded(slot: Slot) -> bool:
    return bool(slot.tensor.fan_in) and not slot.is_bias


def _quantise(slot: Slot, weights: Weights) -> tuple[Array, Array]:
    return rounded_rows(slot.view(weights.parameters).reshape(-1, slot.tensor.fan_in))
