"""Reading the parts of a layout into memory, each as the metadata says or as the first of them decides."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lenet_cli.data.arrays import (
    as_bytes,
    as_images,
    as_labels,
    measure_levels,
    number_classes,
    require_equal_counts,
)
from lenet_cli.data.classes import with_names
from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.discovery.survey import is_idx
from lenet_cli.data.files import naming_failures
from lenet_cli.data.formats import emnist
from lenet_cli.data.formats.detection import format_of
from lenet_cli.data.formats.idx import read_idx
from lenet_cli.data.formats.reading import read_images, with_labels
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.handwriting import choose_preparation
from lenet_cli.data.limits import require_within_limits
from lenet_cli.data.names import SPLITS, Split
from lenet_cli.data.order import interleaved
from lenet_cli.data.pixels import require_shape, resized
from lenet_cli.data.samples import Layout, Part, Sample
from lenet_cli.data.sources import Needs, Sources, as_test_data, requested_metadata
from lenet_cli.data.splits.groups import group_in_name, with_named_groups
from lenet_cli.model.metadata import MAX_CLASSES, ModelMetadata
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


def read_data(
    layout: Layout,
    arrays: Mapping[Split, Stored],
    sources: Sources,
    needs: Needs,
    known: ModelMetadata | None,
    measures: bool,
) -> tuple[Data, ModelMetadata]:
    metadata, found = requested_metadata(sources, known), dict[Split, Dataset]()
    # With no test set, the training images give one.
    wanted = needs.training or (needs.test and not layout.test), needs.training, needs.test
    offered = zip(SPLITS, (layout.training, layout.validation, layout.test), wanted, strict=True)
    parts = {split: part for split, part, is_wanted in offered if part and is_wanted}
    with ThreadPoolExecutor(1) as pool:
        # zlib lets go of the GIL, so IDX test files are read meanwhile. Their errors wait their turn.
        test = parts.get("test")
        is_quick = test and is_idx(test) and not test.files[0].container
        early = pool.submit(_read_part, test, "test", sources, metadata) if test and is_quick else None
        for split in parts or arrays:
            part, is_first = parts.get(split), not found and (measures or not known)
            source = _source(part) if part else f"the {'training' if split == 'train' else split} arrays"
            with (
                as_test_data(bool(part) and (split == "test" or not needs.training)),
                naming_failures(source),
            ):
                if not part:
                    read = _Read(arrays[split])
                else:
                    read = (
                        early.result()
                        if early and part is test
                        else _read_part(part, split, sources, metadata)
                    )
                whose = f"{source}: the {split} images", "the network's" if known else "the training images"
                metadata = _with_size(metadata, read.stored, source, needs)
                dataset, metadata = _dataset(read, part, source, metadata, is_first, whose, needs.streams)
                if asked := sources.group_by:
                    is_training = split == "train" and needs.training
                    is_remembered = asked == metadata.data.get("group_by")
                    dataset = with_named_groups(
                        dataset, read.stored.groups, asked, is_training, is_remembered
                    )
                elif (
                    part
                    and (sources.dataset or not sources.name_data or split == "test")
                    and dataset.is_published
                ):
                    dataset = replace(dataset, groups=dataset.fingerprints)  # it is taken to be independent
                found[split] = _named(dataset, read.stored, part, sources, split)
            if is_first and split == "train" and needs.training:
                metadata = replace(metadata, preparation=choose_preparation(dataset, metadata))
    return Data(*map(found.get, SPLITS)), metadata


def unread_size(part: Part | None) -> int:
    """The size of a set that the run does not need, if its IDX labels are at hand; otherwise 0."""
    with suppress(LenetError):
        if part and part.labels:
            return len(read_idx(part.labels[0]))
    return 0


class _Read(NamedTuple):
    stored: Stored
    origins: Array = None  # for each image, the place of its file and its number there


def _source(part: Part) -> str:
    return f"{part.origin} and {part.labels[0]}" if len(part.labels) == 1 else str(part.origin)


def _with_size(metadata: ModelMetadata, stored: Stored, source: str, needs: Needs) -> ModelMetadata:
    if metadata.shape[1] or not isinstance(stored.images, list):
        return metadata
    from lenet_cli.data.formats.pictures import choose_size

    return replace(
        metadata, shape=(metadata.shape[0], *choose_size(stored.images, source, needs.keeps_detail))
    )


def _dataset(
    read: _Read,
    part: Part | None,
    source: str,
    metadata: ModelMetadata,
    measures: bool,
    whose: tuple[str, str],
    streams: bool,
) -> tuple[Dataset, ModelMetadata]:
    stored, are_classes = read.stored, bool(part and part.samples[0].label)
    labels, names = (stored.labels, stored.class_names) if are_classes else as_labels(stored.labels, source)
    require_equal_counts(len(stored.images), len(labels), source)
    if isinstance(stored.images, list):
        from lenet_cli.data.formats.pictures import read_pictures

        return read_pictures(stored.images, labels, names, source, metadata, measures, streams)
    values = as_images(stored.images, source)
    metadata = measure_levels(values, source, metadata) if measures else metadata
    originals = as_bytes(values, source, metadata)
    channels, height, width = (
        asked or own for asked, own in zip(metadata.shape, originals.shape[1:], strict=True)
    )
    metadata = replace(metadata, shape=(channels, height, width))
    require_shape(originals.shape[1:], metadata, *whose)
    images = resized(originals, source, metadata, streams)
    dataset = Dataset(
        images, labels, source, names, names is None, originals=None if images is originals else originals
    )
    if part:
        dataset = replace(
            dataset,
            files=part.files,
            origins=read.origins,
            is_published=format_of(part.files[0]) in ("idx", "cifar"),
        )
    return dataset.subset(interleaved(labels)) if are_classes else dataset, metadata


def _named(dataset: Dataset, stored: Stored, part: Part | None, sources: Sources, split: Split) -> Dataset:
    names, covers = stored.class_names or (), split == "train"
    if (part and part.class_list) or sources.class_names:
        from lenet_cli.data.formats.class_lists import parse_class_names, read_class_list
    if part and part.class_list:
        dataset = with_names(dataset, read_class_list(part.class_list), part.class_list, covers)
    elif part and not part.samples[0].label and 1 < len(set(names)) == len(names) <= MAX_CLASSES:
        dataset = with_names(dataset, names, part.origin, covers)
    elif part and dataset.numbered:
        dataset = emnist.letters_from_zero(dataset, part.samples[0].file)
    if sources.class_names:
        return with_names(
            dataset, parse_class_names(sources.class_names, sources.encoding), flag("class_names"), covers
        )
    return dataset


def _read_part(part: Part, role: Split, sources: Sources, metadata: ModelMetadata) -> _Read:
    """All of a part's files, joined."""
    files, (labels, names) = part.files, number_classes(part.classes, part.origin)
    if part.are_pictures:
        order = np.argsort(labels, kind="stable")
        groups = [_group(part.samples[place], sources) for place in order] if sources.group_by else None
        return _Read(Stored([files[place] for place in order], labels[order], names, groups=groups))
    if part.labels and len(part.labels) != len(files):
        raise LenetError(f"{part.origin} is several files, and {part.labels[0]} one; name one of them")
    shards, count, size = [Stored([])] * len(files), 0, 0
    for place in sorted(range(len(files)), key=lambda place: files[place].position):
        shards[place] = shard = _read_file(part, place, role, sources, metadata)
        count, size = count + len(shard.images), size + getattr(shard.images, "nbytes", 0)
        require_within_limits(_source(part), count, size)
    images, counts = _joined([each.images for each in shards], part), [len(each.images) for each in shards]
    if part.classes:
        stored = Stored(images, np.repeat(labels, counts), names)
    else:
        stored = Stored(images, _joined([each.labels for each in shards], part), shards[0].class_names)
    if sources.group_by:
        groups = []
        for shard, sample in zip(shards, part.samples, strict=True):
            name = sample.group if shard.groups else _group(sample, sources)
            groups += [(shard.groups and shard.groups[each]) or name for each in shard.kept]
        stored = stored._replace(groups=groups)
    places = np.repeat(np.arange(len(files)), counts)
    return _Read(stored, np.column_stack([places, np.concatenate([each.kept for each in shards]) + 1]))


def _group(sample: Sample, sources: Sources) -> str:
    return sample.group or group_in_name(sources.group_by or "", sample.file)


def _read_file(part: Part, place: int, role: Split, sources: Sources, metadata: ModelMetadata) -> Stored:
    file = part.samples[place].file
    stored = read_images(file, part.inner, role, sources, metadata)
    if part.labels:
        if stored.labels is not None:
            raise LenetError(f"{file} has its own labels; leave {part.labels[place]} out")
        stored = with_labels(stored, part.labels[place], role, sources)
    if stored.labels is None and not part.samples[place].label:
        raise LenetError(
            f"{file} has no labels, and none were found beside it; "
            f"name them with {flag('train_labels' if role == 'train' else 'test_labels')}"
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
