"""How Winograd's tiles cover a convolution, and the buffers that hold them."""

from typing import NamedTuple

from lenet_cli.backends.cpu.compiler.language import Floats, prefetch
from lenet_cli.backends.cpu.ops.matmul import Factor
from lenet_cli.backends.cpu.ops.pairs import own, room_for_rows
from lenet_cli.backends.cpu.ops.resources import CACHE_LINE, Resources, ceil_divide, even_size, spaced
from lenet_cli.backends.cpu.ops.toom_cook import Matrix, span_of
from lenet_cli.backends.cpu.ops.winograd_transforms import Band, Side
from lenet_cli.model.layers import Conv

# Of a tile's outputs, by the kernel's size and stride.
SIDES = {(3, 1): (2, 3, 4, 5, 6, 7), (5, 1): (2, 4, 8), (3, 2): (2, 4)}
GROUP = 16  # tiles that share one pass over the transformed kernels
NARROW, NARROW_GROUP = 16, 6  # up to this many channels and filters, a group that stays in cache wins
WIDE, WIDE_GROUP = 128 * 128, 32  # from this many channels times filters, a pass over the kernels costs more
UNCACHED = 256 * 256  # and beyond this many, they come from memory
# What a batch's work on the kernels costs, in tiles: when they change with every step, and when they do not.
TRANSFORMING_KERNELS, FETCHING_KERNELS = 100, 16


class Tiling(NamedTuple):
    span: int  # the side of a tile in the domain
    down: int  # bands in an image
    across: int  # tiles in a band
    group: int  # bands in a group
    inputs: Side
    outputs: Side
    kernel: Matrix

    @property
    def grain(self) -> int:
        """The images in a group."""
        return max(1, self.group // self.down)


class Room(NamedTuple):
    """The buffers for the inputs or their gradient; or for the outputs or theirs. Each task has its own."""

    halfway: Floats
    tiles: Floats  # (a group's tiles, span, span, channels or filters in whole vectors)
    is_kept: bool  # `tiles` is for the whole batch instead
    pairs: Factor | None  # in mixed precision, for one position of a group


def best_side(resources: Resources, layer: Conv, channels: int, sides: tuple[int, int], trains: bool) -> int:
    """Return the side of the tiles that cover the outputs soonest. Costs are in products of one tile."""
    (rows, columns), is_cached = sides, channels * layer.filters <= UNCACHED
    fetching = 0.15 if is_cached else 3  # the transformed kernels
    is_wide = channels * layer.filters >= WIDE
    if is_wide and trains:
        fetching = max(fetching, TRANSFORMING_KERNELS / resources.batch)
    elif is_wide and resources.splits_images and not resources.mixed:  # in 16 bits, it would change scores
        fetching = max(fetching, FETCHING_KERNELS / resources.batch)

    def cost(side: int) -> float:
        span = span_of(Matrix("input", side, layer.size, layer.stride))
        tiles = ceil_divide(rows, side) * ceil_divide(columns, side)
        transforming = span / channels + span / layer.filters
        return span**2 * (tiles * (1 + transforming) + fetching)

    return min(SIDES[layer.size, layer.stride], key=cost)


def tiling_of(
    resources: Resources, layer: Conv, channels: int, sides: tuple[int, int], trains: bool
) -> Tiling:
    side, lanes = best_side(resources, layer, channels, sides, trains), resources.unit.lanes
    down, across = (ceil_divide(each, side) for each in sides)
    inputs, kernel, outputs = (
        Matrix(each, side, layer.size, layer.stride) for each in ("input", "kernel", "output")
    )
    group = GROUP if channels * layer.filters < WIDE else WIDE_GROUP
    group = NARROW_GROUP if max(channels, layer.filters) <= NARROW else group
    bands = ceil_divide(group, across)
    if trains or resources.splits_images:  # otherwise, the same kernels serve any number of images
        bands = even_size(ceil_divide(down * resources.batch, resources.tasks), bands)
    return Tiling(
        span_of(kernel),
        down,
        across,
        bands,
        Side(inputs, layer.stride * (side - 1) + layer.size, side * layer.stride, layer.padding, lanes),
        Side(outputs, side, side, 0, lanes),
        kernel,
    )


def room_for(resources: Resources, tiling: Tiling, side: Side, channels: int, is_kept: bool = False) -> Room:
    tiles, shape = tiling.group * tiling.across, (tiling.span, tiling.span, resources.padded(channels))
    every = resources.batch * tiling.down * tiling.across
    return Room(
        resources.per_task(tiling.span, side.step * (tiling.across - 1) + side.size, channels),
        spaced(resources.shared, every + tiles, *shape)
        if is_kept
        else spaced(resources.per_task, tiles, *shape),
        is_kept,
        room_for_rows(resources, tiles, channels),
    )


def own_room(room: Room, tiling: Tiling, task: int, start: int) -> Room:
    """For the group from band `start`, counted through the whole batch."""
    first, count = start * tiling.across, tiling.group * tiling.across
    tiles = room.tiles[first : first + count] if room.is_kept else room.tiles[task]
    return Room(room.halfway[task], tiles, False, own(room.pairs, task))


def band_of(room: Room, tiling: Tiling, start: int, slot: int) -> Band:
    (image, row), first = divmod(start + slot, tiling.down), slot * tiling.across
    return Band(image, row, tiling.down, room.tiles[first : first + tiling.across])


def at(tiles: Floats, position: int) -> Floats:
    """(tiles, channels or filters)."""
    return tiles[:, position // tiles.shape[1], position % tiles.shape[1]]


def fetch_next_group(activation: Floats, tiling: Tiling, start: int, position: int) -> None:
    """A little at each position, so that memory works while the products are taken."""
    _, rows, columns, channels = activation.shape
    band = rows * columns * channels // tiling.down
    lines = ceil_divide(band * tiling.group, tiling.span**2 * CACHE_LINE)
    for line in range(position * lines, (position + 1) * lines):
        prefetch(activation, (start + tiling.group) * band + line * CACHE_LINE)
