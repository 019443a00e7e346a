"""Decoding many picture files on all cores. One thread reads them, in the order in which they are stored."""

import io
import logging
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, TypeAlias, TypeVar

from PIL import Image

from lenet_cli.datasets.entries import Entry, naming_failures
from lenet_cli.datasets.files import MAX_PICTURE_BYTES, open_data
from lenet_cli.pictures.decoding import decode
from lenet_cli.pictures.helper import Helper, Resize
from lenet_cli.system.cores import usable_cores
from lenet_cli.system.errors import LenetError
from lenet_cli.system.progress import Progress

T = TypeVar("T")
_Batch: TypeAlias = dict[int, bytes | LenetError]  # by the file's place

BATCH_BYTES, BATCH_PICTURES = 1 << 18, 100  # a batch ends at either
PICTURES_FOR_A_HELPER = 1500  # that pay for starting one

log = logging.getLogger(__name__)


def each_picture(
    files: Sequence[Entry], source: object, work: Callable[[Image.Image], T]
) -> Generator[tuple[int, T | LenetError], None, None]:
    """Each file's place, with `work` of its picture or why it has none, in no fixed order."""
    cores, progress, count = usable_cores(), Progress(f"Reading {source}", "pictures", len(files)), 0
    helpers = min(cores, len(files) // PICTURES_FOR_A_HELPER) if isinstance(work, Resize) else 0
    with (
        warnings.catch_warnings(action="ignore"),
        closing(_Workers(files, work, helpers if helpers > 1 else 0)) as workers,
        ThreadPoolExecutor(cores) as pool,
    ):
        waiting: deque[Future[dict[int, Any]]] = deque()
        for batch in _batches(files):
            if len(batch) == BATCH_PICTURES and not workers.helpers:  # too small for threads to pay
                yield from workers.decode(batch).items()
            else:
                waiting.append(pool.submit(workers.decode, batch))
            if len(waiting) > cores:
                yield from waiting.popleft().result().items()
            progress.reach(count := count + len(batch))
        for future in waiting:
            yield from future.result().items()


class _Workers:
    def __init__(self, files: Sequence[Entry], work: Any, helpers: int) -> None:
        self._files, self._work, self.helpers = files, work, helpers
        self._turns, self._started = threading.Semaphore(helpers), ExitStack()
        self._idle: deque[Helper] = deque()

    def decode(self, batch: _Batch) -> dict[int, Any]:
        done = self._by_helper(batch) if self.helpers and len(batch) > BATCH_PICTURES // 4 else {}
        return {place: done.get(place) or self._attempt(self._files[place], batch[place]) for place in batch}

    def close(self) -> None:
        self._started.close()

    def _by_helper(self, batch: _Batch) -> dict[int, Any]:
        contents = {place: content for place, content in batch.items() if isinstance(content, bytes)}
        with self._turns:
            try:
                helper = self._take_helper()
                results = helper.resize(self._work, list(contents.values()))
            except (OSError, ValueError) as error:
                log.info("A helper process failed (%s), so the pictures are decoded without", error)
                self.helpers = 0
                return {}
            self._idle.append(helper)
        return dict(zip(contents, results, strict=True))

    def _take_helper(self) -> Helper:
        try:
            return self._idle.pop()
        except IndexError:
            return self._started.enter_context(closing(Helper()))

    def _attempt(self, file: Entry, content: bytes | LenetError) -> Any:
        if isinstance(content, LenetError):
            return content
        try:
            with naming_failures(file):
                return self._work(decode(io.BytesIO(content), file))
        except LenetError as error:
            return error


def _batches(files: Sequence[Entry]) -> Iterator[_Batch]:
    batch: _Batch = {}
    size = 0
    for place in sorted(range(len(files)), key=lambda place: files[place].position):
        try:
            batch[place] = content = _content(files[place])
            size += len(content)
        except LenetError as error:
            batch[place] = error
        if size >= BATCH_BYTES or len(batch) == BATCH_PICTURES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _content(file: Entry) -> bytes:
    if file.size > MAX_PICTURE_BYTES:
        raise LenetError(
            f"{file} is past the limit of {MAX_PICTURE_BYTES:,} bytes for a picture; scale it down"
        )
    with open_data(file) as stream:
        return stream.read() if stream.seekable() else stream.read(MAX_PICTURE_BYTES)  # if it is gzipped
