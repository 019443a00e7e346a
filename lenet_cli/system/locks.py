"""Letting one process at a time into a folder. The system frees the lock of a process that is killed."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def folder_locked(folder: Path) -> Iterator[None]:
    """A folder that is absent, or on a file system without locks, is entered all the same."""
    with ExitStack() as stack:
        with suppress(OSError):
            if sys.platform == "win32":
                _lock_on_windows(folder, stack)
            else:
                import fcntl

                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield


if sys.platform == "win32":

    def _lock_on_windows(folder: Path, stack: ExitStack) -> None:
        """A folder cannot be locked there, so a temporary file stands for it."""
        import errno
        import msvcrt
        import tempfile

        identity = folder.stat()
        name = f"lenet-train-{identity.st_dev}-{identity.st_ino}.lock"
        file = stack.enter_context(Path(tempfile.gettempdir(), name).open("ab"))  # noqa: SIM115
        while True:
            try:
                return msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
            except OSError as error:
                if error.errno != errno.EDEADLOCK:  # which only means that ten seconds have passed
                    raise
