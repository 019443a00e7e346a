"""Kernels that only move floats, between the files' layout and the ones that other kernels want."""

from typing import Any

import numpy as np

from lenet_cli.backends.cpu.language import at
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop
from lenet_cli.model.layers.base import Array

PADDING = -1  # as an index: leave the target's zero there


def numbered(array: Array) -> Array:
    """Each element's flat index. Transposing and padding this describes a new layout."""
    return np.arange(array.size, dtype=np.int32).reshape(array.shape)


def pack(shop: Workshop, source: Array, order: Array) -> tuple[Stage, Array]:
    """A private copy of `source` laid out as `order`, and the stage that refreshes it."""
    packed = shop.zeros(order.shape)
    return collect(shop, source[None], order, packed), packed


def collect(shop: Workshop, parts: Array, order: Array, target: Array) -> Stage:
    """target = the sum over `parts` of their elements at `order`."""
    arguments = parts.reshape(-1), shop.constant(order.ravel(), np.int32), target.reshape(-1)
    return Stage(collect_elements, order.size, (*arguments, shop.constant(parts[0].size, np.int64)[None]))


def collect_elements(
    first: int, last: int, _: int, parts: Any, order: Any, target: Any, part_size: Any
) -> None:
    indices, results = at(order, first), at(target, first)
    for start in range(0, len(parts), part_size[0]):
        part = at(parts, start)
        for element in range(last - first):
            if indices[element] != PADDING:
                results[element] = part[indices[element]] + (results[element] if start else np.float32(0))


def transpose(first: int, last: int, _: int, source: Any, target: Any) -> None:
    for image in range(first, last):
        for row in range(target.shape[1]):
            for column in range(target.shape[2]):
                target[image, row, column] = source[image, column, row]


def copy_into_frame(first: int, last: int, _: int, x: Any, framed: Any, border: int) -> None:
    """The border stays zero."""
    for image in range(first, last):
        for row in range(x.shape[1]):
            source, target = at(x, image, row), at(framed, image, row + border, border)
            for element in range(x.shape[2] * x.shape[3]):
                target[element] = source[element]
