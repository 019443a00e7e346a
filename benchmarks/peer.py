"""A model's twin in PyTorch, for benchmarks and cross-checks."""

import math

import torch
from torch import nn

from lenet_cli.model import layers

HAS_BFLOAT16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()


class ColumnReader(nn.Module):
    def __init__(self, values, layer):
        super().__init__()
        self.lstm = nn.LSTM(values, layer.units, bidirectional=layer.directions == 2)

    def forward(self, x):
        _, (hidden, _) = self.lstm(x.flatten(1, 2).permute(2, 0, 1))
        return hidden.transpose(0, 1).flatten(1)


class Sum(nn.Module):
    def forward(self, x, shortcut):
        return x + shortcut


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Scale(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(channels))

    def forward(self, x):
        return x * self.weight.to(x.dtype)[:, None, None]


class Graph(nn.Module):
    def __init__(self, nodes):
        super().__init__()
        self.wiring = [(n.position, n.name, n.inputs, isinstance(n.layer, layers.Dense)) for n in nodes]

    def forward(self, x):
        values = {-1: x}
        for position, name, sources, flattens in self.wiring:
            inputs = [values[each] for each in sources]
            values[position] = x = getattr(self, name)(*([inputs[0].flatten(1)] if flattens else inputs))
        return x


def _module(node, is_flat):
    layer, shape = node.layer, node.input_shape
    match layer:
        case layers.Conv():
            return nn.Conv2d(shape[0], layer.filters, layer.size, layer.stride, layer.padding)
        case layers.Depthwise():
            return nn.Conv2d(shape[0], shape[0], layer.size, layer.stride, layer.padding, groups=shape[0])
        case layers.LayerNorm():
            return (nn.LayerNorm if is_flat else ChannelNorm)(shape[0], 1e-6)
        case layers.Scale():
            return Scale(shape[0])
        case layers.ExactGELU():
            return nn.GELU()
        case layers.MaxPool():
            return nn.MaxPool2d(layer.size, layer.step, layer.padding)
        case layers.AveragePool():
            return nn.AvgPool2d(layer.size, layer.step, layer.padding)
        case layers.GlobalAveragePool():
            return nn.AdaptiveAvgPool2d(1)
        case layers.GELU():
            return nn.GELU("tanh")
        case layers.Add():
            return Sum()
        case layers.Dense():
            return nn.Linear(math.prod(shape), layer.units)
        case layers.BatchNorm():
            return (nn.BatchNorm1d if is_flat else nn.BatchNorm2d)(shape[0])
        case layers.Dropout():
            return nn.Dropout(layer.rate)
        case layers.LSTM():
            return ColumnReader(shape[0] * shape[1], layer)
    return {layers.ReLU: nn.ReLU, layers.Tanh: nn.Tanh, layers.Sigmoid: nn.Sigmoid}[type(layer)]()


def twin(weights):
    """A module that computes the same scores. Its modules are named as our layers are."""
    net, is_flat = Graph(weights.model.nodes), False
    tensors = {name: torch.from_numpy(tensor.copy()) for name, tensor in weights.tensors().items()}
    for node in weights.model.nodes:
        module, name = _module(node, is_flat), node.name
        is_flat |= isinstance(node.layer, layers.Dense | layers.LSTM)
        net.add_module(name, module)
        if isinstance(module, ColumnReader):
            _load_lstm(module.lstm, tensors[name], tensors[f"{name}.bias"])
        else:
            for slot in node.parameters + node.statistics:
                getattr(module, slot.tensor.role.name.lower()).data = tensors[slot.name]
        if node.frozen:
            module.requires_grad_(False).eval()
    return torch.fx.symbolic_trace(net)  # straight-line code, as a hand-written module has


def _load_lstm(lstm, weights, bias):
    for direction, (from_input, from_hidden, first_bias, second_bias) in enumerate(lstm.all_weights):
        from_input.data = weights[direction, :, : lstm.input_size].clone()
        from_hidden.data = weights[direction, :, lstm.input_size :].clone()
        first_bias.data = bias[direction].clone()
        second_bias.requires_grad_(False).zero_()  # PyTorch has two biases where one is enough
