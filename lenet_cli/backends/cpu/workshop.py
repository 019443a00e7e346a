"""What an op needs while it is being bound: memory, tile sizes and the number of tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.target import Target
from lenet_cli.model.layers.base import Array

CACHE_FLOATS = 6 * 1024  # what a kernel may count on keeping in the first-level cache


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def channels_last(activation: Array) -> Array:
    """An activation as it lies in memory: (images, rows, columns, channels)."""
    return activation.transpose(0, 2, 3, 1)


@dataclass(frozen=True)
class Workshop:
    target: Target
    zeros: Callable[..., Array]
    batch: int
    tasks: int

    def by_image(self, kernel: Callable[..., Any], *arguments: Any, keeps_sums: bool = False) -> Stage:
        return Stage(kernel, self.batch, arguments, by_image=True, keeps_sums=keeps_sums)

    def scratch(self, *shape: int, dtype: Any = np.float32) -> Array:
        """An array of `shape` for each task."""
        return self.zeros((self.tasks, *shape), dtype)

    def constant(self, values: Any, dtype: Any = np.float32) -> Array:
        """Numbers that are read at run time, so that other values need no other kernel."""
        array = self.zeros(np.shape(values), dtype)
        array[...] = values
        return array

    def block_width(self, total: int, most_vectors: int) -> int:
        """The tile width that covers `total` floats in the fewest vector operations.

        Blocks are equal, so a kernel shifts the last one back over its neighbour, or pads.
        """
        lanes = self.target.lanes
        if total <= most_vectors * lanes:
            return total
        widths = range(most_vectors * lanes, most_vectors // 2 * lanes, -lanes)
        return min(widths, key=lambda width: round_up(total, width) // width * (width + lanes // 2))
