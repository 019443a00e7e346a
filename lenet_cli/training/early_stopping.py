"""Validation during gradient descent: the best weights so far, and early stopping."""

import logging

from lenet_cli.evaluation.evaluator import Evaluator, Measurement
from lenet_cli.model.edits import views
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Best
from lenet_cli.training.checkpointing import TrainState
from lenet_cli.training.plan import Plan
from lenet_cli.training.steps import StepRunner
from lenet_cli.transfer.features import FeatureStore

log = logging.getLogger(__name__)


class Validator:
    """Measures the runner's network on the validation set, if the plan has one."""

    def __init__(self, plan: Plan, features: FeatureStore, runner: StepRunner) -> None:
        self._plan = plan
        self._runner = runner
        self._best = plan.start.checkpoint.best if plan.start.checkpoint else None
        # With --keep_best, the network in a checkpoint is the best one.
        self._best_weights = plan.weights if self._best and plan.config.keep_best else None
        self._errors: dict[int, float] = {}  # the latest validation error, by its step
        self._evaluator: Evaluator | None = None
        self.interval: int | None = None  # steps between validations
        if plan.validation:
            weights, inputs = features.for_scoring(plan.weights, plan.validation)
            labels = plan.validation.labels
            self._evaluator = Evaluator(
                runner.backend, weights, inputs, labels, runner.ranks, views(weights.metadata)
            )
            self.interval = plan.config.validate_every or plan.sampler.steps_per_epoch

    def validate(self) -> Measurement:
        """Measure the current network, and note whether it is the best so far. A tie goes to the earlier."""
        measurement = self._measure()
        if self._best and measurement.error_rate >= self._best.error:
            self._best = self._best._replace(waited=self._best.waited + 1)
        else:
            self._best = Best(self._runner.step, measurement.error_rate)
            if self._plan.config.keep_best:
                self._best_weights = self._runner.network()
        return measurement

    @property
    def has_just_kept_best(self) -> bool:
        """Tell whether the weights of the current step have been kept as the best ones."""
        return bool(self._best_weights and self._best and self._best.step == self._runner.step)

    @property
    def is_out_of_patience(self) -> bool:
        """Tell whether `--patience` validations in a row have brought no lower error."""
        return self._best is not None and 0 < self._plan.config.patience <= self._best.waited

    def train_state(self) -> TrainState:
        """Return the state of the run, with the network that it would give if it ended now."""
        runner = self._runner
        network = self._best_weights or runner.network()
        live, moments = runner.optimizer_state()
        return TrainState(runner.step, network, live, moments, self._best)

    def final_weights(self) -> tuple[Weights | None, float | None]:
        """Return the network that the run ends with, and its validation error."""
        runner = self._runner
        patience = self._plan.config.patience
        if self.is_out_of_patience and runner.step < self._plan.iterations:
            log.info(f"Stopped after step {runner.step}: no lower error in {patience} validations")
        if self._best_weights and self._best:
            step, error, _ = self._best
            log.info(f"Keeping the weights of step {step}, with {error:.2%} validation error")
            return self._best_weights, error
        if runner.has_diverged:
            return None, None
        if self._evaluator and runner.step not in self._errors:
            self._measure()
        return runner.network(), self._errors.get(runner.step)

    def _measure(self) -> Measurement:
        assert self._evaluator
        measurement = self._evaluator.measure(self._runner.network(), self._runner.step_config.loss)
        self._errors = {self._runner.step: measurement.error_rate}
        return measurement
