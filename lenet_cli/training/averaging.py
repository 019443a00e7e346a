"""--ema: a second network, with the parameters that the optimizer averages in its last moment."""

from collections.abc import Callable

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Chunk, State
from lenet_cli.backends.context import TrainingContext
from lenet_cli.backends.sharing import Sharing
from lenet_cli.model.layers.batchnorm import MOMENTUM
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array

MEASURED_BATCHES = 20


class WeightAverage:
    def __init__(self, backend: Backend, training: State, weights: Weights, sharing: Sharing) -> None:
        self._backend, self._training, self._sharing = backend, training, sharing
        self.network = backend.place(weights)

    def refresh(self, context: TrainingContext, chunk_from: Callable[[int, Array], Chunk]) -> None:
        """Copy the average. Running statistics belong to other weights, so they are measured again.

        `chunk_from` takes a first step and the rates.
        """
        backend, training, span = self._backend, self._training, self._training.model.running_span
        latest, moments = backend.read(training.learning[0]), backend.read(training.moments)
        backend.write(self.network.learning[0], self._sharing.joined(moments[-1]))
        if not (running := training.statistics[span]).size:
            return
        backend.write(training.learning[0], moments[-1])
        backend.write(running, np.zeros(running.shape, np.float32))
        for step in range(MEASURED_BATCHES):
            context.train(chunk_from(step, np.zeros(1)))  # at a rate of 0, the parameters stay
        filled = 1 - (1 - MOMENTUM) ** MEASURED_BATCHES  # the rest is the zeros that they began with
        backend.write(self.network.statistics[span], backend.read(running) / filled)
        backend.write(training.learning[0], latest)
        backend.write(training.moments, moments)

    # A checkpoint holds the average as its network, so the latest parameters take its row of the moments.

    def prepare_to_store(self, moments: Array) -> None:
        moments[-1] = self._backend.read(self._training.learning[0])

    def resume(self) -> None:
        backend, training = self._backend, self._training
        backend.write(training.learning[0], backend.read(training.moments[-1]))
        backend.write(training.moments[-1], self._sharing.own(backend.read(self.network.learning[0])))
