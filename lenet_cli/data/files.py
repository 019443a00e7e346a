"""Files, whether on disk or inside an archive, and their bytes. Gzip is recognised by content."""

import os
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

from zlib_ng import gzip_ng, zlib_ng

from lenet_cli.data.names import natural_sort_key
from lenet_cli.system.errors import Exit, LenetError

Parts: TypeAlias = tuple[str, ...]  # a path below the folder or archive that was named
Opener: TypeAlias = Callable[[], AbstractContextManager[IO[bytes]]]

HEAD_BYTES = 512  # enough to tell a format by
GZIP = b"\x1f\x8b"
GZIP_DAMAGE: tuple[Any, ...] = zlib.error, zlib_ng.error, gzip_ng.BadGzipFile


class File:
    """A file on disk. `Member` is the same for a file inside another. Read either with `open_data`."""

    container: Path | None = None  # the archive or table that holds it
    position = 0  # where it is in that container, which may be slow to read in any other order

    def __init__(self, path: Path, parts: Parts = ()) -> None:
        self.path = path
        self.name = path.name
        self.parts = parts or (path.name,)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def suffix(self) -> str:
        """Return its suffix in lower case, without the dot, and passing over `.gz`."""
        _, dot, suffix = self.name.lower().removesuffix(".gz").rpartition(".")
        return suffix if dot else ""

    @cached_property
    def size(self) -> int:
        """Return its size in bytes. A pipe or a device is refused, since it cannot be read twice."""
        with naming_failures(self):
            status = self.path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise LenetError(f"{self} is not a regular file; name a file on disk")
        return status.st_size

    @cached_property
    def head(self) -> bytes:
        """Return its first `HEAD_BYTES` bytes, without unpacking gzip."""
        with naming_failures(self), self.open() as stream:
            return stream.read(HEAD_BYTES)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open its bytes as they are stored, without unpacking gzip."""
        _ = self.size  # which refuses a pipe, before opening it would block
        return self.path.open("rb")


class Member(File):
    """A file inside an archive or a table. Its path is the container's, followed by its own."""

    def __init__(self, container: Path, parts: Parts, size: int, opener: Opener, position: int = 0) -> None:
        super().__init__(container.joinpath(*parts), parts)
        self.container = container
        self.size = size
        self.opener = opener
        self.position = position

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return self.opener()


def list_folder(folder: Path, parts: Parts = ()) -> Iterator[File]:
    """Yield the visible files in a folder at any depth, in natural order."""
    for entry in entries(folder):
        path = folder / entry.name
        below = (*parts, entry.name)
        is_link = entry.is_symlink()
        is_folder = path.is_dir() if is_link else entry.is_dir()
        if not is_folder:
            yield File(path, below)
        elif not (is_link and _is_loop(path, len(below))):
            yield from list_folder(path, below)


def _is_loop(link: Path, depth: int) -> bool:
    """Tell whether a link leads back to one of the `depth` folders above it, or to a folder above those."""
    target = link.resolve()
    return any(above.resolve().is_relative_to(target) for above in link.parents[:depth])


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """Return the visible files and folders directly in a folder, in natural order."""
    with naming_failures(folder), os.scandir(folder) as listing:
        visible = [entry for entry in listing if not is_hidden(entry.name)]
    return sorted(visible, key=lambda entry: natural_sort_key(entry.name))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


@contextmanager
def open_data(file: File) -> Iterator[IO[bytes]]:
    """Open a file for reading, and unpack any gzip. A failure to read it becomes a `LenetError`."""
    with naming_failures(file), file.open() as stream:
        is_packed = stream.read(2) == GZIP
        stream.seek(0)
        try:
            yield gunzip(stream) if is_packed else stream
        except EOFError:
            raise LenetError(
                f"{file}: the gzip data is truncated; download it again", Exit.TRUNCATED
            ) from None
        except GZIP_DAMAGE as error:
            raise LenetError(f"{file}: the gzip data is damaged ({error}); download it again") from None


def gunzip(stream: IO[bytes]) -> IO[bytes]:
    """Return a seekable stream of the unpacked bytes."""
    return cast("IO[bytes]", _Gunzip(stream))


class _Gunzip(gzip_ng.GzipNGFile):
    """A gzip reader that starts again in order to seek backwards, which zlib-ng's own gets wrong."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(fileobj=stream, mode="rb")  # type: ignore[no-untyped-call]
        self._stream = stream

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_SET and offset < super().seek(0, os.SEEK_CUR):
            self._stream.seek(0)
            _Gunzip.__init__(self, self._stream)
        return super().seek(offset, whence)


@contextmanager
def naming_failures(source: object) -> Iterator[None]:
    """Turn an `OSError` or a `MemoryError` in the block into a `LenetError` that names the source."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise LenetError(f"cannot read {error.filename or source}: {cause}; check the path") from None
    except MemoryError:
        raise LenetError(f"{source} does not fit in memory; use a part of it") from None
