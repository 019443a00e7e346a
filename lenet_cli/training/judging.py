"""The test of a run's network, and the limits that the network takes from it."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.order import of_each_class
from lenet_cli.data.splits.groups import grouped
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.evaluator import Outputs, outputs_of
from lenet_cli.evaluation.limits import familiar_with, fit_temperature
from lenet_cli.model.edits import views
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.flags import flag
from lenet_cli.training.plan import Plan

log = logging.getLogger(__name__)

_MOST_EXAMPLES, _MOST_HELD_OUT = 512, 2000  # images that the limits are measured on
_NONE = np.arange(0)


class Verdict(NamedTuple):
    weights: Weights
    test: Dataset | None
    wrong: Array  # for each of its first images


def judge(
    plan: Plan, weights: Weights, inputs: Array, backend: Backend, ranks: Ranks, is_kept: bool
) -> Verdict:
    """`inputs` are those of the training images. A trained network that `is_kept` learns its limits."""
    asked, seen_as, crossing = plan.config.classify, views(weights.metadata), weights.seen.crossing
    test = plan.test or (plan.training if crossing else None)
    test = None if test and test.is_all_copies else test
    count = min(len(test or ()), asked if asked >= 0 else len(test or ()))
    if test and asked > count:
        log.info(f"{flag('classify', asked)} is more than the test set has; using all {count}")
    if count and seen_as:
        log.info("Averaging %d views of each image", len(seen_as))
    learns = is_kept and plan.sampler is not None

    def run(images: Array, kept: Array, inputs: Array = None) -> Outputs:
        return outputs_of(
            backend, *plan.for_scoring(weights, images, backend, ranks, inputs), ranks, kept, seen_as
        )

    answers, held_out = np.zeros(count, np.int32), None
    if plan.test and count:
        kept = calibration_places(count) if learns and not plan.validation else _NONE
        outputs = run(plan.test.images[:count], kept)
        answers, held_out = outputs.answers, (outputs, plan.test.labels[kept])
    if test and crossing:
        crossing.overrule(test.fingerprints[:count], answers)
    if learns and (training := plan.training):
        if validation := plan.validation:
            kept = calibration_places(len(validation))
            held_out = (
                run(validation.images.take(kept, axis=0), np.arange(len(kept))),
                validation.labels[kept],
            )
        places = plan.pool[of_each_class(training.labels[plan.pool], _MOST_EXAMPLES)]
        examples = training.subset(places)
        own = run(examples.images, np.arange(len(places)), inputs[places] if plan.features else None)
        others, metadata = held_out[0].features if held_out else own.features[:0], weights.metadata
        if held_out:
            metadata = replace(metadata, temperature=fit_temperature(held_out[0].scores, held_out[1]))
        familiar = familiar_with(own.features, grouped(examples).groups, others)
        weights = replace(weights, metadata=metadata, seen=replace(weights.seen, familiar=familiar))
    return Verdict(weights, test if count else None, answers != test.labels[:count] if test else _NONE)


def calibration_places(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, _MOST_HELD_OUT)).round().astype(np.intp)
