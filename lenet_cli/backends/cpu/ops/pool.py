"""Max-pooling on its own, for the pools that no convolution has fused."""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import at
from lenet_cli.backends.cpu.workshop import Workshop, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import MaxPool


def bind(shop: Workshop, site: Site) -> Op:
    layer = site.nodes[0].layer
    assert isinstance(layer, MaxPool)
    y = channels_last(site.y)
    winners = shop.zeros(y.shape, np.int32)
    forward = [shop.by_image(find_maxima, channels_last(site.x), y, winners, layer.size)]
    if site.dx is None:
        return Op(forward)
    dy, dx = channels_last(site.dy), channels_last(site.dx)
    return Op(forward, [shop.by_image(credit_winners, dy, winners, dx, layer.size)])


def find_maxima(first: int, last: int, _: int, x: Any, y: Any, winners: Any, size: int) -> None:
    for image in range(first, last):
        for row, column in np.ndindex(y.shape[1], y.shape[2]):
            best, winner = at(y, image, row, column), at(winners, image, row, column)
            for place in range(size * size):
                values = at(x, image, row * size + place // size, column * size + place % size)
                for channel in range(y.shape[3]):
                    wins = place == 0 or values[channel] > best[channel]
                    best[channel] = values[channel] if wins else best[channel]
                    winner[channel] = place if wins else winner[channel]


def credit_winners(first: int, last: int, _: int, dy: Any, winners: Any, dx: Any, size: int) -> None:
    """Rows and columns that fill no window keep the zeros that they were allocated with."""
    for image in range(first, last):
        for row, column in np.ndindex(dy.shape[1], dy.shape[2]):
            gradient, winner = at(dy, image, row, column), at(winners, image, row, column)
            for place in range(size * size):
                target = at(dx, image, row * size + place // size, column * size + place % size)
                for channel in range(dy.shape[3]):
                    target[channel] = gradient[channel] if winner[channel] == place else np.float32(0)
