"""A data file's bytes: gzip told by content, and the limits on what a file may promise."""

import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from lenet_cli.datasets.entries import Entry, naming_failures
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError

try:
    from zlib_ng import zlib_ng

    inflater: Any = zlib_ng  # as zlib, at twice the speed
except ImportError:  # `make test-gpu` runs with no installation
    inflater = zlib

MAX_IMAGES = 10_000_000
MAX_BYTES = 8 * 10**9  # of one array, or of all that is in an archive
MAX_PICTURE_BYTES = 500 * 10**6  # of one picture's file
GZIP = b"\x1f\x8b"
_BLOCK = 1 << 18  # bytes unpacked at a time: few calls, yet small enough to stay in cache
_BEST_GZIP_RATIO = 1032  # deflate cannot shrink anything further


@contextmanager
def open_data(file: Entry) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if need be. A failure to read them becomes a message."""
    try:
        with naming_failures(file), file.open() as stream:
            packed = stream.read(2) == GZIP
            stream.seek(0)
            yield io.BufferedReader(Gunzip(stream)) if packed else stream
    except EOFError:
        raise LenetError(f"{file}: the gzip data is truncated; download it again", Exit.TRUNCATED) from None
    except (zlib.error, inflater.error) as error:
        raise LenetError(f"{file}: the gzip data is damaged ({error}); download it again") from None


def require_within_limits(source: object, count: int, size: int) -> None:
    if count > MAX_IMAGES or size > MAX_BYTES:
        raise LenetError(
            f"{source} promises {count:,} items in {size:,} bytes, and the limit is {MAX_IMAGES:,} items "
            f"and {MAX_BYTES:,} bytes; if it is not damaged, use a part of it"
        )


def read_values(stream: IO[bytes], file: Entry, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """The rest of `stream`, read straight into an array. It must be just what the header promised."""
    size = math.prod(shape) * dtype.itemsize
    promise = f"its header promises {' x '.join(map(str, shape))} values in {size:,} bytes"
    if min(shape) < 1:
        raise LenetError(f"{file} holds no data: {promise}; save it again")
    require_within_limits(file, shape[0], size)
    truncated = f"{file} is truncated: {promise}, and {{}}; download or save it again"
    stored, packed = file.size, file.head.startswith((GZIP, b"PK"))
    if size > stored * (_BEST_GZIP_RATIO if packed else 1):
        raise LenetError(truncated.format(f"the whole file has {stored:,}"), Exit.TRUNCATED)
    values, filled = np.empty(size, np.uint8), 0
    while filled < size:
        if not (block := stream.read(min(_BLOCK, size - filled))):
            raise LenetError(truncated.format(f"only {filled:,} follow"), Exit.TRUNCATED)
        values.data[filled : filled + len(block)] = block
        filled += len(block)
    if stream.read(1):
        raise LenetError(f"{file} has bytes left over: {promise}, and more follow; correct the header")
    return values.view(dtype).reshape(shape)


class Gunzip(io.RawIOBase):
    """As gzip.GzipFile, which before Python 3.12 feeds zlib so little at a time that it is much slower."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._member, self._packed = file, inflater.decompressobj(31), b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = self._packed or self._file.read(_BLOCK // 8)
            if self._member.eof:
                if not packed:
                    return 0
                self._packed = packed = packed.lstrip(b"\0")  # padding may follow a member
                if not packed:
                    continue
                self._member = inflater.decompressobj(31)
            block = self._member.decompress(packed, len(buffer))
            self._packed = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
            if block:
                buffer[: len(block)] = block
                return len(block)
            if not packed and not self._member.eof:
                raise EOFError
