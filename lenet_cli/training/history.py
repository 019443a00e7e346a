"""What was measured at each step of a run, from its very first, and the log that shows it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenet_cli.evaluation.evaluator import Measurement
from lenet_cli.storage.log_file import COLUMNS, HEADER, as_lines
from lenet_cli.storage.outputs import OutputFile
from lenet_cli.system.errors import LenetError
from lenet_cli.training.events import Progress
from lenet_cli.training.plan import Plan

REFRESH_SECONDS = 10
_STEP, _EPOCH, _SECONDS = map(COLUMNS.index, ("step", "epoch", "seconds"))


class Timer:
    """Tells when a repeated write is due. It waits longer if writes would take over 2% of the time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due_at = time.monotonic() + seconds

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Time the write in the `with` block, and set when the next one is due."""
        began = time.monotonic()
        yield
        now = time.monotonic()
        self._due_at = now + max(self._seconds, 50 * (now - began))


class History:
    """A table with a row for each step, in the columns of the log. It also writes the log."""

    def __init__(self, plan: Plan, path: Path | None) -> None:
        """Begin with the checkpoint's history, if there is one. `path` is that of the log."""
        self._plan = plan
        checkpoint = plan.start.checkpoint
        self._rows = checkpoint.history.copy() if checkpoint else np.empty((0, len(COLUMNS)))
        if len(self._rows) and plan.trains:  # a checkpoint may lack the epochs
            self._rows[:, _EPOCH] = self._rows[:, _STEP] / plan.sampler.steps_per_epoch
        self._seconds = float(np.nanmax(self._rows[:, _SECONDS], initial=0))
        self._count = len(self._rows)  # the rows in use. The array grows ahead of them.
        self._written = 0  # the rows that are in `_text`
        self._text = bytearray(HEADER.encode())
        self._log = OutputFile(path) if path else None
        self._timer = Timer(REFRESH_SECONDS)

    def up_to(self, step: float = np.inf) -> NDArray[np.float64]:
        """Return the rows up to and including this step."""
        count = self._count
        while count and self._rows[count - 1, _STEP] > step:
            count -= 1
        return self._rows[:count]

    def add(self, progress: Progress) -> None:
        """Add a row for each step of a chunk, and write the log if that is due."""
        steps = np.arange(progress.step - len(progress.losses), progress.step) + 1
        error, loss = np.full((2, len(steps)), np.nan)
        if progress.validation_error is not None:
            error[-1], loss[-1] = progress.validation_error, progress.validation_loss
        epochs = steps / self._plan.sampler.steps_per_epoch

        # Only a whole chunk is timed, so its steps get equal shares.
        step_seconds = self._plan.batch_size / progress.images_per_second
        seconds = self._seconds + step_seconds * np.arange(1, len(steps) + 1)
        self._seconds += step_seconds * len(steps)

        columns = steps, progress.losses, progress.rates, error, progress.errors, loss, epochs, seconds
        self._extend(np.column_stack(columns))
        if self._timer.is_due:
            with self._timer.timing(), suppress(LenetError):  # the last write says what is wrong
                self.save()

    def add_start(self, validation: Measurement) -> None:
        """Add the validation of the weights that the run starts from, as step 0."""
        error, loss = validation
        self._extend(np.array([[0, np.nan, np.nan, error, np.nan, loss, 0, 0]]))

    def save(self) -> None:
        """Write the log, if the run has one."""
        if self._log:
            self._text += as_lines(self._rows[self._written : self._count]).encode()
            self._written = self._count
            self._log.write(bytes(self._text))

    def _extend(self, rows: NDArray[np.float64]) -> None:
        stop = self._count + len(rows)
        if stop > len(self._rows):
            self._rows = np.resize(self._rows, (2 * stop, len(COLUMNS)))
        self._rows[self._count : stop] = rows
        self._count = stop
