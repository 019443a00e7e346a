"""A run's events as the original's lines on standard output, and as a progress bar on a terminal."""

import logging
import sys
from json import dumps
from typing import Self

import click

from lenet_cli.cli.terminal import abandon_output, interval_line, is_quiet, result_line
from lenet_cli.training import events
from lenet_cli.training.progress_bar import Bar

log = logging.getLogger(__name__)


class Report:
    def __init__(self, as_json: bool, speaks: bool, saves: bool) -> None:
        """A run that `saves` anything outlives its standard output."""
        self._as_json, self._speaks, self._saves = as_json, speaks, saves
        self.failure: OSError | None = None  # of standard output, unless its reader has only left
        self._bar = Bar(stays=False) if sys.stderr.isatty() and not is_quiet() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def _close_bar(self) -> None:
        if self._bar:
            self._bar.close()

    def show(self, event: events.Event) -> None:
        match event:
            case events.Reading():
                self.say("Reading input data")
            case events.Preparing(training_images, test_images, batch_size, iterations):
                self.say(f"Done. Training dataset size: {training_images}, Test dataset size: {test_images}")
                self.say(f"Batch size: {batch_size}, iterations: {iterations}")
                self.say("Preparing dataset")
            case events.Training():
                self.say("Training...")
            case events.Progress(step, validation_error=float(error)):
                log.info("Step %d: %.2f%% validation error", step, 100 * error)
            case events.Trained(iteration_ms):
                self._close_bar()
                self.say(f"Iteration time: {iteration_ms:f} ms")
            case events.Saving():
                self.say("Saving data to file")
            case events.Tested(result) if self._as_json:
                fields = {
                    name: value for name, value in vars(result).items() if name not in ("network", "history")
                }
                self.say(dumps(fields), always=True)
            case events.Tested(result) if result.test_images:
                self.say(result_line(result.test_errors, result.test_images))
                log.info(interval_line(result.test_interval))
        if self._bar:
            self._bar.show(event)

    def say(self, line: str, always: bool = False) -> None:
        try:
            if self._speaks and (always or not self._as_json):
                click.echo(line)
        except OSError as error:
            if not self._saves:
                raise
            abandon_output()
            self.failure = None if isinstance(error, BrokenPipeError) else error
