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
    for element in range(last - first):
        results[element] = (
            parts[np.uint32(indices[element])] if indices[element] != PADDING else np.float32(0)
        )
    for start in range(part_size[0], len(parts), part_size[0]):  # only gradients have more, and no padding
        part = at(parts, start)
        for element in range(last - first):
            results[element] += part[indices[element]]


def reorder(shop: Workshop, source: Array, order: Array, target: Array) -> Stage:
    """Each image of `target` takes the elements of that image of `source` at `order`."""
    indices = shop.constant(order.ravel(), np.int32)
    return shop.by_image(reorder_images, source.reshape(-1), indices, target.reshape(-1))


def reorder_images(first: int, last: int, _: int, source: Any, order: Any, target: Any) -> None:
    for image in range(first, last):
        values, results = at(source, image * len(order)), at(target, image * len(order))
        for element in range(len(order)):
            results[element] = values[order[element]]


def copy_into_frame(first: int, last: int, _: int, x: Any, framed: Any, border: int) -> None:
    """The border stays zero."""
    for image in range(first, last):
        for row in range(x.shape[1]):
            source, target = at(x, image, row), at(framed, image, row + border, border)
            for element in range(x.shape[2] * x.shape[3]):
                target[element] = source[element]


def copy_out_of_frame(first: int, last: int, _: int, framed: Any, x: Any, border: int) -> None:
    for image in range(first, last):
        for row in range(x.shape[1]):
            source, target = at(framed, image, row + border, border), at(x, image, row)
            for element in range(x.shape[2] * x.shape[3]):
                target[element] = source[element]
