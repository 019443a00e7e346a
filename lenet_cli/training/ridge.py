"""The class layer in closed form: ridge regression from standardised features to the classes' indicators."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.context import require_memory
from lenet_cli.config.adaptation import MAX_RIDGE_FEATURES
from lenet_cli.evaluation.calibration import fit_temperature, probabilities
from lenet_cli.evaluation.evaluator import Evaluator, outputs_of
from lenet_cli.model.edits import views
from lenet_cli.model.loss import Loss
from lenet_cli.model.seen import OutOfFoldPredictions
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress
from lenet_cli.training.checkpointing import TrainState
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Fit, Runtime, Solver
from lenet_cli.transfer.features import FrozenLayers

log = logging.getLogger(__name__)

PENALTY = 0.5  # for each feature. It is a prior, so its say shrinks as the images grow in number.
FLOOR = 0.01  # of the mean variance, added to each feature's
GAIN = 10  # makes the scores about as sure as logits should be
_BLOCK = 2048  # images at a time


class Ridge(Solver):
    can_cross_validate = True

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        width = math.prod(plan.weights.model.nodes[-1].input_shape)
        if width > MAX_RIDGE_FEATURES:
            raise LenetError(
                f"{flag('ridge', True)} takes at most {MAX_RIDGE_FEATURES:,} features, "
                f"and the last layer has {width:,}; give {flag('ridge', False)}"
            )
        self.frozen_layers = FrozenLayers.of(plan.weights, width)

    def describe(self) -> str:
        return "ridge regression for the last layer, which takes no steps"

    def fit(self, runtime: Runtime) -> Fit:
        plan = self.plan
        require_memory(runtime.backend, plan.weights.model)
        network = self._solve(runtime, plan.train_indices)
        if plan.folds is not None:
            network = self._cross_validate(runtime, network, plan.folds)
        validation_error = None
        if plan.validation:
            scorer, inputs = runtime.features.for_scoring(network, plan.validation)
            labels = plan.validation.labels
            evaluator = Evaluator(
                runtime.backend, scorer, inputs, labels, runtime.ranks, views(network.metadata)
            )
            validation_error = evaluator.measure(scorer, Loss()).error_rate
            log.info(f"{validation_error:.2%} validation error")
        runtime.checkpoints.finish(TrainState.without_steps(network))
        return Fit(network, validation_error=validation_error)

    def explain_guessing(self, steps: int) -> str:
        return "the labels may not belong to the images, or the frozen layers cannot tell them apart"

    def _solve(self, runtime: Runtime, indices: NDArray[np.intp]) -> Weights:
        training, weights = self.plan.training, self.plan.weights
        assert training
        features = runtime.features.inputs(training)
        parameters = weights.parameters.copy()
        parameters[weights.model.head] = ridge_head(
            features, training.labels, indices, weights.model.classes, self.plan.config.balance
        )
        return replace(weights, parameters=parameters)

    def _cross_validate(self, runtime: Runtime, network: Weights, folds: NDArray[np.intp]) -> Weights:
        """Return the network with each image's out-of-fold prediction, and a temperature to match."""
        training = self.plan.training
        assert training
        scores, heads = np.empty((len(training), network.model.classes), np.float32), []
        with progress("Cross-validating", "images", len(training)) as bar:
            for fold in np.unique(folds):
                held = np.flatnonzero(folds == fold)
                solved = self._solve(runtime, np.flatnonzero(folds != fold))
                heads.append(solved.parameters[network.model.head].copy())
                scorer, inputs = runtime.features.for_scoring(solved, training, held)
                scores[held] = outputs_of(
                    runtime.backend,
                    scorer,
                    inputs,
                    runtime.ranks,
                    np.arange(len(held)),
                    views(network.metadata),
                ).scores
                bar.update(len(held))
        temperature, order = fit_temperature(scores, training.labels), np.argsort(training.fingerprints)
        answers = scores.argmax(axis=1).astype(np.int32)
        confidence = probabilities(scores, temperature).max(axis=1)
        found = (each[order] for each in (training.fingerprints, answers, confidence, folds == 0))
        seen = replace(network.seen, crossing=OutOfFoldPredictions._make([*found, heads[0]]))
        return replace(network, metadata=replace(network.metadata, temperature=temperature), seen=seen)


def ridge_head(features: Any, labels: Any, pool: Any, classes: int, balanced: bool) -> Any:
    """The weights and then the bias, from the images at the places `pool`."""
    features, counts = features.reshape(len(features), -1), np.bincount(labels[pool], minlength=classes)
    shares = len(pool) / np.count_nonzero(counts) / np.maximum(counts, 1) if balanced else np.ones(classes)
    width, origin = features.shape[1], features[pool[:_BLOCK]].mean(axis=0, dtype=np.float64)
    squares, sums = np.zeros((width, width)), np.zeros((classes, width))
    for block in np.array_split(pool, -(-len(pool) // _BLOCK)):
        roots = np.sqrt(shares[labels[block], None])
        rows = (features[block] - origin) * roots
        squares += rows.T @ rows
        np.add.at(sums, labels[block], rows * roots)
    mean, priors = sums.sum(axis=0) / len(pool), counts * shares / len(pool)
    squares -= len(pool) * np.outer(mean, mean)
    variances = squares.diagonal() / len(pool)
    squares += np.diag(PENALTY * width * (variances + FLOOR * variances.mean() + 1e-12))
    weights = np.linalg.solve(squares, (sums - len(pool) * np.outer(priors, mean)).T).T
    return GAIN * np.concatenate([weights.ravel(), priors - weights @ (origin + mean)]).astype(np.float32)
