"""A run's events as lines on standard output, and as a progress bar on a terminal."""

import logging
import sys
from json import dumps
from typing import Self

import click

from lenet_cli.cli.terminal import (
    ESSENTIAL,
    abandon_output,
    interval_line,
    is_quiet,
    recalls_line,
    result_line,
)
from lenet_cli.config.original import is_original_job
from lenet_cli.data.reading import unread_size
from lenet_cli.evaluation.metrics import are_uneven
from lenet_cli.training import events
from lenet_cli.training.plan import Plan
from lenet_cli.training.progress_bar import Bar

log = logging.getLogger(__name__)


class Report:
    """Prints the events of a training run. Pass `show` to the run."""

    def __init__(self, *, as_json: bool, speaks: bool, saves: bool) -> None:
        """Only a report that `speaks` prints. If the run `saves` anything, it survives a failure to print."""
        self._as_json = as_json
        self._speaks = speaks
        self._saves = saves
        self._is_original_job = False
        self._has_uneven_classes = False
        self.failure: OSError | None = None  # why printing failed, unless it was only a closed pipe
        self._bar = Bar(stays=False) if sys.stderr.isatty() and not is_quiet() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def show(self, event: events.Event) -> None:
        match event:
            case events.Planned(plan):
                self._has_uneven_classes = any(are_uneven(dataset.labels) for dataset in plan.data if dataset)
                self._is_original_job = is_original_job(plan.config.values())
                if self._is_original_job:
                    self._say(_opening_of_lenet_cu(plan))
            case events.Progress(step, validation_error=float(error)):
                log.info("Step %d: %.2f%% validation error", step, 100 * error)
            case events.Trained(steps, iteration_ms) if steps or self._is_original_job:
                self._close_bar()
                self._say(f"Iteration time: {iteration_ms:f} ms")
            case events.Saving() if self._is_original_job:
                self._say("Saving data to file")
            case events.Tested(results) if self._as_json:
                self._print(dumps(vars(results)))
            case events.Tested(results):
                self._show_result(results)
        if self._bar:
            self._bar.show(event)

    def _show_result(self, results: events.Results) -> None:
        if results.with_copies:
            self._say(result_line(results.with_copies["test_errors"], results.with_copies["test_images"]))
        if not results.test_images:
            return
        if results.with_copies:
            _remark(
                result_line(results.test_errors, results.test_images, "Without copies of training images")
            )
        else:
            self._say(result_line(results.test_errors, results.test_images))
        assert results.test_interval
        log.info("%s", interval_line(results.test_interval))
        if self._has_uneven_classes:
            _remark(recalls_line(vars(results)))

    def _close_bar(self) -> None:
        if self._bar:
            self._bar.close()

    def _say(self, text: str) -> None:
        """Print a line of text, unless the output is JSON."""
        if not self._as_json:
            self._print(text)

    def _print(self, text: str) -> None:
        try:
            if self._speaks:
                click.echo(text)
        except OSError as error:
            if not self._saves:
                raise
            abandon_output()
            self.failure = None if isinstance(error, BrokenPipeError) else error


def _remark(text: str) -> None:
    """Put a line on standard error that even `--quiet` keeps, since the result would flatter without it."""
    log.log(ESSENTIAL, "%s", text)


def _opening_of_lenet_cu(plan: Plan) -> str:
    """Return the lines that lenet.cu prints before its first step. They give both sizes, whatever is used."""
    training_size = len(plan.training) if plan.training else unread_size(plan.layout.training)
    test = plan.test_with_copies or plan.test
    test_size = len(test) if test else unread_size(plan.layout.test)
    return (
        "Reading input data\n"
        f"Done. Training dataset size: {training_size}, Test dataset size: {test_size}\n"
        f"Batch size: {plan.batch_size}, iterations: {plan.iterations}\n"
        "Preparing dataset\n"
        "Training..."
    )
