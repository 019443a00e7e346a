"""Taking steps: the state on the device, chunks of steps for the back end, and the network that they give."""

import time
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Chunk
from lenet_cli.backends.context import TrainingContext, chunk_capacity, require_memory
from lenet_cli.backends.sharing import Sharing
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.distributed.traffic import TrafficWatch, layers_to_split
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.chunks import Chunks
from lenet_cli.training.events import Progress
from lenet_cli.training.plan import Plan

RUNAWAY = 1e12  # a weight that is still finite, but would overflow the next step
CHUNK_SECONDS = 0.2  # short enough for the progress bar and for Ctrl-C
MEASURED_BATCHES = 20  # for batch norm's statistics


class StepRunner:
    """Building it allocates and compiles. Every rank makes the same calls."""

    def __init__(self, plan: Plan, backend: Backend, ranks: Ranks, inputs: Array = None) -> None:
        """`inputs` are those of the training images, if they are at hand."""
        assert plan.training
        self.plan, self.backend, self.ranks, config = plan, backend, ranks, plan.config
        self.step, self.seconds, self.has_diverged, self._pace = plan.first_step, 0.0, False, 1
        share = ranks.share(config.batch_size)
        self._batch = share.stop - share.start
        self.sync_every = config.sync_every if ranks.size > 1 else 1
        self._alone = self.sync_every > 1  # between syncs, a rank follows its own gradient
        self.step_config = plan.step_config(self._batch if self._alone else config.batch_size)
        self.model = model = plan.features.rest if plan.features else plan.weights.model  # that the steps run
        require_memory(backend, model, self._batch)
        self._sharing = sharing = Sharing(plan.weights.model, ranks, layers_to_split(config, model, ranks))
        self._traffic = TrafficWatch(config, model, ranks)
        self._chunks = Chunks(plan, self.step_config, share, plan.weights.model.input_shape)
        self.state = backend.place(sharing.own_weights(plan.weights), self.step_config.optimizer.moments)
        if checkpoint := plan.start.checkpoint:
            backend.write(self.state.learning[0], sharing.own(checkpoint.live))
            backend.write(self.state.moments, sharing.own(checkpoint.moments))
        state = replace(self.state, model=replace(model, nodes=sharing.model.nodes[-len(model.nodes) :]))
        inputs = plan.inputs(plan.training.images, backend, ranks) if inputs is None else inputs
        together = sharing if ranks.size > 1 and not self._alone else None
        self.context = TrainingContext(
            backend, state, self.step_config, self._batch, inputs, plan.training.labels, together
        )
        self._network = -1 if checkpoint else 0, plan.weights  # the latest that was asked for, and its step

    def take_steps(self, limit: int) -> Progress:
        """A chunk of them, up to step `limit`. If they diverge, only those before are reported."""
        first, stop, ranks, batch_size = (
            self.step,
            min(self.step + self._pace, limit),
            self.ranks,
            self.plan.config.batch_size,
        )
        began, reduced_before = time.perf_counter(), ranks.seconds_reducing
        sums, prepare_next = [], partial(self._chunks.prepare, stop, 2 * stop - first)
        while self.step < stop:
            end = min(stop, (self.step // self.sync_every + 1) * self.sync_every) if self._alone else stop
            chunk = self._chunks.take(self.step, end)
            losses = self.context.train(chunk, prepare_next) if end == stop else self.context.train(chunk)
            with np.errstate(all="ignore"):
                sums.append([losses.sum(axis=1, dtype=np.float64), self.context.mistakes(len(losses))])
            self.step = end
            if self._alone and end % self.sync_every == 0:
                self.backend.reduce(self.state.learning[0], self._mean_over_ranks)
        self.seconds += (elapsed := time.perf_counter() - began)
        reducing = ranks.seconds_reducing - reduced_before

        # One exchange tells every rank the losses and errors, and whether any has diverged.
        broken = not np.abs(self.backend.read(self.state.learning[0])).max() < RUNAWAY
        shared = ranks.total(elapsed / ranks.size, broken, *np.concatenate(sums, axis=1).ravel() / batch_size)
        (elapsed, broken), (losses, errors) = shared[:2], shared[2:].reshape(2, -1)
        # The ranks must cut their chunks alike, so the largest share decides.
        longest = chunk_capacity(-(-batch_size // ranks.size))
        self._pace = int(np.clip(len(losses) * CHUNK_SECONDS / elapsed, 1, longest))
        self._traffic.add(elapsed, reducing)
        sound = int(np.isfinite(losses).cumprod().sum())
        if broken or sound < len(losses):
            self.has_diverged, self.step = True, min(stop, first + sound + 1)
        rates = self._chunks.rates(first, first + sound)
        return Progress(
            first + sound, losses[:sound], errors[:sound], rates, len(losses) * batch_size / elapsed
        )

    def divergence(self) -> LenetError:
        return LenetError(
            f"training diverged at step {self.step}, and those weights were not saved; try a "
            f"{flag('learning_rate')} lower than {self.plan.config.learning_rate:g}",
            Exit.DIVERGED,
        )

    def network(self) -> Weights:
        """This step's weights or their average, with batch norm's statistics measured for them."""
        if self._network[0] == self.step:
            return self._network[1]
        backend, state, weights = self.backend, self.state, self.plan.weights
        own = self._agreed(state.moments[-1] if self.plan.config.ema else state.learning[0])
        parameters, statistics = weights.parameters.copy(), weights.statistics.copy()
        parameters[weights.model.learning_span] = self._sharing.joined(own)
        if (running := statistics[weights.model.running_span]).size:
            live = backend.read(state.learning[0])
            backend.write(state.learning[0], own)
            running[:] = np.mean([self.context.batch_statistics(each) for each in self._measured], axis=0)
            backend.write(state.learning[0], live)
            self._mean_over_ranks(running)
        self._network = self.step, replace(weights, parameters=parameters, statistics=statistics)
        return self._network[1]

    def optimizer_state(self) -> tuple[Array, Array]:
        """The live parameters and the moments, whole."""
        live, moments = (
            self._sharing.joined(self._agreed(each)) for each in (self.state.learning[0], self.state.moments)
        )
        return live, moments

    @cached_property
    def _measured(self) -> list[Chunk]:
        """From all over an epoch, since a file may be sorted."""
        assert self.plan.sampler
        steps = np.arange(MEASURED_BATCHES) * max(1, self.plan.sampler.steps_per_epoch // MEASURED_BATCHES)
        return [self._chunks.make(step, np.zeros(1)) for step in steps.tolist()]

    def _agreed(self, vector: Array) -> Array:
        """A host copy that is the same on every rank."""
        values = self.backend.read(vector)
        if self._alone:
            self._mean_over_ranks(values)
        return values

    def _mean_over_ranks(self, vector: Array) -> None:
        vector *= self._batch / self.plan.config.batch_size
        self.ranks.add_up(vector)
