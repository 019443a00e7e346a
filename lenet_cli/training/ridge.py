"""The ridge solver, which fits only the class layer, and cross-validates it."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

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
from lenet_cli.model.metadata import MOST_SCORES
from lenet_cli.model.outliers import top_scores
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress
from lenet_cli.training.checkpointing import TrainState
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Fit, Runtime, Solver
from lenet_cli.transfer.class_layer import class_layer_inputs, solve_class_layer, with_class_layer

log = logging.getLogger(__name__)

_ScoredBlock: TypeAlias = tuple[NDArray[np.intp], NDArray[np.float32]]  # images' indices, and their scores


class _CrossValidation(NamedTuple):
    predictions: OutOfFoldPredictions
    temperature: float  # fitted to the out-of-fold scores
    top_scores: NDArray[np.float32]  # for each training image; NaN if it is in no fold


class Ridge(Solver):
    """Fits only the class layer, in closed form, on the features that the earlier layers give."""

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
        out_of_fold_top_scores = None
        if plan.splits.folds is not None:
            out_of_fold, temperature, out_of_fold_top_scores = self._cross_validate(
                runtime, plan.splits.folds
            )
            metadata = replace(network.metadata, temperature=temperature)
            network = replace(network, metadata=metadata, out_of_fold=out_of_fold)
        runtime.checkpoints.finish(TrainState.without_steps(network))
        validation_error = self._validation_error(runtime, network)
        return Fit(network, validation_error=validation_error, top_scores=out_of_fold_top_scores)

    def describe(self) -> str:
        return "ridge regression for the last layer, which takes no steps"

    def explain_guessing(self, steps: int) -> str:
        return "the labels may not belong to the images, or the frozen layers cannot tell them apart"

    def _solve(self, runtime: Runtime, indices: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return the class layer that fits the training images at `indices`."""
        plan = self.plan
        assert plan.training
        features = runtime.features.inputs(plan.training)
        return solve_class_layer(
            features, plan.training.labels, indices, plan.weights.model.classes, balanced=plan.config.balance
        )

    def _cross_validate(self, runtime: Runtime, folds: NDArray[np.intp]) -> _CrossValidation:
        """Score each image with a class layer that did not train on it."""
        training = self.plan.training
        assert training
        classes = self.plan.weights.model.classes
        class_layers = self._solve_folds(runtime, folds)
        indices = np.flatnonzero(folds != NO_FOLD)

        # Fit the temperature to as many of the images as memory can hold the scores of.
        stride = math.ceil(len(indices) / self._block_size)
        sample = indices[::stride]
        sample_blocks = list(self._out_of_fold_scores(runtime, folds, class_layers, sample))
        blocks, scores = zip(*sample_blocks, strict=True)
        temperature = fit_temperature(np.concatenate(scores), training.labels[np.concatenate(blocks)])

        # Record every image's answer. The scores are kept too, if all of them fit in memory.
        keeps_scores = len(sample) == len(indices)
        all_blocks: Iterable[_ScoredBlock] = sample_blocks
        if not keeps_scores:
            all_blocks = self._out_of_fold_scores(runtime, folds, class_layers, indices)
        answers = np.zeros(len(training), np.int32)
        confidence = np.zeros(len(training), np.float32)
        tops = np.full(len(training), np.nan, np.float32)
        kept_scores = np.zeros((len(training), classes if keeps_scores else 0), np.float32)
        for block, block_scores in all_blocks:
            answers[block] = block_scores.argmax(axis=1)
            confidence[block] = probabilities(block_scores, temperature).max(axis=1)
            tops[block] = top_scores(block_scores)
            if keeps_scores:
                kept_scores[block] = block_scores

        order = indices[np.argsort(training.fingerprints[indices])]
        predictions = OutOfFoldPredictions(
            training.fingerprints[order], answers[order], confidence[order], kept_scores[order]
        )
        return _CrossValidation(predictions, temperature, tops)

    def _solve_folds(self, runtime: Runtime, folds: NDArray[np.intp]) -> dict[int, NDArray[np.float32]]:
        """Return a class layer for each fold, which is fitted to the images outside that fold."""
        numbers = np.unique(folds[folds != NO_FOLD]).tolist()
        class_layers = {}
        with progress("Cross-validating", "folds", len(numbers)) as bar:
            for fold in numbers:
                class_layers[fold] = self._solve(runtime, np.flatnonzero(folds != fold))
                bar.update(1)
        return class_layers

    def _out_of_fold_scores(
        self,
        runtime: Runtime,
        folds: NDArray[np.intp],
        class_layers: dict[int, NDArray[np.float32]],
        indices: NDArray[np.intp],
    ) -> Iterator[_ScoredBlock]:
        """Yield these images a block at a time, each scored by the class layer that did not train on it."""
        assert self.plan.training
        for fold, class_layer in class_layers.items():
            network = with_class_layer(self.plan.weights, class_layer)
            held_out = indices[folds[indices] == fold]
            for start in range(0, len(held_out), self._block_size):
                block = held_out[start : start + self._block_size]
                weights, inputs = runtime.features.for_scoring(network, self.plan.training, block)
                outputs = outputs_of(runtime.backend, weights, inputs, runtime.ranks, np.arange(len(block)))
                yield block, outputs.scores

    @property
    def _block_size(self) -> int:
        """The number of images whose scores may be in memory at once."""
        return MOST_SCORES // self.plan.weights.model.classes

    def _validation_error(self, runtime: Runtime, network: Weights) -> float | None:
        validation = self.plan.validation
        if not validation:
            return None
        weights, inputs = runtime.features.for_scoring(network, validation)
        test_views = views(network.metadata)
        evaluator = Evaluator(runtime.backend, weights, inputs, validation.labels, runtime.ranks, test_views)
        error = evaluator.measure(weights, Loss()).error_rate
        log.info(f"{error:.2%} validation error")
        return error
