"""The training loop: it hands the back end chunks of steps, and between them reports, validates and saves."""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import TrainingContext, chunk_capacity, require_memory
from lenet_cli.backends.sharing import Sharing
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Checkpoint, save_checkpoint
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import STOP_SIGNALS, InUseError, claim_name, signals_deferred
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.paths import user_path
from lenet_cli.training.averaging import WeightAverage
from lenet_cli.training.chunks import Chunks
from lenet_cli.training.evaluator import Evaluator
from lenet_cli.training.events import Listener, Progress
from lenet_cli.training.going_on import numbered, to_resume
from lenet_cli.training.history import History
from lenet_cli.training.plan import Plan
from lenet_cli.training.ranks import Ranks
from lenet_cli.training.traffic import TrafficWatch, layers_to_split

log = logging.getLogger(__name__)

RUNAWAY = 1e12  # a weight that is still finite, but would overflow the next step
RESCUE = "interrupted.safetensors"  # the checkpoint of a run that was to save, and was given none
CHUNK_SECONDS = 0.2  # short enough for the progress bar and for Ctrl-C


class Trainer:
    """Building it allocates and compiles, so that `train` times only steps."""

    def __init__(self, plan: Plan, backend: Backend, ranks: Ranks) -> None:
        self.plan, self.options, self.backend, self.ranks = plan, plan.options, backend, ranks
        options, self.step = plan.options, plan.first_step
        self.validation_error: float | None = None
        self._share = ranks.share(options.batch_size)
        self._batch = self._share.stop - self._share.start
        # The ranks must cut their chunks alike, so the largest share decides.
        self.longest_chunk = chunk_capacity(-(-options.batch_size // ranks.size))
        self._sync_every = options.sync_every if ranks.size > 1 else 1
        self._alone = self._sync_every > 1  # between syncs, a rank follows its own gradient
        self._recipe = plan.recipe(self._batch if self._alone else options.batch_size)
        model = plan.features.rest if plan.features else plan.weights.model  # that the steps run
        require_memory(backend, model, self._batch if plan.sampler else 1)
        self._sharing = sharing = Sharing(plan.weights.model, ranks, layers_to_split(options, model, ranks))
        self._traffic = TrafficWatch(options, model, ranks)
        self.state = backend.place(sharing.own_weights(plan.weights), self._recipe.optimizer.moments)
        self.average = WeightAverage(backend, self.state, plan.weights, sharing) if options.ema else None
        # The network that the run gives, as of its last validation, checkpoint or step.
        self.result = self.average.network if self.average else self.state
        if sharing.split and not self.average:
            self.result = replace(backend.place(plan.weights), statistics=self.state.statistics)
        if checkpoint := plan.start.checkpoint:
            backend.write(self.state.moments, sharing.own(checkpoint.moments))
            if self.average:
                self.average.resume()
        self.history = History(checkpoint, user_path(options.log) if options.log and not ranks.rank else None)
        self._best = checkpoint.weights if checkpoint and checkpoint.latest else None  # with --keep_best
        self._chunks = Chunks(plan, self._recipe, self._share, plan.weights.model.input_shape)
        self._validator = None
        if plan.training and plan.sampler:
            images, labels = self._inputs(plan.training.images), plan.training.labels
            together = sharing if ranks.size > 1 and not self._alone else None
            state = replace(self.state, model=replace(model, nodes=sharing.model.nodes[-len(model.nodes) :]))
            self.context = TrainingContext(
                backend, state, self._recipe, self._batch, images, labels, together
            )
            if plan.validation:
                images, labels, result = plan.validation.images, plan.validation.labels, self.result
                if not plan.views:
                    images, result = self._inputs(images), replace(result, model=model)
                self._validator = Evaluator(backend, result, images, labels, ranks, plan.views)

    def _inputs(self, images: Array) -> Array:
        features = self.plan.features
        return features.compute(self.backend, images, self.ranks) if features else images

    def weights(self) -> Weights:
        """The network that the run gives."""
        return self._best or self._latest()

    def _latest(self) -> Weights:
        parameters, statistics = map(self.backend.read, (self.result.parameters, self.result.statistics))
        model = self.plan.weights.model.frozen_through(None)
        return replace(self.plan.weights, model=model, parameters=parameters, statistics=statistics)

    def train(self, listener: Listener) -> float:
        """Take the remaining steps, and return the mean seconds of one."""
        options = self.options
        # A run with something to save, or with other ranks to tell, stops only between chunks.
        orderly = options.checkpoint or options.save_data or self.ranks.size > 1
        with ExitStack() as stack:
            signals = stack.enter_context(signals_deferred()) if orderly else []
            try:
                seconds = self._loop(listener, signals)
                place = user_path(options.checkpoint) if options.checkpoint else self._rescue_place(signals)
                place = self._save_checkpoint(place, is_last=True)
            finally:
                self.history.save()
            self.ranks.total(0)  # a rank that left now would end the job while rank 0 is writing
            if signals and place:
                log.warning("stopped after step %d; continue with %s", self.step, to_resume(options, place))
        if signals and self.step < self.plan.iterations:  # the caller's handler has not ended the run
            raise LenetError(f"a signal stopped the run after step {self.step}", Exit.INTERRUPTED)
        self._conclude()
        return seconds / max(1, self.step - self.plan.first_step)

    def _rescue_place(self, signals: list[int]) -> Path | None:
        """For the checkpoint of a run that was to save, if a signal has stopped it."""
        if not (self.options.save_data and self.ranks.total(len(signals))[0] and self.plan.sampler):
            return None
        place = user_path(self.options.weights_dir) / RESCUE
        return place if self.ranks.rank else claim_name(numbered(place))

    def _loop(self, listener: Listener, signals: list[int]) -> float:
        options, total, seconds, pace = self.options, self.plan.iterations, 0.0, 1
        if not self.plan.sampler:
            return 0.0
        validate_every = options.validate_every or self.plan.sampler.steps_per_epoch
        if (
            options.keep_best
            and self._validator
            and not (self.plan.start.is_new or self.plan.start.checkpoint)
        ):
            self.history.add_start(*self._validator.measure(self._recipe.loss)[1:])
            self._best = self._latest()  # training on may make a network worse
        self.ranks.total(0)  # waiting for a rank that is still compiling is no part of a step
        while self.step < total and not self._is_out_of_patience():
            validation_due = self._next(validate_every) if self._validator else total
            checkpoint_due = self._next(options.checkpoint_every) if options.checkpoint else total
            stop, began = min(self.step + pace, validation_due, checkpoint_due), time.perf_counter()
            reduced_before = self.ranks.seconds_reducing
            rates, shares = self._chunks.rates(self.step, stop), self._take_steps(stop)
            seconds += (elapsed := time.perf_counter() - began)
            reducing = self.ranks.seconds_reducing - reduced_before

            # One exchange tells every rank the losses and errors, and whether any has diverged.
            broken = not np.abs(self.backend.read(self.state.learning[0])).max() < RUNAWAY
            shared = self.ranks.total(elapsed / self.ranks.size, broken, *shares.ravel())
            (elapsed, broken), (losses, errors) = shared[:2], shared[2:].reshape(2, -1)
            pace = int(np.clip(len(losses) * CHUNK_SECONDS / elapsed, 1, self.longest_chunk))
            self._require_finite(losses, broken)
            self._traffic.add(elapsed, reducing)
            progress = Progress(self.step, losses, errors, rates, len(losses) * options.batch_size / elapsed)
            if is_settled := self.step in (validation_due, checkpoint_due):
                self._settle()
            self._record(progress := self._validated(progress) if self.step == validation_due else progress)
            if self._is_told_to_stop(listener(progress) is True, signals):
                if not is_settled:
                    self._settle()
                break
            if self.step == checkpoint_due < total and options.checkpoint:
                self._save_checkpoint(user_path(options.checkpoint))
                self.history.save()
        return seconds

    def _validated(self, progress: Progress) -> Progress:
        if not self._validator:
            return progress
        _, error, loss = self._validator.measure(self._recipe.loss)
        return replace(progress, validation_error=error, validation_loss=loss)

    def _record(self, progress: Progress) -> None:
        self.history.add(progress)
        self.validation_error = progress.validation_error
        if self.options.keep_best and self.history.best and self.history.best.step == self.step:
            self._best = self._latest()

    def _is_out_of_patience(self) -> bool:
        return 0 < self.options.patience <= self.history.since_best

    def _is_told_to_stop(self, by_listener: bool, signals: list[int]) -> bool:
        """The ranks stop together, and one that got no signal leaves in the same way as one that did."""
        told = self.ranks.total(*(number in signals for number in STOP_SIGNALS), by_listener)
        if told[:-1].any() and not signals:
            signals.append(STOP_SIGNALS[told[:-1].argmax()])
        return bool(told.any())

    def _conclude(self) -> None:
        """Find the validation error of the network that the run gives, and say which that is."""
        if self._is_out_of_patience() and self.step < self.plan.iterations:
            log.info(
                "Stopped after step %d: no lower error in %d validations", self.step, self.options.patience
            )
        if self._best and (best := self.history.best):
            self.validation_error = best.error
            log.info(
                "Keeping the weights of step %d, with %.2f%% validation error", best.step, 100 * best.error
            )
        elif self._validator and self.validation_error is None:  # it was stopped, or resumed after its end
            self.validation_error = self._validator.measure(self._recipe.loss).error_rate

    def _next(self, interval: int) -> int:
        """The next multiple of `interval`, which is rounded up so that it falls on a sync."""
        interval = -(-interval // self._sync_every) * self._sync_every
        return min((self.step // interval + 1) * interval, self.plan.iterations)

    def _take_steps(self, stop: int) -> Array:
        """(2, steps): this rank's share of each step's mean loss, and of its error."""
        sums, prepare_next = [], partial(self._chunks.prepare, stop, 2 * stop - self.step)
        while self.step < stop:
            end = min(stop, self._next(1)) if self._alone else stop
            chunk = self._chunks.take(self.step, end)
            losses = self.context.train(chunk, prepare_next) if end == stop else self.context.train(chunk)
            with np.errstate(all="ignore"):
                sums.append([losses.sum(axis=1, dtype=np.float64), self.context.mistakes(len(losses))])
            self.step = end
            if self._alone and end % self._sync_every == 0:
                self._merge(self.state.learning[0])
        return np.concatenate(sums, axis=1) / self.options.batch_size

    def _require_finite(self, losses: Array, broken: bool) -> None:
        failures = np.flatnonzero(~np.isfinite(losses))
        if broken or len(failures):
            step = self.step - len(losses) + 1 + failures[0] if len(failures) else self.step
            raise LenetError(
                f"training diverged at step {step}, and those weights were not saved; try a --learning_rate "
                f"lower than {self.options.learning_rate:g}",
                Exit.DIVERGED,
            )

    def _mean_over_ranks(self, vector: Array) -> None:
        vector *= self._batch / self.options.batch_size
        self.ranks.add_up(vector)

    def _merge(self, vector: Array) -> None:
        if self.ranks.size > 1 and vector.size:
            self.backend.reduce(vector, self._mean_over_ranks)

    def _settle(self) -> None:
        """Bring the result up to date, and give every rank the same."""
        if self._alone and self.step % self._sync_every:
            self._merge(self.state.learning[0])
        if self.average:
            if self._alone:
                self._merge(self.state.moments[-1])
            self.average.refresh(self.context, self._chunks.make)
        elif self._sharing.split:
            latest = self._sharing.joined(self.backend.read(self.state.learning[0]))
            self.backend.write(self.result.learning[0], latest)
        self._merge(self.result.statistics[self.result.model.running_span])

    def _save_checkpoint(self, path: Path | None, is_last: bool = False) -> Path | None:
        """Returns where it went."""
        if not path:
            return None
        plan, moments = self.plan, self.backend.read(self.state.moments)
        if self._alone:
            self._mean_over_ranks(moments)
        if self.average:
            self.average.prepare_to_store(moments)
        moments = self._sharing.joined(moments)
        if self.ranks.rank == 0:
            checkpoint = Checkpoint(
                self.weights(),
                moments,
                self.step,
                plan.stored_options,
                plan.data_fingerprint,
                plan.start.seen,
                self.history.rows,
                self._best and self._latest(),
                plan.iterations,
            )
            try:
                save_checkpoint(checkpoint, path)
            except InUseError:
                held = f"{path} cannot be replaced, as when another program has it open"
                if is_last:
                    save_checkpoint(checkpoint, path := claim_name(numbered(path)))
                log.warning("%s; %s", held, f"the checkpoint is in {path}" if is_last else "training goes on")
        return path
