"""What follows the fit: scoring the test set, and calibrating the network on held-out images."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.order import stratified_sample
from lenet_cli.data.splits.groups import with_groups
from lenet_cli.evaluation.calibration import fit_temperature
from lenet_cli.evaluation.evaluator import Outputs, outputs_of
from lenet_cli.model.edits import views
from lenet_cli.model.metadata import MOST_SCORES
from lenet_cli.model.outliers import FEWEST_TOP_SCORES, Examples, fit_outlier_detector
from lenet_cli.model.weights import Weights
from lenet_cli.system.flags import flag
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Runtime

log = logging.getLogger(__name__)

# The training images that give the classes' means. A mean of one image would give that image's features away.
_EXAMPLES, _EXAMPLES_OF_A_CLASS = 512, 10
_MOST_HELD_OUT = 5000  # the most held-out images that calibration uses


class _HeldOut(NamedTuple):
    """Some held-out images, to calibrate on."""

    outputs: Outputs
    labels: NDArray[np.int32]


class Score(NamedTuple):
    """Which of the test images a network has got wrong."""

    labels: NDArray[np.int32]  # one for each image that was scored
    wrong: NDArray[np.bool_]
    groups: NDArray[np.uint64]
    is_cross_validated: bool = False
    held_out: _HeldOut | None = None  # the outputs for some of the images, to calibrate on


def score_test_set(plan: Plan, weights: Weights, runtime: Runtime, *, keeps_outputs: bool) -> Score | None:
    """Score the first `--classify` test images. Cross-validated images have their out-of-fold answers."""
    test = plan.test
    asked = plan.config.classify
    if not test or test.is_all_copies or asked == 0:
        return None
    count = len(test) if asked < 0 else min(asked, len(test))
    if asked > count:
        log.info(f"{flag('classify', asked)} is more than the test set has; using all {count}")
    if views(weights.metadata):
        log.info("Averaging %d views of each image", len(views(weights.metadata)))

    fingerprints, labels = test.fingerprints[:count], test.labels[:count]
    answers = np.zeros(count, np.int32)
    is_stored = np.zeros(count, bool)
    if weights.out_of_fold:
        is_stored = weights.out_of_fold.has(fingerprints)
        answers[is_stored] = weights.out_of_fold.of(fingerprints[is_stored]).answers
    held_out = None
    if not is_stored.all():
        scored = np.flatnonzero(~is_stored)
        kept = calibration_indices(len(scored) if keeps_outputs else 0, weights.model.classes)
        subset = None if len(scored) == len(test) else scored  # None saves a copy of the images
        outputs = _outputs(weights, runtime, test, subset, kept)
        answers[scored] = outputs.answers
        held_out = _HeldOut(outputs, labels[scored[kept]])
    wrong = answers != labels
    return Score(
        labels, wrong, test.groups[:count], is_cross_validated=bool(is_stored.any()), held_out=held_out
    )


def score_with_copies(plan: Plan, weights: Weights, runtime: Runtime) -> dict[str, int] | None:
    """Score the test set as lenet.cu does, if that differs: with the copies of training images in it."""
    test = plan.test_with_copies
    asked = plan.config.classify
    if not test or asked == 0:
        return None
    indices = np.arange(len(test) if asked < 0 else min(asked, len(test)))
    answers = _outputs(weights, runtime, test, indices, kept=indices[:0]).answers
    return {"test_errors": int((answers != test.labels[indices]).sum()), "test_images": len(indices)}


def calibrated(
    plan: Plan,
    weights: Weights,
    runtime: Runtime,
    score: Score | None,
    top_scores: NDArray[np.float32] | None,
) -> Weights:
    """Return the network with its temperature and its outlier detector.

    They are fitted on the validation images, or else on the test images once those have been scored.
    `top_scores` are those of a cross-validated `Fit`.
    """
    held_out = score.held_out if score else None
    if plan.validation:
        indices = calibration_indices(len(plan.validation), weights.model.classes)
        outputs = _outputs(weights, runtime, plan.validation, indices, np.arange(len(indices)))
        held_out = _HeldOut(outputs, plan.validation.labels[indices])

    examples = _examples(plan, weights, runtime, top_scores)
    scores = held_out.outputs.scores if held_out else np.zeros((0, weights.model.classes), np.float32)
    features = held_out.outputs.features if held_out else examples.features[:0]
    detector = fit_outlier_detector(examples, scores, features)
    if not detector.uses_top_score:
        log.info(
            f"With fewer than {FEWEST_TOP_SCORES} held-out images, the network will be unsure only of "
            "pictures that are very unlike its classes"
        )
    metadata = weights.metadata
    if held_out:
        metadata = replace(metadata, temperature=fit_temperature(held_out.outputs.scores, held_out.labels))
    return replace(weights, metadata=metadata, outlier_detector=detector)


def _examples(
    plan: Plan, weights: Weights, runtime: Runtime, top_scores: NDArray[np.float32] | None
) -> Examples:
    """Return a sample of the training images, for the outlier detector."""
    training = plan.training
    assert training
    count = max(_EXAMPLES, _EXAMPLES_OF_A_CLASS * weights.model.classes)
    indices = plan.train_indices[stratified_sample(training.labels[plan.train_indices], count)]
    layers, inputs = runtime.features.for_scoring(weights, training, indices)
    everything = np.arange(len(indices))
    outputs = outputs_of(runtime.backend, layers, inputs, runtime.ranks, everything, keeps_scores=False)
    groups = with_groups(training.subset(indices)).groups
    own_top_scores = None if top_scores is None else top_scores[indices]
    return Examples(outputs.features, training.labels[indices], groups, own_top_scores)


def calibration_indices(count: int, classes: int) -> NDArray[np.intp]:
    """Return the evenly spaced indices of the images to calibrate on, out of `count` images."""
    kept = min(count, _MOST_HELD_OUT, MOST_SCORES // classes)
    return np.linspace(0, count - 1, kept).round().astype(np.intp)


def _outputs(
    weights: Weights,
    runtime: Runtime,
    dataset: Dataset,
    indices: NDArray[np.intp] | None,
    kept: NDArray[np.intp],
) -> Outputs:
    """Run the network on the images at `indices`, or on all. `kept` is as for `outputs_of`."""
    layers, inputs = runtime.features.for_scoring(weights, dataset, indices)
    return outputs_of(runtime.backend, layers, inputs, runtime.ranks, kept)
