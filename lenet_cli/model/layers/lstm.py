"""An LSTM that reads an image column by column and returns its last hidden state.

The weights are (directions, 4 * units, column + units): gates in PyTorch's order (input, forget, cell,
output), over the column's values as channel, row, and then the hidden state.
"""

from dataclasses import dataclass
from typing import Any, Self

from lenet_cli.model.layers.activations import sigmoid
from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Shape, Tensor, TensorRole
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class LSTM(Layer):
    units: int
    directions: int = 1

    prefix = "lstm"
    syntax = r"(bi|)lstm(\d+)"
    examples = "lstm128, bilstm64"

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        bidirectional, units = groups
        if int(units) < 1:
            raise ValueError("it needs at least one unit")
        return cls(int(units), directions=2 if bidirectional else 1)

    def __str__(self) -> str:
        return f"{'bi' if self.directions == 2 else ''}lstm{self.units}"

    def output_shape(self, shape: Shape) -> Shape:
        return self.directions * self.units, 1, 1

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        gates = (self.directions, 4 * self.units)
        inputs = shape[0] * shape[1] + self.units
        return Tensor(TensorRole.WEIGHT, (*gates, inputs), inputs), Tensor(TensorRole.BIAS, gates, inputs)

    def flops(self, shape: Shape) -> int:
        return 8 * self.directions * self.units * (shape[0] * shape[1] + self.units) * shape[2]

    def scratch(self, shape: Shape) -> int:
        return self.directions * shape[2] * (16 * self.units + 3 * shape[0] * shape[1])

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        xp = context.xp
        weights, bias = context.parameters
        columns = x.reshape(len(x), -1, x.shape[3]).transpose(2, 1, 0)
        orders = (1, -1)[: self.directions]  # left to right, and right to left
        runs = [_run_direction(xp, columns[::order], weights[i], bias[i]) for i, order in enumerate(orders)]

        def backward(dy: Array) -> tuple[Array, ...]:
            d_hidden = dy.reshape(len(x), self.directions, self.units).transpose(1, 2, 0)
            results = [backward_pass(d) for (_, backward_pass), d in zip(runs, d_hidden, strict=True)]
            d_columns, d_weights, d_bias = zip(*results, strict=True)
            total: Array = sum(d[::order] for d, order in zip(d_columns, orders, strict=True))
            return total.transpose(2, 1, 0).reshape(x.shape), xp.stack(d_weights), xp.stack(d_bias)

        return xp.concatenate([hidden for hidden, _ in runs]).T[:, :, None, None], backward


def _run_direction(xp: Any, columns: Array, weights: Array, bias: Array) -> tuple[Array, Backward]:
    """Run one direction over (time, values, images). Return the last hidden state and the backward pass.

    The images are the last axis, so that each gate is contiguous.
    """
    _, values, images = columns.shape
    units = len(bias) // 4
    hidden = cell = xp.zeros((units, images), columns.dtype)
    history = []
    for column in columns:
        inputs = xp.concatenate([column, hidden])
        gates = (weights @ inputs + bias[:, None]).reshape(4, units, images)
        input_gate, forget_gate, output_gate = (sigmoid(xp, gates[index]) for index in (0, 1, 3))
        cell_gate = xp.tanh(gates[2])
        old_cell = cell
        cell = forget_gate * old_cell + input_gate * cell_gate
        tanh_cell = xp.tanh(cell)
        hidden = output_gate * tanh_cell
        history.append((inputs, input_gate, forget_gate, cell_gate, output_gate, old_cell, tanh_cell))

    def backward(d_hidden: Array) -> tuple[Array, ...]:
        d_columns, d_weights, d_bias, d_cell = (xp.zeros_like(a) for a in (columns, weights, bias, cell))
        for time in reversed(range(len(history))):
            inputs, input_gate, forget_gate, cell_gate, output_gate, old_cell, tanh_cell = history[time]
            d_cell = d_cell + d_hidden * output_gate * (1 - tanh_cell * tanh_cell)
            d_gates = xp.concatenate(
                [
                    d_cell * cell_gate * input_gate * (1 - input_gate),
                    d_cell * old_cell * forget_gate * (1 - forget_gate),
                    d_cell * input_gate * (1 - cell_gate * cell_gate),
                    d_hidden * tanh_cell * output_gate * (1 - output_gate),
                ]
            )
            d_weights += d_gates @ inputs.T
            d_bias += d_gates.sum(axis=1)
            d_inputs = weights.T @ d_gates
            d_columns[time] = d_inputs[:values]
            d_hidden = d_inputs[values:]
            d_cell = d_cell * forget_gate
        return d_columns, d_weights, d_bias

    return hidden, backward
