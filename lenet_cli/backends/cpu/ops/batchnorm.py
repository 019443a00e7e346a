"""Batch normalisation with ReLU fused.

Each pass needs two sums for each channel over the whole batch. Tasks sum their own images in float64, one
small stage turns the sums into coefficients, and what is left is linear in each element.
"""

import math
from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import at
from lenet_cli.backends.cpu.ops.elementwise import mask_by_relu
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import ReLU
from lenet_cli.model.layers.batchnorm import EPSILON, MOMENTUM

# Rows of the coefficient table. y = (x - MEAN) * GAIN + bias; dx = dy * GAIN - (x - MEAN) * SLOPE - SHIFT.
MEAN, INVERSE_DEVIATION, GAIN, SLOPE, SHIFT = range(5)


def bind(shop: Workshop, site: Site) -> Op:
    batch, channels = site.x.shape[:2]
    x, y, dx, dy = (
        None if a is None else channels_last(a).reshape(batch, -1, channels)
        for a in (site.x, site.y, site.dx, site.dy)
    )
    (scale, bias), table = site.parameters, shop.zeros((5, channels))
    sums, count = (
        shop.scratch(2, channels, dtype=np.float64),
        shop.constant([site.x.size // channels], np.int64),
    )
    forward = [
        Stage(settle_forward, channels, (sums, count, scale, *site.statistics, table, site.training)),
        shop.by_image(normalise, x, table, bias, y, site.has(ReLU)),
    ]
    if not site.training:
        return Op(forward)
    backward = [
        *mask_by_relu(shop, site),
        shop.by_image(sum_products, dy, x, sums, keeps_sums=True),
        Stage(settle_backward, channels, (sums, count, table, *site.gradients)),
    ]
    if dx is not None:
        backward.append(shop.by_image(carry_back, x, dy, table, dx))
    return Op([shop.by_image(sum_products, x, x, sums, keeps_sums=True), *forward], backward)


def sum_products(first: int, last: int, task: int, a: Any, b: Any, sums: Any) -> None:
    """The sums of `a` and of `a * b`."""
    plain, product, channels = at(sums, task, 0), at(sums, task, 1), a.shape[2]
    for channel in range(channels):
        plain[channel] = product[channel] = 0
    for place in range((last - first) * a.shape[1]):
        left, right = at(a, first, place), at(b, first, place)
        for channel in range(channels):
            plain[channel] += left[channel]
            product[channel] += np.float64(left[channel]) * right[channel]


def settle_forward(
    first: int,
    last: int,
    _: int,
    sums: Any,
    count: Any,
    scale: Any,
    means: Any,
    variances: Any,
    table: Any,
    training: bool,
) -> None:
    for channel in range(first, last):
        mean, variance = np.float64(means[channel]), np.float64(variances[channel])
        if training:
            mean = variance = np.float64(0)
            for task in range(len(sums)):
                mean += sums[task, 0, channel] / count[0]
                variance += sums[task, 1, channel] / count[0]
            variance = abs(variance - mean * mean)  # rounding can take a constant channel's below zero
            means[channel] += MOMENTUM * (mean - means[channel])
            variances[channel] += MOMENTUM * (variance * count[0] / max(count[0] - 1, 1) - variances[channel])
        table[MEAN, channel] = mean
        table[INVERSE_DEVIATION, channel] = 1 / math.sqrt(variance + EPSILON)
        table[GAIN, channel] = scale[channel] * table[INVERSE_DEVIATION, channel]


def normalise(first: int, last: int, _: int, x: Any, table: Any, bias: Any, y: Any, relu: bool) -> None:
    for place in range((last - first) * x.shape[1]):
        source, target = at(x, first, place), at(y, first, place)
        for channel in range(x.shape[2]):
            value = (source[channel] - table[MEAN, channel]) * table[GAIN, channel] + bias[channel]
            target[channel] = np.float32(0) if relu and value < 0 else value


def settle_backward(
    first: int, last: int, _: int, sums: Any, count: Any, table: Any, d_scale: Any, d_bias: Any
) -> None:
    for channel in range(first, last):
        plain = product = 0.0
        for task in range(len(sums)):
            plain += sums[task, 0, channel]
            product += sums[task, 1, channel]
        inverse_deviation, share = table[INVERSE_DEVIATION, channel], table[GAIN, channel] / count[0]
        d_scale[channel] = (product - table[MEAN, channel] * plain) * inverse_deviation
        d_bias[channel] = plain
        table[SLOPE, channel] = share * d_scale[channel] * inverse_deviation
        table[SHIFT, channel] = share * plain


def carry_back(first: int, last: int, _: int, x: Any, dy: Any, table: Any, dx: Any) -> None:
    for place in range((last - first) * x.shape[1]):
        inputs, gradient, target = at(x, first, place), at(dy, first, place), at(dx, first, place)
        for channel in range(x.shape[2]):
            through_batch = (inputs[channel] - table[MEAN, channel]) * table[SLOPE, channel]
            target[channel] = gradient[channel] * table[GAIN, channel] - through_batch - table[SHIFT, channel]
