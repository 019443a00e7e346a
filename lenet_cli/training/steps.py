"""Taking steps: the state on the device, chunks of steps for the back end, and the network that they give."""

import math
import time
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Chunk, StepConfig
from lenet_cli.backends.context import TrainingContext, chunk_capacity, require_memory
from lenet_cli.backends.sharing import Sharing
from lenet_cli.config.flags import Config
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.distributed.traffic import TrafficWatch, layers_to_split
from lenet_cli.evaluation.scoring import Inputs
from lenet_cli.model.edits import Augmentation
from lenet_cli.model.loss import Loss
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.chunks import Chunks
from lenet_cli.training.events import Progress
from lenet_cli.training.plan import Plan
from lenet_cli.transfer.features import FrozenLayers

DIVERGED_WEIGHT = 1e12  # a weight of this size is still finite, but would overflow in the next step
CHUNK_SECONDS = 0.2  # short enough for the progress bar and for Ctrl-C
MEASURED_BATCHES = 20  # the number of batches that batch norm's statistics are measured on


def step_config(config: Config, global_batch: int) -> StepConfig:
    """Return the settings that are the same in every step. The learning rate is not: see `schedule.py`."""
    optimizer = Optimizer(
        kind=config.optimizer,
        momentum=config.momentum,
        nesterov=config.nesterov,
        beta1=config.beta1,
        beta2=config.beta2,
        weight_decay=config.weight_decay,
        bias_rate=config.bias_lr_mult,
        clip_norm=config.clip_norm,
        ema=config.ema,
        decay_all=config.decay_all,
    )
    loss = Loss(config.loss, config.label_smoothing)
    edits = Augmentation(flip=config.flip, shift=config.shift, cutout=config.cutout, jitter=config.jitter)
    return StepConfig(global_batch, loss, optimizer, augment=config.augment, edits=edits)


class StepRunner:
    """Takes a plan's steps. Making one allocates and compiles. Every rank makes the same calls."""

    def __init__(
        self,
        plan: Plan,
        backend: Backend,
        ranks: Ranks,
        frozen: FrozenLayers | None = None,
        inputs: Inputs | None = None,
    ) -> None:
        """With `frozen` layers, the steps run only the later ones, and `inputs` are their features."""
        assert plan.training
        config = plan.config
        self.plan = plan
        self.backend = backend
        self.ranks = ranks
        self.step = plan.first_step  # the number of steps taken so far
        self.seconds = 0.0  # the time that this process has spent in steps
        self.has_diverged = False
        self._chunk_steps = 1  # the length of the next chunk, which is tuned to take `CHUNK_SECONDS`

        share = ranks.share(plan.batch_size)
        self._batch = share.stop - share.start
        self._sync_every = config.sync_every if ranks.size > 1 else 1
        self._steps_alone = self._sync_every > 1  # between syncs, a rank follows its own gradient
        self.step_config = step_config(config, self._batch if self._steps_alone else plan.batch_size)
        self._chunks = Chunks(plan, self.step_config, share)

        model = frozen.rest if frozen else plan.weights.model
        require_memory(backend, model, self._batch)
        split_layers = layers_to_split(config, plan.batch_size, model, ranks)
        self._sharing = Sharing(plan.weights.model, ranks, split_layers)
        self._traffic = TrafficWatch(config, plan.batch_size, model, ranks)
        self.state = backend.place(
            self._sharing.own_weights(plan.weights), self.step_config.optimizer.moments
        )
        if checkpoint := plan.start.checkpoint:
            backend.write(self.state.trainable[0], self._sharing.own(checkpoint.live))
            backend.write(self.state.moments, self._sharing.own(checkpoint.moments))

        own_nodes = self._sharing.model.nodes[-len(model.nodes) :]
        self.context = TrainingContext(
            backend,
            replace(self.state, model=replace(model, nodes=own_nodes)),
            self.step_config,
            self._batch,
            plan.training.images if inputs is None else inputs,
            plan.training.labels,
            self._sharing if ranks.size > 1 and not self._steps_alone else None,
        )
        self._network = plan.weights  # the latest result of `network`, which is for step `_network_step`
        self._network_step = None if checkpoint else 0

    def next_multiple(self, interval: int | None) -> int:
        """Return the next step that ends an interval, or the last step. Intervals end where ranks sync."""
        if not interval:
            return self.plan.iterations
        interval = math.ceil(interval / self._sync_every) * self._sync_every
        return min((self.step // interval + 1) * interval, self.plan.iterations)

    def take_steps(self, limit: int) -> Progress:
        """Take one chunk of steps, at most up to step `limit`. Steps that diverge are not reported."""
        ranks = self.ranks
        batch_size = self.plan.batch_size
        first = self.step
        stop = min(first + self._chunk_steps, limit)

        began = time.perf_counter()
        reducing_before = ranks.seconds_reducing
        sums = self._run_until(stop)
        elapsed = time.perf_counter() - began
        reducing = ranks.seconds_reducing - reducing_before
        self.seconds += elapsed

        # One exchange tells every rank the mean time, the losses and errors, and whether any has diverged.
        largest_weight = np.abs(self.backend.read(self.state.trainable[0])).max()
        has_bad_weights = not largest_weight < DIVERGED_WEIGHT  # which is also true of NaN
        totals = ranks.total(elapsed / ranks.size, has_bad_weights, *sums.ravel() / batch_size)
        mean_elapsed, ranks_with_bad_weights = totals[:2]
        losses, errors = totals[2:].reshape(2, -1)
        self._traffic.add(mean_elapsed, reducing)

        # All ranks must use chunks of the same length, so the largest share of a batch sets the limit.
        longest = chunk_capacity(math.ceil(batch_size / ranks.size))
        self._chunk_steps = int(np.clip(len(losses) * CHUNK_SECONDS / mean_elapsed, 1, longest))

        finite_steps = int(np.isfinite(losses).cumprod().sum())  # those before the first infinite or NaN loss
        if ranks_with_bad_weights or finite_steps < len(losses):
            self.has_diverged = True
            self.step = min(stop, first + finite_steps + 1)
        return Progress(
            step=first + finite_steps,
            losses=losses[:finite_steps],
            errors=errors[:finite_steps],
            rates=self._chunks.learning_rates(first, first + finite_steps),
            images_per_second=len(losses) * batch_size / mean_elapsed,
        )

    def _run_until(self, stop: int) -> NDArray[np.float64]:
        """Take the steps, and return two rows: each step's sum of losses, and its count of mistakes."""
        count = stop - self.step
        prepare_next = partial(self._chunks.prepare, stop, stop + count)
        sums = []
        while self.step < stop:
            end = min(stop, self.next_multiple(self._sync_every)) if self._steps_alone else stop
            chunk = self._chunks.take(self.step, end)  # each step's images and learning rate
            losses = self.context.train(chunk, prepare_next) if end == stop else self.context.train(chunk)
            with np.errstate(all="ignore"):
                sums.append([losses.sum(axis=1, dtype=np.float64), self.context.mistakes(len(losses))])
            self.step = end
            if self._steps_alone and end % self._sync_every == 0:
                self.backend.reduce(self.state.trainable[0], self._average_over_ranks)
        return np.concatenate(sums, axis=1)

    def divergence_error(self) -> LenetError:
        """Return the error that tells the user that training has diverged."""
        return LenetError(
            f"training diverged at step {self.step}, and those weights were not saved; try a "
            f"{flag('learning_rate')} lower than {self.plan.config.learning_rate:g}",
            Exit.DIVERGED,
        )

    def network(self) -> Weights:
        """Return this step's weights or their moving average, with batch norm's statistics measured anew."""
        if self._network_step == self.step:
            return self._network
        weights = self.plan.weights
        on_device = self.state.moments[-1] if self.plan.config.ema else self.state.trainable[0]
        own_parameters = self._read_agreed(on_device)
        parameters, statistics = weights.parameters.copy(), weights.statistics.copy()
        parameters[weights.model.trainable_span] = self._sharing.joined(own_parameters)
        running = statistics[weights.model.running_span]
        if running.size:
            self._measure_statistics(own_parameters, out=running)
        self._network = replace(weights, parameters=parameters, statistics=statistics)
        self._network_step = self.step
        return self._network

    def _measure_statistics(self, parameters: NDArray[np.float32], out: NDArray[np.float32]) -> None:
        """Measure batch norm's statistics with these parameters, and then put the live ones back."""
        on_device = self.state.trainable[0]
        live = self.backend.read(on_device)
        self.backend.write(on_device, parameters)
        out[:] = np.mean([self.context.batch_statistics(batch) for batch in self._statistics_batches], axis=0)
        self.backend.write(on_device, live)
        self._average_over_ranks(out)

    def optimizer_state(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the live parameters and the optimizer's moments, joined over the ranks."""
        live = self._sharing.joined(self._read_agreed(self.state.trainable[0]))
        moments = self._sharing.joined(self._read_agreed(self.state.moments))
        return live, moments

    @cached_property
    def _statistics_batches(self) -> list[Chunk]:
        """Return the batches for batch norm's statistics. They span an epoch, since a file may be sorted."""
        stride = max(1, self.plan.sampler.steps_per_epoch // MEASURED_BATCHES)
        return [self._chunks.make(batch * stride, np.zeros(1)) for batch in range(MEASURED_BATCHES)]

    def _read_agreed(self, vector: Array) -> NDArray[np.float32]:
        """Return a host copy of a NumPy or CuPy vector. It is averaged if the ranks' values differ."""
        values: NDArray[np.float32] = self.backend.read(vector)
        if self._steps_alone:
            self._average_over_ranks(values)
        return values

    def _average_over_ranks(self, vector: NDArray[np.float32]) -> None:
        vector *= self._batch / self.plan.batch_size
        self.ranks.add_up(vector)
