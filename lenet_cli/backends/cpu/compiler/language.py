"""What kernels are written in: a subset of Python and NumPy, and the functions here.

These definitions are the specification. They run when a kernel is interpreted, and `primitives.py` gives
the same functions their machine code. docs/kernels.md describes the language.
"""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.cpu.compiler.checked import Memory, Registers

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
# A small array of constant shape, held in vector registers with its last axis along the lanes.
Tile: TypeAlias = Any

# A compiled kernel takes the address of its table of arguments, and a Piece.
ENTRY_POINT = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)
_atomic = threading.Lock()


class Piece(NamedTuple):
    """Every kernel's first argument: the items to work on."""

    first: int
    last: int  # one past the end
    task: int  # differs between pieces that run at once, so it picks their buffers
    share: int = 0  # which of the stage's pieces it is, and so where it leaves a sum


class VectorUnit(NamedTuple):
    lanes: int  # floats in a register
    registers: int


def blocks(length: int, size: int) -> Iterator[slice]:
    """Slices that cover a constant `length`. A loop over them is compiled again for a shorter last one."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def unrolled(count: int) -> tuple[int, ...]:
    """As `range`, but a loop's body is compiled once for each value, which is then a constant."""
    return tuple(range(count))


def zeros(shape: Sequence[int], dtype: type = np.float32) -> Tile:
    return np.zeros(shape, dtype).view(Registers)


def stack(rows: Sequence[Tile]) -> Tile:
    return np.stack(rows).view(Registers)


def where(condition: Tile, then: Tile, otherwise: Tile) -> Tile:
    """Choose, element by element."""
    chosen: Any = np.where(condition, then, otherwise)
    return chosen.view(Registers) if chosen.ndim else chosen[()]


def pair_products(a: Tile, b: Tile) -> Tile:
    """Each int32 holds two int16. Gives low times low plus high times high, in whole vectors, on x86."""
    return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16)


def scratch(shape: Sequence[int]) -> Floats:
    """A small array on the stack. Its values are undefined, which shows as NaN when interpreted."""
    return np.full(shape, np.nan, np.float32).view(Memory)


def prefetch(array: Any, offset: int) -> None:
    """Start loading the cache line `offset` elements after the array's first. It may lie outside."""


def atomic_read(cell: Integers) -> int:
    """Of the first int64 in `cell`. Whatever was written before that value is visible too."""
    with _atomic:
        return int(cell[0])


def atomic_add(cell: Integers, amount: int) -> int:
    """Returns the old value."""
    with _atomic:
        cell[0] += amount
        return int(cell[0]) - amount


def atomic_swap(cell: Integers, expected: int, new: int) -> bool:
    """Write `new` only if `expected` is there, and say whether it was."""
    with _atomic:
        if found := bool(cell[0] == expected):
            cell[0] = new
        return found


def pause() -> None:
    """Tell the processor that this is a waiting loop."""


def call(entry_point: int, table: int, piece: Piece) -> None:
    """Run another compiled kernel, by address."""
    ENTRY_POINT(entry_point)(table, *piece)
