"""The layers that `--model` can name.

To add a layer:

1. Write a subclass of `Layer` in a file of this folder. `base.py` says what it must provide. Copy `ReLU` in
   `activations.py` for a layer with no settings, or `dense.py` for one with settings and weights.
2. Import it below, and add it to `__all__` and to `LAYERS`.
3. Add a model that uses it to `CASES` in `tests/support/conformance.py`. That checks its gradient by finite
   differences, and every back end against it.

It then trains on every back end, which runs the layer's own `forward` unless it has a faster op for it. The
ONNX and integer exports refuse it until it has a form in `exports/onnx_graph.py` and `exports/integer/`.

To try a layer without changing the package, use `register_layer` in `model/own_layers.py`.
"""

from lenet_cli.model.layers.activations import GELU, ExactGELU, ReLU, Sigmoid, Tanh
from lenet_cli.model.layers.base import Layer
from lenet_cli.model.layers.batchnorm import BatchNorm
from lenet_cli.model.layers.conv import Conv
from lenet_cli.model.layers.dense import Dense
from lenet_cli.model.layers.depthwise import Depthwise, Scale
from lenet_cli.model.layers.dropout import Dropout
from lenet_cli.model.layers.layernorm import LayerNorm
from lenet_cli.model.layers.lstm import LSTM
from lenet_cli.model.layers.measured import Normalise, Whiten
from lenet_cli.model.layers.pool import AveragePool, GlobalAveragePool, MaxPool
from lenet_cli.model.layers.residual import Add, ConvNeXt, InvertedBottleneck, Residual

__all__ = [
    "GELU",
    "LAYERS",
    "LSTM",
    "Add",
    "AveragePool",
    "BatchNorm",
    "Conv",
    "ConvNeXt",
    "Dense",
    "Depthwise",
    "Dropout",
    "ExactGELU",
    "GlobalAveragePool",
    "InvertedBottleneck",
    "Layer",
    "LayerNorm",
    "MaxPool",
    "Normalise",
    "ReLU",
    "Residual",
    "Scale",
    "Sigmoid",
    "Tanh",
    "Whiten",
]

# A word of `--model` becomes the first of these whose `syntax` matches it. `register_layer` appends to them.
LAYERS: list[type[Layer]] = [
    Conv,
    Depthwise,
    MaxPool,
    AveragePool,
    GlobalAveragePool,
    Residual,
    ConvNeXt,
    InvertedBottleneck,
    Dense,
    ReLU,
    GELU,
    ExactGELU,
    Tanh,
    Sigmoid,
    Dropout,
    BatchNorm,
    LayerNorm,
    Normalise,
    Whiten,
    LSTM,
]
