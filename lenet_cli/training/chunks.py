"""The data that changes from step to step: the images' indices, their augmentation and the learning rate.

A chunk holds this data for some consecutive steps, so that a back end can take them all in one call.
"""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.buffers import Chunk, StepConfig
from lenet_cli.model.distortion import draw_grids
from lenet_cli.model.randomness import image_keys
from lenet_cli.training.plan import Plan
from lenet_cli.training.schedule import learning_rates


class Chunks:
    """Makes chunks on the host. It can prepare the next one while a GPU works on the current one."""

    def __init__(self, plan: Plan, step_config: StepConfig, share: slice) -> None:
        self._plan = plan
        self._step_config = step_config
        self._share = share  # this rank's part of a batch
        self._ready: Chunk | None = None  # the steps that are prepared, and not yet taken
        self._start = 0  # the first step of `_ready`

    def learning_rates(self, start: int, stop: int) -> NDArray[np.float64]:
        """Return the learning rate of each step from `start` up to `stop`."""
        return learning_rates(self._plan.config, np.arange(start, stop), self._plan.iterations)

    def take(self, start: int, stop: int) -> Chunk:
        """Return the steps from `start` up to `stop`, and keep any later ones that are ready."""
        self.prepare(start, stop)
        assert self._ready
        taken = self._ready[: stop - start]
        self._ready = self._ready[stop - start :]
        self._start = stop
        return taken

    def prepare(self, start: int, stop: int) -> None:
        """Make those steps from `start` up to `stop` that are not ready yet."""
        if start != self._start:
            self._ready = None
            self._start = start
        first_missing = start + len(self._ready or ())
        stop = min(stop, self._plan.iterations)
        if first_missing < stop:
            more = self.make(first_missing, self.learning_rates(first_missing, stop))
            self._ready = self._ready + more if self._ready else more

    def make(self, start: int, rates: NDArray[np.float64]) -> Chunk:
        """Make one step for each of the learning rates, from step `start` on."""
        config, sampler = self._plan.config, self._plan.sampler
        _, height, width = self._plan.weights.model.input_shape
        stop = start + len(rates)
        steps = np.arange(start, stop)
        indices = sampler.indices(start, stop)[:, self._share]
        keys = image_keys(config.random_seed, steps, np.arange(self._share.start, self._share.stop))
        coefficients = self._step_config.optimizer.coefficients(steps, rates)
        grids = draw_grids(keys, height, width, config.augment_strength) if config.augment else None
        edits = None
        if self._step_config.edits:
            edits = self._step_config.edits.draw(keys, sampler.flip_counters(steps, indices), height, width)
        return Chunk(indices, keys, coefficients, grids, edits)
