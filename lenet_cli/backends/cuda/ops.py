"""The layers that have a tuned op, each as the calls of its forward and backward pass."""

from typing import Any, Protocol

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cuda import calls
from lenet_cli.backends.cuda import libraries as nv
from lenet_cli.backends.cuda.device import THREADS, Call, Device, NamedCalls
from lenet_cli.backends.matching import Op, Pattern
from lenet_cli.model.layers import (
    GELU,
    Add,
    AveragePool,
    BatchNorm,
    Conv,
    Dense,
    Depthwise,
    Dropout,
    GlobalAveragePool,
    LayerNorm,
    MaxPool,
    ReLU,
    Scale,
    Sigmoid,
    Tanh,
    batchnorm,
    layernorm,
)
from lenet_cli.model.layers.base import Shape
from lenet_cli.system.arrays import Array

_ALIGNMENT = 16  # bytes
_SUM_BLOCKS = 1024  # about as many as a large card runs at once
_LEAST_SPAN = 2 * THREADS
_SMOOTH = (Tanh, Sigmoid, GELU)  # in the order of the kernels' enum
_TERMS = 5  # of a GELU's series, as the kernels take it


class Card(Protocol):
    """What ops need of the back end."""

    device: Device

    def zeros(self, shape: tuple[int, ...]) -> Array: ...

    def activation(self, batch: int, shape: Shape) -> Array: ...


def conv(backend: Card, operands: Operands) -> Op:
    """The bias and ReLU commute with a maximum, so they follow the pooling, on a quarter of the values."""
    device, batch, (weights, bias) = backend.device, len(operands.x), operands.parameters
    layer: Any = operands.nodes[0].layer
    aligned = _aligned(backend, weights)
    convolution = calls.Convolution(device, layer, operands.x, aligned)
    pooling, sums, kept = None, operands.y, operands.y
    if operands.has(MaxPool):
        sums, kept = (
            backend.activation(batch, operands.nodes[0].output_shape),
            backend.zeros(operands.y.shape),
        )
        pooling = calls.Pooling(device, nv.CUDNN_POOLING_MAX_DETERMINISTIC, MaxPool(2), sums, kept)
    forward = [*_copy(device, weights, aligned), convolution.forward(sums)]
    forward += pooling.forward() if pooling else []
    forward.append(_activate(device, kept, bias, operands.has(ReLU), operands.y))
    if operands.dy is None:
        return _op(operands, forward, [])

    d_weights, d_bias = operands.gradients
    backward = _activate_backward(backend, operands, d_bias)
    d_sums, d_aligned = operands.dy, _aligned(backend, d_weights)
    if pooling:
        d_sums = backend.zeros(sums.shape)
        backward += pooling.backward(operands.dy, d_sums)
    backward += [convolution.backward_filter(d_sums, d_aligned), *_copy(device, d_aligned, d_weights)]
    if operands.dx is not None:
        backward.append(convolution.backward_data(d_sums, operands.dx))
    return _op(operands, forward, backward)


def pool(backend: Card, operands: Operands) -> Op:
    layer: Any = operands.nodes[0].layer
    is_max = operands.has(MaxPool)
    mode = nv.CUDNN_POOLING_MAX_DETERMINISTIC if is_max else nv.CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
    pooling = calls.Pooling(backend.device, mode, layer, operands.x, operands.y)
    return _op(
        operands, pooling.forward(), [] if operands.dx is None else pooling.backward(operands.dy, operands.dx)
    )


def dense(backend: Card, operands: Operands) -> Op:
    device, batch, (weights, bias) = backend.device, len(operands.x), operands.parameters
    x = operands.x.reshape(batch, -1)
    forward = [
        calls.product(device, x, weights, operands.y.reshape(batch, -1), turn_b=True),
        _activate(device, operands.y, bias, operands.has(ReLU), operands.y),
    ]
    if operands.dy is None:
        return _op(operands, forward, [])
    dy, (d_weights, d_bias) = operands.dy.reshape(batch, -1), operands.gradients
    backward = [
        *_activate_backward(backend, operands, d_bias),
        calls.product(device, dy, x, d_weights, turn_a=True),
    ]
    if operands.dx is not None:
        backward.append(calls.product(device, dy, weights, operands.dx.reshape(batch, -1)))
    return _op(operands, forward, backward)


def relu(backend: Card, operands: Operands) -> Op:
    device, count = backend.device, operands.x.size
    forward = [_activate(device, operands.x, None, True, operands.y)]
    if operands.dx is None:
        return _op(operands, forward, [])
    return _op(
        operands,
        forward,
        [device.kernel("relu_backward", count, operands.y, operands.dy, count, operands.dx)],
    )


def smooth(backend: Card, operands: Operands) -> Op:
    kernel, x, y = backend.device.kernel, operands.x, operands.y
    layer: Any = operands.nodes[0].layer
    series = (*[0.0] * _TERMS, *getattr(layer, "series", ()))[-_TERMS:]
    settings = [isinstance(layer, kind) for kind in _SMOOTH].index(True), *series, x.size
    backward = x, y, operands.dy, *settings, operands.dx
    return _op(
        operands,
        [kernel("smooth", x.size, x, *settings, y)],
        [] if operands.dx is None else [kernel("smooth_backward", x.size, *backward)],
    )


def add(backend: Card, operands: Operands) -> Op:
    kernel, y, has_relu = backend.device.kernel, operands.y, operands.has(ReLU)
    backward = y if has_relu else None, operands.dy, y.size, *operands.d_inputs
    return _op(
        operands,
        [kernel("add", y.size, *operands.inputs, has_relu, y.size, y)],
        [] if operands.dy is None else [kernel("add_backward", y.size, *backward)],
    )


def average(backend: Card, operands: Operands) -> Op:
    kernel, x, y, area = backend.device.kernel, operands.x, operands.y, _sizes(operands.x)[2]
    return _op(
        operands,
        [kernel("average", y.size, x, area, y.size, y)],
        []
        if operands.dx is None
        else [kernel("average_backward", x.size, operands.dy, area, x.size, operands.dx)],
    )


def normalise(backend: Card, operands: Operands) -> Op:
    kernel, x, (scale, bias) = backend.device.kernel, operands.x, operands.parameters
    sizes, parts = _in_parts(x)
    channels, has_relu = len(scale), operands.has(ReLU)
    threads = channels * parts * THREADS
    partial, saved, forward = None, None, []
    if operands.training:
        partial, saved = backend.zeros((channels, parts, 2)), backend.zeros((channels, 2))
        forward.append(kernel("normalise_sums", threads, x, *sizes, partial))
    settings, outputs = (
        (batchnorm.EPSILON, batchnorm.MOMENTUM, has_relu),
        (*operands.statistics, saved, operands.y),
    )
    forward.append(kernel("normalise", threads, x, scale, bias, *sizes, partial, *settings, *outputs))
    if (dy := operands.dy) is None:
        return _op(operands, forward, [])
    y, gradients = operands.y if has_relu else None, (*operands.gradients, operands.dx)
    backward = [
        kernel("normalise_backward_sums", threads, x, y, dy, saved, *sizes, partial),
        kernel("normalise_backward", threads, x, dy, scale, saved, *sizes, partial, *gradients),
    ]
    return _op(operands, forward, backward)


def depthwise(backend: Card, operands: Operands) -> Op:
    kernel, x, y, dy = backend.device.kernel, operands.x, operands.y, operands.dy
    layer: Any = operands.nodes[0].layer
    weights, bias, *_ = *operands.parameters, None
    walk = *x.shape, *y.shape[2:], layer.size, layer.stride, layer.padding
    forward = [kernel("depthwise", y.size, x, weights, bias, *walk, y)]
    if dy is None:
        return _op(operands, forward, [])
    d_weights, d_bias, *_ = *operands.gradients, None
    backward = [kernel("depthwise_backward_taps", weights.size * THREADS, x, dy, *walk, d_weights)]
    backward += [] if d_bias is None else _activate_backward(backend, operands, d_bias)
    if operands.dx is not None:
        backward.append(kernel("depthwise_backward", x.size, dy, weights, *walk, operands.dx))
    return _op(operands, forward, backward)


def layer_norm(backend: Card, operands: Operands) -> Op:
    kernel, x, dy, (scale, bias) = backend.device.kernel, operands.x, operands.dy, operands.parameters
    sizes, places = _sizes(x), x.size // len(scale)
    saved = backend.zeros((places, 2))
    forward = [kernel("layer_norm", places, x, scale, bias, *sizes, layernorm.EPSILON, saved, operands.y)]
    if dy is None:
        return _op(operands, forward, [])
    backward = [
        kernel("layer_norm_backward_sums", len(scale) * THREADS, x, dy, saved, *sizes, *operands.gradients)
    ]
    if operands.dx is not None:
        backward.append(kernel("layer_norm_backward", places, x, dy, scale, saved, *sizes, operands.dx))
    return _op(operands, forward, backward)


def dropout(backend: Card, operands: Operands) -> Op:
    device, feed, node = backend.device, operands.feed, operands.nodes[0]
    if not operands.training:
        return _op(operands, _copy(device, operands.x, operands.y), [])
    layer: Any = node.layer
    gain = np.float32(1) / np.float32(1 - layer.rate)  # rounded as the plain code rounds it
    mask = feed.rows.keys, feed.cursor, node.position, layer.threshold, gain

    def apply(source: Array, target: Array) -> list[Call]:
        return [device.kernel("dropout", source.size, source, *mask, len(source), source[0].size, target)]

    return _op(
        operands,
        apply(operands.x, operands.y),
        [] if operands.dx is None else apply(operands.dy, operands.dx),
    )


PATTERNS = (
    Pattern("cuDNN convolution", conv, Conv, ("filters", "size", "same", "stride"), (ReLU(), MaxPool(2))),
    Pattern("cuDNN pooling", pool, (MaxPool, AveragePool), ("size", "stride", "same")),
    Pattern("average kernel", average, GlobalAveragePool),
    Pattern("activation kernel", smooth, _SMOOTH),
    Pattern("add kernel", add, Add, (), (ReLU(),)),
    Pattern("cuBLAS product", dense, Dense, ("units",), (ReLU(),)),
    Pattern("ReLU kernel", relu, ReLU),
    Pattern("normalisation kernel", normalise, BatchNorm, (), (ReLU(),)),
    Pattern("depthwise kernel", depthwise, (Depthwise, Scale), ("size", "same", "stride")),
    Pattern("layer norm kernel", layer_norm, LayerNorm),
    Pattern("dropout kernel", dropout, Dropout, ("rate",)),
)


def _op(operands: Operands, forward: list[Call], backward: list[Call]) -> Op:
    name = operands.nodes[0].name
    return Op([NamedCalls(f"{name} forward", forward)], [NamedCalls(f"{name} backward", backward)])


def _sizes(activation: Array) -> tuple[int, int, int]:
    batch, channels, height, width = activation.shape
    return batch, channels, height * width


def _activate(device: Device, x: Array, bias: Array, has_relu: bool, y: Array) -> Call:
    return device.kernel("activate", x.size, x, bias, has_relu, *_sizes(x), y)


def _in_parts(activation: Array) -> tuple[tuple[int, int, int, int], int]:
    """Its sizes with the span of a part of a channel, and the number of parts.

    They depend on the shape and not on the card, so that every card adds in the same order.
    """
    batch, channels, area = _sizes(activation)
    wanted = min(THREADS, -(-_SUM_BLOCKS // channels))
    span = max(_LEAST_SPAN, -(-batch * area // (wanted * THREADS)) * THREADS)
    return (batch, channels, area, span), -(-batch * area // span)


def _activate_backward(backend: Card, operands: Operands, d_bias: Array) -> list[Call]:
    kernel, y, channels = backend.device.kernel, operands.y if operands.has(ReLU) else None, len(d_bias)
    sizes, parts = _in_parts(operands.y)
    partial = backend.zeros((channels, parts)) if parts > 1 else d_bias
    first = kernel("activate_backward", channels * parts * THREADS, y, *sizes, operands.dy, partial)
    return [first, kernel("add_parts", channels * THREADS, partial, parts, d_bias)] if parts > 1 else [first]


def _copy(device: Device, source: Array, target: Array) -> list[Call]:
    return [] if source is target else [_activate(device, source, None, False, target)]


def _aligned(backend: Card, slot: Array) -> Array:
    """A slot may start at any float, and cuDNN's kernels may load four at once. LeNet's need no copy."""
    return backend.zeros(slot.shape) if slot.data.ptr % _ALIGNMENT else slot
