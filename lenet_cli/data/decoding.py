"""Decoding many picture files on all cores. One thread reads them, in the order in which they are stored."""

import signal
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from lenet_cli.data.files import File, open_data
from lenet_cli.data.limits import MAX_PICTURE_BYTES
from lenet_cli.images.decoding import Batch, Picture, decode_batch
from lenet_cli.system.cores import usable_cores
from lenet_cli.system.errors import LenetError
from lenet_cli.system.progress import progress

T = TypeVar("T")

BATCH_BYTES, BATCH_PICTURES = 1 << 18, 100  # a batch ends at either
PICTURES_FOR_A_PROCESS = 1500  # that pay for starting one


def each_picture(
    files: Sequence[File], source: object, work: Callable[[Picture], T]
) -> Generator[tuple[int, T | LenetError], None, None]:
    """Each file's place, with `work` of its picture or why it has none, in no fixed order."""
    cores, bar = usable_cores(), progress(f"Reading {source}", "pictures", len(files))
    # Decoding a small picture is mostly Python's own work, at which threads take turns.
    processes = _processes(min(cores, len(files) // PICTURES_FOR_A_PROCESS))
    with bar, warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(cores) as threads:
        waiting: deque[Future[dict[int, T | LenetError]]] = deque()
        for batch in _batches(files):
            if len(batch) == BATCH_PICTURES and not processes:
                yield from decode_batch(batch, work).items()
            else:
                pool = processes if processes and len(batch) > BATCH_PICTURES // 4 else threads
                waiting.append(pool.submit(decode_batch, batch, work))
            if len(waiting) > (4 if processes else 1) * cores:
                yield from waiting.popleft().result().items()
            bar.update(len(batch))
        for future in waiting:
            yield from future.result().items()


def _processes(count: int) -> Executor | None:
    if count < 2:
        return None
    import loky  # which, unlike multiprocessing, never runs the user's script again

    ignoring_ctrl_c = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    pool: Executor = loky.get_reusable_executor(
        count, timeout=2, env={"PYTHONWARNINGS": "ignore"}, **ignoring_ctrl_c
    )
    return pool


def _batches(files: Sequence[File]) -> Iterator[Batch]:
    batch: Batch = {}
    size = 0
    for place in sorted(range(len(files)), key=lambda place: files[place].position):
        try:
            batch[place] = str(files[place]), (content := content_of(files[place]))
            size += len(content)
        except LenetError as error:
            batch[place] = error
        if size >= BATCH_BYTES or len(batch) == BATCH_PICTURES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def content_of(file: File) -> bytes:
    if file.size > MAX_PICTURE_BYTES:
        raise LenetError(
            f"{file} is past the limit of {MAX_PICTURE_BYTES:,} bytes for a picture; scale it down"
        )
    with open_data(file) as stream:
        return stream.read(MAX_PICTURE_BYTES if file.name.lower().endswith(".gz") else file.size or -1)
