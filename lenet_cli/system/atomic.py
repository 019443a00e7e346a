"""Writing files so that a failure, a full disk or a kill leaves the old ones whole."""

import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.paths import cache_folder

STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
)
DEFAULT_MODE = 0o666  # for a new file, before the umask is applied
PRIVATE = 0o600  # the mode of a file that only its owner may read
PATIENCE = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)  # seconds between tries at a file that is in use


class WriteError(LenetError):
    """A file cannot be written. `problem` is the message without its fix, for a caller with a better one."""

    # The fixes are optional, because a process pool rebuilds an exception from its message alone.
    def __init__(self, problem: str, *fixes: str) -> None:
        super().__init__("; ".join((problem, *fixes)), Exit.UNWRITABLE)
        self.problem = problem


class InUseError(WriteError):
    """Another program, such as a virus scanner, has the file open, so Windows cannot replace it."""


def write_file(path: Path, content: bytes, mode: int = DEFAULT_MODE) -> None:
    """Write one file atomically, creating its folder if necessary."""
    write_files({path: content}, mode=mode)


def write_files(
    contents: Mapping[Path, bytes],
    when_staged: Callable[[Mapping[Path, Path]], object] | None = None,
    mode: int = DEFAULT_MODE,
) -> None:
    """Write each file under a temporary name, and rename them once all are on disk.

    `when_staged` is called just before the renaming, with each path and its temporary file.
    A symbolic link is itself replaced, so that the file which it leads to stays as it is.
    """
    temporaries: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            require_writable(path)
            temporaries[path] = _temporary_name(path)
            write_beside(path, content, temporaries[path], mode)
        if when_staged:
            when_staged(temporaries)
        for path, temporary in temporaries.items():
            with naming_write_failures(path):
                retry_while_in_use(path, partial(temporary.replace, path))
    finally:
        for temporary in temporaries.values():
            with suppress(OSError):
                temporary.unlink()


def _temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:48]}.{secrets.token_hex(4)}.tmp")


def retry_while_in_use(path: Path, replace_or_remove: Callable[[], object]) -> None:
    """Call `replace_or_remove` until it raises no PermissionError, for about three seconds at most."""
    for seconds in (*PATIENCE, 0):
        with suppress(PermissionError):
            replace_or_remove()
            return
        time.sleep(seconds)
    raise InUseError(
        f"cannot replace {path}: another program has it open, or it is protected",
        "close that program, or choose another name",
    )


def write_beside(path: Path, content: bytes, temporary: Path, mode: int = DEFAULT_MODE) -> None:
    """Write `temporary`, which is to replace `path`, and flush it to the disk.

    It gets the mode of `path` if that exists, and otherwise `mode` less the umask.
    """
    with naming_write_failures(path):
        temporary.unlink(missing_ok=True)
        opener = partial(os.open, mode=PRIVATE if path.exists() else mode)
        with open(temporary, "xb", opener=opener) as file:
            with suppress(OSError):  # there is no such file yet, or the file system has no modes
                shutil.copymode(path, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def require_writable(path: Path) -> None:
    """Create the folder of `path`, and fail now if the file could not be written later."""
    with naming_write_failures(path):
        if path.exists() and not path.is_file():
            raise OSError(0, "it is a folder" if path.is_dir() else "it is not a regular file")
        if path.parent.exists() and not path.parent.is_dir():
            raise OSError(0, f"{path.parent} is not a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        if sys.platform == "win32":  # where tempfile takes a refusal for a name in use, and tries for ever
            os.close(os.open(_temporary_name(path), os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
        else:
            tempfile.TemporaryFile(dir=path.parent).close()


def private_cache_folder(name: str) -> Path:
    """Make a folder in the cache that only its owner can look into, also if it is there already."""
    folder = cache_folder() / name
    with naming_write_failures(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(OSError):  # the file system may have no modes
        folder.chmod(0o700)
    return folder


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
    """Turn an OSError inside the block into a WriteError that names `path`."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"cannot write {path}: {error.strerror}", "choose a writable place with room on its disk"
        ) from None
