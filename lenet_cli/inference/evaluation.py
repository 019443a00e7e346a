"""Finding the test set of a saved network, and judging its result."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lenet_cli.datasets.checks import announce, check_images, check_test_sets
from lenet_cli.datasets.dataset import Dataset
from lenet_cli.datasets.fitting import fit_data, with_classes
from lenet_cli.datasets.loading import load_data, own_sources
from lenet_cli.datasets.samples import Layout
from lenet_cli.datasets.sources import Needs, Sources
from lenet_cli.datasets.splits import divide
from lenet_cli.model.seen import Seen
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import Array

_FEWEST_JUDGED = 10  # test images


class Evaluation(NamedTuple):
    weights: Weights
    test: Dataset  # with the network's numbers for the classes
    layout: Layout


def set_up_evaluation(
    start: StartingPoint, sources: Sources, raw: bool = False, for_a_sample: bool = False
) -> Evaluation:
    """`for_a_sample`: no error will be reported, so an image that was trained on will do."""
    needs, seen = Needs(training=False, test=True), Seen() if for_a_sample else start.seen
    sources = own_sources(sources, start.weights, needs)
    layout, data, record, _, _ = load_data(
        sources,
        needs,
        start.record,
        lambda data: divide(data, seen, hold_out=not data.test, trains=False),
        raw=raw,
    )
    announce(layout, data)
    check_images(data)
    network = start.network(data.shape)
    assert network
    weights = replace(network, record=with_classes(record, data, network, sources, trains=False))
    data = fit_data(data, weights)
    if not for_a_sample:
        check_test_sets(data, weights)
    assert data.test
    return Evaluation(weights, data.test, layout)


def is_at_chance(errors: int, labels: Array, classes: int) -> bool:
    """Whether always answering the commonest class would do as well, give or take luck."""
    if len(labels) < _FEWEST_JUDGED:
        return False
    commonest = np.bincount(labels).max() / len(labels)
    chance = commonest if commonest < 1 else 1 / classes
    luck = 1.5 * math.sqrt(chance * (1 - chance) / len(labels)) + 0.02 * (1 - chance)
    return errors > 0 and 1 - errors / len(labels) <= chance + luck
