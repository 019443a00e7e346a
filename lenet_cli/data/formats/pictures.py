"""Many picture files as one array, without the few that are damaged or in two classes."""

import itertools
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from lenet_cli.data.arrays import with_levels, with_white_of
from lenet_cli.data.dataset import Dataset, close_gaps, describe
from lenet_cli.data.decoding import content_of, each_picture
from lenet_cli.data.files import File
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import SEVERAL_CLASSES, SkipReason, are_few, leave_out
from lenet_cli.data.order import interleaved
from lenet_cli.data.pixels import allocate
from lenet_cli.data.sources import Needs
from lenet_cli.images.decoding import size_of
from lenet_cli.images.levels import beyond
from lenet_cli.images.preparing import Surveyed, surveyed
from lenet_cli.model.metadata import Background, ModelMetadata
from lenet_cli.system.arrays import Array, among
from lenet_cli.system.errors import LenetError

MAX_SIDE = 128  # of pictures that keep their size
_ORIGINAL_SIDE, _USUAL_SIDE = 28, 64  # of the others: as in lenet.cu, and at most, on average
_SAMPLE = 32  # pictures that the size is chosen from

log = logging.getLogger(__name__)


@dataclass
class _Decoded:
    """The pictures as one array, and what they tell of their set."""

    images: Array
    damaged: dict[int, LenetError] = field(default_factory=dict)  # by index
    beyond_levels: list[File] = field(default_factory=list)
    backgrounds: set[Background] = field(default_factory=set)
    extremes: list[tuple[float, float, bool]] = field(default_factory=list)  # with whether each is deep
    peaks: list[int] = field(default_factory=list)
    resized: int = 0

    def note(self, file: File, picture: Surveyed) -> None:
        self.resized += picture.was_resized
        self.peaks.append(picture.peak)
        if picture.is_beyond:
            self.beyond_levels.append(file)
        if picture.background:
            self.backgrounds.add(picture.background)
        if picture.extremes:
            self.extremes.append((*picture.extremes, picture.is_deep))


def read_pictures(
    stored: Stored, source: str, metadata: ModelMetadata, needs: Needs, *, measures: bool
) -> tuple[Dataset, ModelMetadata]:
    """Decode and resize the pictures. With `measures`, they decide the levels and the background."""
    order = interleaved(stored.labels)
    files = [stored.images[index] for index in order]
    decoded = _decode(files, source, metadata, streams=needs.streams)
    if measures:
        measured = _with_measured_levels(metadata, decoded, source, brightens=needs.brightens)
        if measured != metadata:
            del decoded  # so that the pictures are not held twice
            return read_pictures(stored, source, measured, needs, measures=True)
        if len(decoded.backgrounds) == 1:
            metadata = replace(metadata, background=decoded.backgrounds.pop())
    elif 2 * len(decoded.beyond_levels) > len(files):
        count, example = len(decoded.beyond_levels), decoded.beyond_levels[0]
        raise LenetError(f"{source}: in {count:,} pictures such as {example}, {beyond(metadata.levels)}")

    _leave_out_damaged(decoded.damaged, files, source)
    kept = np.delete(np.arange(len(files)), [*decoded.damaged])
    if decoded.resized:
        size = describe((1, *metadata.shape[1:]))
        log.info(f"{source}: resized {decoded.resized:,} of {len(kept):,} pictures to {size}")
    dataset = Dataset(
        close_gaps(decoded.images, kept) if decoded.damaged else decoded.images,
        stored.labels[order[kept]],
        source,
        stored.class_names,
        numbered=stored.class_names is None,
        files=stored.images,
        places=order[kept],
        originals=stored.images if decoded.resized else None,
    )
    return _in_one_class(dataset), replace(metadata, shape=dataset.shape)


def _decode(files: list[File], source: str, metadata: ModelMetadata, *, streams: bool) -> _Decoded:
    """Decode the pictures as grey until one has colour, unless the channels are known."""
    channels, height, width = metadata.shape
    decoded = _Decoded(allocate(source, len(files), (channels or 1, height, width), streams and channels > 0))
    with closing(each_picture(files, source, partial(surveyed, metadata=metadata))) as results:
        for index, result in results:
            if isinstance(result, LenetError):
                decoded.damaged[index] = result
                if not are_few(len(decoded.damaged), len(files)):
                    _leave_out_damaged(decoded.damaged, files, source)  # which refuses the set
                continue
            image = result.image
            if len(image) > decoded.images.shape[1] and (image != image[0]).any():
                grey = decoded.images
                decoded.images = allocate(source, len(files), (3, height, width), streams=False)
                decoded.images[:] = grey
            decoded.images[index] = image[: decoded.images.shape[1]]
            decoded.note(files[index], result)
    return decoded


def _leave_out_damaged(damaged: dict[int, LenetError], files: list[File], source: str) -> None:
    what = "that cannot be read" if are_few(len(damaged), len(files)) else "or more that cannot be read"
    reason = SkipReason(what, str(next(iter(damaged.values()), "")))
    leave_out(source, len(files), ((reason, files[index]) for index in sorted(damaged)))


def _with_measured_levels(
    metadata: ModelMetadata, decoded: _Decoded, source: str, *, brightens: bool
) -> ModelMetadata:
    if decoded.extremes:
        lows, highs, are_deep = np.array(decoded.extremes).T
        chosen = are_deep == are_deep.max()  # the deep ones, if there are any
        metadata = with_levels(metadata, lows[chosen], highs[chosen], are_deep.any(), source)
    return with_white_of(metadata, np.array(decoded.peaks), source) if brightens else metadata


def _in_one_class(dataset: Dataset) -> Dataset:
    """Leave out the files that are in several classes. Only equal bytes count, not equal small images."""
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
    groups = [each for each in copies.values() if len({*dataset.labels[each]}) > 1]
    if not groups:
        return dataset
    named = ((group, " = ".join(str(files[place]) for place in group[:3])) for group in groups)
    leave_out(dataset.source, len(dataset), ((SEVERAL_CLASSES, name) for group, name in named for _ in group))
    return dataset.subset(np.delete(np.arange(len(dataset)), np.concatenate(groups)), in_place=True)


def usual_size(files: Sequence[File], source: object) -> tuple[int, int, bool]:
    """Return the height and the width of most pictures, and True; or else the medians, and False."""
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
