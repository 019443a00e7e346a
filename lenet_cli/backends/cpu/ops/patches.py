"""The left factor of a product: a matrix, or a convolution's patches, which are gathered as they are used.

Patches are a view (images, rows, columns, kernel row, kernel column and channel), with one for each output.
"""

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats
from lenet_cli.backends.cpu.ops.layout import copy_values


def patches_of(x: Floats, size: int, stride: int) -> Floats:
    """Return the patches of an (images, rows, columns, channels) activation."""
    images, rows, columns, channels = x.shape
    lines = x.reshape(images, rows, columns * channels)
    windows = np.lib.stride_tricks.sliding_window_view(lines, (size, size * channels), (1, 2))
    return windows[:, ::stride, :: stride * channels]


def are_patches(x: Floats) -> bool:
    return len(x.shape) > 2


def gather_rows(x: Floats, first: int, count: int, wanted: tuple[int, int], out: Floats, lanes: int) -> None:
    """Copy `count` rows to the start of `out`. Each gets at least the `wanted` range of its columns."""
    for row in range(count):
        if are_patches(x):
            _, rows, columns, _, run = x.shape
            line, column = divmod(first + row, columns)
            patch = x[line // rows, line % rows, column]
            for down in range(wanted[0] // run, (wanted[1] + run - 1) // run):
                copy_values(patch[down], out[row, down * run :], lanes)
        else:
            copy_values(x[first + row], out[row], lanes)
