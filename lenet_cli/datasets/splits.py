"""Taking a test set and a validation set out of the training data, from images that were never trained on."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.datasets.dataset import Data, Dataset
from lenet_cli.model.randomness import draw
from lenet_cli.model.seen import Fingerprints, Seen, among, union
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

_HELD_OUT = 10  # one image in this many
_DOUBT = (
    "it cannot be known whether the network has trained on the %s images or on edited copies; "
    "if it has, their error means nothing%s"
)

log = logging.getLogger(__name__)


class Division(NamedTuple):
    data: Data
    pool: NDArray[np.intp]  # the places in `data.training` that batches are drawn from
    seen: Seen  # by the network, once it has trained on the pool


def divide(data: Data, before: Seen, *, hold_out: bool, trains: bool, validation: float = 0) -> Division:
    """`before` is what the network has seen so far. `validation` is a number of images, or a share."""
    training, held_out, fair = data.training, np.empty(0, np.uint64), True
    if not training:
        return Division(data, np.arange(0), before)
    # A new image may be an edited copy of one that was trained on. That is likely if such a one has gone.
    suspect = len(before.trained) > 0 and not (
        trains and among(before.trained, np.sort(training.fingerprints)).all()
    )
    if hold_out:
        held = _choose_held_out(training, before, trains, suspect)
        data, held_out = _without(data, held, trains), union(training.fingerprints[held])
        training, are_earlier = data.training, among(held_out, before.held_out)
        fair = bool((before.fair or not are_earlier.any()) and (not suspect or are_earlier.all()))
        if not (fair and before.complete):
            log.warning(_DOUBT, "held-out", f", so name a test set with {flag('test_images')}")
    if not (training and trains):
        return Division(data, np.arange(0), before)
    pool = np.arange(len(training))
    if validation:
        chosen = _choose_validation(training, before, _count(validation, len(training)))
        data, pool = data._replace(validation=training.subset(chosen)), np.delete(pool, chosen)
        if suspect or not before.complete:
            log.warning(_DOUBT, "validation", "")
    trained = union(before.trained, training.fingerprints[pool])
    return Division(data, pool, Seen(trained, held_out, before.complete, fair))


def divide_again(
    data: Data, seen: Seen, validation: float, chosen: NDArray[np.intp] | None
) -> Division | None:
    """As the run did that had `seen` them, and had `chosen` these to validate on. None if it cannot."""
    assert data.training
    if (held := among(data.training.fingerprints, seen.held_out)).any():
        data = _without(data, held, trains=True)
    training = data.training
    assert training
    pool = np.arange(len(training))
    if validation:
        chosen = np.flatnonzero(~among(training.fingerprints, seen.trained)) if chosen is None else chosen
        if len(chosen) != _count(validation, len(training)) or not np.isin(chosen, pool).all():
            return None
        data, pool = data._replace(validation=training.subset(chosen)), np.delete(pool, chosen)
    return Division(data, pool, replace(seen, trained=union(seen.trained, training.fingerprints[pool])))


def of_each_class(labels: NDArray[np.int32], count: int) -> NDArray[np.intp]:
    """The places of a sample in which the classes take turns."""
    order = np.arange(0, len(labels), 1 + len(labels) // 10_000)
    ranks = _ranks_in_class(labels[order], _fixed_order(len(order), seed=0))
    return order[np.argsort(ranks, kind="stable")[:count]]


def _without(data: Data, held: NDArray[np.bool_], trains: bool) -> Data:
    whole = data.training
    assert whole
    test = replace(whole.subset(np.flatnonzero(held)), source=f"{whole.source} (held out)")
    training = whole.subset(np.flatnonzero(~held), in_place=True) if trains else None
    return data._replace(training=training, test=data.test or test)


def _count(validation: float, images: int) -> int:
    return max(1, round(validation * images)) if validation < 1 else int(validation)


def interleaved(labels: NDArray[np.int32]) -> NDArray[np.intp]:
    """An order that spreads each class evenly, so that every batch has its share of it."""
    ranks = _ranks_in_class(labels, _fixed_order(len(labels), seed=0))
    return np.argsort((ranks + 0.5) / np.bincount(labels)[labels], kind="stable")


def _choose_held_out(dataset: Dataset, before: Seen, trains: bool, suspect: bool) -> NDArray[np.bool_]:
    """Those that were held out before, and a tenth of each class of the new ones, unless `suspect`."""
    prints, labels = dataset.fingerprints, dataset.labels
    earlier, trained = among(prints, before.held_out), among(prints, before.trained)
    earlier &= ~trained
    if not (before.complete or earlier.any()):
        raise LenetError(
            f"{dataset.source} has no test set, and none can be held out, since the network has no record "
            f"of what it has trained on; name one with {flag('test_images')}, or train with "
            f"{flag('classify', 0)}",
            Exit.BAD_TEST_DATA,
        )
    spare = ~earlier & ~trained & _is_first_copy(prints)
    if suspect and earlier.any():
        spare[:] = False
    classes = labels.max() + 1
    spares, old, everything = (
        np.bincount(labels[each], minlength=classes) for each in (spare, earlier, spare | trained)
    )
    quota = ((spares if trains else everything) + _HELD_OUT // 2) // _HELD_OUT
    quota = np.minimum(everything - 1, np.maximum(quota, old == 0))
    places = np.flatnonzero(spare)
    chosen = places[
        _ranks_in_class(labels[places], _fixed_order(len(places), seed=1)) < quota[labels[places]]
    ]
    held = earlier | among(prints, np.sort(prints[chosen]))  # copies stay together
    if not held.any():
        cause = (
            "the network has trained on its images, so a result on them means nothing"
            if trained.any()
            else "no class has an image to spare"
        )
        raise LenetError(
            f"{dataset.source} has no test set, and none can be held out, since {cause}; "
            f"name one with {flag('test_images')}, or train with {flag('classify', 0)}",
            Exit.BAD_TEST_DATA if trained.any() or not trains else Exit.BAD_INPUT,
        )
    how = (
        "that the network has not trained on"
        if len(before.trained)
        else "a tenth of each class, with a fixed seed"
    )
    log.info(f"No test set was found: holding out {held.sum():,} images, {how}")
    return held


def _choose_validation(training: Dataset, before: Seen, count: int) -> NDArray[np.intp]:
    """The same images for every seed, and from all over a sorted file."""
    if count >= len(training):
        raise LenetError(
            f"{flag('validation')}: {count:,} leaves none of the {len(training):,} images to train on; "
            f"try {len(training) // 10:,}"
        )
    order, prints = np.random.RandomState(0).permutation(len(training)), training.fingerprints
    unfit = among(prints, union(before.trained, prints[~_is_first_copy(prints)]))
    return np.sort(order[np.argsort(unfit[order], kind="stable")][:count])


def _is_first_copy(prints: Fingerprints) -> NDArray[np.bool_]:
    first = np.zeros(len(prints), bool)
    first[np.unique(prints, return_index=True)[1]] = True
    return first


def _fixed_order(count: int, seed: int) -> NDArray[np.intp]:
    """A shuffle that is the same in every run and with every version of NumPy."""
    return np.argsort(draw(np.array([seed], np.uint32), np.arange(count, dtype=np.uint32)), kind="stable")


def _ranks_in_class(labels: NDArray[np.int32], order: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each image, how many of its class come before it in `order`."""
    grouped = order[np.argsort(labels[order], kind="stable")]
    ranks = np.empty_like(order)
    ranks[grouped] = np.arange(len(labels)) - np.searchsorted(labels[grouped], labels[grouped])
    return ranks
