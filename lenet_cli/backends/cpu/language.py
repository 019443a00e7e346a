"""What kernels are written in: the Python that Numba compiles, plus the few operations declared here.

LLVM's auto-vectoriser does not build register tiles, so kernels name them. `lowering.py` gives these
declarations their code; they stand apart so that a run with a warm cache never imports Numba.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

Address: TypeAlias = Any  # of an array element; `address[i]` is the i-th after it
Vectors: TypeAlias = Any  # a tile's value. It has + - * with its like, and with a number on the right.
# Where a tile's rows lie, in elements from an address: a constant distance, or an offset for each.
Steps: TypeAlias = int | tuple[int, ...]
_Function = TypeVar("_Function", bound=Callable[..., Any])

HELPERS: list[Callable[..., Any]] = []
CONCURRENT: set[Callable[..., Any]] = set()


def helper(function: _Function) -> _Function:
    """Mark a function that kernels call."""
    HELPERS.append(function)
    return function


def concurrent(kernel: _Function) -> _Function:
    """Mark a kernel whose arrays other threads change while it reads them."""
    CONCURRENT.add(kernel)
    return kernel


@dataclass(frozen=True)
class Tile:
    """`rows` x `width` floats held in registers. Given as an argument, a kernel receives it full of zeros."""

    rows: int
    width: int


@dataclass(frozen=True)
class Matrix:
    """Constants for `mix`, as factors that are applied one after the other. Their zeros cost nothing."""

    factors: tuple[tuple[tuple[float, ...], ...], ...]

    @property
    def T(self) -> "Matrix":
        return Matrix(tuple(tuple(zip(*factor, strict=True)) for factor in reversed(self.factors)))


def _declared() -> Any:
    raise NotImplementedError("this runs only inside a compiled kernel")


def at(array: Any, *index: int) -> Address:
    """The address of an element. Missing indices are 0, and the last may run past its axis.

    An address serves as an array of one axis.
    """
    return _declared()


def blank(like: Vectors) -> Vectors:
    """A tile of zeros."""
    return _declared()


def load(like: Vectors, address: Address, steps: Steps) -> Vectors:
    """A tile shaped as `like`, each row read from consecutive floats."""
    return _declared()


def spread(like: Vectors, address: Address, steps: Steps) -> Vectors:
    """A tile shaped as `like`, each row filled with one float."""
    return _declared()


def pick(like: Vectors, address: Address, steps: Steps, choices: Address) -> Vectors:
    """A tile shaped as `like`. Each row has four floats, and `choices` picks one for each column."""
    return _declared()


def store(tile: Vectors, address: Address, steps: Steps) -> None:
    """Write each row, converted if the address holds integers."""
    _declared()


def rows(tile: Vectors) -> Any:
    """A tuple of one-row tiles."""
    return _declared()


def mix(matrix: Matrix, like: Vectors, source: Address, step: int, target: Address, target_step: int) -> None:
    """target = matrix @ source, both in memory, with rows as wide as the one-row tile `like`."""
    _declared()


def sums(tile: Vectors) -> Any:
    """A tuple with the sum of each row."""
    return _declared()


def any_nonzero(tile: Vectors) -> bool:
    return bool(_declared())


def if_greater(left: Vectors, right: Vectors, then: Vectors, otherwise: Vectors) -> Vectors:
    """Choose, element by element."""
    return _declared()


def atomic_read(address: Address) -> int:
    return int(_declared())


def atomic_add(address: Address, amount: int) -> int:
    """Returns the old value."""
    return int(_declared())


def atomic_swap(address: Address, expected: int, new: int) -> bool:
    """Write `new` only if `expected` is there, and say whether it was."""
    return bool(_declared())


def pause() -> None:
    """Tell the processor that this is a waiting loop."""
    _declared()


def call(entry: int, arguments: int, first: int, last: int, task: int) -> None:
    """Run another compiled kernel, by address."""
    _declared()
