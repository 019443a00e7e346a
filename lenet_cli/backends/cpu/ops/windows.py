"""A convolution's output as 2x2 windows, and what becomes of each: bias, ReLU and pooling."""

from typing import Any, NamedTuple

from lenet_cli.backends.cpu.language import (
    Tile,
    Vectors,
    any_nonzero,
    at,
    blank,
    helper,
    if_greater,
    load,
    rows,
    store,
)
from lenet_cli.backends.cpu.workshop import Workshop


class Output(NamedTuple):
    y: Any  # (images, rows, columns, filters)
    winners: Any  # like y: which of a window's places, 0 to 3 in reading order, was the first maximum
    bias: Any
    pooled: bool
    relu: bool


class Probe(NamedTuple):
    looks: bool
    tile: Vectors


def window_width(shop: Workshop, filters: int) -> int:
    """Filters in a block. Each of a window's four places needs its vectors, and the weights one set more."""
    return shop.block_width(filters, min(4, (shop.target.registers - 1) // 5))


@helper
def _along(output: Output, axis: int) -> int:
    size: int = output.y.shape[axis]
    return size if output.pooled else (size + 1) // 2


@helper
def window_count(output: Output) -> int:
    return _along(output, 1) * _along(output, 2)


@helper
def window_corner(output: Output, window: int) -> tuple[int, int]:
    """Without pooling, the last window of an odd side overlaps its neighbour."""
    top, left = 2 * (window // _along(output, 2)), 2 * (window % _along(output, 2))
    if output.pooled:
        return top, left
    return min(top, max(output.y.shape[1] - 2, 0)), min(left, max(output.y.shape[2] - 2, 0))


def ink_probe(x: Any, side: int) -> Probe:
    """For square patches of `x`. Only a picture's few channels are often blank, and quick to look at."""
    width = min(side, x.shape[2]) * x.shape[3]
    return Probe(True, Tile(min(side, x.shape[1]), width)) if width <= 24 else Probe(False, Tile(1, 1))


@helper
def has_ink(x: Any, image: int, top: int, left: int, probe: Probe) -> bool:
    """False only for a patch of zeros, as over a third of MNIST's are."""
    return not probe.looks or any_nonzero(load(probe.tile, at(x, image, top, left), x.shape[2] * x.shape[3]))


@helper
def finish_window(output: Output, total: Vectors, image: int, top: int, left: int, start: int) -> None:
    """Store a window's four sums for the filters from `start` on."""
    y = output.y
    total = total + load(total, at(output.bias, start), 0)
    if output.pooled:
        a, b, c, d = rows(total)
        zero = blank(a)
        upper, lower = if_greater(b, a, b, a), if_greater(d, c, d, c)
        upper_place, lower_place = if_greater(b, a, zero + 1, zero), if_greater(d, c, zero + 3, zero + 2)
        winner = if_greater(lower, upper, lower_place, upper_place)
        store(winner, at(output.winners, image, top // 2, left // 2, start), 0)
        best = rectified(if_greater(lower, upper, lower, upper), output.relu)
        store(best, at(y, image, top // 2, left // 2, start), 0)
    else:
        down = y.shape[2] * y.shape[3] if y.shape[1] > 1 else 0
        right = y.shape[3] if y.shape[2] > 1 else 0
        store(rectified(total, output.relu), at(y, image, top, left, start), (0, right, down, down + right))


@helper
def rectified(tile: Vectors, relu: bool) -> Vectors:
    """A NaN passes through, so that divergence shows."""
    return if_greater(blank(tile), tile, blank(tile), tile) if relu else tile
