"""The loop around the steps: it reports, validates, keeps the best, and says when to save and stop."""

import logging
from contextlib import ExitStack
from dataclasses import replace

from lenet_cli.backends.backend import Backend
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.evaluator import Evaluator
from lenet_cli.model.edits import views
from lenet_cli.storage.checkpoint import Best
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import STOP_SIGNALS, signals_deferred
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.training.checkpointing import Keeper, Moment
from lenet_cli.training.events import Listener, Progress
from lenet_cli.training.plan import Plan
from lenet_cli.training.steps import StepRunner

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, plan: Plan, backend: Backend, ranks: Ranks, keeper: Keeper, inputs: Array) -> None:
        self._plan, self._options, self._ranks, self._keeper = plan, plan.config, ranks, keeper
        self.trainer = StepRunner(plan, backend, ranks, inputs)
        self.validation_error: float | None = None
        self._best = plan.start.checkpoint.best if plan.start.checkpoint else None
        self.kept = plan.weights if self._best and plan.config.keep_best else None  # the best network
        self._validator, self._failure = None, list[Exception]()
        if plan.validation:
            weights, images = plan.for_scoring(plan.weights, plan.validation.images, backend, ranks)
            labels, seen_as = plan.validation.labels, views(weights.metadata)
            self._validator = Evaluator(backend, weights, images, labels, ranks, seen_as)

    def train(self, listener: Listener, report_every: int) -> None:
        """Take the remaining steps, and hand the keeper the state at their end. 0 reports as chunks fall."""
        trainer, keeper = self.trainer, self._keeper
        with ExitStack() as stack:
            signals = self._loop(listener, report_every, stack)
            if trainer.has_diverged:
                keeper.failures.append(trainer.divergence())
            keeper.end(None if trainer.has_diverged else self._moment(), bool(signals or self._failure))
            self._ranks.total(0)  # a rank that left now would end the job while rank 0 is writing
        if self._failure:
            raise self._failure[0]
        if signals:  # the caller's handler has not ended the run
            raise LenetError(f"a signal stopped the run after step {trainer.step}", Exit.INTERRUPTED)
        if self._is_out_of_patience() and trainer.step < self._plan.iterations:
            log.info(
                "Stopped after step %d: no lower error in %d validations",
                trainer.step,
                self._options.patience,
            )
        if self.kept and self._best:
            self.validation_error = self._best.error
            log.info(
                "Keeping the weights of step %d, with %.2f%% validation error",
                self._best.step,
                100 * self._best.error,
            )
        elif self._validator and self.validation_error is None and not trainer.has_diverged:
            self.validation_error = self._validator.measure(
                trainer.network(), trainer.step_config.loss
            ).error_rate

    def _loop(self, listener: Listener, report_every: int, stack: ExitStack) -> list[int]:
        """Returns the signals that stopped it. They are held back until `stack` closes."""
        plan, config, trainer, keeper = self._plan, self._options, self.trainer, self._keeper
        assert plan.sampler
        validate_every, signals = config.validate_every or plan.sampler.steps_per_epoch, None
        if config.keep_best and not (plan.start.is_new or plan.start.checkpoint):
            keeper.history.add_start(*self._validate())  # training on may make a network worse
        self._ranks.total(0)  # waiting for a rank that is still compiling is no part of a step
        keeper.begin()
        while trainer.step < plan.iterations and not self._is_out_of_patience():
            # A run with something to lose, or with other ranks to tell, stops only between chunks.
            if signals is None and (keeper.has_stake or self._ranks.size > 1):
                signals = stack.enter_context(signals_deferred())
            validation_due = self._next(validate_every) if self._validator else plan.iterations
            checkpoint_due = self._next(config.checkpoint_every) if config.checkpoint else plan.iterations
            limit = min(validation_due, checkpoint_due, self._next(report_every or plan.iterations))
            progress, self.validation_error = trainer.take_steps(limit), None
            is_validated = self._validator and trainer.step == validation_due and not trainer.has_diverged
            if is_validated:
                self.validation_error, loss = self._validate()
                progress = replace(progress, validation_error=self.validation_error, validation_loss=loss)
            keeper.history.add(progress)
            if trainer.has_diverged:
                break
            if is_validated and self.kept and self._best and not self._best.waited:
                keeper.note(self._moment())
            stops, is_rescue_due = self._agree(self._tell(listener, progress), signals or [])
            if stops:
                if stops > 0 and signals is not None and not signals:
                    signals.append(stops)
                break
            is_due = trainer.step == checkpoint_due
            if (is_due or is_rescue_due) and trainer.step < plan.iterations:
                keeper.write(self._moment(), is_due, is_rescue_due)
        return signals if signals and trainer.step < plan.iterations else []

    def _validate(self) -> tuple[float, float]:
        assert self._validator
        error, loss = self._validator.measure(
            network := self.trainer.network(), self.trainer.step_config.loss
        )
        if self._best and error >= self._best.error:
            self._best = self._best._replace(waited=self._best.waited + 1)
        else:
            self._best, self.kept = (
                Best(self.trainer.step, error),
                network if self._options.keep_best else None,
            )
        return error, loss

    def _moment(self) -> Moment:
        trainer = self.trainer
        return Moment(trainer.step, self.kept or trainer.network(), *trainer.optimizer_state(), self._best)

    def _tell(self, listener: Listener, progress: Progress) -> bool:
        try:
            return listener(replace(progress, network=self.trainer.network)) is True
        except Exception as error:  # it is raised once the work is safe
            self._failure.append(error)
            return True

    def _agree(self, by_listener: bool, signals: list[int]) -> tuple[int, bool]:
        """What stops all ranks: a signal, -1 for a listener, or 0. And whether a rescue copy is due."""
        *by_signal, told, is_due = self._ranks.total(
            *(number in signals for number in STOP_SIGNALS), by_listener, self._keeper.is_rescue_due
        )
        numbers = (number for number, count in zip(STOP_SIGNALS, by_signal, strict=True) if count)
        return next(numbers, -bool(told)), bool(is_due)

    def _is_out_of_patience(self) -> bool:
        return self._best is not None and 0 < self._options.patience <= self._best.waited

    def _next(self, interval: int) -> int:
        """The next multiple of `interval`, which is rounded up so that it falls on a sync."""
        interval = -(-interval // self.trainer.sync_every) * self.trainer.sync_every
        return min((self.trainer.step // interval + 1) * interval, self._plan.iterations)
