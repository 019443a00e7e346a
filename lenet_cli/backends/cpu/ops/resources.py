"""What an op has to work with while it is being bound: memory, the vector unit, and the number of tasks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.compiler.arguments import Kernel
from lenet_cli.backends.cpu.compiler.language import VectorUnit
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.system.arrays import Array

CACHE_LINE = 16  # floats
NARROWEST_GAP, WIDEST_GAP = 1 << 10, 1 << 15  # in elements
FIRST_LEVEL_CACHE = 5 * 1024  # the floats that a kernel may count on keeping there


def ceil_divide(number: int, divisor: int) -> int:
    return (number + divisor - 1) // divisor


def round_up(number: int, multiple: int) -> int:
    return ceil_divide(number, multiple) * multiple


def even_size(total: int, most: int) -> int:
    """The size that cuts `total` into the fewest blocks of at most `most`, as evenly as it can."""
    return ceil_divide(total, ceil_divide(total, most))


def spaced(allocate: Callable[..., Array], count: int, *shape: int) -> Array:
    """(count, *shape). A spare cache line keeps the `count` from falling on the same cache sets."""
    memory = allocate(count, math.prod(shape) + CACHE_LINE)
    return memory[..., :-CACHE_LINE].reshape(*memory.shape[:-1], *shape)


def channels_last(activation: Array) -> Array:
    """An activation as it lies in memory: (images, rows, columns, channels)."""
    return activation.transpose(0, 2, 3, 1)


def by_place(activation: Array) -> Array:
    """(images, places, channels); or None, for none."""
    if activation is None:
        return None
    return channels_last(activation).reshape(len(activation), -1, activation.shape[1])


@dataclass(frozen=True)
class Resources:
    unit: VectorUnit
    zeros: Callable[..., Array]
    batch: int
    tasks: int
    mixed: bool  # products take 16-bit operands
    splits_images: bool = False  # there are too few to keep every task busy

    @property
    def product_unit(self) -> VectorUnit:
        """What a tile of sums may use. A product of pairs needs a register before it is added."""
        return VectorUnit(self.unit.lanes, self.unit.registers - self.mixed)

    def by_image(self, kernel: Kernel, *arguments: Any, grain: int = 1, shares: int = 0) -> Stage:
        return Stage(kernel, self.batch, arguments, Role.BY_IMAGE, grain, shares)

    def by_part(self, kernel: Kernel, parts: int, *arguments: Any, grain: int = 1) -> Stage:
        """Bind a kernel whose items are parts of images, such as rows. Tasks may then share an image.

        Each image has so many `parts`, and the kernel does `grain` of them best together.
        """
        if not self.splits_images:
            images_together = max(1, grain // parts)
            return Stage(kernel, self.batch, arguments, Role.BY_IMAGE, images_together, parts=parts)
        items = self.batch * parts
        pieces = round_up(ceil_divide(items, grain), self.tasks)  # as many for every task
        return Stage(kernel, items, arguments, Role.IN_TURN, ceil_divide(items, pieces))

    def shares(self, images: int) -> int:
        """How many sums a gradient is taken in, if one costs little beside so many `images`.

        A task then gets two, so that a fast core can take one from a slow one.
        """
        return self.tasks * (2 if self.tasks > 1 and self.batch >= 2 * self.tasks * images else 1)

    def per_task(self, *shape: int, dtype: Any = np.float32) -> Array:
        """A lone task gets the strides of several, and so their compiled kernels."""
        return self.apart(max(self.tasks, 2), *shape, dtype=dtype)

    def apart(self, count: int, *shape: int, dtype: Any = np.float32) -> Array:
        """(count, *shape), with gaps: a core reads ahead, and would take its neighbour's cache lines."""
        size = round_up(math.prod(shape), CACHE_LINE)
        gap = min(max(size, NARROWEST_GAP), WIDEST_GAP)
        spaced = self.zeros((gap + count * (size + gap),), dtype)[gap:].reshape(count, -1)
        return spaced[:, : math.prod(shape)].reshape(count, *shape)

    def framed(self, shape: tuple[int, ...], border: int) -> tuple[Array, Array]:
        """A channels-last activation with a border of zeros, and its inside."""
        images, rows, columns, channels = shape
        whole = self.zeros((images, rows + 2 * border, columns + 2 * border, channels))
        return whole, whole[:, border : border + rows, border : border + columns]

    def shared(self, *shape: int) -> Array:
        return self.zeros(shape)

    def constant(self, values: Any, dtype: Any = np.float32) -> Array:
        array = self.zeros(np.shape(values), dtype)
        array[...] = values
        return array

    def weight_rows(self, *shape: int) -> Array:
        """Return rows of whole vectors."""
        return self.zeros((*shape[:-1], self.pitch(shape[-1])))[..., : self.padded(shape[-1])]

    def pitch(self, floats: int) -> int:
        """Return the room for a row. A long one gets a spare cache line, so a column uses all cache sets."""
        width = self.padded(floats)
        return width + CACHE_LINE * (width % (8 * CACHE_LINE) == 0)

    def padded(self, floats: int) -> int:
        """Rounded up to whole vectors."""
        return round_up(floats, self.unit.lanes)
