"""What was measured at each step of a run, from its very first, and the log that shows it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenet_cli.evaluation.evaluator import Measurement
from lenet_cli.storage.checkpoint import Checkpoint
from lenet_cli.storage.log_file import COLUMNS, HEADER, as_lines
from lenet_cli.storage.outputs import Output
from lenet_cli.system.errors import LenetError
from lenet_cli.training.events import Progress

REFRESH_SECONDS = 10


class Timer:
    """Says when a repeated write is due: every so many seconds, but for at most a fiftieth of the time."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._due_at = seconds, time.monotonic() + seconds

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    @contextmanager
    def timing(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        now = time.monotonic()
        self._due_at = now + max(self._seconds, 50 * (now - began))


class History:
    def __init__(self, checkpoint: Checkpoint | None, path: Path | None) -> None:
        """Begin with the checkpoint's history, if there is one. `path` is that of the log."""
        self._rows = checkpoint.history if checkpoint else np.empty((0, len(COLUMNS)))
        self._count, self._written, self._text = len(self._rows), 0, bytearray(HEADER.encode())
        self._log, self._timer = path and Output(path), Timer(REFRESH_SECONDS)

    def up_to(self, step: float = np.inf) -> NDArray[np.float64]:
        count = self._count
        while count and self._rows[count - 1, 0] > step:
            count -= 1
        return self._rows[:count]

    def add(self, progress: Progress) -> None:
        steps = np.arange(progress.step - len(progress.losses), progress.step) + 1
        error, loss = np.full((2, len(steps)), np.nan)
        if progress.validation_error is not None:
            error[-1], loss[-1] = progress.validation_error, progress.validation_loss
        self._extend(np.column_stack([steps, progress.losses, progress.rates, error, progress.errors, loss]))
        if self._timer.is_due:
            with self._timer.timing(), suppress(LenetError):  # the last write says what is wrong
                self.save()

    def add_start(self, validation: Measurement) -> None:
        """Add the validation of the weights that the run starts from, as step 0."""
        error, loss = validation
        self._extend(np.array([[0, np.nan, np.nan, error, np.nan, loss]]))

    def save(self) -> None:
        if self._log:
            self._text += as_lines(self._rows[self._written : self._count]).encode()
            self._written = self._count
            self._log.write(bytes(self._text))

    def _extend(self, rows: NDArray[np.float64]) -> None:
        if (stop := self._count + len(rows)) > len(self._rows):
            self._rows = np.resize(self._rows, (2 * stop, len(COLUMNS)))
        self._rows[self._count : stop], self._count = rows, stop
