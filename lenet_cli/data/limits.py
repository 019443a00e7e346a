"""Limits on the size of the data, and on how many unusable images a set may have."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.files import GZIP, File
from lenet_cli.data.names import listed
from lenet_cli.system.errors import Exit, LenetError

log = logging.getLogger(__name__)

MAX_IMAGES = 10_000_000
MAX_BYTES = 8 * 10**9  # of one array, or of all that is in an archive
MAX_PICTURE_BYTES = 500 * 10**6  # of one picture's file
_BLOCK = 1 << 18  # bytes unpacked at a time: few calls, yet small enough to stay in cache
_BEST_GZIP_RATIO = 1032  # deflate cannot shrink anything further


class SkipReason(NamedTuple):
    """Why an image cannot be used. Such an image has this instead of a label."""

    what: str  # the words that follow "3 images" in a message
    advice: str  # what the user can do about it


NO_LABEL = SkipReason("with no label", "give each a class, or remove them")
# An empty cell is no damage, so there may be any number of them.
NOT_YET_LABELLED = SkipReason("with an empty label", "fill them in")
SEVERAL_LABELS = SkipReason(
    "with several labels", "a network gives a picture one class, so give each one label"
)
SEVERAL_CLASSES = SkipReason(
    "in more than one class", "a network gives a picture one class, so keep each in one"
)


def are_few(count: int, total: int) -> bool:
    """Tell whether so few images may be left out: 1% of the set, or up to ten if that is at most 10%."""
    return count <= max(total // 100, min(10, total // 10))


def leave_out(source: object, total: int, skipped: Iterable[tuple[SkipReason, object]]) -> None:
    """Count and name the images that cannot be used, and refuse a set that has many."""
    by_reason: dict[SkipReason, list[str]] = defaultdict(list)
    for reason, name in skipped:
        by_reason[reason].append(str(name))
    unlabelled = by_reason.pop(NOT_YET_LABELLED, [])
    if unlabelled:
        log.info("%s: left out %s", source, _described(NOT_YET_LABELLED, unlabelled, most=3))
    if not by_reason:
        return
    count = sum(map(len, by_reason.values()))
    if not are_few(count, total - len(unlabelled)):
        found = " and ".join(_described(reason, names, most=3) for reason, names in by_reason.items())
        commonest = max(by_reason, key=lambda reason: len(by_reason[reason]))
        raise LenetError(f"{source} has {found}, too many of {total:,} to leave out; {commonest.advice}")
    found = " and ".join(_described(reason, names, most=20) for reason, names in by_reason.items())
    log.warning("%s: left out %s", source, found)


def _described(reason: SkipReason, names: list[str], most: int) -> str:
    images = "1 image" if len(names) == 1 else f"{len(names):,} images"
    return f"{images} {reason.what} ({listed([*dict.fromkeys(names)], most)})"


def require_within_limits(source: object, count: int, size: int) -> None:
    """Refuse a source with too many items, or too large a `size` in bytes."""
    if count > MAX_IMAGES or size > MAX_BYTES:
        raise LenetError(
            f"{source} promises {count:,} items in {size:,} bytes, and the limit is {MAX_IMAGES:,} items "
            f"and {MAX_BYTES:,} bytes; if it is not damaged, use a part of it"
        )


def read_values(stream: IO[bytes], file: File, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Read the rest of `stream` as an array. Refuse a file with more or fewer bytes than `shape` needs."""
    size = math.prod(shape) * dtype.itemsize
    promise = f"its header promises {' x '.join(map(str, shape))} values in {size:,} bytes"
    if min(shape) < 1:
        raise LenetError(f"{file} holds no data: {promise}; save it again")
    require_within_limits(file, shape[0], size)

    def truncated(fact: str) -> LenetError:
        return LenetError(
            f"{file} is truncated: {promise}, and {fact}; download or save it again", Exit.TRUNCATED
        )

    is_compressed = file.head.startswith((GZIP, b"PK"))
    largest_possible = file.size * _BEST_GZIP_RATIO if is_compressed else file.size
    if size > largest_possible:
        raise truncated(f"the whole file has {file.size:,}")
    values = np.empty(size, np.uint8)
    filled = 0
    while filled < size:
        block = stream.read(min(_BLOCK, size - filled))
        if not block:
            raise truncated(f"only {filled:,} follow")
        values.data[filled : filled + len(block)] = block
        filled += len(block)
    if stream.read(1):
        raise LenetError(f"{file} has bytes left over: {promise}, and more follow; correct the header")
    return values.view(dtype).reshape(shape)
