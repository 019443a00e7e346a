"""Zip and tar archives as listings of files. Nothing is unpacked to disk."""

import bz2
import copy
import io
import lzma
import posixpath
import re
import stat
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import IO, Any, TypeAlias

from lenet_cli.data.files import (
    GZIP,
    GZIP_DAMAGE,
    HEAD_BYTES,
    File,
    Member,
    Parts,
    gunzip,
    is_hidden,
    naming_failures,
)
from lenet_cli.data.limits import MAX_PICTURE_BYTES, require_within_limits
from lenet_cli.data.names import natural
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress

Entries: TypeAlias = Iterator[tuple[str, Member | str]]  # each name, with its file or where its link leads

MAX_DEPTH = 64  # of folders
_MOST_HOPS = 8  # from link to link
_LOOK_BACK = 1 << 22  # bytes: opening a small member twice need not unpack the whole archive again
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, EOFError, *GZIP_DAMAGE)
_DAMAGE_IN_HEADERS = (OSError, ValueError, OverflowError, IndexError, RuntimeError)


def list_archive(file: File, encoding: str | None = None, as_folder: bool = False) -> list[File]:
    """In natural order. `as_folder` puts them below the archive's name, without its suffix."""
    found: dict[Parts, Member | str] = {}  # of two with one name, unpacking leaves the later
    with _naming_damage(file, *_DAMAGE_IN_HEADERS):
        for name, member in (_zip_entries if file.head.startswith(b"PK") else _tar_entries)(file, encoding):
            if len(parts := _parts(name)) > MAX_DEPTH:
                raise LenetError(f"{file} is past the limit of {MAX_DEPTH} folders inside each other")
            found[parts] = member
    stem = re.sub(r"(?i)(\.(zip|tar|tgz|tbz2?|txz|gz|bz2|xz))+$", "", file.name)
    files = list[File]()
    for parts, member in _followed(file, found):
        if parts and not any(map(is_hidden, parts)):
            files.append(own := copy.copy(member))
            own.path, own.name = file.path.joinpath(*parts), parts[-1]
            own.parts = (*file.parts[:-1], stem, *parts) if as_folder else parts
    key = cache(natural)
    return sorted(files, key=lambda each: [*map(key, each.parts)])


def _parts(name: str) -> Parts:
    return tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))


def _followed(file: File, found: dict[Parts, Member | str]) -> Iterator[tuple[Parts, Member]]:
    """A link stands for the file or folder that it leads to. One that leaves the archive cannot be read."""
    folders, count = defaultdict[Parts, list[Parts]](list), 0
    for parts in found if any(isinstance(each, str) for each in found.values()) else ():
        for depth in range(1, len(parts)):
            folders[parts[:depth]].append(parts)
    waiting = [(parts, parts, 0) for parts in found]  # where it appears, where it is, and the hops so far
    for name, place, hops in waiting:
        if isinstance(link := found.get(place, "/"), Member):
            require_within_limits(file, len(waiting), count := count + link.size)
            yield name, link
            continue
        path = posixpath.normpath(posixpath.join(*place[:-1], link))
        if path.startswith(("/", "../")) or hops == _MOST_HOPS:
            yield name, Member(file.path, name, 0, partial(_leads_nowhere, file.path.joinpath(*name)))
        elif (target := _parts(path)) != place[: len(target)] or target in found:  # or else it is a loop
            waiting += [
                (name + each[len(target) :], each, hops + 1) for each in folders.get(target, [target])
            ]
            require_within_limits(file, len(waiting), count)


def _leads_nowhere(link: object) -> Any:
    raise LenetError(f"{link} is a link to nothing inside its archive; pack what it leads to")


def _zip_entries(file: File, encoding: str | None) -> Entries:
    try:
        archive = zipfile.ZipFile(file.path, metadata_encoding=encoding or "utf-8")
    except UnicodeDecodeError:
        raise LenetError(
            f"{file}: its file names are not {encoding or 'UTF-8'}; name the code page of the computer that "
            f"made it, as in {flag('encoding', 'cp850')} (western Europe), cp866 (Russia), gbk (China) or "
            "cp932 (Japan)"
        ) from None
    for info in (info for info in archive.infolist() if not info.is_dir()):
        # Python unpacks the other methods with no bound on memory.
        if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise LenetError(f"{file} has a password or an unusual compression; unpack it first")
        member = Member(file.path, (), info.file_size, partial(_opened, file, partial(archive.open, info)))
        yield (
            info.filename,
            member.head.decode(encoding or "utf-8", "replace")
            if stat.S_ISLNK(info.external_attr >> 16)
            else member,
        )


def _tar_entries(file: File, encoding: str | None) -> Entries:
    openers: dict[bytes, Any] = {GZIP: gunzip, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
    opener = next((each for start, each in openers.items() if file.head.startswith(start)), lambda raw: raw)
    stream = _BoundedReader(opener(io.FileIO(file.path)), _LOOK_BACK)
    archive, total = tarfile.TarFile(fileobj=stream, encoding=encoding or "utf-8"), 0
    with progress(f"Reading {file}", "files") as bar:
        for count, info in enumerate(archive, 1):
            require_within_limits(file, count, total := total + max(info.size, 0))
            bar.update()
            if info.isfile():
                member = Member(
                    file.path,
                    (),
                    info.size,
                    partial(_opened, file, partial(archive.extractfile, info)),
                    info.offset_data,
                )
                with member.open() as content:  # while the stream is here
                    member.head = content.read(HEAD_BYTES)
                yield info.name, member
            elif info.issym() or info.islnk():  # a hard link's target is named from the top
                yield info.name, "../" * (len(_parts(info.name)) - 1) * info.islnk() + info.linkname
    stream.seek(archive.offset)
    # tarfile takes a damaged header for the end. Reading on also reaches the checksum of the compression.
    if not stream.read(_LOOK_BACK).startswith(bytes(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError("it has no proper end")


class _BoundedReader(io.BufferedReader):
    """tarfile reads as much at once as an extended header claims to hold."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= MAX_PICTURE_BYTES:
            raise tarfile.ReadError("a header's size is impossible")
        return super().read(size)


@contextmanager
def _opened(archive: File, opener: Callable[[], Any]) -> Iterator[IO[bytes]]:
    with _naming_damage(archive, *_DAMAGE_IN_HEADERS):
        stream = opener()
    with _naming_damage(archive), stream:
        yield stream


@contextmanager
def _naming_damage(archive: File, *also: type[Exception]) -> Iterator[None]:
    kinds: tuple[type[Exception], ...] = (*_DAMAGE, *also)
    with naming_failures(archive):
        try:
            yield
        except kinds as error:
            raise LenetError(
                f"{archive} is a truncated or damaged archive ({error}); download it again", Exit.TRUNCATED
            ) from None
