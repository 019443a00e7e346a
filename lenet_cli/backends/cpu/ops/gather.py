"""The step's images, from bytes to channels-last floats, distorted on the way if asked."""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Feed
from lenet_cli.backends.cpu.language import at
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop, channels_last
from lenet_cli.model.distortion import GRID, knot_weights
from lenet_cli.model.layers.base import Array


def bind(shop: Workshop, feed: Feed, x: Array) -> list[Stage]:
    x, source = channels_last(x), (feed.images, feed.rows.indices.ravel(), feed.cursor)
    if feed.rows.grids is None:
        return [shop.by_image(scale_images, *source, x)]
    upright, grids = shop.zeros(x.shape), feed.rows.grids.reshape(-1, 2, GRID, GRID)
    down, across = (shop.constant(knot_weights(side).T) for side in x.shape[1:3])
    lines, sources = shop.scratch(2, GRID, x.shape[2]), shop.scratch(2, x.shape[1] * x.shape[2])
    return [
        shop.by_image(scale_images, *source, upright),
        shop.by_image(distort_images, upright, grids, feed.cursor, down, across, lines, sources, x),
    ]


def scale_images(first: int, last: int, _: int, images: Any, indices: Any, cursor: Any, x: Any) -> None:
    channels = x.shape[3]
    for image in range(first, last):
        for channel in range(channels):
            source, target = at(images, indices[cursor[0] * len(x) + image], channel), at(x, image)
            for pixel in range(x.shape[1] * x.shape[2]):
                target[pixel * channels + channel] = np.float32(source[pixel]) / np.float32(255)


def distort_images(
    first: int,
    last: int,
    task: int,
    upright: Any,
    grids: Any,
    cursor: Any,
    down: Any,
    across: Any,
    lines: Any,
    sources: Any,
    x: Any,
) -> None:
    _, height, width, channels = x.shape
    for image in range(first, last):
        for axis in range(2):  # interpolate the knots across, and then down
            edge = np.float32(x.shape[1 + axis] - 1)
            for line in range(GRID):
                knots = at(grids, cursor[0] * len(x) + image, axis, line)
                for column in range(width):
                    value = np.float32(0)
                    for knot in range(GRID):
                        value += knots[knot] * across[knot, column]
                    lines[task, axis, line, column] = value
            for row in range(height):
                for column in range(width):
                    value = np.float32(0)
                    for line in range(GRID):
                        value += down[line, row] * lines[task, axis, line, column]
                    value = value if value > 0 else np.float32(0)
                    at(sources, task, axis)[row * width + column] = value if value < edge else edge

        pixels, target = at(upright, image), at(x, image)
        for pixel in range(height * width):
            source_row, source_column = sources[task, 0, pixel], sources[task, 1, pixel]
            top, left = np.int32(source_row), np.int32(source_column)
            lower, later = source_row - np.float32(top), source_column - np.float32(left)
            below, beside = width * channels if top < height - 1 else 0, channels if left < width - 1 else 0
            for channel in range(channels):
                corner = (top * width + left) * channels + channel
                a, b = pixels[corner], pixels[corner + beside]
                c, d = pixels[corner + below], pixels[corner + below + beside]
                upper = a + (b - a) * later
                target[pixel * channels + channel] = upper + (c + (d - c) * later - upper) * lower
