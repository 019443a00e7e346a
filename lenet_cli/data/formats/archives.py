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
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import IO, Any, NoReturn, TypeAlias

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
from lenet_cli.data.names import natural_sort_key
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress

Entries: TypeAlias = Iterator[tuple[str, Member | str]]  # each name, with its file or a link's target

MAX_DEPTH = 64  # of folders
_MAX_HOPS = 8  # from link to link
_LOOK_BACK = 1 << 22  # bytes: opening a small member twice need not unpack the whole archive again
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, EOFError, *GZIP_DAMAGE)
_DAMAGE_IN_HEADERS = (OSError, ValueError, OverflowError, IndexError, RuntimeError)


def list_archive(file: File, encoding: str | None = None, *, as_folder: bool = False) -> list[File]:
    """Return the visible files of an archive in natural order.

    With `as_folder`, their `parts` start with a folder that is named as the archive, without its suffix.
    """
    entries: dict[Parts, Member | str] = {}  # of two with one name the later stays, as it does in unpacking
    with _naming_damage(file, *_DAMAGE_IN_HEADERS):
        read_entries = _zip_entries if file.head.startswith(b"PK") else _tar_entries
        for name, entry in read_entries(file, encoding):
            parts = _parts(name)
            if len(parts) > MAX_DEPTH:
                raise LenetError(f"{file} is past the limit of {MAX_DEPTH} folders inside each other")
            entries[parts] = entry
    stem = re.sub(r"(?i)(\.(zip|tar|tgz|tbz2?|txz|gz|bz2|xz))+$", "", file.name)
    files: list[File] = []
    for parts, member in _follow_links(file, entries):
        if parts and not any(map(is_hidden, parts)):
            named = copy.copy(member)  # links can give one member several names
            named.path = file.path.joinpath(*parts)
            named.name = parts[-1]
            named.parts = (*file.parts[:-1], stem, *parts) if as_folder else parts
            files.append(named)
    key = cache(natural_sort_key)
    return sorted(files, key=lambda each: [*map(key, each.parts)])


def _parts(name: str) -> Parts:
    return tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))


def _follow_links(file: File, entries: dict[Parts, Member | str]) -> Iterator[tuple[Parts, Member]]:
    """Yield each file with its name, replacing a link by the file or the folder's files that it leads to.

    A link that leaves the archive becomes a file that cannot be read.
    """
    has_links = any(isinstance(entry, str) for entry in entries.values())
    folders = _entries_by_folder(entries) if has_links else {}
    total_size = 0
    # Each item has the name under which an entry appears, the name that it is stored under, and the number
    # of links between the two. The list grows during the loop.
    queue = [(parts, parts, 0) for parts in entries]
    for name, stored_name, hops in queue:
        entry = entries.get(stored_name, "/")  # a missing target counts as a link that leaves the archive
        if isinstance(entry, Member):
            total_size += entry.size
            require_within_limits(file, len(queue), total_size)
            yield name, entry
            continue
        path = posixpath.normpath(posixpath.join(*stored_name[:-1], entry))
        if path.startswith(("/", "../")) or hops == _MAX_HOPS:
            yield name, Member(file.path, name, 0, partial(_leads_nowhere, file.path.joinpath(*name)))
            continue
        target = _parts(path)
        is_loop = target == stored_name[: len(target)] and target not in entries  # to a folder above itself
        if not is_loop:
            queue += [(name + each[len(target) :], each, hops + 1) for each in folders.get(target, [target])]
            require_within_limits(file, len(queue), total_size)


def _entries_by_folder(names: Iterable[Parts]) -> dict[Parts, list[Parts]]:
    """Map each folder to the names of all the entries below it, at any depth."""
    folders = defaultdict(list)
    for parts in names:
        for depth in range(1, len(parts)):
            folders[parts[:depth]].append(parts)
    return folders


def _leads_nowhere(link: object) -> NoReturn:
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
    for info in archive.infolist():
        if info.is_dir():
            continue
        is_encrypted = info.flag_bits & 1
        # Python unpacks the other methods with no bound on memory.
        if is_encrypted or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise LenetError(f"{file} has a password or an unusual compression; unpack it first")
        opener = partial(_opened, file, partial(archive.open, info))
        member = Member(file.path, (), info.file_size, opener)
        if stat.S_ISLNK(info.external_attr >> 16):  # a link's content is its target
            yield info.filename, member.head.decode(encoding or "utf-8", "replace")
        else:
            yield info.filename, member


def _tar_entries(file: File, encoding: str | None) -> Entries:
    stream = _BoundedReader(_decompressed(file), _LOOK_BACK)
    archive = tarfile.TarFile(fileobj=stream, encoding=encoding or "utf-8")
    total_size = 0
    with progress(f"Reading {file}", "files") as bar:
        for count, info in enumerate(archive, 1):
            total_size += max(info.size, 0)
            require_within_limits(file, count, total_size)
            bar.update()
            if info.isfile():
                opener = partial(_opened, file, partial(archive.extractfile, info))
                member = Member(file.path, (), info.size, opener, position=info.offset_data)
                with member.open() as content:  # now, since seeking back to it later is slow
                    member.head = content.read(HEAD_BYTES)
                yield info.name, member
            elif info.issym():
                yield info.name, info.linkname
            elif info.islnk():  # a hard link's target is relative to the top of the archive
                depth = len(_parts(info.name)) - 1
                yield info.name, "../" * depth + info.linkname
    stream.seek(archive.offset)
    # tarfile takes a damaged header for the end. Reading on also reaches the checksum of the compression.
    if not stream.read(_LOOK_BACK).startswith(bytes(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError("it has no proper end")


def _decompressed(file: File) -> Any:
    """Open a tar file, through the decompressor that its first bytes call for."""
    decompressors: dict[bytes, Any] = {GZIP: gunzip, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
    for signature, decompressor in decompressors.items():
        if file.head.startswith(signature):
            return decompressor(io.FileIO(file.path))
    return io.FileIO(file.path)


class _BoundedReader(io.BufferedReader):
    """A reader that refuses huge reads, since tarfile reads at once all that an extended header claims."""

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
    """Turn the errors of a damaged archive, and those in `also`, into a message that names the archive."""
    kinds: tuple[type[Exception], ...] = (*_DAMAGE, *also)
    with naming_failures(archive):
        try:
            yield
        except kinds as error:
            raise LenetError(
                f"{archive} is a truncated or damaged archive ({error}); download it again", Exit.TRUNCATED
            ) from None
