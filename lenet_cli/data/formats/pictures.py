"""Many picture files as one array, without the few that are damaged or in two classes."""

import itertools
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from lenet_cli.data.arrays import with_levels
from lenet_cli.data.dataset import Dataset, close_gaps, describe
from lenet_cli.data.decoding import content_of, each_picture
from lenet_cli.data.files import File
from lenet_cli.data.limits import SEVERAL_CLASSES, SkipReason, are_few, leave_out
from lenet_cli.data.order import interleaved
from lenet_cli.data.pixels import allocate
from lenet_cli.images.decoding import size_of
from lenet_cli.images.levels import beyond
from lenet_cli.images.preparing import surveyed
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.arrays import Array, among
from lenet_cli.system.errors import LenetError

MAX_SIDE = 128  # of pictures that keep their size
_ORIGINAL_SIDE, _USUAL_SIDE = 28, 64  # of the others: as in lenet.cu, and at most, on average
_SAMPLE = 32  # pictures that the size is chosen from

log = logging.getLogger(__name__)


def read_pictures(
    files: list[File],
    labels: Array,
    names: tuple[str, ...] | None,
    source: str,
    metadata: ModelMetadata,
    measures: bool,
    streams: bool,
) -> tuple[Dataset, ModelMetadata]:
    """Only resized, whatever the preparation. With `measures`, they decide the levels and the background."""
    channels, height, width = metadata.shape
    order = interleaved(labels)
    images = allocate(source, len(files), (channels or 1, height, width), streams and channels > 0)
    damaged, backgrounds, extremes, strange, resized = dict[int, LenetError](), set(), [], [], 0

    with closing(
        each_picture([files[each] for each in order], source, partial(surveyed, metadata=metadata))
    ) as results:
        for place, result in results:
            if isinstance(result, LenetError):
                damaged[place] = result
                if not are_few(len(damaged), len(files)):
                    break
                continue
            if result.is_beyond and not measures:
                strange.append(files[order[place]])
            image, resized = result.image, resized + result.was_resized
            if len(image) > images.shape[1] and (image != image[0]).any():  # the first one with any colour
                grey, images = images, allocate(source, len(files), (3, height, width), False)
                images[:] = grey
            images[place] = image[: images.shape[1]]
            backgrounds.add(result.background)
            extremes += [(*result.extremes, result.is_deep)] if result.extremes else []
    what = "that cannot be read" if are_few(len(damaged), len(files)) else "or more that cannot be read"
    unreadable = SkipReason(what, str(next(iter(damaged.values()), "")))
    leave_out(source, len(files), ((unreadable, files[order[place]]) for place in sorted(damaged)))
    if 2 * len(strange) > len(files):
        raise LenetError(
            f"{source}: in {len(strange):,} pictures such as {strange[0]}, {beyond(metadata.levels)}"
        )
    if measures and extremes:
        lows, highs, are_deep = np.array(extremes).T
        chosen = are_deep == are_deep.max()
        levelled = with_levels(metadata, lows[chosen], highs[chosen], are_deep.any(), source)
        if levelled != metadata:
            del images
            return read_pictures(files, labels, names, source, levelled, measures, streams)
    kept = np.delete(np.arange(len(files)), [*damaged])
    if resized:
        log.info(f"{source}: resized {resized:,} of {len(kept):,} pictures to {describe((1, height, width))}")
    if measures and len(backgrounds := backgrounds - {None}) == 1:
        metadata = replace(metadata, background=backgrounds.pop())
    images = close_gaps(images, kept) if damaged else images
    dataset = Dataset(
        images, labels[order[kept]], source, names, names is None, files=files, places=order[kept]
    )
    dataset = replace(dataset, originals=files if resized else None)
    return _in_one_class(dataset), replace(metadata, shape=dataset.shape)


def _in_one_class(dataset: Dataset) -> Dataset:
    """Without the files that are in several. Images may be alike by chance, so the files are compared."""
    order = np.argsort(dataset.fingerprints, kind="stable")
    prints, labels = dataset.fingerprints[order], dataset.labels[order]
    disputed = prints[1:][(prints[1:] == prints[:-1]) & (labels[1:] != labels[:-1])]
    copies = defaultdict(list)
    files = {
        each: dataset.files[dataset.places[each]]
        for each in np.flatnonzero(among(dataset.fingerprints, disputed))
    }
    for each in sorted(files, key=lambda each: files[each].position):
        copies[hash(content_of(files[each]))].append(each)
    if not (groups := [each for each in copies.values() if len({*dataset.labels[each]}) > 1]):
        return dataset
    named = ((group, " = ".join(str(files[place]) for place in group[:3])) for group in groups)
    leave_out(dataset.source, len(dataset), ((SEVERAL_CLASSES, name) for group, name in named for _ in group))
    return dataset.subset(np.delete(np.arange(len(dataset)), np.concatenate(groups)), in_place=True)


def usual_size(files: Sequence[File], source: object) -> tuple[int, int, bool]:
    """The height and the width of most pictures, and True; or else the medians."""
    sizes: Counter[tuple[int, int]] = Counter()
    step = len(files) // _SAMPLE + 1
    for start in itertools.takewhile(lambda _: not sizes, range(min(step, 8))):
        results = each_picture(files[start::step], source, size_of)
        sizes.update(size for _, size in results if not isinstance(size, LenetError))
    for (height, width), count in sizes.most_common(1):
        if 2 * count > sizes.total():
            return height, width, True
    height, width = np.median([*sizes.elements()] or [(_ORIGINAL_SIDE,) * 2], axis=0).round().tolist()
    return int(height), int(width), False


def choose_size(files: Sequence[File], source: object, keeps_detail: bool) -> tuple[int, int]:
    height, width, is_common = usual_size(files, source)
    if is_common and max(height, width) <= MAX_SIDE:
        return height, width
    if not keeps_detail:
        return _ORIGINAL_SIDE, _ORIGINAL_SIDE
    scale = min(1, _USUAL_SIDE / math.sqrt(height * width))
    height, width = (min(max(round(side * scale), _ORIGINAL_SIDE), 2 * MAX_SIDE) for side in (height, width))
    return height, width
