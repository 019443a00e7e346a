"""All that changes from step to step, made on the host: which images, their randomness, and the rates."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.buffers import Chunk, StepConfig
from lenet_cli.model.distortion import draw_grids
from lenet_cli.model.randomness import image_keys
from lenet_cli.training.plan import Plan
from lenet_cli.training.schedule import learning_rates


class Chunks:
    """Makes the steps' data, also while a GPU works. `share` is this rank's part of a batch."""

    def __init__(self, plan: Plan, step_config: StepConfig, share: slice) -> None:
        self._plan, self._recipe, self._share, self._sides = (
            plan,
            step_config,
            share,
            plan.weights.model.input_shape[1:],
        )
        self._ready: Chunk | None = None  # from step `_start` on
        self._start = 0

    def rates(self, start: int, stop: int) -> NDArray[np.float64]:
        return learning_rates(self._plan.config, np.arange(start, stop), self._plan.iterations)

    def take(self, start: int, stop: int) -> Chunk:
        """Return these steps, and keep any later ones that are ready."""
        self.prepare(start, stop)
        assert self._ready
        taken = self._ready[: stop - start]
        self._ready, self._start = self._ready[stop - start :], stop
        return taken

    def prepare(self, start: int, stop: int) -> None:
        """Make those of these steps that are not ready yet."""
        if start != self._start:
            self._ready, self._start = None, start
        first, stop = start + len(self._ready or ()), min(stop, self._plan.iterations)
        if first < stop:
            more = self.make(first, self.rates(first, stop))
            self._ready = self._ready + more if self._ready else more

    def make(self, start: int, rates: NDArray[np.float64]) -> Chunk:
        """Make one step for each rate, from step `start` on."""
        config, sampler, edits = self._plan.config, self._plan.sampler, self._recipe.edits
        steps = np.arange(start, start + len(rates))
        keys = image_keys(config.random_seed, steps, np.arange(self._share.start, self._share.stop))
        indices = sampler.indices(start, start + len(rates))[:, self._share]
        return Chunk(
            indices,
            keys,
            self._recipe.optimizer.coefficients(steps, rates),
            draw_grids(keys, *self._sides, config.augment_strength) if config.augment else None,
            edits.draw(keys, sampler.turns(steps, indices), *self._sides) if edits else None,
        )
