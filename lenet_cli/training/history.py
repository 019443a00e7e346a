"""The loss, rate and validation error of each step, as a CSV file."""

import logging
import time
from pathlib import Path

from lenet_cli.system.atomic import write_file
from lenet_cli.system.errors import LenetError
from lenet_cli.training.events import Progress

log = logging.getLogger(__name__)

REFRESH_SECONDS = 10
HEADER = "step,loss,rate,validation_error"


class History:
    def __init__(self, path: Path, resumed_at: int) -> None:
        """A resumed run keeps the file's rows up to its checkpoint."""
        self._path, self._rows = path, [HEADER]
        self._saved_at = time.monotonic()
        if resumed_at and path.is_file():
            for row in path.read_text("utf-8", "replace").splitlines():
                step = row.partition(",")[0]
                if step.isdecimal() and len(step) < 12 and int(step) <= resumed_at:
                    self._rows.append(row)

    def add(self, progress: Progress) -> None:
        steps = range(progress.step - len(progress.losses) + 1, progress.step + 1)
        for step, loss, rate in zip(steps, progress.losses.tolist(), progress.rates.tolist(), strict=True):
            self._rows.append(f"{step},{loss:.6g},{rate:.6g},")
        if progress.validation_error is not None:
            self._rows[-1] += f"{progress.validation_error:.6g}"
        if time.monotonic() - self._saved_at > REFRESH_SECONDS:
            self.save()

    def save(self) -> None:
        try:
            write_file(self._path, "\n".join([*self._rows, ""]).encode())
        except LenetError as error:  # the weights matter more than their log
            log.warning("%s", error)
        self._saved_at = time.monotonic()
