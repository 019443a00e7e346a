"""A kernel bound to its arguments: the CPU's kind of launch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class ArrayKind:
    """What compiled code assumes of an array. Its length is free, so one kernel serves any batch."""

    dtype: str
    inner_shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Stage:
    """`items` units of work, cut into pieces that threads run as `kernel(first, last, task, *arguments)`.

    No two pieces that run at once have the same `task`, so it picks their scratch. Arguments are contiguous
    arrays, constants that are compiled in (integers, booleans, Tiles and Matrices), and tuples of these. An
    array that the kernel writes must overlap no other.
    """

    kernel: Callable[..., Any]
    items: int
    arguments: tuple[Any, ...]
    # The items are the batch's images, and a piece touches no other's. Such stages follow each other with
    # no barrier.
    by_image: bool = False
    # It leaves a sum for each `task`. It is cut into one piece for each, so that rounding is always the same.
    keeps_sums: bool = False
    can_wait: bool = False  # only the update needs its result

    def kinds(self) -> tuple[Any, ...]:
        """The arguments with each array replaced by its kind: all that the machine code depends on."""
        return tuple(map(_kind, self.arguments))

    def table(self) -> Any:
        """The address and the length of each array."""
        arrays = list(_arrays(self.arguments))
        assert all(array.flags.c_contiguous for array in arrays)
        return np.array([(array.ctypes.data, len(array)) for array in arrays], np.int64)


def _kind(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return ArrayKind(argument.dtype.name, argument.shape[1:])
    return argument._make(map(_kind, argument)) if hasattr(argument, "_make") else argument


def _arrays(argument: Any) -> Iterator[Any]:
    if isinstance(argument, np.ndarray):
        yield argument
    elif isinstance(argument, tuple):
        for member in argument:
            yield from _arrays(member)
