"""The ops of convolutions and dense layers, with the ReLU and the pooling that follow them.

The gradient of the input comes first, because the layer before is waiting for it.
"""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cuda import calls, matrices
from lenet_cli.backends.cuda.binding import Card, activate, named_op, require_indexable, sliding_kernel
from lenet_cli.backends.cuda.branches import Call
from lenet_cli.backends.cuda.device import Device
from lenet_cli.backends.cuda.matrices import Matrix, by_channel, flipped, patches, plain
from lenet_cli.backends.cuda.products import multiply
from lenet_cli.backends.cuda.sums import Output, bias_gradient
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv, MaxPool, ReLU
from lenet_cli.model.model import Node
from lenet_cli.system.arrays import Array

_FFT_SIZE, _FFT_CHANNELS = 7, 32  # the least, on an H100
_TABLE_WORDS = 8  # for each pixel: four tables run over the pixels, with two words in an entry
_LARGE_PRODUCT = 10**9  # multiply-adds, from which on cuBLAS is faster by enough to repay its start-up


def fits_tables(node: Node) -> bool:
    layer: Any = node.layer
    return bool(layer.size <= matrices.LARGEST_KERNEL)


def uses_flipped_weights(node: Node) -> bool:
    """Tell whether the input's gradient is best taken by convolving that of the output with flipped weights.

    That multiplies mostly zeros if the output is much smaller than the input. The patches' gradients are
    then stored instead, and added up by col2im.
    """
    layer: Any = node.layer
    (_, height, width), (_, rows, columns) = node.input_shape, node.output_shape
    return bool(layer.stride == 1 and height * width <= 2 * rows * columns)


def conv_scratch(node: Node) -> int:
    """Count the words that a convolution keeps for each image: its tables, and any gradients of patches."""
    layer: Any = node.layer
    (channels, height, width), (_, rows, columns) = node.input_shape, node.output_shape
    tables = _TABLE_WORDS * height * width
    return tables if uses_flipped_weights(node) else tables + int(channels * layer.size**2) * rows * columns


def suits_fft(node: Node) -> bool:
    """Tell whether this is a convolution whose weights' gradient is fastest through cuDNN's FFT."""
    layer = node.layer
    if not isinstance(layer, Conv):
        return False
    is_wide = min(node.input_shape[0], layer.filters) >= _FFT_CHANNELS
    return is_wide and layer.size >= _FFT_SIZE and layer.stride == 1


def conv(backend: Card, operands: Operands) -> Op:
    """Bind a convolution as products of its weights, its input's patches and its output's gradient."""
    device, x, y, dy = backend.device, operands.x, operands.y, operands.dy
    node, (weights, bias) = operands.nodes[0], operands.parameters
    layer: Any = node.layer
    sliding, is_pooled = (layer.size, layer.stride, layer.padding), operands.has(MaxPool)
    winners = device.zeros(y.shape, np.uint8) if is_pooled else None
    output = Output.activation(y)._replace(bias=bias, relu=operands.has(ReLU), winners=winners)
    inputs = patches(x, *sliding, in_windows=is_pooled)
    forward = multiply(device, plain(weights), inputs, output, device.scratch)
    if dy is None:
        return named_op(operands, forward, [])

    if is_pooled:
        require_indexable(len(x), node.output_shape)
        d_sums = device.zeros((len(x), *node.output_shape))
        rectified = y if operands.has(ReLU) else None
        sizes = y.size, *d_sums.shape[2:]
        backward = [device.kernel("unpool", y.size, rectified, winners, *sizes, dy, d_sums)]
    else:
        d_sums, backward = dy, _relu_backward(device, operands)
    if operands.dx is not None:
        backward += _input_gradient(backend, node, weights, d_sums, operands.dx)
    d_weights, d_bias = operands.gradients
    by_fft = _by_fft(device, layer, x, d_sums, d_weights) if suits_fft(node) else []
    backward += by_fft or [_weight_gradient(device, by_channel(d_sums), patches(x, *sliding).T, d_weights)]
    backward.append(bias_gradient(device, dy, d_bias))
    return named_op(operands, forward, backward)


def _by_fft(device: Device, layer: Conv, x: Array, dy: Array, d_weights: Array) -> list[Call]:
    """Return cuDNN's calls for the gradient of the weights, or none if it cannot take these shapes."""
    # A slot may start at any float, and cuDNN may store four at once.
    aligned = device.zeros(d_weights.shape)
    call = calls.weight_gradient_by_fft(device, layer, x, dy, aligned)
    return [call, activate(device, aligned, None, d_weights, relu=False)] if call else []


def _input_gradient(backend: Card, node: Node, weights: Array, dy: Array, dx: Array) -> list[Call]:
    device = backend.device
    layer: Any = node.layer
    if uses_flipped_weights(node):
        dy_patches = patches(dy, layer.size, stride=1, padding=layer.size - 1 - layer.padding)
        return multiply(device, flipped(weights), dy_patches, Output.activation(dx), device.scratch)
    d_patches = backend.activation(len(dy), (weights[0].size, *dy.shape[2:]))
    product = multiply(device, plain(weights).T, by_channel(dy), Output.activation(d_patches), device.scratch)
    return [*product, sliding_kernel(device, node, "col2im", dx.size, len(dx), [d_patches], [dx])]


def dense(backend: Card, operands: Operands) -> Op:
    device, batch, (weights, bias) = backend.device, len(operands.x), operands.parameters
    if batch * weights.size >= _LARGE_PRODUCT:
        return _dense_by_cublas(device, operands)
    x, dy, dx = operands.x, operands.dy, operands.dx
    output = Output.matrix(operands.y)._replace(bias=bias, bias_by_row=False, relu=operands.has(ReLU))
    forward = multiply(device, plain(x), plain(weights).T, output, device.scratch)
    if dy is None:
        return named_op(operands, forward, [])
    d_weights, d_bias = operands.gradients
    backward = _relu_backward(device, operands)
    if dx is not None:
        backward += multiply(device, plain(dy), plain(weights), Output.matrix(dx), device.scratch)
    backward.append(_weight_gradient(device, plain(dy).T, plain(x), d_weights))
    backward.append(bias_gradient(device, dy, d_bias))
    return named_op(operands, forward, backward)


def _dense_by_cublas(device: Device, operands: Operands) -> Op:
    batch, (weights, bias) = len(operands.x), operands.parameters
    x, y = operands.x.reshape(batch, -1), operands.y
    forward = [
        calls.product(device, x, weights, y.reshape(batch, -1), turn_b=True),
        activate(device, y, bias, y, relu=operands.has(ReLU)),
    ]
    if operands.dy is None:
        return named_op(operands, forward, [])
    dy, (d_weights, d_bias) = operands.dy.reshape(batch, -1), operands.gradients
    backward = _relu_backward(device, operands)
    backward.append(bias_gradient(device, operands.dy, d_bias))
    backward.append(calls.product(device, dy, x, d_weights, turn_a=True))
    if operands.dx is not None:
        backward.append(calls.product(device, dy, weights, operands.dx.reshape(batch, -1)))
    return named_op(operands, forward, backward)


def _weight_gradient(device: Device, a: Matrix, b: Matrix, d_weights: Array) -> Call:
    branch = device.branches.take()
    return branch.fork(multiply(device, a, b, Output.matrix(d_weights), branch.scratch))


def _relu_backward(device: Device, operands: Operands) -> list[Call]:
    """Clear dy where the op's ReLU was off, if it has one."""
    y, dy = operands.y, operands.dy
    return [device.kernel("relu_backward", y.size, y, dy, y.size, dy)] if operands.has(ReLU) else []
