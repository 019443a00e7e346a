"""Helper processes, which end when the process that started them does."""

import functools
import os
import signal
import threading
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any


def worker_processes(count: int) -> Executor | None:
    """Return a pool of processes, or None if fewer than two are wanted or this process is itself a worker."""
    if count < 2:
        return None
    import multiprocessing

    # A sweep already keeps the cores busy, and the workers of multiprocessing.Pool may have no children.
    if multiprocessing.parent_process():
        return None
    import loky  # which, unlike multiprocessing, never runs the user's script again

    reading_end, _ = _pipe_to_workers()
    pool: Executor = loky.get_reusable_executor(
        count, timeout=2, env={"PYTHONWARNINGS": "ignore"}, initializer=_start, initargs=(reading_end,)
    )
    return pool


@functools.cache
def _pipe_to_workers() -> tuple[Any, Any]:
    """Return a pipe that is never written to. It closes when this process ends, even by SIGKILL."""
    import multiprocessing

    return multiprocessing.Pipe(duplex=False)


def _start(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent deals with Ctrl-C
    threading.Thread(target=_exit_when_closed, args=(pipe,), daemon=True).start()


def _exit_when_closed(pipe: Any) -> None:
    with suppress(EOFError, OSError):
        pipe.recv_bytes()
    os._exit(0)
