"""The layers that a model list can name. A new one is a file here, a line below and a test case."""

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

# register_layer adds a user's own.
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
