"""Keeping images in a temporary file, for jobs that look at only a few at a time."""

import math
import shutil
import tempfile
import weakref
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.layers.base import Shape
from lenet_cli.system.errors import LenetError


class Spilled:
    """A stand-in for a (count, channels, height, width) array of bytes, which are kept in a temporary file.

    A slice and `take` return a view, and read nothing. Any other index reads the images into an array.
    """

    dtype = np.dtype(np.uint8)

    def __init__(self, count: int, shape: Shape) -> None:
        self._shape = shape
        self._image_bytes = math.prod(shape)
        self._indices = np.arange(count)  # of its images in the file
        needed = count * self._image_bytes
        free = shutil.disk_usage(tempfile.gettempdir()).free
        if free < needed:
            raise _no_room(f"{count:,} need {needed:,} bytes, and {free:,} are free")
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._owner: Spilled | None = None  # a view holds on to its owner, so that the file stays open
        weakref.finalize(self, self._file.close)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._shape

    def __len__(self) -> int:
        return len(self._indices)

    def take(self, indices: Any, axis: int = 0) -> Self:
        view = copy(self)
        view._indices = self._indices[indices]
        view._owner = self
        return view

    def __getitem__(self, index: Any) -> Self | NDArray[np.uint8]:
        if isinstance(index, slice):
            return self.take(index)
        return self._read(self._indices[index])

    def _read(self, indices: NDArray[np.intp]) -> NDArray[np.uint8]:
        images = np.zeros((*np.shape(indices), *self._shape), np.uint8)
        for position, image in zip(
            np.ravel(indices).tolist(), images.reshape(-1, self._image_bytes), strict=True
        ):
            self._file.seek(position * self._image_bytes)
            self._file.readinto(image.data)
        return images

    def __setitem__(self, index: int, image: NDArray[np.uint8]) -> None:
        try:
            self._file.seek(int(self._indices[index]) * self._image_bytes)
            self._file.write(np.broadcast_to(image, self._shape).tobytes())
            self._file.flush()
        except OSError as error:
            raise _no_room(error.strerror) from None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.uint8]:
        return self._read(self._indices)


def _no_room(cause: object) -> LenetError:
    return LenetError(
        f"the resized images cannot wait in {tempfile.gettempdir()} ({cause}); "
        "set TMPDIR to a folder with more room"
    )
