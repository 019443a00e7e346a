"""NumPy's .npy and .npz files. Only numbers and text are read, so nothing is ever unpickled."""

import io
import logging
import tokenize
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from numpy.lib import format as npy

from lenet_cli.data.files import File, open_data
from lenet_cli.data.limits import read_values
from lenet_cli.data.names import Split, listed, split_of, words
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError

log = logging.getLogger(__name__)

_MAX_HEADER = 1 << 16  # bytes


def read_npy(file: File) -> Array:
    with open_data(file) as stream:
        return _read_array(stream, file)


def read_npz(file: File, split: Split) -> tuple[Array, Array | None]:
    """A split's images, and its labels if they are there."""
    with _open_archive(file) as archive:
        images, labels = (_member(archive, split, kind) for kind in ("images", "labels"))
        if not images:
            raise _not_found(archive, file, f"x_{split}")
        if unused := [
            name for name in archive.namelist() if name not in (images, labels) and not split_of(name)
        ]:
            log.info(
                "%s: left out the arrays %s", file, listed([name.removesuffix(".npy") for name in unused])
            )
        pixels = _read_array(archive.open(images), file)
        return pixels, _read_array(archive.open(labels), file) if labels and labels != images else None


def read_npz_labels(file: File, split: Split) -> Array:
    with _open_archive(file) as archive:
        if not (labels := _member(archive, split, "labels")):
            raise _not_found(archive, file, f"y_{split}")
        return _read_array(archive.open(labels), file)


def splits_in_npz(file: File) -> dict[Split | None, bool]:
    """The splits that its arrays are named for, or just None, and whether each has labels."""
    with _open_archive(file) as archive:
        names = archive.namelist()
        has_labels = len(names) > 1 and bool(_member(archive, "train", "labels"))
    labelled = {split_of(name) for name in names if "labels" in words(name)}
    found: dict[Split | None, bool] = {split: split in labelled for split in map(split_of, names) if split}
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


def _member(archive: zipfile.ZipFile, split: Split, kind: str) -> str | None:
    """`x_train` or the like; failing that, plain `x`, or what numpy.savez calls an array with no name."""
    names = {frozenset(words(name)) - {"npy"}: name for name in archive.namelist()}
    unnamed = (
        [{split, "data"}, {split, "dataset"}, {"arr", "0"}, {"data"}] if kind == "images" else [{"arr", "1"}]
    )
    for wanted in ({split, kind}, {kind}, *unnamed):
        if name := names.get(frozenset(wanted)):
            return name
    return archive.namelist()[0] if len(archive.namelist()) == 1 else None


def _not_found(archive: zipfile.ZipFile, file: File, wanted: str) -> LenetError:
    names = [name.removesuffix(".npy") for name in archive.namelist()[:8]]
    return LenetError(f"{file} has no array called {wanted}, only {names}; save it under that name")


def _read_array(stream: IO[bytes], file: File) -> Array:
    # numpy.load would allocate whatever the header asks for.
    try:
        is_short = npy.read_magic(stream)[0] == 1
        length = stream.read(2 if is_short else 4)
        header = io.BytesIO(length + stream.read(min(int.from_bytes(length, "little"), _MAX_HEADER)))
        read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):  # NumPy remarks on files from Python 2
            shape, fortran_order, dtype = read_header(header)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError):
        raise LenetError(f"{file}: the array's header is truncated or damaged; save it again") from None
    if dtype.kind not in "buifSU" or not dtype.itemsize:
        cause = "Python objects, which are never unpickled" if dtype.hasobject else f"values of type {dtype}"
        raise LenetError(f"{file} holds {cause}; save an array of integers or floats")
    shape = shape or (1,)
    return (
        read_values(stream, file, shape[::-1], dtype).T
        if fortran_order
        else read_values(stream, file, shape, dtype)
    )
