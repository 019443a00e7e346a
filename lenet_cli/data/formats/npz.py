"""NumPy's .npz files, whose arrays are told apart by their names."""

import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from lenet_cli.data.files import File, open_data
from lenet_cli.data.formats.npy import read_array
from lenet_cli.data.formats.reader import Contents, Reader, Request
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.names import Split, listed, split_of, words
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import Exit, LenetError

log = logging.getLogger(__name__)


def _read(file: File, request: Request) -> Stored:
    split = request.split or request.role or "test"
    with _open_archive(file) as archive:
        images = _find_array(archive, split, "images")
        labels = _find_array(archive, split, "labels")
        if not images:
            raise _not_found(archive, file, f"x_{split}")
        unused = [name for name in archive.namelist() if name not in (images, labels) and not split_of(name)]
        if unused:
            names = [name.removesuffix(".npy") for name in unused]
            log.info("%s: left out the arrays %s", file, listed(names))
        pixels = read_array(archive.open(images), file)
        if not labels or labels == images:
            return Stored(pixels)
        return Stored(pixels, read_array(archive.open(labels), file))


def _add_labels(stored: Stored, file: File, request: Request) -> Stored:
    split = request.role or "test"
    with _open_archive(file) as archive:
        labels = _find_array(archive, split, "labels")
        if not labels:
            raise _not_found(archive, file, f"y_{split}")
        return stored._replace(labels=read_array(archive.open(labels), file))


def _contents(file: File, sources: Sources) -> Contents:
    """Return the splits that the arrays are named for."""
    with _open_archive(file) as archive:
        names = archive.namelist()
        has_labels = len(names) > 1 and bool(_find_array(archive, "train", "labels"))
    labelled = {split_of(name) for name in names if "labels" in words(name)}
    found: Contents = {split: split in labelled for split in map(split_of, names) if split}
    found["train"] = has_labels
    return found if len(found) > 1 else {None: has_labels}


@contextmanager
def _open_archive(file: File) -> Iterator[zipfile.ZipFile]:
    with open_data(file) as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                if not any(name.endswith(".npy") for name in archive.namelist()):
                    raise LenetError(f"{file} has no arrays in it; if it is a zip archive, name it .zip")
                if any(info.compress_type > zipfile.ZIP_DEFLATED for info in archive.infolist()):
                    raise LenetError(f"{file} is not compressed as NumPy does it; save it with numpy.savez")
                yield archive
        except (zipfile.BadZipFile, RuntimeError, ValueError, EOFError, OSError) as error:
            raise LenetError(
                f"{file} is a truncated or damaged archive ({error}); download or save it again",
                Exit.TRUNCATED,
            ) from None


def _find_array(archive: zipfile.ZipFile, split: Split, kind: Literal["images", "labels"]) -> str | None:
    """Return the name of the array with a split's images or labels, or None if there is none.

    A name such as `x_train` comes first, then plain `x`, and then what `numpy.savez` calls an unnamed array.
    """
    names = archive.namelist()
    by_words = {frozenset(words(name)) - {"npy"}: name for name in names}
    by_preference: list[set[str]] = [{split, kind}, {kind}]
    if kind == "images":
        by_preference += [{split, "data"}, {split, "dataset"}, {"arr", "0"}, {"data"}]
    else:
        by_preference += [{"arr", "1"}]
    for wanted in by_preference:
        if name := by_words.get(frozenset(wanted)):
            return name
    return names[0] if len(names) == 1 else None


def _not_found(archive: zipfile.ZipFile, file: File, wanted: str) -> LenetError:
    names = [name.removesuffix(".npy") for name in archive.namelist()[:8]]
    return LenetError(f"{file} has no array called {wanted}, only {names}; save it under that name")


READER = Reader(_read, contents=_contents, add_labels=_add_labels)
