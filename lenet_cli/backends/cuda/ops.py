"""The layers that have a tuned op, each as the calls of its forward and backward pass."""

from typing import Any, Protocol

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cuda import calls
from lenet_cli.backends.cuda import libraries as nv
from lenet_cli.backends.cuda.device import THREADS, Call, Device, Phase
from lenet_cli.backends.matching import Op, Pattern
from lenet_cli.model.layers import AveragePool, BatchNorm, Conv, Dense, Dropout, MaxPool, ReLU, batchnorm
from lenet_cli.model.layers.base import Shape
from lenet_cli.system.arrays import Array

_ALIGNMENT = 16  # bytes


class Card(Protocol):
    """What ops need of the back end."""

    device: Device

    def zeros(self, shape: tuple[int, ...]) -> Array: ...

    def activation(self, batch: int, shape: Shape) -> Array: ...


def conv(backend: Card, site: Site) -> Op:
    """The bias and ReLU commute with a maximum, so they follow the pooling, on a quarter of the values."""
    device, batch, (weights, bias) = backend.device, len(site.x), site.parameters
    layer: Any = site.nodes[0].layer
    aligned = _aligned(backend, weights)
    convolution = calls.Convolution(device, layer.padding, site.x, aligned)
    pooling, sums, kept = None, site.y, site.y
    if site.has(MaxPool):
        sums, kept = backend.activation(batch, site.nodes[0].output_shape), backend.zeros(site.y.shape)
        pooling = calls.Pooling(device, nv.CUDNN_POOLING_MAX_DETERMINISTIC, 2, sums, kept)
    forward = [*_copy(device, weights, aligned), convolution.forward(sums)]
    forward += [pooling.forward()] if pooling else []
    forward.append(_activate(device, kept, bias, site.has(ReLU), site.y))
    if site.dy is None:
        return _op(site, forward, [])

    d_weights, d_bias = site.gradients
    if site.has(ReLU) or d_bias.data.ptr % _ALIGNMENT:
        backward = [_activate_backward(device, site, d_bias)]
    else:
        backward = [calls.bias_gradient(device, site.dy, d_bias)]
    d_sums, d_aligned = site.dy, _aligned(backend, d_weights)
    if pooling:
        d_sums = backend.zeros(sums.shape)
        backward.append(pooling.backward(site.dy, d_sums))
    backward += [convolution.backward_filter(d_sums, d_aligned), *_copy(device, d_aligned, d_weights)]
    if site.dx is not None:
        backward.append(convolution.backward_data(d_sums, site.dx))
    return _op(site, forward, backward)


def pool(backend: Card, site: Site) -> Op:
    layer: Any = site.nodes[0].layer
    is_max = site.has(MaxPool)
    mode = nv.CUDNN_POOLING_MAX_DETERMINISTIC if is_max else nv.CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
    pooling = calls.Pooling(backend.device, mode, layer.size, site.x, site.y)
    return _op(site, [pooling.forward()], [] if site.dx is None else [pooling.backward(site.dy, site.dx)])


def dense(backend: Card, site: Site) -> Op:
    device, batch, (weights, bias) = backend.device, len(site.x), site.parameters
    x = site.x.reshape(batch, -1)
    forward = [
        calls.product(device, x, weights, site.y.reshape(batch, -1), turn_b=True),
        _activate(device, site.y, bias, site.has(ReLU), site.y),
    ]
    if site.dy is None:
        return _op(site, forward, [])
    dy, (d_weights, d_bias) = site.dy.reshape(batch, -1), site.gradients
    backward = [
        _activate_backward(device, site, d_bias),
        calls.product(device, dy, x, d_weights, turn_a=True),
    ]
    if site.dx is not None:
        backward.append(calls.product(device, dy, weights, site.dx.reshape(batch, -1)))
    return _op(site, forward, backward)


def relu(backend: Card, site: Site) -> Op:
    device, count = backend.device, site.x.size
    forward = [_activate(device, site.x, None, True, site.y)]
    if site.dx is None:
        return _op(site, forward, [])
    return _op(site, forward, [device.kernel("relu_backward", count, site.y, site.dy, count, site.dx)])


def normalise(backend: Card, site: Site) -> Op:
    device, sizes, has_relu = backend.device, _sizes(site.x), site.has(ReLU)
    (scale, bias), threads = site.parameters, sizes[1] * THREADS
    saved = backend.zeros((sizes[1], 2)) if site.training else None
    settings = batchnorm.EPSILON, batchnorm.MOMENTUM, has_relu
    forward = site.x, scale, bias, *sizes, *settings, *site.statistics, saved, site.y
    backward = site.x, site.y if has_relu else None, site.dy, scale, saved, *sizes, *site.gradients, site.dx
    return _op(
        site,
        [device.kernel("normalise", threads, *forward)],
        [] if site.dy is None else [device.kernel("normalise_backward", threads, *backward)],
    )


def dropout(backend: Card, site: Site) -> Op:
    device, feed, node = backend.device, site.feed, site.nodes[0]
    if not site.training:
        return _op(site, _copy(device, site.x, site.y), [])
    layer: Any = node.layer
    gain = np.float32(1) / np.float32(1 - layer.rate)  # rounded as the plain code rounds it
    mask = feed.rows.keys, feed.cursor, node.position, layer.threshold, gain

    def apply(source: Array, target: Array) -> list[Call]:
        return [device.kernel("dropout", source.size, source, *mask, len(source), source[0].size, target)]

    return _op(site, apply(site.x, site.y), [] if site.dx is None else apply(site.dy, site.dx))


PATTERNS = (
    Pattern("cuDNN convolution", conv, Conv, (ReLU(), MaxPool(2))),
    Pattern("cuDNN pooling", pool, MaxPool),
    Pattern("cuDNN pooling", pool, AveragePool),
    Pattern("cuBLAS product", dense, Dense, (ReLU(),)),
    Pattern("ReLU kernel", relu, ReLU),
    Pattern("normalisation kernel", normalise, BatchNorm, (ReLU(),)),
    Pattern("dropout kernel", dropout, Dropout),
)


def _op(site: Site, forward: list[Call], backward: list[Call]) -> Op:
    name = site.nodes[0].name
    return Op([Phase(f"{name} forward", forward)], [Phase(f"{name} backward", backward)])


def _sizes(activation: Array) -> tuple[int, int, int]:
    batch, channels, height, width = activation.shape
    return batch, channels, height * width


def _activate(device: Device, x: Array, bias: Array, has_relu: bool, y: Array) -> Call:
    return device.kernel("activate", x.size, x, bias, has_relu, *_sizes(x), y)


def _activate_backward(device: Device, site: Site, d_bias: Array) -> Call:
    y = site.y if site.has(ReLU) else None
    return device.kernel("activate_backward", d_bias.size * THREADS, y, *_sizes(site.y), site.dy, d_bias)


def _copy(device: Device, source: Array, target: Array) -> list[Call]:
    return [] if source is target else [_activate(device, source, None, False, target)]


def _aligned(backend: Card, slot: Array) -> Array:
    """A slot may start at any float, and cuDNN's kernels may load four at once. LeNet's need no copy."""
    return backend.zeros(slot.shape) if slot.data.ptr % _ALIGNMENT else slot
