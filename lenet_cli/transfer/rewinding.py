"""Undoing what a cross-validated class layer has met."""

import logging
from dataclasses import replace

from lenet_cli.config.flags import Config
from lenet_cli.data.splits.holdout import Wishes
from lenet_cli.data.splits.past import Past
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from lenet_cli.model.seen import Seen, among, union
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import Array

log = logging.getLogger(__name__)


def rewound(start: StartingPoint, past: Past, wishes: Wishes, config: Config) -> StartingPoint:
    """A cross-validated network has trained on all its images, but only its class layer has met them.

    So that some can be held out, that gives way to the first fold's; or to a new one, if that is too few.
    """
    network, (training, validation, test) = start.weights, past.at_hand
    wishes = wishes._replace(holds_out=wishes.holds_out and not test)
    needs_more = (
        (wishes.holds_out and wishes.may_cross)
        or wishes.validation
        or (wishes.needs_validation and not validation)
    )
    if not (
        network
        and (crossing := network.seen.crossing)
        and training
        and wishes.trains
        and (wishes.holds_out or needs_more)
    ):
        return start
    if not (past.has_trained_on(training).any() or past.may_have_trained_on(training)):
        return start
    parameters, trained, head = network.parameters.copy(), network.seen.trained, network.model.head
    if needs_more:
        log.info("The last layer has met these images, so it starts afresh")
        parameters[head] = _with_new_head(network.model, config)[head]
    else:
        log.info("The last layer has met these images, so it is the first fold's, whose images are held out")
        parameters[head] = crossing.first_head
    forgotten = crossing.prints if needs_more else crossing.prints[crossing.in_first_fold]
    held_out = forgotten[:0] if needs_more else union(forgotten)
    seen = Seen(trained[~among(trained, forgotten)], held_out, absent=network.seen.absent)
    return replace(start, weights=replace(network, parameters=parameters, seen=seen))


def _with_new_head(model: Model, config: Config) -> Array:
    """Parameters of which only the class layer's are set."""
    return initialise(replace(model, nodes=model.nodes[-1:]), config.init, config.random_seed).parameters
