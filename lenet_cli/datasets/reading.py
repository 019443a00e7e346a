"""Reading the parts of a layout into memory, each as the record says or as the first of them decides."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lenet_cli.datasets.arrays import (
    as_bytes,
    as_images,
    as_labels,
    measure_levels,
    number_classes,
    require_equal_counts,
)
from lenet_cli.datasets.classes import with_names
from lenet_cli.datasets.dataset import Data, Dataset
from lenet_cli.datasets.entries import Member, naming_failures
from lenet_cli.datasets.files import require_within_limits
from lenet_cli.datasets.formats import emnist
from lenet_cli.datasets.formats.detection import format_of
from lenet_cli.datasets.formats.idx import read_idx
from lenet_cli.datasets.formats.reading import Stored, read_images, read_labels
from lenet_cli.datasets.handwriting import choose_preparation
from lenet_cli.datasets.layout.parts import Layout, Part, Rank
from lenet_cli.datasets.names import SPLITS, Split
from lenet_cli.datasets.pixels import require_shape, resized
from lenet_cli.datasets.sources import Needs, Sources, as_test_data, asked_record
from lenet_cli.datasets.splits import interleaved
from lenet_cli.model.record import MAX_CLASSES, Record
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


def read_data(
    layout: Layout,
    arrays: Mapping[Split, Stored],
    sources: Sources,
    needs: Needs,
    known: Record | None,
    measures: bool,
) -> tuple[Data, Record]:
    record, found = asked_record(sources, known), dict[Split, Dataset]()
    # With no test set, the training images give one.
    wanted = needs.training or (needs.test and not layout.test), needs.training, needs.test
    offered = zip(SPLITS, (layout.training, layout.validation, layout.test), wanted, strict=True)
    parts = {split: part for split, part, is_wanted in offered if part and is_wanted}
    whose = "the network's" if known else "the training images"
    with ThreadPoolExecutor(1) as pool:
        # zlib lets go of the GIL, so IDX test files are read meanwhile. Their errors wait their turn.
        test = parts.get("test")
        is_quick = test and test.rank[1] == Rank.IDX and not isinstance(test.files[0], Member)
        early = pool.submit(_stored, test, "test", record) if test and is_quick else None
        for split in parts or arrays:
            part, is_first = parts.get(split), not found and (measures or not known)
            source = _source(part) if part else f"the {'training' if split == 'train' else split} arrays"
            with (
                as_test_data(bool(part) and (split == "test" or not needs.training)),
                naming_failures(source),
            ):
                if part:
                    stored = early.result() if early and part is test else _stored(part, split, record)
                else:
                    stored = arrays[split]
                dataset, record = _dataset(stored, part, source, record, is_first, (split, whose))
                found[split] = _named(dataset, stored, part, sources, split)
            if is_first and split == "train" and needs.training:
                record = replace(record, preparation=choose_preparation(dataset, record))
    return Data(*map(found.get, SPLITS)), record


def unread_size(part: Part | None) -> int:
    """The size of a set that the run does not need, if its IDX labels are at hand; otherwise 0."""
    with suppress(LenetError):
        if part and part.labels:
            return len(read_idx(part.labels[0]))
    return 0


def _source(part: Part) -> str:
    return f"{part.origin} and {part.labels[0]}" if len(part.labels) == 1 else str(part.origin)


def _dataset(
    stored: Stored, part: Part | None, source: str, record: Record, measures: bool, roles: tuple[str, str]
) -> tuple[Dataset, Record]:
    are_classes = bool(part and part.classes)
    labels, names = (stored.labels, stored.class_names) if are_classes else as_labels(stored.labels, source)
    require_equal_counts(len(stored.images), len(labels), source)
    if part and isinstance(stored.images, list):
        from lenet_cli.datasets.formats.pictures import read_pictures

        order = interleaved(labels)
        files = [stored.images[place] for place in order]
        images, places, record, were_resized = read_pictures(files, source, record, measures)
        dataset = Dataset(images, labels[order][places], source, names, names is None, places=places)
        return replace(
            dataset, files=list(map(str, files)), originals=files if were_resized else None
        ), record
    assert not isinstance(stored.images, list)
    values = as_images(stored.images, source)
    record = measure_levels(values, source, record) if measures else record
    originals = as_bytes(values, source, record)
    channels, height, width = (
        asked or own for asked, own in zip(record.shape, originals.shape[1:], strict=True)
    )
    record = replace(record, shape=(channels, height, width))
    require_shape(originals.shape[1:], record, f"{source}: the {roles[0]} images", roles[1])
    images = resized(originals, source, record)
    dataset = Dataset(
        images,
        labels,
        source,
        names,
        names is None,
        files=list(map(str, part.files)) if part else (),
        counts=stored.counts,
        originals=None if images is originals else originals,
        is_published=bool(part and format_of(part.files[0]) == "idx"),
    )
    return dataset.subset(interleaved(labels)) if are_classes else dataset, record


def _named(dataset: Dataset, stored: Stored, part: Part | None, sources: Sources, split: Split) -> Dataset:
    from lenet_cli.datasets.formats import class_lists

    names, covers = stored.class_names or (), split == "train"
    if part and part.class_list:
        dataset = with_names(dataset, class_lists.read_class_list(part.class_list), part.class_list, covers)
    elif part and not part.classes and 1 < len(set(names)) == len(names) <= MAX_CLASSES:
        dataset = with_names(dataset, names, part.origin, covers)
    elif part and dataset.numbered:
        dataset = emnist.letters_from_zero(dataset, part.files[0])
    if sources.class_names:
        return with_names(
            dataset, class_lists.parse_class_names(sources.class_names), flag("class_names"), covers
        )
    return dataset


def _stored(part: Part, role: Split, record: Record) -> Stored:
    """All of a part's files, joined."""
    if part.are_pictures:
        labels, names = number_classes(part.classes, part.origin)
        order = np.argsort(labels, kind="stable")
        return Stored([part.files[place] for place in order], labels[order], names)
    if part.labels and len(part.labels) != len(part.files):
        raise LenetError(f"{part.origin} is several files, and {part.labels[0]} one; name one of them")
    shards: dict[int, Stored] = {}
    count = size = 0
    for place in sorted(range(len(part.files)), key=lambda place: part.files[place].position):
        shards[place] = shard = _file(part, place, role, record)
        count, size = count + len(shard.images), size + getattr(shard.images, "nbytes", 0)
        require_within_limits(_source(part), count, size)
    first, ordered = shards[0], [shards[place] for place in range(len(shards))]
    counts = [len(shard.images) for shard in ordered]
    if len(shards) == 1 and not part.classes:
        return first._replace(counts=counts)
    images = _joined([each.images for each in ordered], part)
    if part.classes:
        numbers, names = number_classes(part.classes, _source(part))
        return Stored(images, np.repeat(numbers, counts), names, counts)
    return Stored(images, _joined([each.labels for each in ordered], part), first.class_names, counts)


def _file(part: Part, place: int, role: Split, record: Record) -> Stored:
    stored = read_images(file := part.files[place], part.inner, role, record)
    if part.labels:
        if stored.labels is not None:
            raise LenetError(f"{file} has its own labels; leave {part.labels[place]} out")
        stored = stored._replace(labels=read_labels(part.labels[place], role))
    if stored.labels is None and not part.classes:
        raise LenetError(
            f"{file} has no labels, and none were found beside it; "
            f"name them with {flag('train_labels' if role == 'train' else 'test_labels')}"
        )
    return (
        stored
        if isinstance(stored.images, list)
        else stored._replace(images=emnist.upright(stored.images, file))
    )


def _joined(pieces: list[Array], part: Part) -> Array:
    for file, piece in zip(part.files, pieces, strict=True):
        if _form(piece) != _form(pieces[0]):
            raise LenetError(
                f"{file} holds {_form(piece)}, and {part.files[0]} {_form(pieces[0])}; "
                "save them alike, or move the one that does not belong"
            )
    return (
        [each for piece in pieces for each in piece]
        if isinstance(pieces[0], list)
        else np.concatenate(pieces)
    )


def _form(piece: Array) -> str:
    if isinstance(piece, list):
        return "pictures"
    kind = {"f": "floats", "S": "text", "U": "text"}.get(piece.dtype.kind, "integers")
    return f"{kind} of shape {('N', *piece.shape[1:])}".replace("'", "")
