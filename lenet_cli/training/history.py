"""What was measured at each step of a run, from its very first, and the log that shows it."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lenet_cli.storage.checkpoint import Checkpoint
from lenet_cli.storage.log_file import COLUMNS, HEADER, as_lines, read_log
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import InUseError, claim_name, write_file
from lenet_cli.system.errors import LenetError
from lenet_cli.training.events import Progress
from lenet_cli.training.going_on import numbered

log = logging.getLogger(__name__)

REFRESH_SECONDS = 10


class Validation(NamedTuple):
    step: int
    error: float


class History:
    def __init__(self, checkpoint: Checkpoint | None, path: Path | None) -> None:
        """`path` is the log's."""
        self._path, self._saved_at = path, time.monotonic()
        self._blocks, self._lines = [np.empty((0, len(COLUMNS)))], list[str]()
        self.best: Validation | None = None  # the first with the lowest error
        self.since_best = 0  # validations
        if checkpoint:
            stored = self.rows if checkpoint.history is None else checkpoint.history
            first = stored[0, 0] if len(stored) else checkpoint.step + 1
            if path and first > 1:  # release 0.1.0 kept the history only in the log
                with suppress(LenetError):
                    rows = read_log(path)
                    self._extend(rows[rows[:, 0] < first])
            self._extend(stored)

    @property
    def rows(self) -> Array:
        return np.concatenate(self._blocks)

    def add(self, progress: Progress) -> None:
        steps = np.arange(progress.step - len(progress.losses), progress.step) + 1
        error, loss = np.full((2, len(steps)), np.nan)
        if progress.validation_error is not None:
            error[-1], loss[-1] = progress.validation_error, progress.validation_loss
        self._extend(np.column_stack([steps, progress.losses, progress.rates, error, progress.errors, loss]))
        if time.monotonic() - self._saved_at > REFRESH_SECONDS:
            self.save()

    def add_start(self, error: float, loss: float) -> None:
        """A validation of the weights that the run starts from, as step 0."""
        self._extend(np.array([[0, np.nan, np.nan, error, np.nan, loss]]))

    def _extend(self, rows: Array) -> None:
        self._blocks.append(rows)
        errors = rows[:, COLUMNS.index("validation_error")]
        for place in np.flatnonzero(~np.isnan(errors)):
            self.since_best += 1
            if not self.best or errors[place] < self.best.error:
                self.best, self.since_best = Validation(int(rows[place, 0]), float(errors[place])), 0

    def save(self) -> None:
        if not self._path:
            return
        self._lines += map(as_lines, self._blocks[len(self._lines) :])
        content = "".join([HEADER, *self._lines]).encode()
        try:
            try:
                write_file(self._path, content)
            except InUseError:  # a spreadsheet holds it for as long as it shows it
                held, self._path = self._path, claim_name(numbered(self._path))
                log.warning("another program has %s open, so the log goes on in %s", held, self._path)
                write_file(self._path, content)
        except LenetError as error:  # the weights matter more than their log
            log.warning("%s", error)
        self._saved_at = time.monotonic()
