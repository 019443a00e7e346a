"""The ridge solver, which fits only the class layer, and cross-validates it."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.context import require_memory
from lenet_cli.config.adaptation import MAX_RIDGE_FEATURES
from lenet_cli.data.splits.holdout import NO_FOLD
from lenet_cli.evaluation.calibration import fit_temperature, probabilities
from lenet_cli.evaluation.evaluator import Evaluator, outputs_of
from lenet_cli.model.edits import views
from lenet_cli.model.loss import Loss
from lenet_cli.model.manifest import OutOfFoldPredictions
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress
from lenet_cli.training.checkpointing import TrainState
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Fit, Runtime, Solver
from lenet_cli.transfer.class_layer import class_layer_inputs, solve_class_layer, with_class_layer

log = logging.getLogger(__name__)

_MOST_SCORES = 1 << 21  # images times classes that are in memory at once


class Ridge(Solver):
    solves_class_layer = True

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        width = math.prod(plan.weights.model.nodes[-1].input_shape)
        if width > MAX_RIDGE_FEATURES:
            raise LenetError(
                f"{flag('ridge', True)} takes at most {MAX_RIDGE_FEATURES:,} features, "
                f"and the last layer has {width:,}; give {flag('ridge', False)}"
            )
        self.frozen_layers = class_layer_inputs(plan.weights)

    def fit(self, runtime: Runtime) -> Fit:
        plan = self.plan
        require_memory(runtime.backend, plan.weights.model)
        network = with_class_layer(plan.weights, self._solve(runtime, plan.train_indices))
        if plan.splits.folds is not None:
            out_of_fold, temperature = self._cross_validate(runtime, plan.splits.folds)
            metadata = replace(network.metadata, temperature=temperature)
            network = replace(network, metadata=metadata, out_of_fold=out_of_fold)
        runtime.checkpoints.finish(TrainState.without_steps(network))
        return Fit(network, validation_error=self._validation_error(runtime, network))

    def describe(self) -> str:
        return "ridge regression for the last layer, which takes no steps"

    def explain_guessing(self, steps: int) -> str:
        return "the labels may not belong to the images, or the frozen layers cannot tell them apart"

    def _solve(self, runtime: Runtime, indices: NDArray[np.intp]) -> NDArray[np.float32]:
        plan = self.plan
        assert plan.training
        features, classes = runtime.features.inputs(plan.training), plan.weights.model.classes
        return solve_class_layer(
            features, plan.training.labels, indices, classes, balanced=plan.config.balance
        )

    def _cross_validate(
        self, runtime: Runtime, folds: NDArray[np.intp]
    ) -> tuple[OutOfFoldPredictions, float]:
        """Return each image's out-of-fold prediction, and the temperature that is fitted to those."""
        training, classes = self.plan.training, self.plan.weights.model.classes
        assert training
        numbers = np.unique(folds[folds != NO_FOLD]).tolist()
        class_layers = {}
        with progress("Cross-validating", "folds", len(numbers)) as bar:
            for fold in numbers:
                class_layers[fold] = self._solve(runtime, np.flatnonzero(folds != fold))
                bar.update(1)

        def scores_of(indices: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
            """Yield the images a block at a time, with the scores of the layer that has not met them."""
            for fold, class_layer in class_layers.items():
                network = with_class_layer(self.plan.weights, class_layer)
                held = indices[folds[indices] == fold]
                for start in range(0, len(held), block_size):
                    block = held[start : start + block_size]
                    scorer, inputs = runtime.features.for_scoring(network, training, block)
                    every = np.arange(len(block))
                    yield block, outputs_of(runtime.backend, scorer, inputs, runtime.ranks, every).scores

        block_size = _MOST_SCORES // classes
        folded = np.flatnonzero(folds != NO_FOLD)
        sample = folded[:: math.ceil(len(folded) / block_size)]
        blocks, scores = zip(*scores_of(sample), strict=True)
        temperature = fit_temperature(np.concatenate(scores), training.labels[np.concatenate(blocks)])

        answers, confidence = np.zeros(len(training), np.int32), np.zeros(len(training), np.float32)
        keeps_scores = len(sample) == len(folded)
        kept = np.zeros((len(training), classes if keeps_scores else 0), np.float32)
        for block, block_scores in zip(blocks, scores, strict=True) if keeps_scores else scores_of(folded):
            answers[block] = block_scores.argmax(axis=1)
            confidence[block] = probabilities(block_scores, temperature).max(axis=1)
            kept[block] = block_scores[:, : kept.shape[1]]
        order = folded[np.argsort(training.fingerprints[folded])]
        columns = training.fingerprints, answers, confidence, kept
        return OutOfFoldPredictions._make(each[order] for each in columns), temperature

    def _validation_error(self, runtime: Runtime, network: Weights) -> float | None:
        validation = self.plan.validation
        if not validation:
            return None
        scorer, inputs = runtime.features.for_scoring(network, validation)
        seen_as = views(network.metadata)
        evaluator = Evaluator(runtime.backend, scorer, inputs, validation.labels, runtime.ranks, seen_as)
        error = evaluator.measure(scorer, Loss()).error_rate
        log.info(f"{error:.2%} validation error")
        return error
