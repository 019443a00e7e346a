"""Which images each step sees."""

import math

import numpy as np
from numpy.typing import NDArray

from lenet_cli.config.flags import Config
from lenet_cli.model.randomness import draw


class Sampler:
    """Gives each step's batch, from the seed. An epoch leaves out the images that fill no batch."""

    def __init__(
        self, train_indices: NDArray[np.intp], labels: NDArray[np.int32], batch_size: int, config: Config
    ) -> None:
        self._batch_size = batch_size
        self._seed = config.random_seed
        self._shuffles = config.shuffle or config.balance
        self._indices = train_indices.astype(np.int32)
        self._order = self._indices  # the order of the images in epoch `_epoch`
        self._epoch = -1
        self._classes: list[NDArray[np.int32]] = []  # with --balance, the indices of each class's images
        if config.balance:
            by_class = self._indices[np.argsort(labels[train_indices], kind="stable")]
            class_starts = np.flatnonzero(np.diff(labels[by_class])) + 1
            self._classes = np.split(by_class, class_starts)
        self.steps_per_epoch = len(train_indices) // batch_size

    def indices(self, start: int, stop: int) -> NDArray[np.int32]:
        """Return a row of image indices for each step from `start` up to `stop`."""
        size = self._batch_size
        rows = []
        while start < stop:
            epoch, batch = divmod(start, self.steps_per_epoch)
            if self._shuffles and epoch != self._epoch:
                self._order = self._shuffled(epoch)
                self._epoch = epoch
            steps = min(stop - start, self.steps_per_epoch - batch)
            rows.append(self._order[batch * size : (batch + steps) * size])
            start += steps
        return np.concatenate(rows).reshape(-1, size)

    def flip_counters(self, steps: NDArray[np.int64], indices: NDArray[np.int32]) -> NDArray[np.int64]:
        """Return a number for each image, which starts at random and grows by one each epoch.

        An image is mirrored when its number is odd. So any two epochs in a row show it both ways.
        """
        first = draw(np.array([self._seed], np.uint32), indices.astype(np.uint32))
        epochs = steps // self.steps_per_epoch
        return np.asarray(first + epochs[:, None])

    def _shuffled(self, epoch: int) -> NDArray[np.int32]:
        random = np.random.RandomState([self._seed, epoch])  # NumPy promises never to change this stream
        indices = self._indices
        if self._classes:  # a small class is repeated, and a large one gives another part each epoch
            quota = math.ceil(len(indices) / len(self._classes))
            indices = np.concatenate([np.resize(random.permutation(each), quota) for each in self._classes])
        return random.permutation(indices)
