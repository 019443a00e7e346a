"""A run's events as the original's lines on standard output, and as a progress bar on a terminal."""

import logging
import sys
from typing import Self

import click

from lenet_cli.cli.terminal import abandon_output, is_quiet
from lenet_cli.training import events
from lenet_cli.training.bar import Bar

log = logging.getLogger(__name__)


class Report:
    def __init__(self, lines: bool, saves: bool) -> None:
        """A run that `saves` anything outlives its standard output."""
        self._lines, self._saves = lines, saves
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
        if self._bar:
            self._bar.show(event)

    def say(self, line: str, always: bool = False) -> None:
        try:
            if self._lines or always:
                click.echo(line)
        except OSError as error:
            if not self._saves:
                raise
            abandon_output()
            self.failure = None if isinstance(error, BrokenPipeError) else error
