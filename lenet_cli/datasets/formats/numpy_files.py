"""NumPy's .npy and .npz files. Only numbers are read, so nothing is ever unpickled."""

import tokenize
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from lenet_cli.datasets.files import naming_failures, open_data, read_values
from lenet_cli.datasets.finding import Part, words
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError


def read_npy(path: Path) -> Array:
    with open_data(path) as stream:
        return _read_array(stream, path)


def read_npz(path: Path, part: Part) -> tuple[Array, Array | None]:
    """A part's images, and its labels if they are there."""
    with _open_archive(path) as archive:
        images, labels = (_member(archive, part, kind) for kind in ("images", "labels"))
        if not images:
            raise _not_found(archive, path, f"x_{part}")
        pixels = _read_array(archive.open(images), path)
        return pixels, _read_array(archive.open(labels), path) if labels and labels != images else None


def read_npz_labels(path: Path, part: Part) -> Array:
    with _open_archive(path) as archive:
        if not (labels := _member(archive, part, "labels")):
            raise _not_found(archive, path, f"y_{part}")
        return _read_array(archive.open(labels), path)


def has_test_part(path: Path) -> bool:
    with _open_archive(path) as archive:
        return any("test" in words(name) for name in archive.namelist())


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with naming_failures(path):
        try:
            with zipfile.ZipFile(path) as archive:
                if not any(name.endswith(".npy") for name in archive.namelist()):
                    raise LenetError(
                        f"{path} is a zip archive with no arrays in it; unpack it, or if it is a "
                        "spreadsheet, save it as CSV"
                    )
                if any(info.compress_type > zipfile.ZIP_DEFLATED for info in archive.infolist()):
                    raise LenetError(f"{path} is not compressed as NumPy does it; save it with numpy.savez")
                yield archive
        except (zipfile.BadZipFile, RuntimeError, ValueError, EOFError) as error:
            raise LenetError(
                f"{path} is a truncated or damaged archive ({error}); download or save it again",
                Exit.TRUNCATED,
            ) from None


def _member(archive: zipfile.ZipFile, part: Part, kind: str) -> str | None:
    """`x_train` or the like; failing that, plain `x`, or what numpy.savez calls an array with no name."""
    names = {frozenset(words(name)) - {"npy"}: name for name in archive.namelist()}
    unnamed = [{"arr", "0"}, {"data"}] if kind == "images" else [{"arr", "1"}]
    for wanted in ({part, kind}, {kind}, *unnamed):
        if name := names.get(frozenset(wanted)):
            return name
    return archive.namelist()[0] if len(archive.namelist()) == 1 else None


def _not_found(archive: zipfile.ZipFile, path: Path, wanted: str) -> LenetError:
    names = [name.removesuffix(".npy") for name in archive.namelist()[:8]]
    return LenetError(f"{path} has no array called {wanted}, only {names}; save it under that name")


def _read_array(stream: IO[bytes], path: Path) -> Array:
    # numpy.load would allocate whatever the header asks for.
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
        )
        with warnings.catch_warnings(action="ignore"):  # NumPy remarks on files from Python 2
            shape, fortran_order, dtype = read_header(stream)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError):
        raise LenetError(f"{path}: the array's header is truncated or damaged; save it again") from None
    if dtype.kind not in "buif":
        cause = "Python objects, which are never unpickled" if dtype.hasobject else f"values of type {dtype}"
        raise LenetError(f"{path} holds {cause}; save an array of integers or floats")
    shape = shape or (1,)
    return (
        read_values(stream, path, shape[::-1], dtype).T
        if fortran_order
        else read_values(stream, path, shape, dtype)
    )
