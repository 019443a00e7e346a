"""Many picture files as one array, without the few that are damaged."""

import itertools
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.datasets.arrays import with_levels
from lenet_cli.datasets.dataset import close_gaps, describe
from lenet_cli.datasets.decoding import each_picture
from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.names import listed
from lenet_cli.datasets.pixels import Images, require_room
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.record import Record
from lenet_cli.pictures.decoding import MissingDecoder, size_of
from lenet_cli.pictures.preparing import surveyed
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

MAX_SIDE = 128  # of pictures that keep their size
_USUAL_SIDE = 28
_SAMPLE = 32  # pictures that the size is chosen from

log = logging.getLogger(__name__)


class Pictures(NamedTuple):
    images: Images  # only resized, whatever the record's preparation
    places: NDArray[np.intp]  # of the files that gave one
    record: Record  # with what the pictures have decided
    were_resized: bool


def read_pictures(files: Sequence[Entry], source: object, record: Record, measures: bool) -> Pictures:
    """With `measures`, they also decide the levels and the background."""
    channels, height, width = record.shape
    height, width = (height, width) if height else _choose_size(files, source)
    record = replace(record, shape=(channels, height, width))
    images, resized = _allocate(source, len(files), (channels or 1, height, width)), 0
    damaged: dict[int, LenetError] = {}
    undecodable: dict[int, LenetError] = {}
    backgrounds, extremes = set(), []

    with closing(each_picture(files, source, partial(surveyed, record=record))) as results:
        for place, result in results:
            if isinstance(result, LenetError):
                (undecodable if isinstance(result, MissingDecoder) else damaged)[place] = result
                if len(damaged) > max(len(files) // 100, min(10, len(files) // 10)):
                    raise LenetError(
                        f"{source}: too many pictures cannot be read to leave them out, {len(damaged):,} or "
                        f"more of {len(files):,}: {damaged[min(damaged)]}"
                    )
                continue
            image, resized = result.image, resized + result.was_resized
            if len(image) > images.shape[1] and (image != image[0]).any():  # the first one with any colour
                grey, images = images, _allocate(source, len(files), (3, height, width))
                images[:] = grey
            images[place] = image[: images.shape[1]]
            backgrounds.add(result.background)
            extremes += [(*result.extremes, result.is_deep)] if result.extremes else []
    if measures and extremes:
        lows, highs, are_deep = np.array(extremes).T
        chosen = are_deep == are_deep.max()
        if (levelled := with_levels(record, lows[chosen], highs[chosen], are_deep.any(), source)) != record:
            del images
            return read_pictures(files, source, levelled, measures)
    kept = np.delete(np.arange(len(files)), [*damaged, *undecodable])
    if undecodable:
        complaint = f"{len(undecodable):,} pictures, since {next(iter(undecodable.values()))}"
        if not len(kept):
            raise LenetError(f"{source}: cannot read its {complaint}")
        log.warning("%s: left out %s", source, complaint)
    if damaged:
        names = listed([str(files[place]) for place in sorted(damaged)], 20)
        log.warning(
            f"left out {len(damaged):,} picture{'s' * (len(damaged) > 1)} that cannot be read: {names}"
        )
    if resized:
        log.info(f"{source}: resized {resized:,} of {len(kept):,} pictures to {describe((1, height, width))}")
    if measures and len(backgrounds := backgrounds - {None}) == 1:
        record = replace(record, background=backgrounds.pop())
    record = replace(record, shape=(images.shape[1], height, width))
    return Pictures(
        images if len(kept) == len(files) else close_gaps(images, kept), kept, record, bool(resized)
    )


def _choose_size(files: Sequence[Entry], source: object) -> tuple[int, int]:
    """The size that most pictures have, if there is one and it is small."""
    sizes: Counter[tuple[int, int]] = Counter()
    for start in itertools.takewhile(lambda _: not sizes, range(0, min(len(files), 8 * _SAMPLE), _SAMPLE)):
        results = each_picture(files[start : start + _SAMPLE], source, size_of)
        sizes.update(size for _, size in results if not isinstance(size, LenetError))
    for (height, width), count in sizes.most_common(1):
        if 2 * count > sizes.total() and max(width, height) <= MAX_SIDE:
            return height, width
        height, width = sorted(sizes.elements(), key=min)[sizes.total() // 2]
        if min(width, height) > 2 * _USUAL_SIDE:
            log.warning(
                f"{source}: pictures as large as {describe((1, height, width))} are shrunk to "
                f"{_USUAL_SIDE}x{_USUAL_SIDE}, which loses most of their detail; to keep more, give a size "
                f"such as {flag('image_size', 64)}"
            )
    return _USUAL_SIDE, _USUAL_SIDE


def _allocate(source: object, count: int, shape: Shape) -> Images:
    require_room(source, count, shape)
    return np.zeros((count, *shape), np.uint8)
