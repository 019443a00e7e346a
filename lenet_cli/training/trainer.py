"""The training loop: it hands the back end chunks of steps, and between them reports, validates and saves."""

import logging
import shlex
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Chunk
from lenet_cli.backends.context import TrainingContext, chunk_capacity, require_memory
from lenet_cli.model.distortion import draw_grids
from lenet_cli.model.randomness import image_keys
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Checkpoint, save_checkpoint
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import STOP_SIGNALS, signals_deferred
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.paths import user_path
from lenet_cli.training.averaging import WeightAverage
from lenet_cli.training.evaluator import Evaluator
from lenet_cli.training.events import Listener, Progress
from lenet_cli.training.history import History
from lenet_cli.training.options import Options
from lenet_cli.training.plan import Plan
from lenet_cli.training.ranks import Ranks
from lenet_cli.training.schedule import learning_rates

log = logging.getLogger(__name__)

RUNAWAY = 1e12  # a weight that is still finite, but would overflow the next step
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
        self.state = backend.place(plan.weights, self._recipe.optimizer.moments)
        self.average = WeightAverage(backend, self.state, plan.weights) if options.ema else None
        # The network that the run gives, as of its last validation, checkpoint or step.
        self.result = self.average.network if self.average else self.state
        if checkpoint := plan.start.checkpoint:
            backend.write(self.state.moments, checkpoint.moments)
            if self.average:
                self.average.resume()
        self._history = History(user_path(options.log), self.step) if options.log and not ranks.rank else None
        self._validator = None
        if plan.training and plan.sampler:
            images, labels = self._inputs(plan.training.images), plan.training.labels
            reduce = ranks.add_up if ranks.size > 1 and not self._alone else None
            state = replace(self.state, model=model)
            self.context = TrainingContext(backend, state, self._recipe, self._batch, images, labels, reduce)
            if plan.validation:
                images, labels, result = plan.validation.images, plan.validation.labels, self.result
                if not plan.views:
                    images, result = self._inputs(images), replace(result, model=model)
                self._validator = Evaluator(backend, result, images, labels, ranks, plan.views)

    def _inputs(self, images: Array) -> Array:
        features = self.plan.features
        return features.compute(self.backend, images, self.ranks) if features else images

    def weights(self) -> Weights:
        parameters, statistics = map(self.backend.read, (self.result.parameters, self.result.statistics))
        model = self.plan.weights.model.frozen_through(None)
        return replace(self.plan.weights, model=model, parameters=parameters, statistics=statistics)

    def train(self, listener: Listener) -> float:
        """Take the remaining steps, and return the mean seconds of one."""
        # A run with something to save, or with other ranks to tell, stops only between chunks.
        orderly = self.options.checkpoint or self.ranks.size > 1
        with ExitStack() as stack:
            signals = stack.enter_context(signals_deferred()) if orderly else []
            try:
                seconds = self._loop(listener, signals)
                self._save_checkpoint()
            finally:
                if self._history:
                    self._history.save()
            self.ranks.total(0)  # a rank that left now would end the job while rank 0 is writing
            if signals and self.options.checkpoint:
                log.warning("stopped after step %d; continue with %s", self.step, self._resume_flags())
        if self.step < self.plan.iterations:  # the caller's own signal handler has not ended the run
            raise LenetError(f"a signal stopped the run after step {self.step}", Exit.INTERRUPTED)
        return seconds / max(1, self.step - self.plan.first_step)

    def _resume_flags(self) -> str:
        """A checkpoint stores no path to write to, so those are given again."""
        outputs = {name: getattr(self.options, name) for name in ("save_data", "weights_dir", "log")}
        flags = [
            f"--{name}" + f"={value}" * (value is not True)
            for name, value in outputs.items()
            if value != getattr(Options, name)
        ]
        return shlex.join([f"--resume={self.options.checkpoint}", *flags])

    def _loop(self, listener: Listener, signals: list[int]) -> float:
        options, total, seconds, pace = self.options, self.plan.iterations, 0.0, 1
        if not self.plan.sampler:
            return 0.0
        if self._validator and self.step == total:  # resumed after the end
            self.validation_error = self._validator.error_rate()
        validate_every = options.validate_every or self.plan.sampler.steps_per_epoch
        stopping = False
        self.ranks.total(0)  # waiting for a rank that is still compiling is no part of a step
        while self.step < total and not stopping:
            validation_due = self._next(validate_every) if self._validator else total
            checkpoint_due = self._next(options.checkpoint_every) if options.checkpoint else total
            stop, began = min(self.step + pace, validation_due, checkpoint_due), time.perf_counter()
            losses, rates = self._take_steps(stop)
            seconds += (elapsed := time.perf_counter() - began)

            # One exchange tells every rank the losses, and whether any has diverged or been told to stop.
            broken = not np.abs(self.backend.read(self.state.learning[0])).max() < RUNAWAY
            mine = [number in signals for number in STOP_SIGNALS]
            shared = self.ranks.total(elapsed / self.ranks.size, broken, *mine, *losses)
            (elapsed, broken), stops, losses = np.split(shared, [2, 2 + len(mine)])
            stopping = bool(stops.any())
            pace = int(np.clip(len(losses) * CHUNK_SECONDS / elapsed, 1, self.longest_chunk))
            self._require_finite(losses, broken)
            if stopping or self.step in (validation_due, checkpoint_due):
                self._settle()
            error = None
            if self._validator and self.step == validation_due:
                self.validation_error = error = self._validator.error_rate()
            progress = Progress(self.step, losses, rates, len(losses) * options.batch_size / elapsed, error)
            listener(progress)
            if self._history:
                self._history.add(progress)
            if self.step == checkpoint_due < total:
                self._save_checkpoint()
                if self._history:
                    self._history.save()
        if stopping and not signals:  # another rank was signalled, and this one leaves in the same way
            signals.append(STOP_SIGNALS[stops.argmax()])
        return seconds

    def _next(self, interval: int) -> int:
        """The next multiple of `interval`, which is rounded up so that it falls on a sync."""
        interval = -(-interval // self._sync_every) * self._sync_every
        return min((self.step // interval + 1) * interval, self.plan.iterations)

    def _take_steps(self, stop: int) -> tuple[Array, Array]:
        """This rank's share of each step's mean loss, and the rates."""
        rates = learning_rates(self.options, np.arange(self.step, stop), self.plan.iterations)
        start, losses = self.step, []
        while self.step < stop:
            end = min(stop, self._next(1)) if self._alone else stop
            losses.append(self.context.train(self._chunk(self.step, rates[self.step - start : end - start])))
            self.step = end
            if self._alone and end % self._sync_every == 0:
                self._merge(self.state.learning[0])
        with np.errstate(all="ignore"):
            return np.concatenate(losses).sum(axis=1, dtype=np.float64) / self.options.batch_size, rates

    def _chunk(self, start: int, rates: Array) -> Chunk:
        assert self.plan.sampler
        stop = start + len(rates)
        steps, (_, height, width) = np.arange(start, stop), self.state.model.input_shape
        keys = image_keys(self.options.random_seed, steps, np.arange(self._share.start, self._share.stop))
        indices, edits = self.plan.sampler.indices(start, stop)[:, self._share], self._recipe.edits
        return Chunk(
            indices,
            keys,
            self._recipe.optimizer.coefficients(steps, rates),
            draw_grids(keys, height, width, self.options.augment_strength) if self.options.augment else None,
            edits.draw(keys, self.plan.sampler.turns(steps, indices), height, width) if edits else None,
        )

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
            self.average.refresh(self.context, self._chunk)
        self._merge(self.result.statistics[self.result.model.running_span])

    def _save_checkpoint(self) -> None:
        if not self.options.checkpoint:
            return
        plan, moments = self.plan, self.backend.read(self.state.moments)
        if self._alone:
            self._mean_over_ranks(moments)
        if self.average:
            self.average.prepare_to_store(moments)
        if self.ranks.rank == 0:
            checkpoint = Checkpoint(
                self.weights(),
                moments,
                self.step,
                plan.stored_options,
                plan.data_fingerprint,
                plan.start.seen,
            )
            save_checkpoint(checkpoint, user_path(self.options.checkpoint))
