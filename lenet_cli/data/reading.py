"""Reading each split into a `Dataset`. A saved network or the first split decides the preprocessing."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.arrays import (
    Labels,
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
from lenet_cli.data.samples import Layout, SplitFiles
from lenet_cli.data.sources import Needs, Sources, as_test_data, requested_metadata
from lenet_cli.data.splits.groups import with_named_groups
from lenet_cli.images.levels import peak_if_dark
from lenet_cli.model.metadata import MAX_CLASSES, ModelMetadata
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


@dataclass(frozen=True)
class _Job:
    """How to turn one split into a data set."""

    split: Split
    part: SplitFiles | None  # None if it came as arrays
    needs: Needs
    measures: bool  # whether its images decide the preprocessing
    has_network: bool  # whether the data is for a saved network

    @property
    def source(self) -> str:
        name = "training" if self.split == "train" else self.split
        return self.part.source if self.part else f"the {name} arrays"

    @property
    def is_for_training(self) -> bool:
        return self.split == "train" and self.needs.training

    @property
    def is_test_data(self) -> bool:
        """Tell whether the files are read only for testing, so that their errors get that exit code."""
        return bool(self.part) and (self.split == "test" or not self.needs.training)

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
    *,
    measures: bool,
) -> tuple[Data, ModelMetadata]:
    """Read the needed splits from the layout's files, or else take `arrays`. Return them with the metadata.

    `known` is a saved network's metadata. Without it, or with `measures`, the first split decides it.
    """
    metadata = requested_metadata(sources, known)
    parts = _needed_parts(layout, needs)
    datasets: dict[Split, Dataset] = {}
    with ThreadPoolExecutor(1) as pool:
        started = _start_reading_test(pool, parts, sources, metadata)
        for split in parts or arrays:
            is_first = not datasets
            decides = is_first and (measures or not known)
            job = _Job(split, parts.get(split), needs, measures=decides, has_network=bool(known))
            with as_test_data(applies=job.is_test_data), naming_failures(job.source):
                if not job.part:
                    read = StoredPart(arrays[split])
                elif split in started:
                    read = started[split].result()
                else:
                    read = read_part(job.part, Request(sources, metadata, split))
                dataset, metadata = _dataset(read, job, metadata)
                dataset = _with_groups(dataset, read.stored, job, sources, metadata)
                datasets[split] = _with_class_names(dataset, read.stored, job, sources)
            if job.measures and job.is_for_training:
                metadata = replace(metadata, preparation=choose_preparation(dataset, metadata))
    return Data(*map(datasets.get, SPLITS)), metadata


def _start_reading_test(
    pool: ThreadPoolExecutor, parts: dict[Split, SplitFiles], sources: Sources, metadata: ModelMetadata
) -> dict[Split, Future[StoredPart]]:
    """Read IDX test files in the background, since zlib releases the GIL. `result()` raises their errors."""
    test = parts.get("test")
    if test and is_idx(test) and not test.files[0].container:
        return {"test": pool.submit(read_part, test, Request(sources, metadata, "test"))}
    return {}


def unread_size(part: SplitFiles | None) -> int:
    """Return the size of a set that the run does not need, if its IDX labels are at hand, or else 0."""
    with suppress(LenetError):
        if part and part.labels:
            return len(read_idx(part.labels[0]))
    return 0


def _needed_parts(layout: Layout, needs: Needs) -> dict[Split, SplitFiles]:
    holds_out_test = needs.test and not layout.test
    parts: dict[Split, SplitFiles | None] = {
        "train": layout.training if needs.training or holds_out_test else None,
        "validation": layout.validation if needs.training else None,
        "test": layout.test if needs.test else None,
    }
    return {split: part for split, part in parts.items() if part}


def _dataset(read: StoredPart, job: _Job, metadata: ModelMetadata) -> tuple[Dataset, ModelMetadata]:
    """Check and convert what the files store. Return it with the metadata, which it may have completed."""
    stored = read.stored
    if job.is_labelled_by_names:  # `read_part` has numbered them
        labels = Labels(np.asarray(stored.labels), stored.class_names)
    else:
        labels = as_labels(stored.labels, job.source)
    require_equal_counts(len(stored.images), len(labels.numbers), job.source)
    if not isinstance(stored.images, list):
        return _from_array(stored.images, labels, read.origins, job, metadata)

    from lenet_cli.data.formats.pictures import choose_size, read_pictures

    channels, height, _ = metadata.shape
    if not height:
        height, width = choose_size(stored.images, job.source, keeps_detail=job.needs.keeps_detail)
        metadata = replace(metadata, shape=(channels, height, width))
    return read_pictures(stored.images, labels, job.source, metadata, job.needs, measures=job.measures)


def _from_array(
    stored_images: NDArray[Any],
    labels: Labels,
    origins: NDArray[np.intp] | None,
    job: _Job,
    metadata: ModelMetadata,
) -> tuple[Dataset, ModelMetadata]:
    """Make a set of an array of images: order its axes, scale it to bytes, and resize it."""
    source = job.source
    values = as_images(stored_images, source)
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
    images = resized(originals, source, metadata, streams=job.needs.streams)

    is_benchmark_format = bool(job.part and reader_of(job.part.files[0]).is_benchmark_format)
    dataset = Dataset(
        images,
        labels.numbers,
        source,
        labels.class_names,
        numbered=labels.class_names is None,
        files=job.part.files if job.part else (),
        origins=origins,
        originals=None if images is originals else originals,
        is_benchmark_format=is_benchmark_format,
        is_published=is_benchmark_format and has_published_size(originals.shape),
    )
    if job.is_labelled_by_names:  # the images came class by class
        dataset = dataset.subset(interleaved(labels.numbers))
    return dataset, metadata


def _with_groups(
    dataset: Dataset, stored: Stored, job: _Job, sources: Sources, metadata: ModelMetadata
) -> Dataset:
    """Give the set the groups of `--group_by`.

    Without that flag, IDX or CIFAR images of a named set or a test set are grouped only with exact copies.
    """
    if sources.group_by:
        is_remembered = sources.group_by == metadata.data.get("group_by")
        return with_named_groups(
            dataset,
            stored.groups,
            sources.group_by,
            is_training=job.is_for_training,
            is_remembered=is_remembered,
        )
    is_named_set = bool(sources.dataset) or not sources.has_data_flags
    if dataset.is_benchmark_format and (is_named_set or job.split == "test"):
        return replace(dataset, groups=dataset.fingerprints)
    return dataset


def _with_class_names(dataset: Dataset, stored: Stored, job: _Job, sources: Sources) -> Dataset:
    """Name numbered classes: by a list beside the files, by the files themselves, or by `--class_names`."""
    part = job.part
    names = stored.class_names or ()
    must_cover = job.split == "train"
    if part and part.class_list:
        from lenet_cli.data.formats.class_lists import read_class_list

        dataset = with_names(
            dataset, read_class_list(part.class_list), part.class_list, must_cover=must_cover
        )
    elif part and not job.is_labelled_by_names and 1 < len(set(names)) == len(names) <= MAX_CLASSES:
        dataset = with_names(dataset, names, part.origin, must_cover=must_cover)
    elif part and dataset.numbered:
        dataset = emnist.letters_from_zero(dataset, part.samples[0].file)
    if sources.class_names:
        from lenet_cli.data.formats.class_lists import parse_class_names

        names = parse_class_names(sources.class_names, sources.encoding)
        dataset = with_names(dataset, names, flag("class_names"), must_cover=must_cover)
    return dataset
