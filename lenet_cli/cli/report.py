"""A run's events as the original's lines on standard output, and as a progress bar on a terminal."""

import logging
import sys
from typing import Any, Self

import click

from lenet_cli.cli.terminal import abandon_output, is_quiet
from lenet_cli.training import events

log = logging.getLogger(__name__)


class Report:
    def __init__(self, lines: bool, keep: bool, saves: bool) -> None:
        """A run that `saves` anything outlives its standard output."""
        self.progress: list[events.Progress] = []  # filled if `keep`
        self._lines, self._keep, self._saves = lines, keep, saves
        self.failure: OSError | None = None  # of standard output, unless its reader has only left
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, event: events.Event) -> None:
        match event:
            case events.Reading():
                self.say("Reading input data")
            case events.Preparing(training_images, test_images, batch_size, iterations):
                self.say(f"Done. Training dataset size: {training_images}, Test dataset size: {test_images}")
                self.say(f"Batch size: {batch_size}, iterations: {iterations}")
                self.say("Preparing dataset")
            case events.Training(first_step, iterations):
                self.say("Training...")
                if sys.stderr.isatty() and not is_quiet() and first_step < iterations:
                    from tqdm import tqdm

                    self._bar = tqdm(total=iterations, initial=first_step, unit="step", leave=False)
            case events.Progress():
                self._advance(event)
            case events.Trained(iteration_ms):
                self._close_bar()
                self.say(f"Iteration time: {iteration_ms:f} ms")
            case events.Saving():
                self.say("Saving data to file")

    def _advance(self, progress: events.Progress) -> None:
        if self._bar is not None:
            status = f"loss {progress.losses.mean():.4f}, {progress.images_per_second:,.0f} images/s"
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(len(progress.losses))
        if progress.validation_error is not None:
            log.info("Step %d: %.2f%% validation error", progress.step, 100 * progress.validation_error)
        if self._keep:
            self.progress.append(progress)

    def say(self, line: str, always: bool = False) -> None:
        try:
            if self._lines or always:
                click.echo(line)
        except OSError as error:
            if not self._saves:
                raise
            abandon_output()
            self.failure = None if isinstance(error, BrokenPipeError) else error
