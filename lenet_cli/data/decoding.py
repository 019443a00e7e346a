"""Decoding many picture files on all cores. One thread reads them, in the order in which they are stored."""

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from lenet_cli.data.files import GZIP, File, naming_failures, open_data
from lenet_cli.data.formats.foreign import foreign_format
from lenet_cli.data.limits import MAX_PICTURE_BYTES
from lenet_cli.images.decoding import Batch, Picture, UnknownPicture, decode_batch
from lenet_cli.system.cores import usable_cores
from lenet_cli.system.errors import LenetError
from lenet_cli.system.progress import progress
from lenet_cli.system.workers import worker_processes

T = TypeVar("T")

# A batch ends when it reaches either of these.
BATCH_BYTES = 1 << 18
BATCH_PICTURES = 100
PICTURES_FOR_A_PROCESS = 1500  # with fewer, starting a worker process costs more than it saves


def each_picture(
    files: Sequence[File], source: object, work: Callable[[Picture], T]
) -> Generator[tuple[int, T | LenetError], None, None]:
    """Yield each file's index, with the result of `work(picture)` or the file's error, in no fixed order."""
    with closing(_decoded_batches(files, source, work)) as batches:
        for batch in batches:
            for index, result in batch.items():
                if isinstance(result, UnknownPicture):
                    result = _why_unknown(files[index], result)
                yield index, result


def _decoded_batches(
    files: Sequence[File], source: object, work: Callable[[Picture], T]
) -> Generator[dict[int, T | LenetError], None, None]:
    """Decode large pictures on threads, and small ones in worker processes or else right here."""
    cores = usable_cores()
    bar = progress(f"Reading {source}", "pictures", len(files))
    # Decoding a small picture mostly holds the GIL, so threads would not help with it.
    processes = worker_processes(min(cores, len(files) // PICTURES_FOR_A_PROCESS))
    most_waiting = 4 * cores if processes else cores
    with bar, warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(cores) as threads:
        waiting: deque[Future[dict[int, T | LenetError]]] = deque()
        for batch in _batches(files):
            if len(batch) == BATCH_PICTURES and not processes:
                yield decode_batch(batch, work)
            else:
                pool = processes if processes and len(batch) > BATCH_PICTURES // 4 else threads
                waiting.append(pool.submit(decode_batch, batch, work))
            if len(waiting) > most_waiting:
                yield waiting.popleft().result()
            bar.update(len(batch))
        for future in waiting:
            yield future.result()


def _why_unknown(file: File, error: UnknownPicture) -> LenetError:
    """Name what a file is instead of a picture, such as a Git LFS pointer, if that is known."""
    if not file.head:
        return LenetError(f"{file} is empty; download or save it again")
    return foreign_format(file, file.head) or error


def _batches(files: Sequence[File]) -> Iterator[Batch]:
    """Read the files in the order in which they are stored, and yield their contents in batches."""
    batch: Batch = {}
    size = 0
    for index in sorted(range(len(files)), key=lambda index: files[index].position):
        try:
            content = content_of(files[index])
            batch[index] = str(files[index]), content
            size += len(content)
        except LenetError as error:
            batch[index] = error
        if size >= BATCH_BYTES or len(batch) == BATCH_PICTURES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def content_of(file: File) -> bytes:
    """Return a picture's bytes, after any gzip."""
    if file.size > MAX_PICTURE_BYTES:
        raise LenetError(
            f"{file} is past the limit of {MAX_PICTURE_BYTES:,} bytes for a picture; scale it down"
        )
    with naming_failures(file), file.open() as stream:
        content = stream.read(file.size or -1)
    if not content.startswith(GZIP):  # checked only now, which saves calls for each small picture
        return content
    with open_data(file) as stream:
        return stream.read(MAX_PICTURE_BYTES)
