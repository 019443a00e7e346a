"""Choosing the held-out images, by pure functions of labels, groups and roles. They read and log nothing.

The groups of each class are put in order, and held out from the front. They are sorted by their keys, which
are hashes, so the order is a shuffle that is the same for every seed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.manifest import Groups, SplitRole, SplitRoles

FOLDS = 10
NO_FOLD = -1
_USUAL_TEST_IMAGES = 200
# A group with more than this share of its class is held out last, since it may hold the only examples of
# one appearance of the class.
_LARGE_GROUP = 0.25
_MOST_FILLERS = 1000  # further groups that are tried, to fill the room that is left


class _Queue(NamedTuple):
    """Where each group stands in the order in which its class is held out."""

    group_of_image: NDArray[np.intp]  # (images,) an index into the other arrays
    sizes: NDArray[np.intp]  # (groups,) in images
    starts: NDArray[np.float64]  # (groups,) the share of its class that comes before the group
    ends: NDArray[np.float64]  # (groups,) that share, with the group itself


def assign_roles(
    labels: NDArray[np.int32], groups: Groups, known: SplitRoles, *, holds_out_test: bool, validation: float
) -> SplitRoles:
    """Return a role for every image. Known roles stay, and the new images are split in whole groups.

    The test set gets about 200 of the new images, but between a tenth and a fifth. `validation` is the
    size of the whole validation set, as a count or as a share of the images that are not test images.
    """
    roles = inherit_roles(known, groups)
    if holds_out_test:
        new_count = int((roles == SplitRole.NEW).sum())
        wanted = float(np.clip(_USUAL_TEST_IMAGES, new_count / 10, new_count / 5))
        has_test = (roles == SplitRole.TEST).any()
        is_chosen = _take_groups(labels, groups, roles, wanted, from_each_class=not has_test)
        roles[is_chosen] = SplitRole.TEST
    if validation:
        present = int((roles == SplitRole.VALIDATION).sum())
        available = int((roles != SplitRole.TEST).sum())
        wanted = validation_count(validation, available) - present
        is_chosen = _take_groups(labels, groups, roles, wanted, at_least_one=not present)
        roles[is_chosen] = SplitRole.VALIDATION
    roles[roles == SplitRole.NEW] = SplitRole.TRAIN
    return roles


def inherit_roles(roles: SplitRoles, groups: Groups) -> SplitRoles:
    """Give each new image the role that its group already has, if any."""
    return np.where(roles == SplitRole.NEW, highest_in_group(roles, groups), roles)


def highest_in_group(roles: SplitRoles, groups: Groups) -> SplitRoles:
    """Return, for each image, the highest role in its group."""
    _, group_of_image = np.unique(groups, return_inverse=True)
    highest = np.zeros(len(roles), np.uint8)
    np.maximum.at(highest, group_of_image, roles)
    return highest[group_of_image]


def validation_count(validation: float, image_count: int) -> int:
    """Return the size of the validation set. Below 1, `validation` is a share of the images."""
    return max(1, round(validation * image_count)) if validation < 1 else int(validation)


def make_folds(labels: NDArray[np.int32], groups: Groups, roles: SplitRoles) -> NDArray[np.intp]:
    """Divide the groups of new images into up to ten stratified folds. Other images get NO_FOLD.

    The first group of a class is in fold 0, so there is only one fold if no class has a second group.
    """
    folds = np.full(len(labels), NO_FOLD)
    is_new = inherit_roles(roles, groups) == SplitRole.NEW
    if is_new.any():
        queue = _queue_up(labels[is_new], groups[is_new])
        middles = (queue.starts + queue.ends) / 2
        fold_of_group = (middles * FOLDS).astype(np.intp)
        fold_of_group[(queue.ends == 1) & (fold_of_group == 0)] = 1  # no fold may hold a whole class
        fold_of_group[queue.starts == 0] = 0
        folds[is_new] = fold_of_group[queue.group_of_image]
    return folds


def nested_subset(labels: NDArray[np.int32], groups: Groups, count: int) -> NDArray[np.bool_]:
    """Choose whole groups of about `count` images, stratified by class, and with every class in them.

    The groups are taken in one fixed order, so a smaller count gives a subset of what a larger one gives.
    """
    queue = _queue_up(labels, groups)
    order = np.argsort(queue.starts + queue.ends, kind="stable")

    # The earliest group that holds each class moves to the front.
    rank_of_image = np.argsort(order)[queue.group_of_image]
    by_rank = np.argsort(rank_of_image, kind="stable")
    _, first_of_class = np.unique(labels[by_rank], return_index=True)
    is_needed = np.isin(order, queue.group_of_image[by_rank[first_of_class]])
    order = np.concatenate([order[is_needed], order[~is_needed]])

    totals = queue.sizes[order].cumsum()
    best_length = int(np.abs(totals - count).argmin()) + 1
    shortest_length = int(is_needed.sum())
    taken = order[: max(best_length, shortest_length)]
    return np.isin(queue.group_of_image, taken)


def _take_groups(
    labels: NDArray[np.int32],
    groups: Groups,
    roles: SplitRoles,
    count: float,
    *,
    from_each_class: bool = False,
    at_least_one: bool = False,
) -> NDArray[np.bool_]:
    """Choose whole groups of about `count` new images, evenly from the classes.

    `from_each_class` takes a group of each class, and `at_least_one` one group, even if that is too many.
    """
    is_new = roles == SplitRole.NEW
    is_chosen = np.zeros(len(labels), bool)
    if not is_new.any():
        return is_chosen
    new_labels = labels[is_new]
    queue = _queue_up(new_labels, groups[is_new])

    # The first group of every class comes first, and then the others by how far into their class they lie.
    is_first = queue.starts == 0
    sort_keys = np.where(is_first, queue.ends - 1, queue.starts + queue.ends)
    order = np.argsort(sort_keys, kind="stable")
    reserved = _reserved_for_training(queue, new_labels, labels[roles == SplitRole.TRAIN])
    order = order[~np.isin(order, reserved)]

    fewest = int(is_first[order].sum()) if from_each_class else int(at_least_one)
    taken = _fill(order, queue.sizes, round(count), fewest)
    is_chosen[is_new] = np.isin(queue.group_of_image, taken)
    return is_chosen


def _reserved_for_training(
    queue: _Queue, labels: NDArray[np.int32], training_labels: NDArray[np.int32]
) -> NDArray[np.intp]:
    """Return the last group of each class that has no training image yet, so that it will have some."""
    by_class = np.lexsort((queue.ends[queue.group_of_image], labels))
    is_last = np.append(np.diff(labels[by_class]) > 0, values=True)
    last_of_class = by_class[is_last]
    has_training = np.isin(labels[last_of_class], training_labels)
    reserved_images: NDArray[np.intp] = last_of_class[~has_training]
    return queue.group_of_image[reserved_images]


def _fill(order: NDArray[np.intp], sizes: NDArray[np.intp], count: int, fewest: int) -> list[int]:
    """Take groups in this order while they fit into `count` images, and then later ones that still fit.

    The first `fewest` groups are taken even if they do not fit.
    """
    fitting = int((sizes[order].cumsum() <= count).sum())
    taken: list[int] = order[: max(fewest, fitting)].tolist()
    room = count - sizes[taken].sum()
    fillers = order[len(taken) : len(taken) + _MOST_FILLERS]
    for group in fillers.tolist():
        if sizes[group] <= room:
            taken.append(group)
            room -= sizes[group]
    return taken


def _queue_up(labels: NDArray[np.int32], groups: Groups) -> _Queue:
    """Put the groups of each class in order. Those that span classes count as a class of their own."""
    _, first_image, group_of_image, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    classes = labels[first_image]
    spanning = group_of_image[labels != classes[group_of_image]]
    classes[spanning] = labels.max() + 1
    class_sizes = np.bincount(classes, sizes)
    totals = class_sizes[classes]  # for each group, the size of its class

    is_large = sizes > _LARGE_GROUP * totals
    order = np.lexsort((is_large, classes))  # ties stay in the order of the keys
    ends = np.empty(len(sizes))
    ends[order] = sizes[order].cumsum()
    class_starts = class_sizes.cumsum() - class_sizes
    ends -= class_starts[classes]
    return _Queue(group_of_image, sizes, starts=(ends - sizes) / totals, ends=ends / totals)
