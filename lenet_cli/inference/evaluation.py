"""Finding the test set of a saved network, and judging its result."""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lenet_cli.datasets.checks import announce, check_images, check_test_sets
from lenet_cli.datasets.dataset import Dataset
from lenet_cli.datasets.finding import find_layout
from lenet_cli.datasets.fitting import fit_data, record_for, require_own_data, suits_mnist
from lenet_cli.datasets.layout.parts import Layout
from lenet_cli.datasets.loading import as_flagged, read_data
from lenet_cli.datasets.sources import Needs, Sources
from lenet_cli.datasets.splits import divide
from lenet_cli.model.seen import Seen
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import Array

log = logging.getLogger(__name__)

_FEWEST_JUDGED = 10  # test images


class Evaluation(NamedTuple):
    weights: Weights
    test: Dataset  # with the network's numbers for the classes
    layout: Layout


def set_up_evaluation(start: StartingPoint, sources: Sources, for_a_sample: bool = False) -> Evaluation:
    """`for_a_sample`: no error will be reported, so an image that was trained on will do."""
    needs = Needs(training=False, test=True)
    layout = find_layout(sources, needs, start.record, start.keeps_old_split)
    if not for_a_sample:
        require_own_data(layout, start.record, needs)
    elif layout.is_default and start.record and not suits_mnist(start.record):
        log.warning("with no data flags the sample is an MNIST digit, and the network is for other images")
    data = as_flagged(
        read_data(layout, sources, needs, start.record, start.seen.first_release), sources, start.record
    )
    seen = Seen(first_release=start.seen.first_release) if for_a_sample else start.seen
    data = divide(data, seen, hold_out=not data.test, trains=False).data
    announce(layout, data)
    check_images(data)
    network = start.network(data.shape)
    assert network
    weights = replace(network, record=record_for(data, network, sources, trains=False))
    data = fit_data(data, weights, is_new=False)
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
