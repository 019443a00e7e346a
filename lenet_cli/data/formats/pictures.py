"""Many picture files as one array, without the few that are damaged or in two classes."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.arrays import Labels, with_levels, with_white_of
from lenet_cli.data.dataset import Dataset, close_gaps, describe_shape
from lenet_cli.data.decoding import content_of, each_picture
from lenet_cli.data.files import File
from lenet_cli.data.limits import SEVERAL_CLASSES, SkipReason, are_few, leave_out
from lenet_cli.data.order import interleaved
from lenet_cli.data.pixels import Images, allocate
from lenet_cli.data.sources import Needs
from lenet_cli.images.decoding import size_of
from lenet_cli.images.levels import beyond
from lenet_cli.images.preparing import Surveyed, surveyed
from lenet_cli.model.metadata import Background, ModelMetadata
from lenet_cli.system.arrays import isin_sorted
from lenet_cli.system.errors import LenetError

MAX_SIDE = 128  # pictures of one common size keep it, up to this side
_ORIGINAL_SIDE = 28  # other pictures get lenet.cu's size
_DETAILED_SIDE = 64  # or, to keep detail, at most the area of a square with this side
_SAMPLE = 32  # pictures that the size is chosen from

log = logging.getLogger(__name__)


@dataclass
class _Decoded:
    """The pictures as one array, and what they tell of their set."""

    images: Images
    damaged: dict[int, LenetError] = field(default_factory=dict)  # the error of each bad file, by its index
    beyond_levels: list[File] = field(default_factory=list)  # those far outside the network's pixel range
    backgrounds: set[Background] = field(default_factory=set)  # that were put behind transparent pictures
    # A picture's least and greatest value, and whether it has more than 8 bits a channel.
    extremes: list[tuple[float, float, bool]] = field(default_factory=list)
    peaks: list[int] = field(default_factory=list)  # each picture's brightest pixel
    resized: int = 0  # how many were resized

    def add_statistics(self, file: File, picture: Surveyed) -> None:
        self.resized += picture.was_resized
        self.peaks.append(picture.peak)
        if picture.is_beyond:
            self.beyond_levels.append(file)
        if picture.background:
            self.backgrounds.add(picture.background)
        if picture.extremes:
            self.extremes.append((*picture.extremes, picture.is_deep))


def read_pictures(
    pictures: list[File],
    labels: Labels,
    source: str,
    metadata: ModelMetadata,
    needs: Needs,
    *,
    measures: bool,
) -> tuple[Dataset, ModelMetadata]:
    """Decode and resize the pictures. With `measures`, they decide the levels and the background."""
    order = interleaved(labels.numbers)
    files = [pictures[index] for index in order]
    decoded = _decode(files, source, metadata, streams=needs.streams)
    if measures:
        measured = _with_measured_levels(metadata, decoded, source, brightens=needs.brightens)
        if measured != metadata:
            del decoded  # so that the pictures are not held twice
            return read_pictures(pictures, labels, source, measured, needs, measures=True)
        if len(decoded.backgrounds) == 1:
            metadata = replace(metadata, background=decoded.backgrounds.pop())
    elif 2 * len(decoded.beyond_levels) > len(files):
        count = len(decoded.beyond_levels)
        example = decoded.beyond_levels[0]
        raise LenetError(f"{source}: in {count:,} pictures such as {example}, {beyond(metadata.levels)}")

    _leave_out_damaged(decoded.damaged, files, source)
    kept = np.delete(np.arange(len(files)), [*decoded.damaged])
    if decoded.resized:
        size = describe_shape((1, *metadata.shape[1:]))
        log.info(f"{source}: resized {decoded.resized:,} of {len(kept):,} pictures to {size}")
    dataset = Dataset(
        close_gaps(decoded.images, kept) if decoded.damaged else decoded.images,
        labels.numbers[order[kept]],
        source,
        labels.class_names,
        numbered=labels.class_names is None,
        files=pictures,
        original_indices=order[kept],
        originals=pictures if decoded.resized else None,
    )
    return _without_conflicting_labels(dataset), replace(metadata, shape=dataset.shape)


def _decode(files: list[File], source: str, metadata: ModelMetadata, *, streams: bool) -> _Decoded:
    """Decode the pictures as grey until one has colour, unless the channels are known."""
    channels, height, width = metadata.shape
    may_spill = streams and channels > 0  # an array that may yet need more channels stays in memory
    decoded = _Decoded(allocate(source, len(files), (channels or 1, height, width), may_spill))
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
            decoded.add_statistics(files[index], result)
    return decoded


def _leave_out_damaged(damaged: dict[int, LenetError], files: list[File], source: str) -> None:
    """Warn of the pictures that cannot be read, or refuse the set if they are many."""
    what = "that cannot be read" if are_few(len(damaged), len(files)) else "or more that cannot be read"
    reason = SkipReason(what, str(next(iter(damaged.values()), "")))
    leave_out(source, len(files), ((reason, files[index]) for index in sorted(damaged)))


def _with_measured_levels(
    metadata: ModelMetadata, decoded: _Decoded, source: str, *, brightens: bool
) -> ModelMetadata:
    if decoded.extremes:
        lows, highs, are_deep = np.array(decoded.extremes).T
        chosen = are_deep == are_deep.max()  # the deep ones, if there are any
        metadata = with_levels(metadata, lows[chosen], highs[chosen], source, are_deep=are_deep.any())
    return with_white_of(metadata, np.array(decoded.peaks), source) if brightens else metadata


def _without_conflicting_labels(dataset: Dataset) -> Dataset:
    """Leave out the pictures of which identical files are in several classes."""
    files = {index: dataset.files[dataset.original_indices[index]] for index in _possible_conflicts(dataset)}
    # Different files can give the same small image, so their bytes decide.
    by_content = defaultdict(list)
    for index in sorted(files, key=lambda index: files[index].position):
        by_content[hash(content_of(files[index]))].append(index)
    conflicts = [copies for copies in by_content.values() if len({*dataset.labels[copies]}) > 1]
    if not conflicts:
        return dataset
    skipped = []
    for copies in conflicts:
        names = " = ".join(str(files[index]) for index in copies[:3])
        skipped += [(SEVERAL_CLASSES, names)] * len(copies)
    leave_out(dataset.source, len(dataset), skipped)
    kept = np.delete(np.arange(len(dataset)), np.concatenate(conflicts))
    return dataset.subset(kept, in_place=True)


def _possible_conflicts(dataset: Dataset) -> NDArray[np.intp]:
    """Return the indices of the images whose fingerprint occurs with more than one label."""
    order = np.argsort(dataset.fingerprints, kind="stable")
    fingerprints, labels = dataset.fingerprints[order], dataset.labels[order]
    is_conflict = (fingerprints[1:] == fingerprints[:-1]) & (labels[1:] != labels[:-1])
    return np.flatnonzero(isin_sorted(dataset.fingerprints, fingerprints[1:][is_conflict]))


def usual_size(files: Sequence[File], source: object) -> tuple[int, int, bool]:
    """Return the height and the width of most pictures, and True; or else the medians, and False."""
    sizes: Counter[tuple[int, int]] = Counter()
    step = len(files) // _SAMPLE + 1
    for start in range(min(step, 8)):  # another sample is tried if none of this one can be read
        results = each_picture(files[start::step], source, size_of)
        sizes.update(size for _, size in results if not isinstance(size, LenetError))
        if sizes:
            break
    if not sizes:
        return _ORIGINAL_SIDE, _ORIGINAL_SIDE, False
    (height, width), count = sizes.most_common(1)[0]
    if 2 * count > sizes.total():
        return height, width, True
    height, width = np.median([*sizes.elements()], axis=0).round().tolist()
    return int(height), int(width), False


def choose_size(files: Sequence[File], source: object, *, keeps_detail: bool) -> tuple[int, int]:
    """Return the height and the width of a new network's input, when `--image_size` is not given."""
    height, width, is_common = usual_size(files, source)
    if is_common and max(height, width) <= MAX_SIDE:
        return height, width
    if not keeps_detail:
        return _ORIGINAL_SIDE, _ORIGINAL_SIDE
    scale = min(1, _DETAILED_SIDE / math.sqrt(height * width))
    height, width = (min(max(round(side * scale), _ORIGINAL_SIDE), 2 * MAX_SIDE) for side in (height, width))
    return height, width
