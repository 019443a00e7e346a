"""Writing files so that a failure, a full disk or a kill leaves the old ones whole."""

import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lenet_cli.system.errors import Exit, LenetError

STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
)


def write_file(path: Path, content: bytes) -> None:
    write_files({path: content})


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write each under a temporary name, and rename them once all are on disk."""
    temporaries: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            require_writable(path)
            target = path.resolve()
            temporaries[path] = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.tmp")
            write_beside(path, content, temporaries[path])
        for path, temporary in temporaries.items():
            with naming_write_failures(path):
                temporary.replace(path.resolve())
    finally:
        for temporary in temporaries.values():
            with suppress(OSError):
                temporary.unlink()


def write_beside(path: Path, content: bytes, temporary: Path) -> None:
    """Put on disk what is to replace `path`, with the mode that `path` has."""
    with naming_write_failures(path):
        temporary.unlink(missing_ok=True)
        with temporary.open("xb") as file:
            with suppress(OSError):  # there is no such file yet, or the file system has no modes
                shutil.copymode(path, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def claim_name(paths: Iterator[Path]) -> Path:
    """The first that is free, as an empty file, so that no other process takes it too."""
    while True:
        with naming_write_failures(path := next(paths)), suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path


def require_writable(path: Path) -> None:
    """Create the folder of `path`, and fail now if the file could not be written later."""
    with naming_write_failures(path):
        if path.exists() and not path.is_file():
            raise OSError(0, "it is a folder" if path.is_dir() else "it is not a regular file")
        if path.parent.exists() and not path.parent.is_dir():
            raise OSError(0, f"{path.parent} is not a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


@contextmanager
def signals_deferred() -> Iterator[list[int]]:
    """Hold Ctrl-C, SIGTERM and SIGHUP back until the block ends. Yields those that have arrived so far."""
    arrived: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield arrived
        return
    previous = {
        number: signal.signal(number, lambda number, _frame: arrived.append(number))
        for number in STOP_SIGNALS
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield arrived
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


@contextmanager
def naming_write_failures(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LenetError(
            f"cannot write {path}: {error.strerror}; choose a writable place with room on its disk",
            Exit.UNWRITABLE,
        ) from None
