"""Opening a data file: gzip and format told by content, limits, and what else it may turn out to be."""

import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

import numpy as np

from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError

try:
    from zlib_ng import zlib_ng

    inflater: Any = zlib_ng  # as zlib, at twice the speed
except ImportError:  # `make test-gpu` runs with no installation
    inflater = zlib

Format: TypeAlias = Literal["idx", "npy", "npz", "csv", "picture"]

MAX_IMAGES = 10_000_000
MAX_BYTES = 8 * 10**9  # of one array
_BLOCK = 1 << 18  # bytes unpacked at a time: few calls, yet small enough to stay in cache
_GZIP = b"\x1f\x8b"
_BEST_GZIP_RATIO = 1032  # deflate cannot shrink anything further

_SIGNATURES: dict[Format, tuple[bytes, ...]] = {
    "npy": (b"\x93NUMPY",),
    "npz": (b"PK\x03\x04", b"PK\x05\x06"),
    "picture": (
        *(b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"BM", b"II*\0", b"MM\0*", b"RIFF"),
        *(b"P%d%c" % (kind, space) for kind in range(1, 7) for space in b" \r\n"),
    ),
}
_IMPOSTORS = {
    (b"<!doctype", b"<html", b"<head", b"<?xml", b"<!--"): "a web page, not data; download the raw file",
    (b"version https://git-lfs",): "a Git LFS pointer, not data; fetch the file with `git lfs pull`",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded; use numpy.savez",
    (b"bzh", b"\xfd7zxz", b"7z\xbc\xaf", b"rar!", b"(\xb5/\xfd", _GZIP): "an archive; unpack it first",
}


def format_of(path: Path) -> Format:
    with open_data(path) as stream:
        head = stream.read(512)
    if not head:
        raise LenetError(f"{path} is empty; download or save it again")
    for starts, cause in _IMPOSTORS.items():
        if head.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith(starts):
            raise LenetError(f"{path} is {cause}")
    if head[257:262] == b"ustar":
        raise LenetError(f"{path} is a tar archive; unpack it first")
    for name, starts in _SIGNATURES.items():
        if head.startswith(starts):
            return name
    return "csv" if head.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" not in head else "idx"


@contextmanager
def open_data(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if need be. A failure to read them becomes a message."""
    with naming_failures(path):
        if path.exists() and not path.is_file():  # a pipe could not be read twice, and may never end
            raise LenetError(f"{path} is not a regular file; name a file on disk")
        with path.open("rb") as file:
            yield io.BufferedReader(_Gunzip(file)) if file.peek(2).startswith(_GZIP) else file


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise LenetError(f"cannot read {error.filename or path}: {cause}; check the path") from None
    except EOFError:
        raise LenetError(f"{path}: the gzip data is truncated; download it again", Exit.TRUNCATED) from None
    except (zlib.error, inflater.error) as error:
        raise LenetError(f"{path}: the gzip data is damaged ({error}); download it again") from None
    except MemoryError:
        raise LenetError(f"{path} does not fit in memory; use a part of it") from None


def require_within_limits(source: object, count: int, size: int) -> None:
    if count > MAX_IMAGES or size > MAX_BYTES:
        raise LenetError(
            f"{source} promises {count:,} items in {size:,} bytes, and the limit is {MAX_IMAGES:,} items "
            f"and {MAX_BYTES:,} bytes; if it is not damaged, use a part of it"
        )


def read_values(stream: IO[bytes], path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """The rest of `stream`, read straight into an array. It must be just what the header promised."""
    size = math.prod(shape) * dtype.itemsize
    promise = f"its header promises {' x '.join(map(str, shape))} values in {size:,} bytes"
    if min(shape) < 1:
        raise LenetError(f"{path} holds no data: {promise}; save it again")
    require_within_limits(path, shape[0], size)
    truncated = f"{path} is truncated: {promise}, and {{}}; download or save it again"
    stored, plain = path.stat().st_size, isinstance(getattr(stream, "raw", None), io.FileIO)
    if size > stored * (1 if plain else _BEST_GZIP_RATIO):
        raise LenetError(truncated.format(f"the whole file has {stored:,}"), Exit.TRUNCATED)
    values, filled = np.empty(size, np.uint8), 0
    while filled < size:
        if not (block := stream.read(min(_BLOCK, size - filled))):
            raise LenetError(truncated.format(f"only {filled:,} follow"), Exit.TRUNCATED)
        values.data[filled : filled + len(block)] = block
        filled += len(block)
    if stream.read(1):
        raise LenetError(f"{path} has bytes left over: {promise}, and more follow; correct the header")
    return values.view(dtype).reshape(shape)


class _Gunzip(io.RawIOBase):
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
