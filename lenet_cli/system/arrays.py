"""Helpers for arrays, and the type of an array whose library is not known."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any  # only for code that serves both NumPy and CuPy

_Scalar = TypeVar("_Scalar", bound=np.generic)


def in_blocks(array: NDArray[_Scalar], values: int = 1 << 18) -> Iterator[NDArray[_Scalar]]:
    """Yield slices along the first axis, of about `values` values each.

    An array that is mapped from a disk is then read one block at a time.
    """
    values_per_row = max(1, math.prod(array.shape[1:]))
    step = max(1, values // values_per_row)
    return (np.ascontiguousarray(array[start : start + step]) for start in range(0, len(array), step))


def isin_sorted(asked: NDArray[np.uint64], known: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return `numpy.isin(asked, known)`. This is faster, because `known` must be sorted."""
    if not len(known):
        return np.zeros(len(asked), bool)
    nearest = np.searchsorted(known, asked).clip(max=len(known) - 1)
    return np.asarray(known[nearest] == asked)
