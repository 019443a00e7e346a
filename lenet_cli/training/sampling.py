"""Which images each step sees."""

import numpy as np

from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.training.options import Options


class Sampler:
    """A function of the seed and the step. An epoch leaves out the images that fill no batch."""

    def __init__(self, pool: Array, options: Options) -> None:
        """`pool` holds the places of the images to draw from."""
        self._options = options
        self._pool = self._order = pool.astype(np.int32)
        self._epoch = -1
        self.steps_per_epoch = len(self._pool) // options.batch_size
        if not self.steps_per_epoch:
            raise LenetError(
                f"--batch_size: {options.batch_size:,} is more than the {len(self._pool):,} training images; "
                f"the largest batch that fits is --batch_size={len(self._pool)}"
            )

    def indices(self, start: int, stop: int) -> Array:
        """A row of the global batch for each step."""
        size, rows = self._options.batch_size, []
        while start < stop:
            epoch, batch = divmod(start, self.steps_per_epoch)
            if self._options.shuffle and epoch != self._epoch:
                # RandomState, because NumPy promises never to change its stream.
                self._order = np.random.RandomState([self._options.random_seed, epoch]).permutation(
                    self._pool
                )
                self._epoch = epoch
            steps = min(stop - start, self.steps_per_epoch - batch)
            rows.append(self._order[batch * size : (batch + steps) * size])
            start += steps
        return np.concatenate(rows).reshape(-1, size)
