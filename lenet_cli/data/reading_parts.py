"""Reading all the files of one part, and joining what they store."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.arrays import number_classes
from lenet_cli.data.formats.reader import Request
from lenet_cli.data.formats.registry import read_images, with_labels
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import require_within_limits
from lenet_cli.data.samples import Part, Sample
from lenet_cli.data.splits.groups import group_in_name
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


class StoredPart(NamedTuple):
    stored: Stored
    origins: NDArray[np.intp] | None = (
        None  # for each image of a bundle, its file's index and its number there
    )


def read_part(part: Part, request: Request) -> StoredPart:
    """Read a part's bundles. Pictures are only listed, since how to decode them is decided later."""
    group_by = request.sources.group_by
    labels, names = number_classes(part.classes, part.origin)
    if part.are_pictures:
        order = np.argsort(labels, kind="stable")
        samples = [part.samples[index] for index in order]
        groups = [_group(sample, group_by) for sample in samples] if group_by else None
        return StoredPart(Stored([sample.file for sample in samples], labels[order], names, groups=groups))

    shards = _read_files(part, request._replace(split=part.inner))
    images = _joined([shard.images for shard in shards], part)
    counts = [len(shard.images) for shard in shards]
    if part.classes:
        stored = Stored(images, np.repeat(labels, counts), names)
    else:
        stored = Stored(images, _joined([shard.labels for shard in shards], part), shards[0].class_names)
    if group_by:
        groups = []
        for shard, sample in zip(shards, part.samples, strict=True):
            if shard.groups:
                groups += [shard.groups[index] for index in shard.kept]
            else:
                groups += [_group(sample, group_by)] * len(shard.kept)
        stored = stored._replace(groups=groups)
    files = np.repeat(np.arange(len(shards)), counts)
    numbers = np.concatenate([shard.kept for shard in shards]) + 1
    return StoredPart(stored, np.column_stack([files, numbers]))


def _group(sample: Sample, group_by: str) -> str:
    return sample.group or group_in_name(group_by, sample.file)


def _read_files(part: Part, request: Request) -> list[Stored]:
    files = part.files
    if part.labels and len(part.labels) != len(files):
        raise LenetError(f"{part.origin} is several files, and {part.labels[0]} one; name one of them")
    shards: dict[int, Stored] = {}
    count = size = 0
    for index in sorted(range(len(files)), key=lambda index: files[index].position):
        shards[index] = _read_file(part, index, request)
        count += len(shards[index].images)
        size += getattr(shards[index].images, "nbytes", 0)
        require_within_limits(part.source, count, size)
    return [shards[index] for index in range(len(files))]


def _read_file(part: Part, index: int, request: Request) -> Stored:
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
        return stored._replace(kept=np.arange(len(images)))
    return stored._replace(
        images=[images[each] for each in kept] if isinstance(images, list) else images[kept]
    )


def _joined(pieces: list[Array], part: Part) -> Array:
    for file, piece in zip(part.files, pieces, strict=True):
        if _form(piece) != _form(pieces[0]):
            raise LenetError(
                f"{file} holds {_form(piece)}, and {part.files[0]} {_form(pieces[0])}; "
                f"save them alike, or leave the one that does not belong out with {flag('exclude')}"
            )
    if isinstance(pieces[0], list):
        return [each for piece in pieces for each in piece]
    return np.concatenate(pieces) if pieces[1:] else pieces[0]


def _form(piece: Array) -> str:
    if isinstance(piece, list):
        return "pictures"
    kind = {"f": "floats", "S": "text", "U": "text"}.get(piece.dtype.kind, "integers")
    return f"{kind} of shape {('N', *piece.shape[1:])}".replace("'", "")
