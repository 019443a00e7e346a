"""The interface of the two ways to fit a network: gradient descent and ridge regression."""

from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.choice import Hardware
from lenet_cli.backends.context import require_memory, require_room_on_card
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.setup import require_true_to_stored_answers
from lenet_cli.model.weights import Weights
from lenet_cli.system.flags import flag
from lenet_cli.training.checkpointing import CheckpointManager, TrainState
from lenet_cli.training.events import Listener
from lenet_cli.training.plan import Plan
from lenet_cli.transfer.features import FeatureStore, FrozenLayers


class Runtime(NamedTuple):
    """What a solver computes with, and what it reports to."""

    backend: Backend
    ranks: Ranks
    features: FeatureStore
    checkpoints: CheckpointManager
    listener: Listener
    report_every: int  # steps between reports; 0 reports a few times a second


class Fit(NamedTuple):
    """The result of a solver's `fit`."""

    weights: Weights | None  # None if the run diverged before it had weights worth keeping
    steps: int = 0
    iteration_ms: float = 0.0
    validation_error: float | None = None
    has_diverged: bool = False
    # For each training image, its out-of-fold top score or NaN. None if the fit was not cross-validated.
    top_scores: NDArray[np.float32] | None = None


class Solver:
    """A way to fit a plan's weights. This base class leaves them as they are, for a run that only tests.

    Making a solver checks that it can follow the plan, and computes nothing.
    """

    # Whether it fits only the class layer, and from scratch. Only such a fit can be cross-validated.
    solves_class_layer: ClassVar[bool] = False

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        # The first layers, if their outputs are to be computed only once for each image.
        self.frozen_layers: FrozenLayers | None = None

    def describe(self) -> str:
        """Say what `fit` will do, for the summary of the run."""
        return "none"

    def check_gpu(self, gpu: Backend, ranks: Ranks) -> None:
        """Raise LenetError if this GPU cannot do the fit."""
        require_room_on_card(gpu, self.plan.weights.model)

    def fit(self, runtime: Runtime) -> Fit:
        """Fit the weights, and write the final checkpoint."""
        require_memory(runtime.backend, self.plan.weights.model)
        if test := self.plan.test:
            config = self.plan.config
            hardware = Hardware(config.backend, config.gpu, config.threads)
            require_true_to_stored_answers(self.plan.weights, test, hardware)
        runtime.checkpoints.finish(TrainState.without_steps(self.plan.weights))
        return Fit(self.plan.weights)

    def explain_guessing(self, steps: int) -> str:
        """Return the likeliest cause of a test error that is no better than guessing, and what to try."""
        if self.plan.start.is_new:
            return f"the weights are untrained; give {flag('iterations')} or {flag('pretrained', True)}"
        return f"the network may be for other images or classes; name its own with {flag('data_dir')}"
