"""Reading all the files of one split, and joining their images and labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.arrays import number_classes
from lenet_cli.data.files import File
from lenet_cli.data.formats.reader import Request
from lenet_cli.data.formats.registry import read_images, with_labels
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import require_within_limits
from lenet_cli.data.samples import Sample, SplitFiles
from lenet_cli.data.splits.groups import group_in_name
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


class StoredPart(NamedTuple):
    """What the files of one split store, joined."""

    stored: Stored
    # For each image, its file's index and its number there, from 1. None if each file is one picture.
    origins: NDArray[np.intp] | None = None


class _Shard(NamedTuple):
    """One of a split's files, after its unlabelled images were dropped."""

    stored: Stored
    kept: NDArray[np.intp]  # the indices, in the file, of the images that remain


def read_part(part: SplitFiles, request: Request) -> StoredPart:
    """Read the files of one split. Pictures are only listed, since how to decode them is decided later."""
    group_by = request.sources.group_by
    labels, names = number_classes(part.classes, part.origin)
    if part.are_pictures:
        order = np.argsort(labels, kind="stable")
        samples = [part.samples[index] for index in order]
        groups = [_group(sample, group_by) for sample in samples] if group_by else []
        return StoredPart(Stored([sample.file for sample in samples], labels[order], names, groups=groups))

    shards = _read_files(part, request._replace(split=part.inner))
    images = _joined_images(shards, part)
    counts = [len(shard.kept) for shard in shards]
    if part.classes:  # each file is of one class
        stored = Stored(images, np.repeat(labels, counts), names)
    else:
        stored = Stored(images, _joined_labels(shards, part), shards[0].stored.class_names)
    if group_by:
        stored = stored._replace(groups=_joined_groups(shards, part, group_by))
    file_indices = np.repeat(np.arange(len(shards)), counts)
    numbers = np.concatenate([shard.kept for shard in shards]) + 1
    return StoredPart(stored, np.column_stack([file_indices, numbers]))


def _group(sample: Sample, group_by: str) -> str:
    return sample.group or group_in_name(group_by, sample.file)


def _read_files(part: SplitFiles, request: Request) -> list[_Shard]:
    """Read a split's files in the order in which they are stored, and return them in the split's order."""
    files = part.files
    if part.labels and len(part.labels) != len(files):
        raise LenetError(f"{part.origin} is several files, and {part.labels[0]} one; name one of them")
    shards: dict[int, _Shard] = {}
    count = size = 0
    for index in sorted(range(len(files)), key=lambda index: files[index].position):
        shards[index] = _read_file(part, index, request)
        images = shards[index].stored.images
        count += len(images)
        size += 0 if isinstance(images, list) else images.nbytes
        require_within_limits(part.source, count, size)
    return [shards[index] for index in range(len(files))]


def _read_file(part: SplitFiles, index: int, request: Request) -> _Shard:
    """Read one file with its labels, and keep only the images that have one."""
    file = part.samples[index].file
    stored = read_images(file, request)
    if part.labels:
        if stored.labels is not None:
            raise LenetError(f"{file} has its own labels; leave {part.labels[index]} out")
        stored = with_labels(stored, part.labels[index], request)
    if stored.labels is None and not part.samples[index].label:
        raise LenetError(
            f"{file} has no labels, and none were found beside it; "
            f"name them with {flag('train_labels' if request.role == 'train' else 'test_labels')}"
        )
    images, kept = stored.images, stored.kept
    if kept is None or len(kept) == len(images):
        return _Shard(stored, np.arange(len(images)))
    images = [images[each] for each in kept] if isinstance(images, list) else images[kept]
    return _Shard(stored._replace(images=images), kept)


def _joined_images(shards: list[_Shard], part: SplitFiles) -> NDArray[Any] | list[File]:
    pieces = [shard.stored.images for shard in shards]
    _require_same_form(pieces, part)
    if arrays := [piece for piece in pieces if isinstance(piece, np.ndarray)]:
        return _concatenated(arrays)
    return [picture for piece in pieces for picture in piece]


def _joined_labels(shards: list[_Shard], part: SplitFiles) -> NDArray[Any]:
    pieces = [shard.stored.labels for shard in shards if shard.stored.labels is not None]
    _require_same_form(pieces, part)
    return _concatenated(pieces)


def _joined_groups(shards: list[_Shard], part: SplitFiles, group_by: str) -> list[str]:
    """Return each image's group: from a column of its file, or else that of the whole file."""
    groups = []
    for shard, sample in zip(shards, part.samples, strict=True):
        if shard.stored.groups:
            groups += [shard.stored.groups[index] for index in shard.kept]
        else:
            groups += [_group(sample, group_by)] * len(shard.kept)
    return groups


def _concatenated(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Join the arrays. A single one is not copied."""
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


def _require_same_form(pieces: Sequence[NDArray[Any] | list[File]], part: SplitFiles) -> None:
    """Refuse a split whose files hold different types or shapes."""
    for file, piece in zip(part.files, pieces, strict=True):
        if _form(piece) != _form(pieces[0]):
            raise LenetError(
                f"{file} holds {_form(piece)}, and {part.files[0]} {_form(pieces[0])}; "
                f"save them alike, or leave the one that does not belong out with {flag('exclude')}"
            )


def _form(piece: NDArray[Any] | list[File]) -> str:
    """Describe a file's images or labels, as in "integers of shape (N, 28, 28)"."""
    if isinstance(piece, list):
        return "pictures"
    kind = {"f": "floats", "S": "text", "U": "text"}.get(piece.dtype.kind, "integers")
    return f"{kind} of shape {('N', *piece.shape[1:])}".replace("'", "")
