"""ReLU and dropout. Their loops are simple enough for LLVM to vectorise."""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import at, helper
from lenet_cli.backends.cpu.ops.layout import numbered
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Dropout, ReLU
from lenet_cli.model.layers.base import Array


def _flat(activation: Array) -> Array:
    return channels_last(activation).reshape(-1)


def mask_by_relu(shop: Workshop, site: Site) -> list[Stage]:
    """Carry `dy` back through an op's fused ReLU, in place."""
    if not site.has(ReLU):
        return []
    size = shop.constant([site.y[0].size], np.int64)
    return [shop.by_image(zero_where_dead, _flat(site.y), _flat(site.dy), size)]


def zero_where_dead(first: int, last: int, _: int, y: Any, dy: Any, size: Any) -> None:
    outputs, gradient = at(y, first * size[0]), at(dy, first * size[0])
    for element in range((last - first) * size[0]):
        gradient[element] = gradient[element] if outputs[element] > 0 else np.float32(0)


def bind_dropout(shop: Workshop, site: Site) -> Op:
    node = site.nodes[0]
    assert isinstance(node.layer, Dropout)
    layer = node.layer if site.training else Dropout(0.0)
    counters = shop.constant(_flat(numbered(site.x[:1])), np.uint32)  # elements count channels first
    words = shop.constant([node.position, layer.threshold, shop.batch], np.uint32)
    settings = (
        site.feed.rows.keys.ravel(),
        site.feed.cursor,
        counters,
        words,
        shop.constant([1 / (1 - layer.rate)]),
    )
    forward = [shop.by_image(drop, _flat(site.x), _flat(site.y), *settings)]
    if site.dx is None:
        return Op(forward)
    return Op(forward, [shop.by_image(drop, _flat(site.dy), _flat(site.dx), *settings)])


def drop(
    first: int,
    last: int,
    _: int,
    x: Any,
    y: Any,
    keys: Any,
    cursor: Any,
    counters: Any,
    words: Any,
    gain: Any,
) -> None:
    """Drawing the mask again for the backward pass is cheaper than storing it."""
    position, threshold, batch, size, scale = words[0], words[1], words[2], len(counters), gain[0]
    for image in range(first, last):
        key = _draw(keys[cursor[0] * batch + image], position)
        source, target = at(x, image * size), at(y, image * size)
        for element in range(size):
            survives = _draw(key, counters[element]) >= threshold
            target[element] = source[element] * scale if survives else np.float32(0)


@helper
def _draw(key: Any, counter: Any) -> Any:
    """`randomness.draw`, for single words. Numba widens every result to 64 bits unless it is told not to."""
    word = np.uint32(key + counter * np.uint32(0x9E3779B9))
    word = np.uint32((word ^ (word >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    word = np.uint32((word ^ (word >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(word ^ (word >> np.uint32(16)))
