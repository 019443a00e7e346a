"""Copying pictures into a folder for each class."""

import hashlib
import logging
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lenet_cli.data.files import File, naming_failures
from lenet_cli.storage.outputs import numbered
from lenet_cli.system.atomic import naming_write_failures, write_file
from lenet_cli.system.locks import folder_locked

log = logging.getLogger(__name__)

UNSURE = "unsure"
_RESERVED = r"(?i)con|prn|aux|nul|com\d|lpt\d"  # on Windows
_LONGEST_FOLDER = 60  # characters


def class_folders(home: Path, classes: Sequence[str]) -> dict[str | None, Path]:
    """Return a folder of its own for each class, and one under None for the pictures that are unsure."""
    folders: dict[str | None, Path] = {}
    taken: set[str] = set()
    for name in (None, *classes):
        stem = UNSURE if name is None else _safe(name)[:_LONGEST_FOLDER]
        spellings = (stem if number == 1 else f"{stem}-{number}" for number in range(1, len(classes) + 2))
        free = next(each for each in spellings if each.casefold() not in taken)
        folders[name] = home / free
        taken.add(free.casefold())
    return folders


def sort_into(home: Path, pictures: Iterable[tuple[File, str | None]], classes: Sequence[str]) -> None:
    """Copy each picture into its class's folder, unless it is there. A name that is taken gets a number."""
    folders = class_folders(home, classes)
    namesakes: dict[Path, _Namesakes] = {}
    copied = found = 0
    with naming_write_failures(home):
        home.mkdir(parents=True, exist_ok=True)
    with folder_locked(home):  # so that no other run takes a name that was free
        for file, name in pictures:
            with naming_failures(file), file.open() as stream:
                content = stream.read()
            wanted = folders[name] / _safe(file.name)
            with naming_write_failures(wanted):
                path = namesakes.setdefault(wanted, _Namesakes(wanted)).free_path_for(content)
                if path:
                    wanted.parent.mkdir(exist_ok=True)
                    write_file(path, content, mode=_mode_of_copy(file, wanted.parent))
                    copied += 1
                else:
                    found += 1
    already = f"; {found:,} were there already" if found else ""
    log.info(f"Copied {copied:,} pictures into {home}{already}")


class _Namesakes:
    """The files called `a.jpg`, `a-2.jpg` and so on in one folder. Each is read at most once."""

    def __init__(self, first: Path) -> None:
        self._paths: Iterator[Path] = numbered(first)
        self._digests: set[bytes] = set()

    def free_path_for(self, content: bytes) -> Path | None:
        """Return the path that a picture is to get, or None if one of the files has its content."""
        digest = hashlib.sha256(content).digest()
        while digest not in self._digests:
            path = next(self._paths)
            if not os.path.lexists(path):
                self._digests.add(digest)
                return path
            if path.is_file() and os.access(path, os.R_OK):
                with path.open("rb") as file:
                    self._digests.add(hashlib.file_digest(file, "sha256").digest())
        return None


def _mode_of_copy(file: File, folder: Path) -> int:
    """Return a mode that lets nobody read the copy who cannot read the picture, or its archive."""
    source = (file.container or file.path).resolve()
    status = source.stat()
    group = folder.stat().st_gid
    mode = stat.S_IRUSR | stat.S_IWUSR | (status.st_mode & 0o066)
    if not _lets_in(status, group, stat.S_IRGRP, stat.S_IROTH):
        mode &= ~stat.S_IRWXG
    return mode & _allowed_by_folders(source.parent, folder.resolve(), group)


def _allowed_by_folders(source: Path, target: Path, group: int) -> int:
    """Return the mode bits that a picture's parent folders allow, ignoring those that its copy shares."""
    allowed = 0o777
    for folder in {source, *source.parents} - {target, *target.parents}:
        status = folder.stat()
        if not status.st_mode & stat.S_IXOTH:
            allowed &= ~stat.S_IRWXO
        if not _lets_in(status, group, stat.S_IXGRP, stat.S_IXOTH):
            allowed &= ~stat.S_IRWXG
    return allowed


def _lets_in(status: os.stat_result, group: int, group_bit: int, other_bit: int) -> bool:
    """Tell whether the members of a group have a permission on a file."""
    return bool(status.st_mode & (group_bit if status.st_gid == group else other_bit))


def _safe(name: str) -> str:
    """Turn a name into one that any system accepts for a file, and that is not hidden."""
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$', "_", name) or "_"
    return f"_{name}" if re.fullmatch(_RESERVED, name.partition(".")[0]) else name
