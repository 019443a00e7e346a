"""What an output may replace: never an input or a source file. Any other file is first copied aside."""

import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lenet_cli.model.layers import LAYERS
from lenet_cli.storage.replaced import keep_replaced
from lenet_cli.system.atomic import (
    DEFAULT_MODE,
    InUseError,
    naming_write_failures,
    require_writable,
    write_files,
)
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.locks import folder_locked

log = logging.getLogger(__name__)

DESCRIPTION = "model.json"
SEEN = "model.seen"
_SOURCE_SUFFIXES = {".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".ino", ".py", ".ipynb", ".sh", ".js", ".html"}
_OUR_START = re.compile(rb'(/\*|<!--) Written by lenet-train|.*"format":\s*"lenet-train model"', re.DOTALL)


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path], network: Sequence[Path] = ()) -> None:
    """Refuse outputs that may not or cannot be written. `network` lists the files of a network to save."""
    _require_distinct_names(outputs)
    paths = [*outputs, *network]
    # By device and inode, so that links and other spellings of one file count too.
    existing = {_inode(path): path for path in paths if os.path.isfile(path)}  # noqa: PTH113
    if existing:
        _require_unused(existing, inputs)
    for path in existing.values():
        _require_ours_if_source(path)
    for path in paths:
        require_writable(path)


def _require_distinct_names(outputs: Sequence[Path]) -> None:
    """Refuse an output that has the name of another, or the name of a saved network's file."""
    real_paths = set()
    for path in outputs:
        real_path = os.path.realpath(path)
        if is_weight_file(path) or is_weight_file(Path(real_path)):
            raise LenetError(f"{path} may be part of a saved network; choose another name")
        if real_path in real_paths:
            raise LenetError(f"{path} is named for two outputs; choose another name for one")
        real_paths.add(real_path)


def _require_unused(existing: Mapping[tuple[int, ...], Path], inputs: Iterable[Path]) -> None:
    """Refuse to replace a file that this command reads or prints to. `existing` has the outputs by inode."""
    for path in inputs:
        if clash := existing.get(_inode(path)):
            raise LenetError(f"{clash} is also a file to read, and would be replaced; {_elsewhere(clash)}")
    for descriptor in (1, 2):  # standard output and standard error
        if clash := existing.get(_inode(descriptor)):
            raise LenetError(
                f"{clash} is where this command prints, and would be replaced; name another file"
            )


def _require_ours_if_source(path: Path) -> None:
    if path.suffix.lower() not in _SOURCE_SUFFIXES and path.name != DESCRIPTION:
        return
    with naming_write_failures(path), path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"")  # an editor may have made it UTF-16
    if start and not _OUR_START.match(start):
        raise LenetError(f"{path} was not written by lenet-train, and would be replaced; {_elsewhere(path)}")


def is_weight_file(path: Path) -> bool:
    """Tell whether a file has a name that a saved network uses."""
    tensor = rf"({'|'.join(layer.prefix for layer in LAYERS)})\d+(\.[a-z]+)?\.bin"
    name = path.name.lower()
    return name in (DESCRIPTION, SEEN) or bool(re.fullmatch(tensor, name))


def write_outputs(contents: Mapping[Path, bytes]) -> None:
    """Write files that belong together, in one folder."""
    first = next(iter(contents))
    with folder_locked(first.parent):
        write_files(contents, lambda staged: keep_replaced(first.name, staged))
    log.info("Wrote %s", " and ".join(map(str, contents)))


class OutputFile:
    """A file that a run writes repeatedly. Our own versions are overwritten, and anyone else's is kept."""

    def __init__(
        self, path: Path, *, is_ours: bool = False, takes_free_name: bool = False, mode: int = DEFAULT_MODE
    ) -> None:
        """With `takes_free_name`, the name gets a number if it is taken, and nothing is replaced.

        `is_ours` says that the file which is there now may be overwritten without keeping a copy.
        """
        self.path = path
        self._ours = _identity(path) if is_ours else ()
        self._takes_free_name = takes_free_name
        self._mode = mode

    def write(self, content: bytes, *, may_move: bool = True) -> None:
        """Replace the file. With `may_move`, take a numbered name if another program has the file open."""
        try:
            self._write(content)
        except InUseError:
            if not may_move:
                raise
            held = self.path
            self._takes_free_name = True
            self._write(content)
            log.warning("another program has %s open, so it is written as %s", held, self.path)

    def _write(self, content: bytes) -> None:
        require_writable(self.path)  # which makes the folder, so that it can be locked
        with folder_locked(self.path.parent):
            path = self.path
            if self._takes_free_name:
                path = next(each for each in numbered(path) if not os.path.lexists(each))
            write_files({path: content}, self._keep_others, self._mode)
            self.path = path
            self._takes_free_name = False
            self.adopt()

    def _keep_others(self, staged: Mapping[Path, Path]) -> None:
        if not self._takes_free_name and _identity(self.path) != self._ours:
            keep_replaced(self.path.name, staged)
            self.adopt()

    def adopt(self) -> None:
        """Treat the file that is there now as our own, so that no copy of it is kept."""
        self._ours = _identity(self.path)


def numbered(path: Path) -> Iterator[Path]:
    """Yield a path and then its numbered forms without end: run.csv, run-2.csv, run-3.csv, ..."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))


def _identity(path: Path | int) -> tuple[int, ...]:
    """Return what identifies one version of a file, or () if there is no such file."""
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    return ()


def _inode(path: Path | int) -> tuple[int, ...]:
    """Return a file's device and inode, or () if there is no such file."""
    return _identity(path)[:2]


def _elsewhere(path: Path) -> str:
    return f"choose another {flag('weights_dir')}" if is_weight_file(path) else "choose another name"
