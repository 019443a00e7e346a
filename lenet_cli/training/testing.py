"""What follows the fit: scoring the test set, and calibrating the network on held-out images."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.order import of_each_class
from lenet_cli.data.splits.groups import grouped
from lenet_cli.evaluation.calibration import fit_temperature
from lenet_cli.evaluation.evaluator import Outputs, outputs_of
from lenet_cli.evaluation.outliers import fit_outlier_detector
from lenet_cli.model.edits import views
from lenet_cli.model.weights import Weights
from lenet_cli.system.flags import flag
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Runtime

log = logging.getLogger(__name__)

_MOST_EXAMPLES = 512  # training images that the outlier detector keeps
_MOST_HELD_OUT = 2000  # images that calibration uses


class Score(NamedTuple):
    labels: NDArray[np.int32]  # of the images that were scored
    wrong: NDArray[np.bool_]
    groups: NDArray[np.uint64]
    is_cross_validated: bool = False
    outputs: Outputs | None = None  # with the scores of the images at `calibration_indices`


def score_test_set(plan: Plan, weights: Weights, runtime: Runtime, *, keeps_outputs: bool) -> Score | None:
    """Score the first `--classify` test images. Cross-validated images have their out-of-fold answers."""
    out_of_fold = weights.seen.crossing
    test = plan.test or (plan.training if out_of_fold else None)
    asked = plan.config.classify
    if not test or test.is_all_copies or asked == 0:
        return None
    count = len(test) if asked < 0 else min(asked, len(test))
    if asked > count:
        log.info(f"{flag('classify', asked)} is more than the test set has; using all {count}")
    if views(weights.metadata):
        log.info("Averaging %d views of each image", len(views(weights.metadata)))

    outputs, answers = None, np.zeros(count, np.int32)
    if plan.test:
        kept = calibration_indices(count if keeps_outputs and not plan.validation else 0)
        indices = np.arange(count) if count < len(test) else None
        outputs = _outputs(weights, runtime, test, indices, kept)
        answers = outputs.answers
    is_cross_validated = bool(out_of_fold and out_of_fold.overrule(test.fingerprints[:count], answers))
    labels = test.labels[:count]
    return Score(labels, answers != labels, test.groups[:count], is_cross_validated, outputs)


def calibrated(plan: Plan, weights: Weights, runtime: Runtime, score: Score | None) -> Weights:
    """Return the network with its temperature and its outlier detector.

    They are fitted on the validation images, or else on the test images once those have been scored.
    """
    assert plan.training
    held_out, labels = None, np.empty(0, np.int32)
    if plan.validation:
        indices = calibration_indices(len(plan.validation))
        held_out = _outputs(weights, runtime, plan.validation, indices, np.arange(len(indices)))
        labels = plan.validation.labels[indices]
    elif score and score.outputs:
        held_out = score.outputs
        labels = score.labels[calibration_indices(len(score.labels))]

    examples = plan.train_indices[of_each_class(plan.training.labels[plan.train_indices], _MOST_EXAMPLES)]
    features = _outputs(weights, runtime, plan.training, examples, np.arange(len(examples))).features
    groups = grouped(plan.training.subset(examples)).groups
    detector = fit_outlier_detector(features, groups, held_out.features if held_out else features[:0])
    metadata = weights.metadata
    if held_out:
        metadata = replace(metadata, temperature=fit_temperature(held_out.scores, labels))
    return replace(weights, metadata=metadata, seen=replace(weights.seen, familiar=detector))


def calibration_indices(count: int) -> NDArray[np.intp]:
    return np.linspace(0, count - 1, min(count, _MOST_HELD_OUT)).round().astype(np.intp)


def _outputs(
    weights: Weights,
    runtime: Runtime,
    dataset: Dataset,
    indices: NDArray[np.intp] | None,
    kept: NDArray[np.intp],
) -> Outputs:
    scorer, inputs = runtime.features.for_scoring(weights, dataset, indices)
    return outputs_of(runtime.backend, scorer, inputs, runtime.ranks, kept, views(weights.metadata))
