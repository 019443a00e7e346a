"""Dividing the data, so that no image that is scored is a training image, a copy of one or of its group."""

import logging
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.splits.groups import Mask, copies_in, grouped
from lenet_cli.data.splits.past import Past
from lenet_cli.model.seen import Jury, Seen, among, union
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

FOLDS = 10
_LARGE_GROUP = 0.25  # of its class. It is held out last, since it may be all that shows one look of the class
_USUAL_TEST, _USUAL_VALIDATION = 200, 0.1  # images, within a tenth to a fifth of the set; and a share
_TRAINED_ON = "the network has trained on its images, or on some that have gone since"
_NONE_SPARE = "no class has an image or a group to spare"

log = logging.getLogger(__name__)


class Wishes(NamedTuple):
    trains: bool = False
    holds_out: bool = False  # a test set, if the data has none
    validation: float = 0  # a number of images, or a share
    needs_validation: bool = False  # even if neither the data nor `validation` gives any
    may_cross: bool = False  # whether cross-validation would do in place of a test set


class Division(NamedTuple):
    data: Data
    pool: NDArray[np.intp]  # the places in `data.training` that batches are drawn from
    seen: Seen  # by the network, once it has trained on the pool
    folds: Array = None  # of each training image, if they are cross-validated


def divide(data: Data, past: Past, wishes: Wishes) -> Division:
    data = data._replace(test=(named := data.test and _fair(data.test, data, past, wishes.trains)))
    training, held = data.training, np.zeros(len(data.training or ()), bool)
    if training and wishes.holds_out and (not named or (named.is_all_copies and wishes.trains)):
        data = data._replace(training=(training := grouped(training)))
        spare, preferred = _spare(training, past)
        may_cross = wishes.may_cross and past.seen.complete and spare.all() and not named
        if may_cross and (folds := _folds(training)).any():
            log.info(f"No test set was found: cross-validating, with {_kept_whole(training)}")
            return _division(data, Seen(past.seen.trained), held, np.arange(0))._replace(folds=folds)
        held = _choose_test(training, past, spare, preferred, wishes.trains)
        data = _with_held_out(data, past, held, wishes.trains)
    if not (training and wishes.trains):
        return Division(data, np.arange(0), past.seen)
    data, chosen = _with_fair_validation(data, past, held), np.zeros_like(held)
    if size := wishes.validation or _USUAL_VALIDATION * (wishes.needs_validation and not data.validation):
        data = data._replace(training=grouped(training))
        chosen = _choose_validation(data, past, held, size)
    before = Seen(past.seen.trained, complete=past.seen.complete, jury=past.seen.jury)
    if wishes.needs_validation and chosen.any():
        before = replace(before, jury=Jury(union(training.fingerprints[chosen], *(before.jury or ()))))
    return _division(data, before, held, np.flatnonzero(chosen[~held]))


def divide_again(data: Data, past: Past, validation: float, chosen: Array | None) -> Division | None:
    """As the run did whose past it is, and which had `chosen` these to validate on. None if it cannot."""
    training = data.training
    assert training
    data = data._replace(test=data.test and _fair(data.test, data, past, trains=True))
    if (held := among(training.fingerprints, past.seen.held_out)).any() or past.seen.crossing:
        data = data._replace(training=grouped(training))
    if held.any() and not (data.test and not data.test.is_all_copies):
        data = _with_held_out(data, past, held, trains=True)
    if chosen is None:
        chosen = np.flatnonzero(~among(training.fingerprints[~held], past.seen.trained) & bool(validation))
        if len(chosen) != (validation and _count(validation, (~held).sum())):
            return None
    if not np.isin(chosen, np.arange((~held).sum())).all():
        return None
    return _division(_with_fair_validation(data, past, held), past.seen, held, chosen)


def _division(data: Data, before: Seen, held: Mask, chosen: NDArray[np.intp]) -> Division:
    training = data.training
    assert training
    training = training.subset(np.flatnonzero(~held), in_place=True) if held.any() else training
    pool, test = np.delete(np.arange(len(training)), chosen), data.test
    data = Data(training, training.subset(chosen) if len(chosen) else data.validation, test)
    trained, held_out = union(before.trained, training.fingerprints[pool]), Seen().held_out
    if test and not test.is_published:  # which spares `evaluate` the search for copies
        held_out = held_out if test.is_all_copies else union(test.fingerprints)
        trained = union(trained, test.copies[~among(test.copies, held_out)])
    absent = len(trained) - int(among(trained, np.sort(training.fingerprints)).sum())
    return Division(data, pool, replace(before, trained=trained, held_out=held_out, absent=absent))


def _with_held_out(data: Data, past: Past, held: Mask, trains: bool) -> Data:
    assert data.training
    test = replace(data.training.subset(np.flatnonzero(held)), source=f"{data.training.source} (held out)")
    if len(past.seen.trained):  # new images may be copies of those that were held out before
        test = _fair(test, data, past, trains, held)
    return data._replace(
        test=replace(test, copies=np.append(test.copies, data.test.copies)) if data.test else test
    )


def _fair(test: Dataset, data: Data, past: Past, trains: bool, held: Mask | None = None) -> Dataset:
    """Without copies of training images, unless there is nothing else."""
    if not test.is_published:
        copies = _trained_on(test, data.training if trains else None, past, held)
        if past.seen.crossing and not trains:  # their answers are on record
            copies &= ~among(test.fingerprints, past.seen.crossing.prints)
        rest = _less(test, copies, "test", "training")
        test = replace(rest or test, copies=test.fingerprints[copies], is_all_copies=not rest)
    return grouped(test)


def _with_fair_validation(data: Data, past: Past, held: Mask) -> Data:
    if not (validation := data.validation):
        return data
    copies = _trained_on(validation, data.training, past, held)
    copies |= copies_in(validation, data.test) if data.test else False
    return data._replace(validation=_less(validation, copies, "validation", "training or test"))


def _trained_on(dataset: Dataset, training: Dataset | None, past: Past, held: Mask | None) -> Mask:
    """In the past, or in this run on all of `training` that is not `held` out."""
    found = past.has_trained_on(dataset)
    return found | copies_in(dataset, training, None if held is None else ~held) if training else found


def _less(dataset: Dataset, copies: Mask, role: str, others: str) -> Dataset | None:
    if not copies.any():
        return dataset
    log.info(
        f"{dataset.source}: {copies.sum():,} of the {len(dataset):,} {role} images are copies of {others} "
        f"images{', or of their groups' * dataset.has_named_groups}, and are left out of the score"
    )
    return None if copies.all() else dataset.subset(np.flatnonzero(~copies))


def _spare(dataset: Dataset, past: Past) -> tuple[Mask, Mask]:
    """The images that the network is known not to have trained on; and those whose whole group is such."""
    spare = ~(trained := past.has_trained_on(dataset))
    earlier = among(dataset.fingerprints, past.seen.held_out)
    if len(past.seen.trained) and (spare & ~earlier).any() and past.may_have_trained_on(dataset):
        spare &= earlier
    return spare, spare & ~among(dataset.groups, np.sort(dataset.groups[trained]))


def _choose_test(dataset: Dataset, past: Past, spare: Mask, preferred: Mask, trains: bool) -> Mask:
    """Those that were held out before, with their groups, and a part of the new ones."""
    prints, seen = dataset.fingerprints, past.seen
    if seen.crossing and not trains and (held := among(prints, seen.crossing.prints)).any():
        log.info(
            f"No test set was found: {held.sum():,} images have the answers that they got while held out"
        )
        return held
    if seen.jury:
        spare, preferred = (each & ~among(prints, seen.jury.prints) for each in (spare, preferred))
    held = spare & among(prints, seen.held_out)
    if not (seen.complete or held.any()):
        raise _no_test(dataset, "the network has no record of what it has trained on")
    new = preferred if preferred.any() or held.any() else spare
    if trains or not (held.any() or len(seen.trained)):
        held |= preferred & among(dataset.groups, np.sort(dataset.groups[held]))
        count = (new := new & ~held).sum()
        wanted = np.clip(_USUAL_TEST, count / 10, count / 5)
        held |= _take(dataset, new, wanted, ~held, "nothing" if held.any() else "each class")
    elif not held.any():
        held = new
    if not held.any():
        if len(seen.trained) and not spare.all():
            raise _no_test(dataset, _TRAINED_ON)
        raise _no_test(dataset, _NONE_SPARE, Exit.BAD_INPUT if trains else None)
    held = among(prints, np.sort(prints[held]))  # even where one image is in two groups
    how = "that the network has not trained on" if len(seen.trained) else f"with {_kept_whole(dataset)}"
    log.info(f"No test set was found: holding out {held.sum():,} images, {how}")
    return held


def _choose_validation(data: Data, past: Past, held: Mask, size: float) -> Mask:
    training = data.training
    assert training
    prints, images = training.fingerprints, int((~held).sum())
    if (count := _count(size, images)) >= images:
        raise LenetError(
            f"{flag('validation')}: {count:,} leaves none of the {images:,} images to train on; "
            f"try {images // 10:,}"
        )
    if not past.seen.complete:
        log.warning(
            "the network has no record of what it has trained on, so its validation error may be too low"
        )
    tested = union(past.seen.held_out, data.test.fingerprints) if data.test else past.seen.held_out
    taken = among(prints, tested)
    for spare in reversed(_spare(training, past)):
        if (chosen := _take(training, spare & ~held & ~taken, count, ~held, "one group")).any():
            return among(prints, np.sort(prints[chosen]))
    cause = _TRAINED_ON if len(past.seen.trained) else _NONE_SPARE
    raise LenetError(
        f"{training.source}: no validation set can be held out, since {cause}; give the data a validation "
        f"split, or train without {flag('validation')}, {flag('keep_best')} and {flag('patience')}"
    )


def _take(
    dataset: Dataset,
    spare: Mask,
    count: float,
    available: Mask,
    least: Literal["nothing", "one group", "each class"],
) -> Mask:
    """Whole groups of about `count` spare images. Every class keeps some of its `available` ones."""
    chosen, labels = np.zeros_like(spare), dataset.labels[spare]
    if not len(labels):
        return chosen
    group, sizes, starts, ends = _line_up(labels, dataset.groups[spare], dataset.has_named_groups)
    rising = np.lexsort((ends[group], labels))
    last = rising[np.append(np.diff(labels[rising]) > 0, True)]  # an image of each class's last group
    needed = group[last[~np.isin(labels[last], dataset.labels[available & ~spare])]]
    order = np.argsort(np.where(starts > 0, starts + ends, ends - 1), kind="stable")
    order = order[~np.isin(order, needed)]
    fewest = {"nothing": 0, "one group": 1, "each class": (starts[order] == 0).sum()}[least]
    length = max(fewest, (sizes[order].cumsum() <= round(count)).sum())
    taken, room = [*order[:length]], round(count) - sizes[order[:length]].sum()
    for each in order[length : length + 1000]:
        if sizes[each] <= room:
            taken, room = [*taken, each], room - sizes[each]
    chosen[spare] = np.isin(group, taken)
    return chosen


def _folds(dataset: Dataset) -> Array:
    """A class's first group is in fold 0, so they are all 0 if no class has a second."""
    group, _, starts, ends = _line_up(dataset.labels, dataset.groups, dataset.has_named_groups)
    folds = np.where(starts > 0, np.maximum((starts + ends) / 2 * FOLDS, ends == 1), 0).astype(np.intp)[group]
    _, first, same = np.unique(dataset.fingerprints, return_index=True, return_inverse=True)
    return folds[first][same]


def _line_up(labels: Array, groups: Array, may_span: bool) -> tuple[Array, Array, Array, Array]:
    """Each image's group by number; and the groups' sizes, and starts and ends as shares of their class.

    The groups' keys are hashes, so their order is a shuffle that is the same for every seed. Those that span
    classes are a class of their own.
    """
    _, first, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    classes = labels[first]
    if may_span:
        classes[group[labels != classes[group]]] = labels.max() + 1
    ends, totals = np.empty(len(sizes)), np.bincount(classes, sizes)
    order = np.lexsort((sizes > _LARGE_GROUP * totals[classes], classes))
    ends[order] = sizes[order].cumsum()
    ends -= (totals.cumsum() - totals)[classes]
    return group, sizes, (ends - sizes) / totals[classes], ends / totals[classes]


def _count(validation: float, images: int) -> int:
    return max(1, round(validation * images)) if validation < 1 else int(validation)


def _kept_whole(dataset: Dataset) -> str:
    return f"each {'group' if dataset.has_named_groups else 'group of look-alikes'} on one side"


def _no_test(dataset: Dataset, cause: str, status: Exit | None = None) -> LenetError:
    return LenetError(
        f"{dataset.source} has no test set, and none can be held out, since {cause}; "
        f"name one with {flag('test_images')}, or train with {flag('classify', 0)}",
        status or Exit.BAD_TEST_DATA,
    )
