"""Files and folders as one tree, whether on disk or in an archive. Each folder is listed at most once."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

from lenet_cli.datasets.names import natural
from lenet_cli.system.errors import LenetError

HEAD_BYTES = 512  # enough to tell a format by


class Entry:
    """A file or folder on disk."""

    position = 0  # in a compressed stream, which can only be read from front to back

    def __init__(self, path: Path, is_folder: bool, parent: "Entry | None" = None) -> None:
        self.path, self.name, self.is_folder, self.parent = path, path.name, is_folder, parent

    @classmethod
    def at(cls, path: Path) -> "Entry":
        with naming_failures(path):
            return Entry(path, path.is_dir())

    def __str__(self) -> str:
        return str(self.path)

    @property
    def suffix(self) -> str:
        """In lower case, without the dot, and passing over `.gz`."""
        _, dot, suffix = self.name.lower().removesuffix(".gz").rpartition(".")
        return suffix if dot else ""

    @cached_property
    def size(self) -> int:
        with naming_failures(self.path):
            return self.path.stat().st_size

    @cached_property
    def head(self) -> bytes:
        with naming_failures(self.path), self.open() as stream:
            return stream.read(HEAD_BYTES)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        if not self.path.is_file() and self.path.exists():  # a pipe may never end, and cannot be read twice
            raise LenetError(f"{self} is not a regular file; name a file on disk")
        return self.path.open("rb")

    @cached_property
    def children(self) -> list["Entry"]:
        """What is visible in a folder, in natural order."""
        if not self.is_folder:
            return []
        with naming_failures(self.path), os.scandir(self.path) as listing:
            found = [each for each in listing if not is_hidden(each.name) and not self._loops(each)]
            found.sort(key=lambda each: natural(each.name))
            return [Entry(self.path / each.name, _is_folder(each), self) for each in found]

    def files(self) -> Iterator["Entry"]:
        """At any depth."""
        for child in self.children:
            yield from child.files() if child.is_folder else [child]

    def ancestors(self) -> Iterator["Entry"]:
        """Nearest first, up to the folder that was named."""
        entry = self
        while entry.parent:
            yield (entry := entry.parent)

    def _loops(self, child: os.DirEntry[str]) -> bool:
        if not child.is_symlink() or not _is_folder(child):
            return False
        target = Path(child).resolve()
        return any(each.path.resolve().is_relative_to(target) for each in (self, *self.ancestors()))


class Member(Entry):
    """A file inside another. Its path continues that file's."""

    def __init__(
        self,
        path: Path,
        size: int,
        opener: Callable[[], AbstractContextManager[IO[bytes]]],
        position: int = 0,
    ) -> None:
        super().__init__(path, is_folder=False)
        self.size, self._opener, self.position = size, opener, position

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return self._opener()


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """Only a link costs a call to the system."""
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


@contextmanager
def naming_failures(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise LenetError(f"cannot read {error.filename or source}: {cause}; check the path") from None
    except MemoryError:
        raise LenetError(f"{source} does not fit in memory; use a part of it") from None
