"""The layers that a model list can name. A new one is a file here, a line below and a test case."""

from lenet_cli.model.layers.activations import ReLU, Sigmoid, Tanh
from lenet_cli.model.layers.base import Layer
from lenet_cli.model.layers.batchnorm import BatchNorm
from lenet_cli.model.layers.conv import Conv
from lenet_cli.model.layers.dense import Dense
from lenet_cli.model.layers.dropout import Dropout
from lenet_cli.model.layers.lstm import LSTM
from lenet_cli.model.layers.pool import AveragePool, MaxPool

__all__ = [
    "LAYERS",
    "LSTM",
    "AveragePool",
    "BatchNorm",
    "Conv",
    "Dense",
    "Dropout",
    "Layer",
    "MaxPool",
    "ReLU",
    "Sigmoid",
    "Tanh",
]

LAYERS: tuple[type[Layer], ...] = (
    Conv,
    MaxPool,
    AveragePool,
    Dense,
    ReLU,
    Tanh,
    Sigmoid,
    Dropout,
    BatchNorm,
    LSTM,
)
