"""Images that wait on disk, for jobs that look at only a few at a time."""

import math
import shutil
import tempfile
import weakref
from copy import copy
from typing import Any, Self

import numpy as np

from lenet_cli.model.layers.base import Shape
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError


class Spilled:
    """It stands in for a (count, channels, height, width) array of bytes, which lie in a nameless file.

    A slice and `take` read nothing. Any other index gives an array.
    """

    dtype = np.dtype(np.uint8)

    def __init__(self, count: int, shape: Shape) -> None:
        self._shape, self._size, self._places = shape, math.prod(shape), np.arange(count)
        if (free := shutil.disk_usage(tempfile.gettempdir()).free) < count * self._size:
            raise _no_room(f"{count:,} need {count * self._size:,} bytes, and {free:,} are free")
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._owner: Spilled | None = None  # of a view, which keeps the file open
        weakref.finalize(self, self._file.close)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._shape

    def __len__(self) -> int:
        return len(self._places)

    def take(self, places: Any, axis: int = 0) -> Self:
        view = copy(self)
        view._places, view._owner = self._places[places], self
        return view

    def __getitem__(self, index: Any) -> Array:
        if isinstance(index, slice):
            return self.take(index)
        places = self._places[index]
        images = np.zeros((*np.shape(places), *self._shape), np.uint8)
        for place, image in zip(np.ravel(places).tolist(), images.reshape(-1, self._size), strict=True):
            self._file.seek(place * self._size)
            self._file.readinto(image.data)
        return images

    def __setitem__(self, index: int, image: Array) -> None:
        try:
            self._file.seek(int(self._places[index]) * self._size)
            self._file.write(np.broadcast_to(image, self._shape).tobytes())
            self._file.flush()
        except OSError as error:
            raise _no_room(error.strerror) from None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self[np.arange(len(self))]


def _no_room(cause: object) -> LenetError:
    return LenetError(
        f"the resized images cannot wait in {tempfile.gettempdir()} ({cause}); "
        "set TMPDIR to a folder with more room"
    )
