"""Letting one process at a time into a folder. The system frees the lock of a process that is killed."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def folder_locked(folder: Path) -> Iterator[None]:
    """Hold an exclusive lock on a folder.

    If the folder is absent, or its file system has no locks, the block runs without one.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            if sys.platform == "win32":
                from filelock import FileLock  # a folder cannot be locked there, so a file stands for it

                name = f"lenet-train-{folder.stat().st_dev}-{folder.stat().st_ino}.lock"
                stack.enter_context(FileLock(Path(tempfile.gettempdir(), name)))
            else:
                import fcntl

                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield
