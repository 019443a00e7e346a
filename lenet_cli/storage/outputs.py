"""The one rule for outputs. None replaces an input or a source file, and all else is kept for a while."""

import filecmp
import itertools
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lenet_cli.model.layers import LAYERS
from lenet_cli.system.atomic import (
    InUseError,
    claim_name,
    naming_write_failures,
    require_writable,
    write_files,
)
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.locks import folder_locked

log = logging.getLogger(__name__)

DESCRIPTION, SEEN = "model.json", "model.seen"
REPLACED, MOST_KEPT = ".replaced", 5
_SOURCE_SUFFIXES = {".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".ino", ".py", ".ipynb", ".sh", ".js", ".html"}
_OUR_START = re.compile(rb'(/\*|<!--) Written by lenet-train|.*"format":\s*"lenet-train model"', re.DOTALL)


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path], network: Sequence[Path] = ()) -> None:
    """Call this before any work. `network` are the files of one that is to be saved."""
    for place, path in enumerate(outputs):
        if is_weight_file(path) or is_weight_file(Path(os.path.realpath(path))):
            raise LenetError(f"{path} may be part of a saved network; choose another name")
        if path.resolve() in [earlier.resolve() for earlier in outputs[:place]]:
            raise LenetError(f"{path} is named for two outputs; choose another name for one")
    existing = {_identity(path)[:2]: path for path in (*outputs, *network) if os.path.isfile(path)}  # noqa: PTH113
    for each in inputs if existing else ():  # links and other spellings of one file count too
        if path := existing.get(_identity(each)[:2]):  # type: ignore[assignment]
            raise LenetError(f"{path} is also a file to read, and would be replaced; {_elsewhere(path)}")
    for stream in (1, 2):
        if path := existing.get(_identity(stream)[:2]):  # type: ignore[assignment]
            raise LenetError(f"{path} is where this command prints, and would be replaced; name another file")
    for path in existing.values():
        if path.suffix.lower() in _SOURCE_SUFFIXES or path.name == DESCRIPTION:
            with naming_write_failures(path), path.open("rb") as file:
                start = file.read(4096).replace(b"\0", b"")  # an editor may have made it UTF-16
            if start and not _OUR_START.match(start):
                raise LenetError(
                    f"{path} was not written by lenet-train, and would be replaced; {_elsewhere(path)}"
                )
    for path in (*outputs, *network):
        require_writable(path)


def is_weight_file(path: Path) -> bool:
    """Whether it has a name that a saved network uses."""
    tensor = rf"({'|'.join(layer.prefix for layer in LAYERS)})\d+(\.[a-z]+)?\.bin"
    return (name := path.name.lower()) in (DESCRIPTION, SEEN) or bool(re.fullmatch(tensor, name))


def write_outputs(contents: Mapping[Path, bytes]) -> None:
    """Files that belong together, in one folder."""
    first = next(iter(contents))
    with folder_locked(first.parent):
        write_files(contents, lambda staged: keep_replaced(first.name, staged))
    log.info("Wrote %s", " and ".join(map(str, contents)))


def keep_replaced(name: str, successors: Mapping[Path, Path | None]) -> None:
    """Copy files that are about to be replaced or removed, unless nothing changes. Their folder is locked."""
    old = [path for path in successors if path.is_file() and path.stat().st_size]
    if all((new := successors[path]) and filecmp.cmp(path, new, shallow=False) for path in old):
        return
    home = old[0].parent / REPLACED
    with naming_write_failures(home):
        home.mkdir(exist_ok=True)
        found = (re.fullmatch(rf"{re.escape(name)}-(\d+)", each.name) for each in home.iterdir())
        numbers = sorted(int(match[1]) for match in found if match)
        (copy := home / f"{name}-{max(numbers, default=0) + 1}").mkdir()
        try:
            for path in old:
                shutil.copy2(path, copy)
        except OSError:
            shutil.rmtree(copy, ignore_errors=True)
            raise
    for number in numbers[: 1 - MOST_KEPT]:
        shutil.rmtree(home / f"{name}-{number}", ignore_errors=True)
    log.info("The earlier %s is kept in %s", name, copy)


class Output:
    """A file that a run writes again and again. Only what others have put there is kept."""

    def __init__(self, path: Path, is_ours: bool = False) -> None:
        self.path, self._ours = path, _identity(path) if is_ours else ()

    def write(self, content: bytes, may_move: bool = True) -> None:
        """With `may_move`, a file that another program holds open gives way to one with a number."""
        try:
            with folder_locked(self.path.parent):
                write_files({self.path: content}, self._keep_others)
                self.adopt()
        except InUseError:
            if not may_move:
                raise
            held, self.path = self.path, claim_name(numbered(self.path))
            log.warning("another program has %s open, so it is written as %s", held, self.path)
            self.write(content, may_move=False)

    def _keep_others(self, staged: Mapping[Path, Path]) -> None:
        if _identity(self.path) != self._ours:
            keep_replaced(self.path.name, staged)
            self.adopt()

    def adopt(self) -> None:
        """What is there now needs no keeping."""
        self._ours = _identity(self.path)


def numbered(path: Path) -> Iterator[Path]:
    """run.csv, run-2.csv, run-3.csv, ..."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))


def _identity(path: Path | int) -> tuple[int, ...]:
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    return ()


def _elsewhere(path: Path) -> str:
    return f"choose another {flag('weights_dir')}" if is_weight_file(path) else "choose another name"
