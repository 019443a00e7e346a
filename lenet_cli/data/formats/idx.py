"""IDX, the format of MNIST: two zero bytes, an element type, a rank, big-endian sizes, then the values."""

import logging
import math
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from lenet_cli.data.downloads import BUNDLED_MNIST, FILES
from lenet_cli.data.files import File, naming_failures, open_data
from lenet_cli.data.formats.reader import Reader, Request, one_set_without_labels
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import MAX_BYTES, MAX_IMAGES, read_values
from lenet_cli.system.atomic import require_writable, write_file
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import cache_folder

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_RANKS = range(1, 5)
_QMNIST_COLUMNS = 8
# A little more than the bundled training images hold, so that gzip reaches its end and checks the checksum.
_BUNDLED_BYTES = 47_100_000

log = logging.getLogger(__name__)


def read_idx(file: File) -> NDArray[Any]:
    """Read the array in an IDX file, whether it holds images or labels."""
    with open_data(file) as stream:
        shape, dtype = _read_header(stream, file)
        return read_values(stream, file, shape, dtype)


def _read_header(stream: IO[bytes], file: File) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return the shape and the type of the values that follow."""
    little_endian = LenetError(f"{file}: its header is little-endian; IDX is big-endian, so pack it with '>'")
    truncated = LenetError(f"{file} is truncated inside its header; download or save it again")
    magic = stream.read(4)
    if len(magic) < 4:
        raise truncated
    if is_magic(magic[::-1]):
        raise little_endian
    if not is_magic(magic):
        raise LenetError(
            f"{file} is not IDX or another known format (it starts with the bytes {magic.hex(' ')}); "
            "check that it is the right file"
        )
    _, _, type_code, rank = magic
    sizes = stream.read(4 * rank)
    if len(sizes) < 4 * rank:
        raise truncated
    shape = struct.unpack(f">{rank}I", sizes)
    swapped = struct.unpack(f"<{rank}I", sizes)
    if not _is_plausible(shape) and _is_plausible(swapped) and swapped[0] <= 100 * file.size:
        raise little_endian
    return shape, np.dtype(_TYPES[type_code])


def read_idx_images(file: File) -> NDArray[Any]:
    """Read an IDX file of images. A file of labels is refused."""
    images = _bundled_images(file)
    if images is not None:
        return images
    images = read_idx(file)
    if images.ndim == 1 or _is_qmnist_labels(images):
        raise LenetError(f"{file} holds labels, not images; are the images and labels swapped?")
    if images.dtype != np.uint8:
        log.info("%s: the pixels are stored as %s", file, images.dtype.name)
    if images.ndim == 4:
        log.info("%s: four dimensions, so the images have colour channels", file)
    return images


def _read(file: File, request: Request) -> Stored:
    return Stored(read_idx_images(file))


def _add_labels(stored: Stored, file: File, request: Request) -> Stored:
    labels = read_idx(file)
    if labels.ndim > 2:
        raise LenetError(f"{file} holds images, not labels; are the images and labels swapped?")
    if _is_qmnist_labels(labels):
        log.info("%s: took the class from the first of QMNIST's eight columns", file)
        labels = labels[:, 0]
    return stored._replace(labels=labels)


def is_magic(magic: bytes) -> bool:
    """Tell whether these four bytes can start an IDX file."""
    return len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _TYPES and magic[3] in _RANKS


def _is_plausible(shape: tuple[int, ...]) -> bool:
    return shape[0] <= MAX_IMAGES and math.prod(shape) <= MAX_BYTES


def _is_qmnist_labels(values: NDArray[Any]) -> bool:
    # Eight classes as one-hot rows have the same shape, but nothing above 1.
    return values.shape[1:] == (_QMNIST_COLUMNS,) and values.dtype.kind == "i" and bool(values.max() > 1)


def _bundled_images(file: File) -> NDArray[Any] | None:
    """Return the bundled MNIST's training images from an unpacked copy, or None for any other file.

    Unpacking them each time would take a tenth of the shortest run.
    """
    path = file.path
    if path != BUNDLED_MNIST / FILES[0]:
        return None
    with naming_failures(path), path.open("rb") as packed:
        packed.seek(-8, os.SEEK_END)
        checksum = int.from_bytes(packed.read(4), "little")  # gzip ends with its content's CRC and size
    try:
        copy = cache_folder() / "mnist" / path.stem
        images = _memory_mapped(copy, checksum)
        if images is not None:
            return images
        require_writable(copy)
        with open_data(file) as stream:
            write_file(copy, stream.read(_BUNDLED_BYTES))
    except LenetError as error:  # if the original is damaged, its reader says so next
        log.info("MNIST is unpacked on every run, because no copy can be kept: %s", error)
        return None
    return _memory_mapped(copy, checksum)


def _memory_mapped(copy: Path, checksum: int) -> NDArray[Any] | None:
    """Map the copy into memory, or return None if it is absent or damaged. Writes never reach the file."""
    with suppress(OSError, ValueError):
        content = np.asarray(np.memmap(copy, mode="c"))
        if zlib_ng.crc32(content) == checksum:
            shape = content[4:16].view(">u4")
            return content[16:].reshape(shape)
    return None


READER = Reader(_read, contents=one_set_without_labels, add_labels=_add_labels, is_benchmark_format=True)
