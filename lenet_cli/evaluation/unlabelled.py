"""The images in the files and folders that are given to `predict`, ready for a network."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenet_cli.data.arrays import as_array, as_bytes, as_images, is_one_image, require_unambiguous
from lenet_cli.data.discovery.bundles import holds_labels
from lenet_cli.data.files import File, list_folder, naming_failures
from lenet_cli.data.formats.reader import Request
from lenet_cli.data.formats.registry import format_of, is_named_as_bundle, is_picture, read_images, reader_of
from lenet_cli.data.pixels import allocate, array_inputs, picture_inputs
from lenet_cli.data.sources import Sources
from lenet_cli.images.decoding import from_pillow
from lenet_cli.images.preparing import BLANK, Note, network_input
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.arrays import Array, in_blocks
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)


class Inputs(NamedTuple):
    images: NDArray[np.uint8]  # (count, channels, height, width), in the network's shape
    notes: dict[int, Note]  # by place


@dataclass(frozen=True, eq=False)
class Unlabelled:
    """The images of one file."""

    file: File
    inputs: Inputs
    is_picture: bool  # otherwise it is an array or a table, whose images go by their number


def list_files(names: Iterable[str | Path], metadata: ModelMetadata) -> list[File | LenetError]:
    """The files that the names stand for, with a complaint in place of a folder that has none."""
    found: list[File | LenetError] = []
    for name in names:
        try:
            found += _files(File(user_path(str(name))), _reading(metadata))
        except LenetError as error:
            found.append(error)
    return found


def read_unlabelled(
    files: Iterable[File | LenetError], metadata: ModelMetadata
) -> Iterator[Unlabelled | LenetError]:
    """Each file's images, or the reason why it has none."""
    for are_pictures, group in itertools.groupby(
        files, lambda file: isinstance(file, File) and is_picture(file)
    ):
        if are_pictures:
            yield from _read_pictures([file for file in group if isinstance(file, File)], metadata)
            continue
        for file in group:
            try:
                with naming_failures(file):
                    yield from [file] if isinstance(file, LenetError) else _read_many(file, metadata)
            except LenetError as error:
                yield error


def joined(parts: list[Inputs], source: object) -> Inputs:
    if len(parts) == 1:
        return parts[0]
    _, channels, height, width = parts[0].images.shape
    images = allocate(
        source, sum(len(part.images) for part in parts), (channels, height, width), streams=True
    )
    notes, start = dict[int, Note](), 0
    for part in parts:
        notes |= {start + place: note for place, note in part.notes.items()}
        for place, image in enumerate(part.images, start):
            images[place] = image
        start += len(part.images)
    return Inputs(images, notes)


def _reading(metadata: ModelMetadata) -> Sources:
    """Tables and archives are taken to be written as those were that the network was trained on."""
    told: Any = {name: metadata.data.get(name) for name in ("encoding", "label_column", "group_by")}
    return Sources(**told)


def _files(entry: File, sources: Sources) -> list[File]:
    if entry.path.is_dir():
        files = [*list_folder(entry.path)]
    elif is_picture(entry) or format_of(entry).name != "archive":
        return [entry]
    else:
        from lenet_cli.data.formats.archives import list_archive

        files = list_archive(entry, sources.encoding)
    wanted = [
        each for each in files if is_picture(each) or (is_named_as_bundle(each) and not holds_labels(each))
    ]
    if not wanted:
        raise LenetError(f"{entry} holds no pictures, arrays or tables; name a folder that does, or a file")
    if skipped := len(files) - len(wanted):
        log.info(f"{entry}: skipped {skipped:,} stray file{'s' * (skipped > 1)}")
    return wanted


def from_python(images: Any, metadata: ModelMetadata) -> tuple[Inputs, bool]:
    """Paths, arrays or Pillow's images, ready for the network; and whether they were given as just one."""
    if isinstance(images, str | os.PathLike):
        found, named = [], user_path(os.fsdecode(images))
        for item in read_unlabelled(list_files([named], metadata), metadata):
            if isinstance(item, LenetError):
                raise item
            found.append(item)
        is_one = len(found) == 1 and found[0].is_picture and found[0].file.path == named
        return joined([each.inputs for each in found], named), is_one
    if isinstance(images, Image.Image):
        image, note = network_input(from_pillow(images), metadata)
        if note.remark:
            log.warning("the picture: %s", note.remark)
        return Inputs(image[None], {0: note}), True
    images = list(images) if isinstance(images, Iterator | tuple) else images
    if isinstance(images, list) and images and isinstance(images[0], str | os.PathLike | Image.Image):
        return joined([from_python(each, metadata)[0] for each in images], "the images"), False
    values = as_array(images, "the images", "images", "buif")
    require_unambiguous(values.shape, metadata)
    is_batch_of_one = values.ndim == 3 and len(values) == 1
    is_one = is_one_image(values.shape, metadata) and not is_batch_of_one
    return _prepared_array(values, "the images", metadata), is_one


def _read_pictures(files: list[File], metadata: ModelMetadata) -> Iterator[Unlabelled | LenetError]:
    source, notes = files[0].path.parent, dict[int, Note | LenetError]()
    images = allocate(source, len(files), metadata.shape, streams=True)
    for place, result in picture_inputs(files, source, metadata):
        if isinstance(result, LenetError):
            notes[place] = result
        else:
            images[place], notes[place] = result
    for place, file in enumerate(files):
        if isinstance(note := notes[place], LenetError):
            yield note
            continue
        if note.remark:
            log.warning("%s: %s", file, note.remark)
        yield Unlabelled(file, Inputs(images[place : place + 1], {0: note}), is_picture=True)


def _read_many(file: File, metadata: ModelMetadata) -> Iterable[Unlabelled | LenetError]:
    if format_of(file).name == "picture":
        return _read_pictures([file], metadata)
    values = read_images(file, Request(_reading(metadata), metadata)).images
    if isinstance(values, list):
        return _read_pictures(values, metadata)
    if reader_of(file).is_verbatim:  # as it is tested
        metadata = replace(metadata, preparation="resize")
    return [Unlabelled(file, _prepared_array(values, file.path, metadata), is_picture=False)]


def _prepared_array(values: Array, path: object, metadata: ModelMetadata) -> Inputs:
    """One image or many, made to look like the network's. `path` is what messages call them."""
    values = as_images(values[None] if is_one_image(values.shape, metadata) else values, str(path))
    images, notes = array_inputs(as_bytes(values, str(path), metadata), path, metadata)
    ranges = np.concatenate([np.ptp(block, axis=(1, 2, 3)) for block in in_blocks(images)])
    notes |= {int(place): Note(BLANK) for place in np.flatnonzero(ranges == 0)}
    for remark in sorted({note.remark for note in notes.values() if note.remark}):
        first, *more = (place + 1 for place, note in notes.items() if note.remark == remark)
        log.warning("%s, image %d%s: %s", path, first, f" and {len(more):,} more" if more else "", remark)
    return Inputs(images, notes)
