"""A model's twin in PyTorch, for benchmarks and cross-checks."""

import math

import torch
from torch import nn

from lenet_cli.model import layers


class ColumnReader(nn.Module):
    def __init__(self, values, layer):
        super().__init__()
        self.lstm = nn.LSTM(values, layer.units, bidirectional=layer.directions == 2)

    def forward(self, x):
        _, (hidden, _) = self.lstm(x.flatten(1, 2).permute(2, 0, 1))
        return hidden.transpose(0, 1).flatten(1)


def _module(node):
    layer, shape = node.layer, node.input_shape
    match layer:
        case layers.Conv():
            return nn.Conv2d(shape[0], layer.filters, layer.size, padding=layer.padding)
        case layers.MaxPool():
            return nn.MaxPool2d(layer.size)
        case layers.AveragePool():
            return nn.AvgPool2d(layer.size)
        case layers.Dense():
            return nn.Linear(math.prod(shape), layer.units)
        case layers.BatchNorm():
            return (nn.BatchNorm1d if shape[1:] == (1, 1) else nn.BatchNorm2d)(shape[0])
        case layers.Dropout():
            return nn.Dropout(layer.rate)
        case layers.LSTM():
            return ColumnReader(shape[0] * shape[1], layer)
    return {layers.ReLU: nn.ReLU, layers.Tanh: nn.Tanh, layers.Sigmoid: nn.Sigmoid}[type(layer)]()


def twin(weights):
    """An nn.Sequential that computes the same scores. Its modules are named as our layers are."""
    net = nn.Sequential()
    tensors = {name: torch.from_numpy(tensor.copy()) for name, tensor in weights.tensors().items()}
    for node in weights.model.nodes:
        module, name = _module(node), node.name
        if isinstance(module, nn.Linear):
            net.add_module(f"{name}_flatten", nn.Flatten())
        net.add_module(name, module)
        if isinstance(module, ColumnReader):
            _load_lstm(module.lstm, tensors[name], tensors[f"{name}.bias"])
        elif node.parameters:
            module.weight.data, module.bias.data = tensors[name], tensors[f"{name}.bias"]
        if node.statistics:
            module.running_mean, module.running_var = tensors[f"{name}.mean"], tensors[f"{name}.variance"]
    return net


def _load_lstm(lstm, weights, bias):
    for direction, (from_input, from_hidden, first_bias, second_bias) in enumerate(lstm.all_weights):
        from_input.data = weights[direction, :, : lstm.input_size].clone()
        from_hidden.data = weights[direction, :, lstm.input_size :].clone()
        first_bias.data = bias[direction].clone()
        second_bias.requires_grad_(False).zero_()  # PyTorch has two biases where one is enough
