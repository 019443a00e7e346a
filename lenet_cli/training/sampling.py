"""Which images each step sees."""

import numpy as np

from lenet_cli.config.flags import Config
from lenet_cli.model.randomness import draw
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag


class Sampler:
    """A function of the seed and the step. An epoch leaves out the images that fill no batch."""

    def __init__(self, pool: Array, labels: Array, config: Config) -> None:
        """`pool` holds the places of the images to draw from."""
        self._options = config
        self._pool = self._order = pool.astype(np.int32)
        self._epoch = -1
        self._classes: list[Array] = []
        if config.balance:
            ordered = self._pool[np.argsort(labels[pool], kind="stable")]
            self._classes = np.split(ordered, np.flatnonzero(np.diff(labels[ordered])) + 1)
        self.steps_per_epoch = len(self._pool) // config.batch_size
        if not self.steps_per_epoch:
            raise LenetError(
                f"{flag('batch_size')}: {config.batch_size:,} is more than the {len(self._pool):,} training "
                f"images; the largest batch that fits is {flag('batch_size', len(self._pool))}"
            )

    def indices(self, start: int, stop: int) -> Array:
        """A row of the global batch for each step."""
        size, rows = self._options.batch_size, []
        while start < stop:
            epoch, batch = divmod(start, self.steps_per_epoch)
            if (self._options.shuffle or self._classes) and epoch != self._epoch:
                self._order, self._epoch = self._shuffled(epoch), epoch
            steps = min(stop - start, self.steps_per_epoch - batch)
            rows.append(self._order[batch * size : (batch + steps) * size])
            start += steps
        return np.concatenate(rows).reshape(-1, size)

    def turns(self, steps: Array, indices: Array) -> Array:
        """A number for each image, which starts at random and grows by one each epoch.

        Mirroring the odd ones shows both sides of every image in two epochs, as tossing a coin would not.
        """
        first = draw(np.array([self._options.random_seed], np.uint32), indices.astype(np.uint32))
        return first + (steps // self.steps_per_epoch)[:, None]

    def _shuffled(self, epoch: int) -> Array:
        # RandomState, because NumPy promises never to change its stream.
        random, pool = np.random.RandomState([self._options.random_seed, epoch]), self._pool
        if self._classes:  # a small class is repeated, and a large one gives another part each epoch
            quota = -(-len(pool) // len(self._classes))
            pool = np.concatenate([np.resize(random.permutation(each), quota) for each in self._classes])
        return random.permutation(pool)
