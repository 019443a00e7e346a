"""Reading the parts of a layout into memory."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lenet_cli.datasets.arrays import (
    MAX_CLASSES,
    as_images,
    as_labels,
    choose_preparation,
    number_classes,
    require_equal_counts,
)
from lenet_cli.datasets.classes import with_names
from lenet_cli.datasets.dataset import Data, Dataset
from lenet_cli.datasets.entries import Entry, Member, naming_failures
from lenet_cli.datasets.files import require_within_limits
from lenet_cli.datasets.formats import emnist
from lenet_cli.datasets.formats.detection import CLASSIC_SUFFIXES, format_of
from lenet_cli.datasets.formats.idx import read_idx
from lenet_cli.datasets.formats.reading import Stored, read_images, read_labels
from lenet_cli.datasets.layout.parts import Layout, Part, Rank
from lenet_cli.datasets.names import Split
from lenet_cli.datasets.sizing import Sizing
from lenet_cli.datasets.sources import Needs, Sources, as_test_data
from lenet_cli.datasets.splits import interleaved
from lenet_cli.model.record import Record
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)


def read_data(
    layout: Layout, sources: Sources, needs: Needs, record: Record | None, first_release: bool = False
) -> Data:
    """`record` is that of the network, if there is one yet. `first_release` is as in `Seen`."""
    pixel_max = sources.pixel_max or (record.pixel_max if record else None)
    reader = _Reader(pixel_max, first_release, record, Sizing.of(sources, record))
    training = validation = test = None
    test_part = layout.test if needs.test else None
    with ThreadPoolExecutor(1) as pool:
        # zlib lets go of the GIL, so IDX test files are read meanwhile. Their errors wait their turn.
        is_quick = test_part and test_part.rank[1] == Rank.IDX and not isinstance(test_part.files[0], Member)
        early = pool.submit(reader.read, test_part, "test") if test_part and is_quick else None
        if layout.training and (needs.training or (needs.test and not test_part)):
            with as_test_data(not needs.training):
                training = reader.read(layout.training, "train", for_testing=not needs.training)
            if needs.training:
                asked = reader.sizing.size if reader.sizing.fit else None  # which arrays are yet to get
                sizing = reader.sizing._replace(size=asked or training.shape[1:])
                like = Record(training.shape, preparation=training.preparation)
                reader = replace(reader, record=like, sizing=sizing)
        if layout.validation and needs.training:
            validation = reader.read(layout.validation, "validation")
        if test_part:
            with as_test_data():
                test = early.result() if early else reader.read(test_part, "test")
    return Data(training, validation, test)


def as_flagged(data: Data, sources: Sources, record: Record | None) -> Data:
    """In the size that the flags or the network ask for, and with the names of --class_names."""
    data = Sizing.of(sources, record).data(data)
    if not sources.class_names:
        return data
    from lenet_cli.datasets.formats.class_lists import parse_class_names

    names = parse_class_names(sources.class_names)
    return Data(*(each and with_names(each, names, "--class_names", each is data.training) for each in data))


def unread_size(part: Part | None) -> int:
    """The size of a set that the run does not need, if its IDX labels are at hand; otherwise 0."""
    with suppress(LenetError):
        if part and part.labels:
            return len(read_idx(part.labels[0]))
    return 0


@dataclass(frozen=True)
class _Reader:
    pixel_max: int | None
    first_release: bool
    record: Record | None  # whose channels and preparation pictures get
    sizing: Sizing

    def read(self, part: Part, role: Split, for_testing: bool = False) -> Dataset:
        source = f"{part.origin} and {part.labels[0]}" if len(part.labels) == 1 else str(part.origin)
        with naming_failures(source):
            stored = self._pictures(part) if part.are_pictures else self._files(part, role, source)
            if part.classes:
                labels, names = stored.labels, stored.class_names
            else:
                labels, names = as_labels(stored.labels, source)
            require_equal_counts(len(stored.images), len(labels), source)
            if isinstance(stored.images, list):
                dataset = self._decoded(stored.images, labels, source, for_testing or role != "train")
            else:
                order = interleaved(labels) if part.classes else slice(None)
                images = as_images(stored.images[order], source, self.pixel_max)
                dataset = Dataset(images, labels[order], source, preparation=choose_preparation(images))
                dataset = replace(
                    dataset,
                    files=list(map(str, part.files)),
                    counts=stored.counts,
                    places=np.arange(len(labels))[order],
                )
        dataset = replace(dataset, class_names=names, numbered=names is None)
        if part.class_list:
            from lenet_cli.datasets.formats.class_lists import read_class_list

            return with_names(dataset, read_class_list(part.class_list), part.class_list, role == "train")
        if (
            stored.class_names
            and not part.classes
            and 1 < len(set(stored.class_names)) == len(stored.class_names) <= MAX_CLASSES
        ):
            return with_names(dataset, stored.class_names, part.origin, role == "train")
        return emnist.letters_from_zero(dataset, part.files[0]) if dataset.numbered else dataset

    def _pictures(self, part: Part) -> Stored:
        pairs = list(zip(part.files, part.classes, strict=True))
        if self.first_release:
            pairs = [
                (file, name) for file, name in pairs if file.path.suffix[1:].lower() in CLASSIC_SUFFIXES
            ] or pairs
        labels, names = number_classes([name for _, name in pairs], part.origin)
        order = np.argsort(labels, kind="stable")
        return Stored([pairs[place][0] for place in order], labels[order], names)

    def _files(self, part: Part, role: Split, source: str) -> Stored:
        """All of a part's files, joined."""
        if part.labels and len(part.labels) != len(part.files):
            raise LenetError(f"{part.origin} is several files, and {part.labels[0]} one; name one of them")
        shards: dict[int, Stored] = {}
        count = size = 0
        for place in sorted(range(len(part.files)), key=lambda place: part.files[place].position):
            shards[place] = shard = self._file(part, place, role)
            count, size = count + len(shard.images), size + getattr(shard.images, "nbytes", 0)
            require_within_limits(source, count, size)
        first, ordered = shards[0], [shards[place] for place in range(len(shards))]
        counts = [len(shard.images) for shard in ordered]
        if part.classes:
            numbers, names = number_classes(part.classes, source)
            labels = np.repeat(numbers, counts)
            return Stored(_joined([each.images for each in ordered], part), labels, names, counts)
        if len(shards) == 1:
            return first._replace(counts=counts)
        return Stored(
            _joined([each.images for each in ordered], part),
            _joined([each.labels for each in ordered], part),
            first.class_names,
            counts,
        )

    def _file(self, part: Part, place: int, role: Split) -> Stored:
        file = part.files[place]
        stored = read_images(file, part.inner, role, self.pixel_max)
        if not isinstance(stored.images, list) and (not self.first_release or format_of(file) == "idx"):
            stored = stored._replace(images=emnist.upright(stored.images, file))
        if part.labels:
            if stored.labels is not None:
                raise LenetError(f"{file} has its own labels; leave {part.labels[place]} out")
            stored = stored._replace(labels=read_labels(part.labels[place], role))
        if stored.labels is None and not part.classes:
            raise LenetError(
                f"{file} has no labels, and none were found beside it; "
                f"name them with --{'train' if role == 'train' else 'test'}_labels"
            )
        return stored

    def _decoded(self, files: list[Entry], labels: Array, source: str, for_testing: bool) -> Dataset:
        from lenet_cli.datasets.decoding import each_picture
        from lenet_cli.datasets.formats.pictures import read_pictures
        from lenet_cli.pictures.resizing import brightened, resize

        order, record, fit, white = interleaved(labels), self.record, self.sizing.fit, self.pixel_max
        files = [files[place] for place in order]
        images, kept = read_pictures(files, source, record.shape[0] if record else None, self.sizing)
        shape = images.shape[1], images.shape[2], images.shape[3]

        def read_again(work: Callable[[Any], Array]) -> None:
            for place, result in each_picture([files[place] for place in kept], source, work):
                if isinstance(result, LenetError):
                    raise result
                images[place] = result

        if white and images.max() <= white <= 255:
            read_again(lambda each: resize(brightened(each, white), shape, fit))
        elif white:
            images = as_images(images, source, white)
        dataset = Dataset(images, labels[order][kept], source, preparation=choose_preparation(images))
        dataset = replace(dataset, files=list(map(str, files)), places=kept)
        if for_testing and record and record.preparation == "strokes" and dataset.preparation != "strokes":
            from lenet_cli.pictures.preparing import prepare

            log.info("%s: making the pictures look like the network's, light strokes on black", source)
            read_again(lambda each: prepare(brightened(each, white), shape, "strokes", fit).image)
            dataset = replace(dataset, preparation=choose_preparation(images))
        return dataset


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
