"""What a file may promise, and how many odd images a set may have."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np

from lenet_cli.data.files import GZIP, File
from lenet_cli.data.names import listed
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError

log = logging.getLogger(__name__)

MAX_IMAGES = 10_000_000
MAX_BYTES = 8 * 10**9  # of one array, or of all that is in an archive
MAX_PICTURE_BYTES = 500 * 10**6  # of one picture's file
_BLOCK = 1 << 18  # bytes unpacked at a time: few calls, yet small enough to stay in cache
_BEST_GZIP_RATIO = 1032  # deflate cannot shrink anything further


class SkipReason(NamedTuple):
    """Why an image cannot be used. It stands in the place of its label."""

    what: str  # as it follows "3 images"
    cure: str


NO_LABEL = SkipReason("with no label", "give each a class, or remove them")
SEVERAL_LABELS = SkipReason(
    "with several labels", "a network gives a picture one class, so give each one label"
)
SEVERAL_CLASSES = SkipReason(
    "in more than one class", "a network gives a picture one class, so keep each in one"
)


def are_few(count: int, total: int) -> bool:
    return count <= max(total // 100, min(10, total // 10))


def leave_out(source: object, total: int, odd: Iterable[tuple[SkipReason, object]]) -> None:
    """Count and name a few odd images, and refuse many."""
    kinds: dict[SkipReason, list[str]] = defaultdict(list)
    for kind, name in odd:
        kinds[kind].append(str(name))
    is_refusal = not are_few(sum(map(len, kinds.values())), total)
    found = " and ".join(
        f"{len(names):,} image{'s' * (len(names) > 1)} {kind.what} "
        f"({listed([*dict.fromkeys(names)], 3 if is_refusal else 20)})"
        for kind, names in kinds.items()
    )
    cure = max(kinds, key=lambda kind: len(kinds[kind]), default=NO_LABEL).cure
    if is_refusal:
        raise LenetError(f"{source} has {found}, too many of {total:,} to leave out; {cure}")
    if found:
        log.warning("%s: left out %s", source, found)


def require_within_limits(source: object, count: int, size: int) -> None:
    if count > MAX_IMAGES or size > MAX_BYTES:
        raise LenetError(
            f"{source} promises {count:,} items in {size:,} bytes, and the limit is {MAX_IMAGES:,} items "
            f"and {MAX_BYTES:,} bytes; if it is not damaged, use a part of it"
        )


def read_values(stream: IO[bytes], file: File, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """The rest of `stream`, read straight into an array. It must be just what the header promised."""
    size = math.prod(shape) * dtype.itemsize
    promise = f"its header promises {' x '.join(map(str, shape))} values in {size:,} bytes"
    if min(shape) < 1:
        raise LenetError(f"{file} holds no data: {promise}; save it again")
    require_within_limits(file, shape[0], size)

    def truncated(fact: str) -> LenetError:
        return LenetError(
            f"{file} is truncated: {promise}, and {fact}; download or save it again", Exit.TRUNCATED
        )

    if size > file.size * (_BEST_GZIP_RATIO if file.head.startswith((GZIP, b"PK")) else 1):
        raise truncated(f"the whole file has {file.size:,}")
    values, filled = np.empty(size, np.uint8), 0
    while filled < size:
        if not (block := stream.read(min(_BLOCK, size - filled))):
            raise truncated(f"only {filled:,} follow")
        values.data[filled : filled + len(block)] = block
        filled += len(block)
    if stream.read(1):
        raise LenetError(f"{file} has bytes left over: {promise}, and more follow; correct the header")
    return values.view(dtype).reshape(shape)
