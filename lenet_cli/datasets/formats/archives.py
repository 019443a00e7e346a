"""Zip and tar archives as folders. Nothing is unpacked to disk."""

import bz2
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

from lenet_cli.datasets.entries import HEAD_BYTES, Entry, Member, is_hidden, naming_failures
from lenet_cli.datasets.files import GZIP, MAX_PICTURE_BYTES, Gunzip, inflater, require_within_limits
from lenet_cli.datasets.names import natural
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.progress import Progress

MAX_DEPTH = 64  # of folders
_LOOK_BACK = 1 << 22  # bytes: opening a small member twice need not unpack the whole archive again
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, inflater.error, EOFError)
_DAMAGE_IN_HEADERS = (OSError, ValueError, OverflowError, IndexError, RuntimeError)


def open_archive(file: Entry) -> Entry:
    """A folder with the archive's path, whose name lacks the suffix."""
    if isinstance(file, Member):
        raise LenetError(f"{file} is an archive inside an archive; unpack the outer one")
    root = _folder(file, "", file.parent)
    root.name = re.sub(r"(?i)(\.(zip|tar|tgz|tbz2?|txz|gz|bz2|xz))+$", "", file.name)
    folders: dict[tuple[str, ...], Entry] = {(): root}
    files: dict[tuple[str, ...], Member] = {}  # of two with one name, unpacking leaves the later
    with _naming_damage(file, *_DAMAGE_IN_HEADERS):
        for name, member in _zip_members(file) if file.head.startswith(b"PK") else _tar_members(file):
            parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))
            if len(parts) > MAX_DEPTH:
                raise LenetError(f"{file} is past the limit of {MAX_DEPTH} folders inside each other")
            if parts and not any(map(is_hidden, parts)):
                files[parts] = member
    for parts, member in files.items():
        for depth in range(1, len(parts)):
            if parts[:depth] not in folders:
                parent = folders[parts[: depth - 1]]
                folders[parts[:depth]] = _folder(parent, parts[depth - 1], parent)
                parent.children.append(folders[parts[:depth]])
        member.parent, member.name = folders[parts[:-1]], parts[-1]
        member.path = member.parent.path / member.name
        member.parent.children.append(member)
    for folder in folders.values():
        folder.children.sort(key=lambda entry: natural(entry.name))
    return root


def _folder(inside: Entry, name: str, parent: Entry | None) -> Entry:
    folder = Entry(inside.path / name, True, parent)
    folder.children = []
    return folder


def _zip_members(file: Entry) -> Iterator[tuple[str, Member]]:
    archive = zipfile.ZipFile(file.path)
    infos = [info for info in archive.infolist() if not info.is_dir()]
    require_within_limits(file, len(infos), sum(info.file_size for info in infos))
    for info in infos:
        # Python unpacks the other methods with no bound on memory.
        if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise LenetError(f"{file} has a password or an unusual compression; unpack it first")
        name = info.filename
        if not info.flag_bits & 0x800:  # macOS writes UTF-8 and does not say so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        yield name, Member(file.path, info.file_size, partial(_opened, file, partial(archive.open, info)))


def _tar_members(file: Entry) -> Iterator[tuple[str, Member]]:
    openers: dict[bytes, Any] = {GZIP: _RewindingGunzip, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
    opener = next((each for start, each in openers.items() if file.head.startswith(start)), lambda raw: raw)
    stream = _BoundedReader(opener(io.FileIO(file.path)), _LOOK_BACK)
    archive, progress, total = tarfile.TarFile(fileobj=stream), Progress(f"Reading {file}", "files"), 0
    regular: dict[str, tarfile.TarInfo] = {}
    for count, entry in enumerate(archive, 1):
        require_within_limits(file, count, total := total + max(entry.size, 0))
        progress.reach(count)
        if info := entry if entry.isfile() else regular.get(entry.linkname) if entry.islnk() else None:
            regular[entry.name] = info
            opened = partial(_opened, file, partial(archive.extractfile, info))
            member = Member(file.path, info.size, opened, position=info.offset_data)
            if entry.isfile():
                with opened() as content:  # while the stream is here
                    member.head = content.read(HEAD_BYTES)
            yield entry.name, member
    stream.seek(archive.offset)
    # tarfile takes a damaged header for the end. Reading on also reaches the checksum of the compression.
    if not stream.read(_LOOK_BACK).startswith(bytes(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError("it has no proper end")


class _RewindingGunzip(io.RawIOBase):
    """Seeks by reading on, from the start if need be."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._stream, self._position = file, Gunzip(file), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._position += (count := self._stream.readinto(buffer))
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += self._position if whence == io.SEEK_CUR else 0
        if offset < self._position:
            self._file.seek(0)
            self._stream, self._position = Gunzip(self._file), 0
        while self._position < offset and self.read(min(offset - self._position, 1 << 18)):
            pass
        return self._position


class _BoundedReader(io.BufferedReader):
    """tarfile reads as much at once as an extended header claims to hold."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= MAX_PICTURE_BYTES:
            raise tarfile.ReadError("a header's size is impossible")
        return super().read(size)


@contextmanager
def _opened(archive: Entry, opener: Callable[[], Any]) -> Iterator[IO[bytes]]:
    with _naming_damage(archive, *_DAMAGE_IN_HEADERS):
        stream = opener()
    with _naming_damage(archive), stream:
        yield stream


@contextmanager
def _naming_damage(archive: Entry, *also: type[Exception]) -> Iterator[None]:
    kinds: tuple[type[Exception], ...] = (*_DAMAGE, *also)
    with naming_failures(archive):
        try:
            yield
        except kinds as error:
            raise LenetError(
                f"{archive} is a truncated or damaged archive ({error}); download it again", Exit.TRUNCATED
            ) from None
