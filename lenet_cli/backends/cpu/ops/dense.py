"""The dense layer with ReLU fused: three matrix products, all by one kernel.

The kernel copies a narrow panel of the right matrix to where it stays in the first-level cache, and runs
down the left matrix in tiles. Skipping the zeros behind a ReLU does not pay: few units are dead for a whole
batch, and a row on its own needs a load for every multiply-add.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks, prefetch, zeros
from lenet_cli.backends.cpu.ops.elementwise import flat, rectified, relu_backward
from lenet_cli.backends.cpu.ops.layout import adding_up, copying
from lenet_cli.backends.cpu.ops.matmul import add_products
from lenet_cli.backends.cpu.ops.resources import (
    CACHE_LINE,
    FIRST_LEVEL_CACHE,
    Resources,
    ceil_divide,
    round_up,
)
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import ReLU


class Product(NamedTuple):
    """out = relu(left @ right + bias)."""

    left: Floats  # (rows, depth); or (depth, rows), if `transposed`
    right: Floats  # (depth, columns)
    out: Floats  # (rows, columns)
    transposed: bool = False
    bias: Floats | None = None  # (columns,)
    relu: bool = False


class Tiling(NamedTuple):
    panels: Floats  # (tasks, some of the depth, the width of a tile)
    height: int  # of a tile
    groups: np.int64  # of rows. An item is one group in one block of columns.
    lanes: int


def bind(resources: Resources, site: Site) -> Op:
    (weights, bias), (batch, channels) = site.parameters, site.x.shape[:2]
    x, dx, y = flat(site.x), None if site.dx is None else flat(site.dx), flat(site.y)
    flatten, unflatten = [], []
    if 1 < channels < x.shape[1]:  # the weights expect channels first
        x, planes = resources.zeros(x.shape), (batch, channels, -1)
        flatten = [copying(resources, site.x.reshape(planes), x.reshape(planes), Role.BY_IMAGE)]
        if dx is not None:
            stored, dx = dx.reshape(batch, -1, channels), resources.zeros(x.shape)
            unflatten = [copying(resources, dx.reshape(planes).swapaxes(1, 2), stored, Role.BY_IMAGE)]
    forward = [*flatten, _stage(resources, Product(x, weights.T, y, bias=bias, relu=site.has(ReLU)))]
    if site.dy is None:
        return Op(forward)

    dy, (d_weights, d_bias) = flat(site.dy), site.gradients
    backward = [resources.by_image(relu_backward, y, dy, resources.unit.lanes, grain=8)] * site.has(ReLU)
    backward += [
        _stage(resources, Product(dy, x, d_weights, transposed=True), Role.GRADIENT),
        adding_up(resources, dy, d_bias),
    ]
    if dx is not None:
        backward += [_stage(resources, Product(dy, weights, dx)), *unflatten]
    return Op(forward, backward)


def _stage(resources: Resources, product: Product, role: Role = Role.IN_TURN) -> Stage:
    (lanes, registers), (rows, columns) = resources.unit, product.out.shape
    width, height = min(3 * lanes, resources.padded(columns)), registers // 4
    panels = resources.per_task(FIRST_LEVEL_CACHE // width // 8 * 8, width)
    column_blocks = ceil_divide(columns, width)
    groups = min(ceil_divide(resources.tasks, column_blocks), ceil_divide(rows, height))
    return Stage(multiply, groups * column_blocks, (product, Tiling(panels, height, np.int64(groups), lanes)), role)


def multiply(piece: Piece, product: Product, tiling: Tiling) -> None:
    (rows, columns), width, groups = product.out.shape, tiling.panels.shape[2], int(tiling.groups)
    group_size = round_up(ceil_divide(rows, groups), tiling.height)
    for block in blocks(columns, width):
        item = block.start // width * groups
        for group in range(max(piece.first - item, 0), min(piece.last - item, groups)):
            first, last = min(group * group_size, rows), min((group + 1) * group_size, rows)
            _multiply_block(product, tiling, tiling.panels[piece.task], first, last, block)


def _multiply_block(product: Product, tiling: Tiling, buffer: Floats, first: int, last: int, block: slice) -> None:
    depth, whole = len(product.right), last - (last - first) % tiling.height
    for start in range(0, depth, len(buffer)):
        count = min(len(buffer), depth - start)
        right = product.right[start : start + count, block]
        panel = buffer[:count, : round_up(right.shape[1], tiling.lanes)]
        _pack(right, panel[:, : right.shape[1]])
        for top in range(first, whole, tiling.height):
            _multiply_tile(product, panel, start, top, tiling.height, block)
        for top in range(whole, last):
            _multiply_tile(product, panel, start, top, 1, block)


def _pack(right: Floats, panel: Floats) -> None:
    """Four rows at a time, which is how the compiler transposes best."""
    whole = len(right) - len(right) % 4
    for row in range(0, whole, 4):
        panel[row : row + 4] = right[row : row + 4]
    for row in range(whole, len(right)):
        panel[row] = right[row]


def _multiply_tile(product: Product, panel: Floats, start: int, top: int, height: int, block: slice) -> None:
    """Add one panel's share, which begins at `start` along the depth."""
    left, out = product.left.T if product.transposed else product.left, product.out[top : top + height, block]
    total = add_products(zeros((height, panel.shape[1])), left[top : top + height, start:], panel)[:, : out.shape[1]]
    if start:
        total += out
    elif product.bias is not None:
        total += product.bias[block]
    out[:] = rectified(total, product.relu) if start + len(panel) == len(product.right) else total
