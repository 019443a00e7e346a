"""Finding the test set of a saved network, and judging its result."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lenet_cli.data.checks import announce, check_images, check_test_sets
from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.fitting import fit_data, with_classes
from lenet_cli.data.loading import (
    LoadedData,
    load_data,
    own_sources,
    past_of,
    read_layout,
    with_prepared_tests,
)
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Needs, Sources, origin_of
from lenet_cli.data.splits.holdout import Wishes, divide
from lenet_cli.evaluation.scoring import best_answers
from lenet_cli.model.seen import Seen, among
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

_FEWEST_JUDGED = 10  # test images


class Evaluation(NamedTuple):
    weights: Weights
    test: Dataset  # with the network's numbers for the classes
    layout: Layout


def set_up_evaluation(
    start: StartingPoint, sources: Sources, raw: bool = False, for_a_sample: bool = False
) -> Evaluation:
    """`for_a_sample`: no error will be reported, so an image that was trained on will do."""
    needs, seen = Needs(training=False, test=True, streams=True), Seen() if for_a_sample else start.seen
    sources, network = own_sources(sources, start.weights, needs), None if for_a_sample else start.weights

    def divided(loaded: LoadedData) -> Data:
        past = past_of(network, seen, sources, loaded.data)
        return with_prepared_tests(divide(loaded.data, past, Wishes(holds_out=True)).data, metadata)

    loaded = load_data(sources, needs, start.metadata)
    layout = loaded.layout
    metadata = replace(loaded.metadata, preparation="resize") if raw else loaded.metadata
    data = divided(loaded)
    assert data.test
    if network and network.metadata.data == origin_of(sources) and _gave_way(named := data.test, seen):
        with suppress(LenetError):
            held = divided(read_layout(replace(layout, test=None), sources, needs, start.metadata))
            if (test := held.test) and among(test.fingerprints, seen.held_out).all():
                left_out = named.fingerprints[: 0 if named.is_all_copies else None]
                data = Data(test=replace(test, copies=np.append(named.copies, left_out)))
    data = Data(test=data.test)
    announce(layout, data)
    check_images(data)
    network = start.network(data.shape)
    assert network
    weights = replace(network, metadata=with_classes(metadata, data, network, sources, trains=False))
    data = fit_data(data, weights)
    if not for_a_sample:
        check_test_sets(data, weights)
    assert data.test
    return Evaluation(weights, data.test, layout)


def _gave_way(test: Dataset, seen: Seen) -> bool:
    """Whether its run may have found only copies in it, and held some training images out instead."""
    is_known = test.is_all_copies or among(test.fingerprints, seen.held_out).all()
    return bool(is_known and len(test.copies) and len(seen.held_out))


def fair_answers(weights: Weights, test: Dataset, *hardware: Any, tta: bool | None) -> tuple[Array, Array]:
    """With their confidence. An image that was cross-validated has the one that it got while held out."""
    if not (crossing := weights.seen.crossing):
        return best_answers(weights, test.images, *hardware, tta=tta)
    answers, confidence = np.zeros(len(test), np.intp), np.zeros(len(test), np.float32)
    if (new := ~among(test.fingerprints, crossing.prints)).any():
        answers[new], confidence[new] = best_answers(
            weights, test.subset(np.flatnonzero(new)).images, *hardware, tta=tta
        )
    crossing.overrule(test.fingerprints, answers, confidence)
    return answers, confidence
