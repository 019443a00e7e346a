"""A network as an ONNX graph: `images` (N, C, H, W) from 0 to 1 in, `probabilities` (N, classes) out."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.images.decoding import DETAIL
from lenet_cli.images.resizing import FILTER, REDUCING_GAP
from lenet_cli.model import layers
from lenet_cli.model.layers import layernorm
from lenet_cli.model.layers.batchnorm import EPSILON
from lenet_cli.model.layers.conv import Sliding
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import IMAGES, Node
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra

OPSET, IR_VERSION = 17, 8  # old enough for the runtimes that people have
# These layers need (N, C, H, W), so the (N, units) output of a dense layer or an LSTM is reshaped for them.
_NEED_PLANES = (
    Sliding,
    layers.LayerNorm,
    layers.MaxPool,
    layers.AveragePool,
    layers.GlobalAveragePool,
    layers.Add,
)
_ONE_OPERATOR = {
    layers.GlobalAveragePool: "GlobalAveragePool",
    layers.ReLU: "Relu",
    layers.Tanh: "Tanh",
    layers.Sigmoid: "Sigmoid",
    layers.Dropout: "Identity",
}


class _Chain:
    """A graph in which each operator takes `last` as its first input, and then becomes `last`."""

    def __init__(self) -> None:
        self.onnx: Any = import_extra("onnx", "onnx", "exporting ONNX")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.last = "images"

    def add(
        self,
        operator: str,
        *constants: NDArray[Any],
        second: str = "",
        output: str = "",
        skip: int = 0,
        **attributes: Any,
    ) -> None:
        """Append an operator. Its inputs are `last`, the value named `second` if any, and then `constants`.

        `skip` is how many of the operator's first outputs are not wanted.
        """
        output = output or f"{operator.lower()}_{len(self.nodes)}"
        names = [f"{output}_{index}" for index in range(len(constants))]
        self.constants += map(self.onnx.numpy_helper.from_array, constants, names)
        inputs = [self.last, second] if second else [self.last]
        outputs = [""] * skip + [output]
        self.nodes.append(self.onnx.helper.make_node(operator, inputs + names, outputs, **attributes))
        self.last = output

    def reshape(self, *sides: int) -> None:
        """Append a Reshape to (N, *sides)."""
        self.add("Reshape", np.array([0, *sides], np.int64))


def to_onnx(weights: Weights) -> bytes:
    """Return the content of an ONNX file."""
    model = weights.model
    chain = _Chain()
    _add_nodes(chain, weights)
    chain.add("Div", np.array(weights.metadata.temperature, np.float32))
    chain.add("Softmax", output="probabilities")

    helper = chain.onnx.helper
    float32_type = chain.onnx.TensorProto.FLOAT
    images = helper.make_tensor_value_info("images", float32_type, ["N", *model.input_shape])
    probabilities = helper.make_tensor_value_info("probabilities", float32_type, ["N", model.classes])
    exported = helper.make_model(
        helper.make_graph(chain.nodes, "network", [images], [probabilities], chain.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="lenet-train",
    )
    properties = {"class_names": weights.labels, "preparation": _preparation(weights.metadata)}
    helper.set_model_props(exported, {name: json.dumps(value) for name, value in properties.items()})
    return bytes(exported.SerializeToString())


def _add_nodes(chain: _Chain, weights: Weights) -> None:
    """Append the operators of all the model's layers."""
    tensors = weights.tensors()
    outputs = {IMAGES: "images"}  # the ONNX name of each node's output, by position
    flat = set()  # the positions of the outputs that are (N, units)
    for node in weights.model.nodes:
        needs_planes = isinstance(node.layer, _NEED_PLANES)
        inputs = []
        for source in node.inputs:
            chain.last = outputs[source]
            if source in flat and needs_planes:
                chain.reshape(*node.input_shape)
            inputs.append(chain.last)
        chain.last = inputs[0]
        own_tensors = [tensors[slot.name] for slot in node.parameters + node.statistics]
        _add_layer(chain, node, own_tensors, last_input=inputs[-1])
        outputs[node.position] = chain.last
        stays_flat = node.inputs[0] in flat and not needs_planes
        if stays_flat or isinstance(node.layer, layers.Dense | layers.LSTM):
            flat.add(node.position)


def _preparation(metadata: ModelMetadata) -> dict[str, Any]:
    """Describe how `predict` turns a picture into the network's input, in Pillow's terms."""
    channels, height, width = metadata.shape
    fit = metadata.fit or "stretch"
    return {
        "jpeg_draft": DETAIL,
        "exif_transpose": True,
        "height": height,
        "width": width,
        "fit": fit,
        "filter": FILTER.name,
        "reducing_gap": REDUCING_GAP if fit == "stretch" else None,
        "mode": {1: "L", 3: "RGB"}.get(channels),
        "divide_by": 255,
        "levels": metadata.levels,
        "background": metadata.background,
        "pixel_max": metadata.pixel_max,
        "strokes": metadata.preparation == "strokes",
        "tta": metadata.tta,
    }


def _add_layer(chain: _Chain, node: Node, tensors: list[NDArray[np.float32]], last_input: str) -> None:
    """Append the operators of one layer. A new kind of layer needs a case here, or a row in _ONE_OPERATOR.

    Each case names the settings that it knows, so that a new one is refused and not ignored.
    """
    layer = node.layer
    match layer:
        case layers.Conv() | layers.Depthwise() if layer.uses_only("filters", "size", "same", "stride"):
            chain.add(
                "Conv",
                *tensors,
                output=node.name,
                group=node.input_shape[0] // tensors[0].shape[1],
                kernel_shape=tensors[0].shape[2:],  # which ONNX would infer, and OpenCV before 4.13 does not
                pads=[layer.padding] * 4,
                strides=[layer.stride] * 2,
            )
        case layers.Scale():
            chain.add("Mul", tensors[0][:, None, None], output=node.name)
        case layers.LayerNorm():
            chain.add("Transpose", perm=[0, 2, 3, 1])
            chain.add("LayerNormalization", *tensors, epsilon=layernorm.EPSILON)
            chain.add("Transpose", output=node.name, perm=[0, 3, 1, 2])
        case layers.ExactGELU():  # in the form that runtimes recognise
            chain.add("Div", np.array(2**0.5, np.float32))
            chain.add("Erf")
            chain.add("Add", np.array(1, np.float32))
            chain.add("Mul", second=last_input)
            chain.add("Mul", np.array(0.5, np.float32), output=node.name)
        case layers.MaxPool() | layers.AveragePool() if layer.uses_only("size", "stride", "same"):
            window: dict[str, Any] = {"kernel_shape": [layer.size] * 2, "strides": [layer.step] * 2}
            pads = [layer.padding] * 4
            # OpenCV 4 miscounts with count_include_pad, so an average gets its padding beforehand.
            if isinstance(layer, layers.AveragePool) and layer.padding:
                chain.add("Pad", np.array([0, 0, *pads[:2]] * 2, np.int64))
                pads = [0] * 4
            chain.add(type(layer).__name__, output=node.name, pads=pads, **window)
        case layers.Add():
            chain.add("Add", second=last_input, output=node.name)
        case layers.GELU():
            chain.add("Mul", second=last_input)
            chain.add("Mul", np.array(layer.series[0], np.float32))
            chain.add("Add", np.array(layer.series[1], np.float32))
            chain.add("Mul", second=last_input)
            chain.add("Sigmoid")
            chain.add("Mul", second=last_input, output=node.name)
        case layers.Dense() if layer.uses_only("units"):
            chain.add("Flatten")
            chain.add("Gemm", *tensors, output=node.name, transB=1)
        case layers.BatchNorm() if layer.uses_only():
            chain.add("BatchNormalization", *tensors, output=node.name, epsilon=EPSILON)
        case layers.LSTM() if layer.uses_only("units", "directions"):
            # ONNX orders the gates input, output, forget, cell, and has a second bias.
            gates = np.arange(4 * layer.units).reshape(4, -1)[[0, 3, 1, 2]].ravel()
            matrix, bias = (tensor[:, gates] for tensor in tensors)
            operands = *np.split(matrix, [-layer.units], axis=2), np.hstack([bias, np.zeros_like(bias)])
            direction = "bidirectional" if layer.directions == 2 else "forward"
            chain.reshape(-1, node.input_shape[2])
            chain.add("Transpose", perm=[2, 0, 1])
            chain.add("LSTM", *operands, skip=1, hidden_size=layer.units, direction=direction)
            chain.add("Transpose", perm=[1, 0, 2])
            chain.add("Flatten", output=node.name)
        case _ if type(layer) in _ONE_OPERATOR and layer.uses_only("rate"):
            chain.add(_ONE_OPERATOR[type(layer)], output=node.name)
        case _:
            raise LenetError(f"{node.name} has no ONNX form; export .safetensors or .h instead")
