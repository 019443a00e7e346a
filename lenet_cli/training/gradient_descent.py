"""Training by gradient descent. The training loop is `_training_loop`.

The loop sets no learning rate. Each step comes with its own, from `learning_rates` in `training/schedule.py`.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.comparison import ShortRun, affordable_images, compare_step, require_agreement
from lenet_cli.backends.context import require_room_on_card
from lenet_cli.config.flags import Config
from lenet_cli.data.dataset import describe_shape
from lenet_cli.data.order import evenly_spaced
from lenet_cli.data.pixels import require_room
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.diagnosis import why_steps_failed
from lenet_cli.training.early_stopping import Validator
from lenet_cli.training.events import Training
from lenet_cli.training.interruptions import Interruptions
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Fit, Runtime, Solver
from lenet_cli.training.steps import StepRunner, step_config
from lenet_cli.transfer.class_layer import class_layer_inputs, solve_class_layer, with_class_layer
from lenet_cli.transfer.features import FrozenLayers
from lenet_cli.transfer.unfreezing import images_to_measure, unfrozen_batch_norms, with_statistics_of

log = logging.getLogger(__name__)


class GradientDescent(Solver):
    """Fits every layer that is not frozen, by steps of SGD, Adam or AdamW."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        config, training = plan.config, plan.training
        assert training
        _require_augmentation_fits(config, training.shape)
        repeats_images = plan.iterations * plan.batch_size >= len(training)
        if config.freezes and not config.augments and repeats_images:
            # A feature takes 4 bytes, and an image's features may take no more memory than the image.
            most_features = math.prod(training.shape) // 4
            self.frozen_layers = FrozenLayers.of(plan.weights, most_features)
        if not (self.frozen_layers or isinstance(training.images, np.ndarray)):
            require_room(training.source, len(training), training.shape)

    def fit(self, runtime: Runtime) -> Fit:
        plan = self._ready_for_steps(runtime)
        assert plan.training
        checkpoints = runtime.checkpoints
        inputs = runtime.features.inputs(plan.training)
        runner = StepRunner(plan, runtime.backend, runtime.ranks, self.frozen_layers, inputs)
        validator = Validator(plan, runtime.features, runner)
        runtime.listener(Training(plan.first_step, plan.iterations, plan.sampler.steps_per_epoch))
        if plan.config.keep_best and not (plan.start.is_new or plan.start.checkpoint):
            # More training may make a saved network worse, so the starting weights compete for best too.
            checkpoints.history.add_start(validator.validate())
        runtime.ranks.barrier()  # the wait for a rank that is still compiling must not be timed as a step
        checkpoints.start_clock()

        with Interruptions(runtime.ranks, runtime.listener) as interruptions:
            _training_loop(runner, validator, runtime, interruptions)
            is_cut_short = interruptions.has_cut_short
            state = None if runner.has_diverged else validator.train_state()
            checkpoints.finish(state, is_cut_short=is_cut_short)
            runtime.ranks.barrier()  # a rank that left now would end the job while rank 0 is writing
        if is_cut_short:
            raise interruptions.error(runner.step)

        weights, validation_error = validator.final_weights()
        iteration_ms = 1e3 * runner.seconds / max(1, runner.step - plan.first_step)
        return Fit(weights, runner.step, iteration_ms, validation_error, has_diverged=runner.has_diverged)

    def _ready_for_steps(self, runtime: Runtime) -> Plan:
        """Return the plan with the weights that its first step starts from."""
        plan = self.plan
        if plan.splits.refits_class_layer:
            plan = replace(plan, weights=_with_class_layer_solved(plan, runtime, self.frozen_layers))
        if plan.start.has_trained and not plan.start.checkpoint:
            plan = replace(plan, weights=_with_batch_norms_unfrozen(plan))
        return plan

    def describe(self) -> str:
        plan = self.plan
        epochs = round(plan.iterations / plan.sampler.steps_per_epoch, 2)
        return (
            f"{plan.iterations:,} step{'' if plan.iterations == 1 else 's'} of {plan.batch_size:,} images, "
            f"or {epochs:g} epoch{'' if epochs == 1 else 's'}, "
            f"with {plan.config.optimizer} at a learning rate of {plan.config.learning_rate:g}"
        )

    def check_gpu(self, gpu: Backend, ranks: Ranks) -> None:
        """Refuse a GPU that lacks the memory, or on which the first step differs from the reference's."""
        plan = self.plan
        assert plan.training
        model = plan.weights.model
        batch_per_rank = math.ceil(plan.batch_size / ranks.size)
        trained_layers = self.frozen_layers.rest if self.frozen_layers else model
        require_room_on_card(gpu, model, trained_layers, batch_per_rank, len(plan.training))

        count = min(batch_per_rank, affordable_images(model))
        indices = plan.sampler.indices(0, 1)[0, :count]
        images, labels = plan.training.images[indices], plan.training.labels[indices]
        first_step = ShortRun(plan.weights, step_config(plan.config, len(indices)), images, labels)
        require_agreement(compare_step(gpu, first_step))

    def explain_guessing(self, steps: int) -> str:
        return why_steps_failed(self.plan, steps)


def _training_loop(
    runner: StepRunner, validator: Validator, runtime: Runtime, interruptions: Interruptions
) -> None:
    """Take steps until the run is complete, stops improving, diverges or is interrupted."""
    plan = runner.plan
    checkpoints = runtime.checkpoints
    while runner.step < plan.iterations and not validator.is_out_of_patience:
        if checkpoints.is_worth_saving or runtime.ranks.size > 1:
            interruptions.defer_signals()

        # Take a chunk of steps, each at its scheduled learning rate. It ends early if something else is due.
        validation_step = runner.next_multiple(validator.interval)
        checkpoint_step = runner.next_multiple(checkpoints.interval)
        report_step = runner.next_multiple(runtime.report_every)
        progress = runner.take_steps(min(validation_step, checkpoint_step, report_step))
        if runner.has_diverged:
            checkpoints.history.add(progress)
            checkpoints.failures.append(runner.divergence_error())
            break

        # Validate, and keep the best weights.
        if plan.validation and runner.step == validation_step:
            progress = progress.with_validation(validator.validate())
        if validator.has_just_kept_best:
            checkpoints.remember(validator.train_state())

        # Report, and stop if a signal or the caller says so.
        checkpoints.history.add(progress)
        interruptions.report(progress, lambda: plan.with_manifest(runner.network()))
        if interruptions.agree_to_stop() or runner.step == plan.iterations:
            break

        _save_state(validator, runtime, is_checkpoint_due=runner.step == checkpoint_step)


def _save_state(validator: Validator, runtime: Runtime, *, is_checkpoint_due: bool) -> None:
    """Write the checkpoint and the rescue copy, each if it is due."""
    checkpoints = runtime.checkpoints
    if is_checkpoint_due:
        checkpoints.save(validator.train_state())
    # All ranks take part in collecting the state, so they all follow the clock of rank 0.
    if runtime.ranks.from_first(checkpoints.is_rescue_due)[0]:
        checkpoints.save_rescue_copy(validator.train_state())


def _require_augmentation_fits(config: Config, shape: Shape) -> None:
    """Refuse a shift or a cutout that is as large as the images."""
    side = min(shape[1:])
    for name, pixels in (("shift", config.shift), ("cutout", config.cutout)):
        if pixels >= side:
            raise LenetError(
                f"{flag(name)}: {pixels} pixels is too much for images of {describe_shape(shape)}; "
                f"give less than {side}"
            )


def _with_batch_norms_unfrozen(plan: Plan) -> Weights:
    """Return the first weights, in which the batch norms that start to learn suit the training images."""
    assert plan.training
    weights = plan.weights
    frozen_before = (plan.start.metadata or ModelMetadata()).frozen
    batch_norms = unfrozen_batch_norms(weights.model, frozen_before)
    if not batch_norms:
        return weights
    indices = evenly_spaced(plan.train_indices, images_to_measure(weights.model))
    return with_statistics_of(plan.training.images.take(indices, axis=0), weights, batch_norms)


def _with_class_layer_solved(plan: Plan, runtime: Runtime, frozen: FrozenLayers | None) -> Weights:
    """Return the first weights, with a class layer that is fitted only to this run's training images."""
    assert plan.training
    log.info("The last layer has met some of the held-out images, so it is first solved again without them")
    if frozen and len(frozen.rest.nodes) == 1:  # the steps take the same features
        features = runtime.features.inputs(plan.training)
    else:
        earlier_layers = class_layer_inputs(plan.weights)
        features = earlier_layers.features(runtime.backend, plan.training.images, runtime.ranks)
    labels, classes = plan.training.labels, plan.weights.model.classes
    solved = solve_class_layer(features, labels, plan.train_indices, classes, balanced=plan.config.balance)
    return with_class_layer(plan.weights, solved)
