"""Reading the parts of a layout into memory, each as the metadata says or as the first of them decides."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

from lenet_cli.data.arrays import (
    as_bytes,
    as_images,
    as_labels,
    measure_levels,
    require_equal_counts,
    with_white_of,
)
from lenet_cli.data.classes import with_names
from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.discovery.survey import is_idx
from lenet_cli.data.files import naming_failures
from lenet_cli.data.formats import emnist
from lenet_cli.data.formats.idx import read_idx
from lenet_cli.data.formats.reader import Request
from lenet_cli.data.formats.registry import reader_of
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.handwriting import choose_preparation
from lenet_cli.data.names import SPLITS, Split
from lenet_cli.data.order import interleaved
from lenet_cli.data.pixels import require_shape, resized
from lenet_cli.data.published import has_published_size
from lenet_cli.data.reading_parts import StoredPart, read_part
from lenet_cli.data.samples import Layout, Part
from lenet_cli.data.sources import Needs, Sources, as_test_data, requested_metadata
from lenet_cli.data.splits.groups import with_named_groups
from lenet_cli.images.levels import peak_if_dark
from lenet_cli.model.metadata import MAX_CLASSES, ModelMetadata
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


@dataclass(frozen=True)
class _Job:
    """How to turn one split into a data set."""

    split: Split
    part: Part | None  # None if it came as arrays
    needs: Needs
    measures: bool  # whether its images decide the preprocessing
    has_network: bool

    @property
    def source(self) -> str:
        name = "training" if self.split == "train" else self.split
        return self.part.source if self.part else f"the {name} arrays"

    @property
    def is_labelled_by_names(self) -> bool:
        """Tell whether folders, file names or a list give the labels, and not the files' contents."""
        return bool(self.part and self.part.samples[0].label)


def read_data(
    layout: Layout,
    arrays: Mapping[Split, Stored],
    sources: Sources,
    needs: Needs,
    known: ModelMetadata | None,
    measures: bool,
) -> tuple[Data, ModelMetadata]:
    """Read the needed splits. The first decides the metadata if it `measures`, or if none is `known`."""
    metadata = requested_metadata(sources, known)
    parts = _needed_parts(layout, needs)
    found: dict[Split, Dataset] = {}
    with ThreadPoolExecutor(1) as pool:
        # zlib lets go of the GIL, so IDX test files are read meanwhile. Their errors wait their turn.
        early, test = None, parts.get("test")
        if test and is_idx(test) and not test.files[0].container:
            early = pool.submit(read_part, test, Request(sources, metadata, "test"))

        for split in parts or arrays:
            part = parts.get(split)
            job = _Job(split, part, needs, not found and (measures or not known), has_network=bool(known))
            is_test_data = bool(part) and (split == "test" or not needs.training)
            with as_test_data(is_test_data), naming_failures(job.source):
                if not part:
                    read = StoredPart(arrays[split])
                elif early and split == "test":
                    read = early.result()
                else:
                    read = read_part(part, Request(sources, metadata, split))
                dataset, metadata = _dataset(read, job, metadata)
                dataset = _with_groups(dataset, read.stored, job, sources, metadata)
                found[split] = _with_class_names(dataset, read.stored, job, sources)
            if job.measures and split == "train" and needs.training:
                metadata = replace(metadata, preparation=choose_preparation(dataset, metadata))
    return Data(*map(found.get, SPLITS)), metadata


def unread_size(part: Part | None) -> int:
    """Return the size of a set that the run does not need, if its IDX labels are at hand, or else 0."""
    with suppress(LenetError):
        if part and part.labels:
            return len(read_idx(part.labels[0]))
    return 0


def _needed_parts(layout: Layout, needs: Needs) -> dict[Split, Part]:
    holds_out_test = needs.test and not layout.test
    parts: dict[Split, Part | None] = {
        "train": layout.training if needs.training or holds_out_test else None,
        "validation": layout.validation if needs.training else None,
        "test": layout.test if needs.test else None,
    }
    return {split: part for split, part in parts.items() if part}


def _dataset(read: StoredPart, job: _Job, metadata: ModelMetadata) -> tuple[Dataset, ModelMetadata]:
    stored, source, needs = read.stored, job.source, job.needs
    if not job.is_labelled_by_names:
        labels, names = as_labels(stored.labels, source)
        stored = stored._replace(labels=labels, class_names=names)
    require_equal_counts(len(stored.images), len(stored.labels), source)
    if not isinstance(stored.images, list):
        return _from_array(read._replace(stored=stored), job, metadata)

    from lenet_cli.data.formats.pictures import choose_size, read_pictures

    if not metadata.shape[1]:
        height, width = choose_size(stored.images, source, needs.keeps_detail)
        metadata = replace(metadata, shape=(metadata.shape[0], height, width))
    return read_pictures(stored, source, metadata, needs, measures=job.measures)


def _from_array(read: StoredPart, job: _Job, metadata: ModelMetadata) -> tuple[Dataset, ModelMetadata]:
    stored, source = read.stored, job.source
    values = as_images(cast(Array, stored.images), source)
    if job.measures:
        metadata = measure_levels(values, source, metadata)
    originals = as_bytes(values, source, metadata)
    if job.measures and job.needs.brightens and peak_if_dark(originals):
        metadata = with_white_of(metadata, originals.max(axis=(1, 2, 3)), source)
        originals = as_bytes(values, source, metadata)

    sizes = zip(metadata.shape, originals.shape[1:], strict=True)
    channels, height, width = (asked or own for asked, own in sizes)
    metadata = replace(metadata, shape=(channels, height, width))
    whose = "the network's" if job.has_network else "the training images"
    require_shape(originals.shape[1:], metadata, f"{source}: the {job.split} images", whose)
    images = resized(originals, source, metadata, job.needs.streams)

    is_verbatim = bool(job.part and reader_of(job.part.files[0]).is_verbatim)
    dataset = Dataset(
        images,
        stored.labels,
        source,
        stored.class_names,
        numbered=stored.class_names is None,
        files=job.part.files if job.part else (),
        origins=read.origins,
        originals=None if images is originals else originals,
        is_verbatim=is_verbatim,
        is_published=is_verbatim and has_published_size(originals.shape),
    )
    return dataset.subset(interleaved(stored.labels)) if job.is_labelled_by_names else dataset, metadata


def _with_groups(
    dataset: Dataset, stored: Stored, job: _Job, sources: Sources, metadata: ModelMetadata
) -> Dataset:
    """Give the set the groups of `--group_by`. A named set's images, and IDX test images, are independent."""
    if sources.group_by:
        is_training = job.split == "train" and job.needs.training
        is_remembered = sources.group_by == metadata.data.get("group_by")
        return with_named_groups(dataset, stored.groups, sources.group_by, is_training, is_remembered)
    is_named_set = bool(sources.dataset) or not sources.name_data
    if dataset.is_verbatim and (is_named_set or job.split == "test"):
        return replace(dataset, groups=dataset.fingerprints)
    return dataset


def _with_class_names(dataset: Dataset, stored: Stored, job: _Job, sources: Sources) -> Dataset:
    """Name numbered classes: by a list beside the files, by the files themselves, or by `--class_names`."""
    part, names, must_cover = job.part, stored.class_names or (), job.split == "train"
    if part and part.class_list:
        from lenet_cli.data.formats.class_lists import read_class_list

        dataset = with_names(dataset, read_class_list(part.class_list), part.class_list, must_cover)
    elif part and not job.is_labelled_by_names and 1 < len(set(names)) == len(names) <= MAX_CLASSES:
        dataset = with_names(dataset, names, part.origin, must_cover)
    elif part and dataset.numbered:
        dataset = emnist.letters_from_zero(dataset, part.samples[0].file)
    if sources.class_names:
        from lenet_cli.data.formats.class_lists import parse_class_names

        names = parse_class_names(sources.class_names, sources.encoding)
        dataset = with_names(dataset, names, flag("class_names"), must_cover)
    return dataset
