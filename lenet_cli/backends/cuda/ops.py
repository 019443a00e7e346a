"""The layers that have a tuned op, each as the calls of its forward and backward pass."""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cuda import calls, linear
from lenet_cli.backends.cuda.binding import Card, activate, named_op, sliding_kernel
from lenet_cli.backends.cuda.branches import Call
from lenet_cli.backends.cuda.sums import Parts, bias_gradient, gradient_beside, in_groups, sizes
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
from lenet_cli.system.arrays import Array

_SMOOTH = (Tanh, Sigmoid, GELU)  # in the order of the kernels' enum
_TERMS = 5  # of a GELU's series, as the kernels take it


def max_pool(backend: Card, operands: Operands) -> Op:
    device, node, x, y, dx = backend.device, operands.nodes[0], operands.x, operands.y, operands.dx
    winners = None if dx is None else device.zeros(y.shape, np.uint32)
    forward = [sliding_kernel(device, node, "max_pool", y.size, len(x), [x], [y, winners])]
    if dx is None:
        return named_op(operands, forward, [])
    backward = sliding_kernel(device, node, "max_pool_backward", x.size, len(x), [operands.dy, winners], [dx])
    return named_op(operands, forward, [backward])


def average_pool(backend: Card, operands: Operands) -> Op:
    layer: Any = operands.nodes[0].layer
    pooling = calls.AveragePooling(backend.device, layer, operands.x, operands.y)
    backward = [] if operands.dx is None else pooling.backward(operands.dy, operands.dx)
    return named_op(operands, pooling.forward(), backward)


def relu(backend: Card, operands: Operands) -> Op:
    device, count = backend.device, operands.x.size
    forward = [activate(device, operands.x, None, operands.y, relu=True)]
    if operands.dx is None:
        return named_op(operands, forward, [])
    return named_op(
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
    return named_op(
        operands,
        [kernel("smooth", x.size, x, *settings, y)],
        [] if operands.dx is None else [kernel("smooth_backward", x.size, *backward)],
    )


def add(backend: Card, operands: Operands) -> Op:
    kernel, y, has_relu = backend.device.kernel, operands.y, operands.has(ReLU)
    backward = y if has_relu else None, operands.dy, y.size, *operands.d_inputs
    return named_op(
        operands,
        [kernel("add", y.size, *operands.inputs, has_relu, y.size, y)],
        [] if operands.dy is None else [kernel("add_backward", y.size, *backward)],
    )


def average(backend: Card, operands: Operands) -> Op:
    kernel, x, y, area = backend.device.kernel, operands.x, operands.y, sizes(operands.x)[2]
    return named_op(
        operands,
        [kernel("average", in_groups(y.size), x, area, y.size, y)],
        []
        if operands.dx is None
        else [kernel("average_backward", x.size, operands.dy, area, x.size, operands.dx)],
    )


def normalise(backend: Card, operands: Operands) -> Op:
    device, x, dy, (scale, bias) = backend.device, operands.x, operands.dy, operands.parameters
    parts, has_relu = Parts.of(x), operands.has(ReLU)
    saved = device.zeros((parts.channels, 2)) if operands.training else None
    partial, forward, backward = None, [], []
    if operands.training and parts.per_channel > 1:
        partial = device.zeros((parts.channels, parts.per_channel, 2))
        forward.append(device.kernel("normalise_sums", parts.threads, x, *parts, partial))
    settings = batchnorm.EPSILON, batchnorm.MOMENTUM, has_relu
    outputs = *operands.statistics, saved, operands.y
    forward.append(
        device.kernel("normalise", parts.threads, x, scale, bias, *parts, partial, *settings, *outputs)
    )
    if dy is None:
        return named_op(operands, forward, [])
    inputs = x, operands.y if has_relu else None, dy, saved, *parts, partial
    if partial is not None:
        backward.append(device.kernel("normalise_backward_sums", parts.threads, *inputs))
    gradients = *operands.gradients, operands.dx
    backward.append(device.kernel("normalise_backward", parts.threads, *inputs, scale, *gradients))
    return named_op(operands, forward, backward)


def depthwise(backend: Card, operands: Operands) -> Op:
    device, node, x, y, dy = backend.device, operands.nodes[0], operands.x, operands.y, operands.dy
    layer: Any = node.layer
    weights, bias, *_ = *operands.parameters, None  # a scale has no bias
    forward = [sliding_kernel(device, node, "depthwise", y.size, len(x), [x, weights, bias], [y])]
    if dy is None:
        return named_op(operands, forward, [])
    parts = Parts.of(dy)

    def sum_taps(partial: Array) -> Call:
        threads = layer.size * parts.threads
        return sliding_kernel(
            device, node, "depthwise_backward_taps", threads, len(x), [x, dy], [parts.span, partial]
        )

    backward = [gradient_beside(device, parts, operands.gradients[0], sum_taps)]
    if bias is not None:
        backward.append(bias_gradient(device, dy, operands.gradients[1]))
    if operands.dx is not None:
        backward.append(
            sliding_kernel(device, node, "depthwise_backward", x.size, len(x), [dy, weights], [operands.dx])
        )
    return named_op(operands, forward, backward)


def layer_norm(backend: Card, operands: Operands) -> Op:
    device, x, dy, (scale, bias) = backend.device, operands.x, operands.dy, operands.parameters
    places, parts = x.size // len(scale), Parts.of(x)
    threads, saved = in_groups(places), device.zeros((places, 2))
    forward = [
        device.kernel("layer_norm", threads, x, scale, bias, *sizes(x), layernorm.EPSILON, saved, operands.y)
    ]
    if dy is None:
        return named_op(operands, forward, [])

    def sum_scale(partial: Array) -> Call:
        return device.kernel("layer_norm_backward_scale", parts.threads, x, dy, saved, *parts, partial)

    d_scale, d_bias = operands.gradients
    backward = [gradient_beside(device, parts, d_scale, sum_scale), bias_gradient(device, dy, d_bias)]
    if operands.dx is not None:
        backward.append(
            device.kernel("layer_norm_backward", threads, x, dy, scale, saved, *sizes(x), operands.dx)
        )
    return named_op(operands, forward, backward)


def dropout(backend: Card, operands: Operands) -> Op:
    device, feed, node = backend.device, operands.feed, operands.nodes[0]
    if not operands.training:
        return named_op(operands, [activate(device, operands.x, None, operands.y, relu=False)], [])
    layer: Any = node.layer
    gain = np.float32(1) / np.float32(1 - layer.rate)  # rounded as the plain code rounds it
    mask = feed.rows.keys, feed.cursor, node.position, layer.threshold, gain

    def apply(source: Array, target: Array) -> list[Call]:
        return [device.kernel("dropout", source.size, source, *mask, len(source), source[0].size, target)]

    return named_op(
        operands,
        apply(operands.x, operands.y),
        [] if operands.dx is None else apply(operands.dy, operands.dx),
    )


_CONV = Conv, ("filters", "size", "same", "stride"), (ReLU(), MaxPool(2))
_POOL_SETTINGS = "size", "stride", "same"

PATTERNS = (
    Pattern("product kernel", linear.conv, *_CONV, linear.fits_tables, scratch=linear.conv_scratch),
    Pattern("pooling kernel", max_pool, MaxPool, _POOL_SETTINGS),
    Pattern("cuDNN pooling", average_pool, AveragePool, _POOL_SETTINGS),
    Pattern("average kernel", average, GlobalAveragePool),
    Pattern("activation kernel", smooth, _SMOOTH),
    Pattern("add kernel", add, Add, (), (ReLU(),)),
    Pattern("product kernel or cuBLAS", linear.dense, Dense, ("units",), (ReLU(),)),
    Pattern("ReLU kernel", relu, ReLU),
    Pattern("normalisation kernel", normalise, BatchNorm, (), (ReLU(),)),
    Pattern("depthwise kernel", depthwise, (Depthwise, Scale), ("size", "same", "stride")),
    Pattern("layer norm kernel", layer_norm, LayerNorm),
    Pattern("dropout kernel", dropout, Dropout, ("rate",)),
)
