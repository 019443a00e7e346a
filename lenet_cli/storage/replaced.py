"""Keeping what an output replaces, in `.replaced/` beside it. Nothing there is ever deleted."""

import filecmp
import logging
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lenet_cli.system.atomic import naming_write_failures

log = logging.getLogger(__name__)

REPLACED = ".replaced"
MUCH_BYTES = 10**9  # the user is warned when the copies take more than this


def keep_replaced(name: str, successors: Mapping[Path, Path | None]) -> None:
    """Copy files that are about to be replaced or removed, unless nothing changes.

    `successors` maps each file to the staged one that will take its place, or to None if it is to be removed.
    The caller must hold the lock on their folder.
    """
    old = [path for path in successors if path.is_file() and path.stat().st_size]
    if all(_are_equal(path, successors[path]) for path in old):
        return
    home = old[0].parent / REPLACED
    with naming_write_failures(home):
        home.mkdir(exist_ok=True)
        earlier = _copies_of(name, home)
        folder = home / f"{name}-{max(earlier, default=0) + 1}"
        folder.mkdir()
        newest_first = [earlier[number] for number in sorted(earlier, reverse=True)]
        try:
            for path in old:
                _keep(path, folder, newest_first)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    log.info("The earlier %s is kept in %s", name, folder)
    size = _size_of(home)
    if size > MUCH_BYTES:
        log.warning(f"{home} now takes {size / 10**9:.1f} GB; delete the copies in it that you do not need")


def _copies_of(name: str, home: Path) -> dict[int, Path]:
    """Return the folders that hold the earlier versions of one output, by their numbers."""
    matches = (re.fullmatch(rf"{re.escape(name)}-(\d+)", each.name) for each in home.iterdir())
    return {int(match[1]): home / match[0] for match in matches if match}


def _keep(path: Path, folder: Path, earlier: list[Path]) -> None:
    """Put a file into `folder`: as a hard link if an earlier copy is identical, as frozen layers are."""
    kept = folder / path.name
    twin = next((each / path.name for each in earlier if _are_equal(path, each / path.name)), None)
    if twin and not twin.is_symlink() and twin.stat().st_mode == path.stat().st_mode:
        with suppress(OSError):  # some file systems have no hard links, and then it takes room again
            kept.hardlink_to(twin)
            return
    kept.touch(mode=0o600)  # so that nobody else can open it before it has its own mode
    with path.open("rb") as source, kept.open("wb") as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        os.fsync(copy.fileno())
    with suppress(OSError):  # the file system may have no modes
        shutil.copystat(path, kept)


def _are_equal(path: Path, other: Path | None) -> bool:
    filecmp.clear_cache()  # which would take a file of the same size and time for the one that it has seen
    return other is not None and other.is_file() and filecmp.cmp(path, other, shallow=False)


def _size_of(home: Path) -> int:
    """Return the bytes that the copies take, counting each hard-linked file once."""
    sizes = {}
    for path in home.glob("*/*"):
        with suppress(OSError):
            status = path.lstat()
            sizes[status.st_ino] = status.st_size
    return sum(sizes.values())
