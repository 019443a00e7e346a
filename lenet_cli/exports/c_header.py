"""A network as a C99 header: shapes, weights, and one image with each layer's output to test a port on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.exports.c_text import array, prefix_of, string
from lenet_cli.exports.integer.rounding import rounded_rows
from lenet_cli.model.forward import outputs_of
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.loss import log_softmax
from lenet_cli.model.model import IMAGES, Model, Node, Slot
from lenet_cli.model.weights import Weights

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


def to_header(
    weights: Weights, name: str, image: NDArray[np.uint8], label: int | None, *, int8: bool
) -> bytes:
    """Return the header. `name` starts every identifier. An image with no label gets the network's answer."""
    prefix = prefix_of(name)
    model = weights.model
    outputs = outputs_of(rounded(weights) if int8 else weights, image[None])
    scores = outputs[model.nodes[-1].position][:, :, 0, 0]
    if label is None:
        label = int(scores.argmax())

    fit = f" Images get its size as by --fit={weights.metadata.fit}." if weights.metadata.fit else ""
    rounding = _ROUNDING if int8 else ""
    names = ", ".join(map(string, weights.labels))
    parts = [
        _PREAMBLE.format(
            layers=model.layer_list, fit=fit, rounding=rounding, guard=f"{prefix.upper()}_WEIGHTS_H"
        ),
        _shape_macros(f"{prefix}_input", model.input_shape)
        + _macros(prefix, {"classes": model.classes, "test_label": label}),
        f"static const char *const {prefix}_class_names[{model.classes}] = {{{names}}};\n",
        array(f"{prefix}_test_image", image),
    ]
    for node in model.nodes:
        node_prefix = f"{prefix}_{node.name}"
        parts.append(_node_heading(node_prefix, model, node))
        parts += _node_arrays(node_prefix, weights, node, int8=int8)
        parts.append(array(f"{node_prefix}_expected", outputs[node.position][0]))
    probabilities = np.exp(log_softmax(np, scores))[0]
    parts.append(array(f"{prefix}_probabilities_expected", probabilities))
    return "\n".join([*parts, "#endif\n"]).encode()


def _macros(prefix: str, numbers: dict[str, int]) -> str:
    return "".join(f"#define {prefix.upper()}_{key.upper()} {number}\n" for key, number in numbers.items())


def _shape_macros(prefix: str, shape: Shape) -> str:
    channels, height, width = shape
    return _macros(prefix, {"channels": channels, "height": height, "width": width})


def _node_heading(prefix: str, model: Model, node: Node) -> str:
    """Return a comment that names a node, and macros for its settings and its output's shape."""
    comment = f"/* {node.name}: {node.layer}{_sources(model, node)} */\n"
    settings = {key: int(value) for key, value in vars(node.layer).items() if isinstance(value, int)}
    return comment + _macros(prefix, settings) + _shape_macros(prefix, node.output_shape)


def _node_arrays(prefix: str, weights: Weights, node: Node, *, int8: bool) -> Iterator[str]:
    """Yield an array for each of a node's tensors. Rounded weights are followed by their scales."""
    for slots, vector in ((node.parameters, weights.parameters), (node.statistics, weights.statistics)):
        for slot in slots:
            role = slot.tensor.role.value.removeprefix(".") or "weight"
            if int8 and _is_rounded(slot):
                integers, scales = _quantise(slot, weights)
                yield array(f"{prefix}_{role}", integers.reshape(slot.tensor.shape))
                yield array(f"{prefix}_scale", scales)
            else:
                yield array(f"{prefix}_{role}", slot.view(vector))


def _sources(model: Model, node: Node) -> str:
    """Name a node's inputs, unless its only one is the node before it."""
    names = (model.nodes[source].name if source != IMAGES else "the input" for source in node.inputs)
    return "" if node.inputs == (node.position - 1,) else f" of {' and '.join(names)}"


def _is_rounded(slot: Slot) -> bool:
    return bool(slot.tensor.fan_in) and not slot.is_bias


def _quantise(slot: Slot, weights: Weights) -> tuple[NDArray[np.int8], NDArray[np.floating]]:
    return rounded_rows(slot.view(weights.parameters).reshape(-1, slot.tensor.fan_in))
