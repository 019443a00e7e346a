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
from lenet_cli.system.arrays import in_blocks
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)


class PreparedImages(NamedTuple):
    """Images that are ready for a network, with what was found out while preparing them."""

    images: NDArray[np.uint8]  # (count, channels, height, width), in the network's shape
    notes: dict[int, Note]  # warnings and digits, by the image's index


@dataclass(frozen=True, eq=False)
class Unlabelled:
    """The images of one file."""

    file: File
    inputs: PreparedImages
    is_picture: bool  # otherwise it is an array or a table, whose images go by their number


def list_files(names: Iterable[str | Path], metadata: ModelMetadata) -> list[File | LenetError]:
    """Return the files in these files, folders and archives. A name that has none gives an error instead."""
    found: list[File | LenetError] = []
    for name in names:
        try:
            found += _files(File(user_path(str(name))), _reading_options(metadata))
        except LenetError as error:
            found.append(error)
    return found


def read_unlabelled(
    files: Iterable[File | LenetError], metadata: ModelMetadata
) -> Iterator[Unlabelled | LenetError]:
    """Yield each file's images, or the error that says why it has none."""
    for are_pictures, group in itertools.groupby(files, _is_picture_file):
        if are_pictures:  # consecutive pictures are decoded together
            yield from _read_pictures([file for file in group if isinstance(file, File)], metadata)
        else:
            for file in group:
                yield from _read_or_report(file, metadata)


def _is_picture_file(file: File | LenetError) -> bool:
    return isinstance(file, File) and is_picture(file)


def _read_or_report(file: File | LenetError, metadata: ModelMetadata) -> Iterator[Unlabelled | LenetError]:
    """Yield the images of a file that is not named as a picture. An error is yielded, and not raised."""
    if isinstance(file, LenetError):
        yield file
        return
    try:
        with naming_failures(file):
            yield from _read_many(file, metadata)
    except LenetError as error:
        yield error


def joined(parts: list[PreparedImages], source: object) -> PreparedImages:
    """Return the parts as one set of images. `source` is what messages call them."""
    if len(parts) == 1:
        return parts[0]
    _, channels, height, width = parts[0].images.shape
    count = sum(len(part.images) for part in parts)
    images = allocate(source, count, (channels, height, width), streams=True)
    notes: dict[int, Note] = {}
    start = 0
    for part in parts:
        notes |= {start + index: note for index, note in part.notes.items()}
        for index, image in enumerate(part.images, start):
            images[index] = image
        start += len(part.images)
    return PreparedImages(images, notes)


def _reading_options(metadata: ModelMetadata) -> Sources:
    """Return the options for tables and archives, which are those of the network's training data."""
    options: Any = {name: metadata.data.get(name) for name in ("encoding", "label_column", "group_by")}
    return Sources(**options)


def _files(entry: File, sources: Sources) -> list[File]:
    """Return the files with images in a folder or an archive. Any other file stands for itself."""
    if entry.path.is_dir():
        files = [*list_folder(entry.path)]
    elif is_picture(entry) or format_of(entry).name != "archive":
        return [entry]
    else:
        from lenet_cli.data.formats.archives import list_archive

        files = list_archive(entry, sources.encoding)
    wanted = [file for file in files if _has_images(file)]
    if not wanted:
        raise LenetError(f"{entry} holds no pictures, arrays or tables; name a folder that does, or a file")
    if skipped := len(files) - len(wanted):
        log.info(f"{entry}: skipped {skipped:,} stray file{'s' if skipped > 1 else ''}")
    return wanted


def _has_images(file: File) -> bool:
    return is_picture(file) or (is_named_as_bundle(file) and not holds_labels(file))


def from_python(images: Any, metadata: ModelMetadata) -> tuple[PreparedImages, bool]:
    """Prepare paths, arrays or Pillow's images for the network. Also tell whether one image was given."""
    if isinstance(images, str | os.PathLike):
        return _from_path(user_path(os.fsdecode(images)), metadata)
    if isinstance(images, Image.Image):
        image, note = network_input(from_pillow(images), metadata)
        if note.remark:
            log.warning("the picture: %s", note.remark)
        return PreparedImages(image[None], {0: note}), True
    if isinstance(images, Iterator | tuple):
        images = list(images)
    if isinstance(images, list) and images and isinstance(images[0], str | os.PathLike | Image.Image):
        parts = [from_python(each, metadata)[0] for each in images]
        return joined(parts, "the images"), False
    values = as_array(images, "the images", "images", "buif")
    require_unambiguous(values.shape, metadata)
    is_batch_of_one = values.ndim == 3 and len(values) == 1
    is_one = is_one_image(values.shape, metadata) and not is_batch_of_one
    return _prepared_array(values, "the images", metadata), is_one


def _from_path(path: Path, metadata: ModelMetadata) -> tuple[PreparedImages, bool]:
    """Prepare the images of a file or a folder. Also tell whether the path is that of one picture."""
    items = []
    for item in read_unlabelled(list_files([path], metadata), metadata):
        if isinstance(item, LenetError):
            raise item
        items.append(item)
    is_one = len(items) == 1 and items[0].is_picture and items[0].file.path == path
    return joined([item.inputs for item in items], path), is_one


def _read_pictures(files: list[File], metadata: ModelMetadata) -> Iterator[Unlabelled | LenetError]:
    source = files[0].path.parent
    notes: dict[int, Note | LenetError] = {}
    images = allocate(source, len(files), metadata.shape, streams=True)
    for index, result in picture_inputs(files, source, metadata):
        if isinstance(result, LenetError):
            notes[index] = result
        else:
            images[index], notes[index] = result
    for index, file in enumerate(files):
        note = notes[index]
        if isinstance(note, LenetError):
            yield note
            continue
        if note.remark:
            log.warning("%s: %s", file, note.remark)
        yield Unlabelled(file, PreparedImages(images[index : index + 1], {0: note}), is_picture=True)


def _read_many(file: File, metadata: ModelMetadata) -> Iterable[Unlabelled | LenetError]:
    """Read a file of any format, which may hold many images."""
    if format_of(file).name == "picture":
        return _read_pictures([file], metadata)
    values = read_images(file, Request(_reading_options(metadata), metadata)).images
    if isinstance(values, list):
        return _read_pictures(values, metadata)
    if reader_of(file).is_benchmark_format:  # IDX images are only resized, as they are in a test
        metadata = replace(metadata, preparation="resize")
    return [Unlabelled(file, _prepared_array(values, file.path, metadata), is_picture=False)]


def _prepared_array(values: NDArray[Any], source: object, metadata: ModelMetadata) -> PreparedImages:
    """Make one image or many look like the network's training images. `source` is what messages call them."""
    if is_one_image(values.shape, metadata):
        values = values[None]
    values = as_images(values, str(source))
    images, notes = array_inputs(as_bytes(values, str(source), metadata), source, metadata)
    ranges = np.concatenate([np.ptp(block, axis=(1, 2, 3)) for block in in_blocks(images)])
    notes |= {int(index): Note(BLANK) for index in np.flatnonzero(ranges == 0)}
    _warn_of_remarks(notes, source)
    return PreparedImages(images, notes)


def _warn_of_remarks(notes: dict[int, Note], source: object) -> None:
    """Log each remark once, with the first image that it is about."""
    for remark in sorted({note.remark for note in notes.values() if note.remark}):
        first, *others = (index + 1 for index, note in notes.items() if note.remark == remark)
        more = f" and {len(others):,} more" if others else ""
        log.warning("%s, image %d%s: %s", source, first, more, remark)
