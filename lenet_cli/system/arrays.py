"""Helpers for arrays, and the type of an array whose library is not known."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any  # NumPy's or CuPy's


def in_blocks(array: Array, values: int = 1 << 18) -> Iterator[Array]:
    """Along its first axis, about so many values at a time. That reads one on disk bit by bit."""
    step = max(1, values // max(1, math.prod(array.shape[1:])))
    return (np.ascontiguousarray(array[start : start + step]) for start in range(0, len(array), step))


def among(asked: NDArray[np.uint64], known: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Do as numpy.isin, but more quickly, since `known` is sorted."""
    if not len(known):
        return np.zeros(len(asked), bool)
    nearest = np.searchsorted(known, asked).clip(max=len(known) - 1)
    return np.asarray(known[nearest] == asked)
