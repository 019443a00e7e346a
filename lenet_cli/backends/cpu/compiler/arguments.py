"""How a kernel's arguments reach it.

Arrays and NumPy numbers are read at run time, from a table. All else is compiled in: Python's numbers,
strings and None, and each array's type, strides and shape. Only the length of an array's first axis is left
open, so that one kernel serves any batch. Tuples are taken apart, member by member.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.compiler.checked import Memory
from lenet_cli.backends.cpu.compiler.language import Integers, Piece

Kernel = Callable[..., int | None]


@dataclass(frozen=True)
class ArrayType:
    """It takes two words of the table: the address and the length."""

    element: type
    inner_shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


@dataclass(frozen=True)
class NumberType:
    """It takes one word of the table."""

    element: type


def map_members(function: Callable[[Any], Any], value: Any) -> Any:
    """The same nest of tuples, with `function` applied to everything else."""
    if not isinstance(value, tuple):
        return function(value)
    members = [map_members(function, member) for member in value]
    return value._make(members) if hasattr(value, "_make") else tuple(members)


def signature_of(arguments: tuple[Any, ...]) -> Any:
    """All that the machine code may assume of the arguments."""

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            strides = tuple(stride // value.itemsize for stride in value.strides)
            return ArrayType(np.dtype(value.dtype.name).type, value.shape[1:], strides)
        if isinstance(value, np.generic):
            return NumberType(np.dtype(value.dtype.name).type)
        if not isinstance(value, int | float | str | None):
            raise TypeError(f"a kernel cannot take a {type(value).__name__}")
        return value

    return map_members(describe, arguments)


def table_of(arguments: tuple[Any, ...]) -> Integers:
    words: list[bytes] = []

    def add(value: Any) -> None:
        if isinstance(value, np.ndarray):
            words.append(np.array([value.ctypes.data, len(value)], np.uint64).tobytes())
        elif isinstance(value, np.generic):
            words.append(value.tobytes().ljust(8, b"\0"))

    map_members(add, arguments)
    return np.frombuffer(b"".join(words), np.int64)


def interpret(kernel: Kernel, piece: Piece, arguments: tuple[Any, ...]) -> int | None:
    """Run a kernel as ordinary Python, on bounds-checked views of its arrays."""
    checked = map_members(lambda each: each.view(Memory) if isinstance(each, np.ndarray) else each, arguments)
    with np.errstate(all="ignore"):
        return kernel(piece, *checked)
