"""Writing files so that a failure, a full disk or a kill leaves the old ones whole."""

import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lenet_cli.system.errors import Exit, LenetError


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file under a temporary name, and only then rename them all."""
    staged: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            require_writable(path)
            with _naming(path):
                target = path.resolve()
                staged[target] = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.tmp")
                with staged[target].open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
        with signals_deferred():
            for target, temporary in staged.items():
                with _naming(target):
                    temporary.replace(target)
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()


def require_writable(path: Path) -> None:
    """Create the folder of `path`, and fail now if the file could not be written later."""
    with _naming(path):
        if path.exists() and not path.is_file():
            raise OSError(0, "it is a folder" if path.is_dir() else "it is not a regular file")
        if path.parent.exists() and not path.parent.is_dir():
            raise OSError(0, f"{path.parent} is not a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


@contextmanager
def signals_deferred() -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM back until the block ends. Yields those that have arrived so far."""
    arrived: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield arrived
        return
    previous = {
        number: signal.signal(number, lambda number, _frame: arrived.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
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
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LenetError(
            f"cannot write {path}: {error.strerror}; choose a writable place with room on its disk",
            Exit.UNWRITABLE,
        ) from None
