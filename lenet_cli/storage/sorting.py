"""Copying pictures into a folder for each class."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lenet_cli.data.files import File, naming_failures
from lenet_cli.storage.outputs import numbered
from lenet_cli.system.atomic import claim_name, naming_write_failures, write_file

log = logging.getLogger(__name__)

UNSURE = "unsure"
_RESERVED = r"(?i)con|prn|aux|nul|com\d|lpt\d"  # on Windows


def class_folders(home: Path, classes: Sequence[str]) -> dict[str | None, Path]:
    """A picture of no class is unsure."""
    folders, taken = dict[str | None, Path](), set[str]()
    for name in (None, *classes):
        stem = UNSURE if name is None else _safe(name)[:60]
        suffixes = (f"-{number}" * (number > 1) for number in range(1, len(classes) + 2))
        folders[name] = home / next(stem + each for each in suffixes if (stem + each).casefold() not in taken)
        taken.add(folders[name].name.casefold())
    return folders


def sort_into(home: Path, pictures: Iterable[tuple[File, str | None]], classes: Sequence[str]) -> None:
    """A picture whose name is taken by another gets a number."""
    folders, copied, found = class_folders(home, classes), 0, 0
    for file, name in pictures:
        with naming_failures(file), file.open() as stream:
            content = stream.read()
        with naming_write_failures(folder := folders[name]):
            folder.mkdir(parents=True, exist_ok=True)
            names = numbered(folder / _safe(file.name))
            path = next(each for each in names if not os.path.lexists(each) or _holds(each, content))
            if is_new := not path.exists():
                write_file(claim_name(numbered(path)), content)
        copied, found = copied + is_new, found + (not is_new)
    log.info(f"Copied {copied:,} pictures into {home}" + f"; {found:,} were there already" * bool(found))


def _safe(name: str) -> str:
    """As one visible part of a path, on any system."""
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$', "_", name) or "_"
    return "_" * bool(re.fullmatch(_RESERVED, name.partition(".")[0])) + name


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
