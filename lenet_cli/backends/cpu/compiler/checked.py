"""The arrays of an interpreted kernel. They refuse the indices that compiled code would get wrong."""

from typing import Any

import numpy as np


class Memory(np.ndarray[Any, Any]):
    """NumPy wraps a negative index and clips a slice, where compiled code would read or write outside."""

    def __getitem__(self, key: Any) -> Any:
        _check(key, self.shape)
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _check(key, self.shape)
        super().__setitem__(key, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array is self:  # the result of += and its like
            return self
        return array.view(Registers) if array.ndim else array[()]

    def copy(self, *_: Any) -> Any:
        return self.astype(self.dtype)

    def astype(self, dtype: Any, *_: Any) -> Any:
        return np.array(self, dtype, order="C").view(Registers)


class Registers(Memory):
    """A tile. Like a number it never changes: `+=` gives its name a new one."""

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("a tile cannot be changed; make a new one")

    def _not_in_place(self, _: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _not_in_place
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _not_in_place


def _check(key: Any, shape: tuple[int, ...]) -> None:
    indices = [index for index in (key if isinstance(key, tuple) else (key,)) if index is not None]
    for axis, (index, size) in enumerate(zip(indices, shape, strict=False)):
        if isinstance(index, slice):
            inside = 0 <= (index.start or 0) <= (size if index.stop is None else index.stop) <= size
        elif isinstance(index, np.ndarray):
            inside = index.min() >= 0 and index.max() < size
        else:
            inside = 0 <= index < size
        if not inside:
            raise IndexError(f"{index} is outside axis {axis} of an array of shape {shape}")
