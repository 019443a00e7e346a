"""Splitting by groups, as pure functions of labels, groups and roles. They read no file and log nothing.

The keys of groups are hashes, so their order is a shuffle that is the same for every seed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.manifest import Groups, Role, Roles

FOLDS = 10
NO_FOLD = -1
_USUAL_TEST_IMAGES = 200
_LARGE_GROUP = 0.25  # of its class. It is held out last, since it may be all that shows one look of the class
_MOST_FILLERS = 1000  # groups that are tried, to fill the room that is left


class _Queue(NamedTuple):
    """The groups of each class in the order in which they are held out."""

    group_of_image: NDArray[np.intp]
    sizes: NDArray[np.intp]
    starts: NDArray[np.float64]  # the share of its class that comes before a group
    ends: NDArray[np.float64]


def highest_in_group(roles: Roles, groups: Groups) -> Roles:
    """Return, for each image, the highest role in its group."""
    _, group_of_image = np.unique(groups, return_inverse=True)
    highest = np.zeros(len(roles), np.uint8)
    np.maximum.at(highest, group_of_image, roles)
    return highest[group_of_image]


def inherit_roles(roles: Roles, groups: Groups) -> Roles:
    """Give each new image the role that its group already has, if any."""
    return np.where(roles == Role.NEW, highest_in_group(roles, groups), roles)


def assign_roles(
    labels: NDArray[np.int32], groups: Groups, known: Roles, *, holds_out_test: bool, validation: float
) -> Roles:
    """Return a role for every image. Known roles stay, and the new images are split in whole groups.

    The test set gets about 200 of them, but between a tenth and a fifth. `validation` is the size of the
    whole validation set, as a count or as a share of the images that are not test images.
    """
    roles = inherit_roles(known, groups)
    if holds_out_test:
        new = int((roles == Role.NEW).sum())
        wanted = float(np.clip(_USUAL_TEST_IMAGES, new / 10, new / 5))
        is_first = not (roles == Role.TEST).any()
        roles[_take_groups(labels, groups, roles, wanted, from_each_class=is_first)] = Role.TEST
    if validation:
        present = int((roles == Role.VALIDATION).sum())
        wanted = validation_count(validation, int((roles != Role.TEST).sum())) - present
        roles[_take_groups(labels, groups, roles, wanted, at_least_one=not present)] = Role.VALIDATION
    roles[roles == Role.NEW] = Role.TRAIN
    return roles


def validation_count(validation: float, images: int) -> int:
    return max(1, round(validation * images)) if validation < 1 else int(validation)


def make_folds(labels: NDArray[np.int32], groups: Groups, roles: Roles) -> NDArray[np.intp]:
    """Deal the groups of new images into up to ten stratified folds. Other images get NO_FOLD.

    The first group of a class is in fold 0, so there is only one fold if no class has a second group.
    """
    folds = np.full(len(labels), NO_FOLD)
    is_new = inherit_roles(roles, groups) == Role.NEW
    if is_new.any():
        queue = _queue_up(labels[is_new], groups[is_new])
        by_middle = ((queue.starts + queue.ends) / 2 * FOLDS).astype(np.intp)
        by_middle[(queue.ends == 1) & (by_middle == 0)] = 1  # no fold may hold a whole class
        folds[is_new] = np.where(queue.starts > 0, by_middle, 0)[queue.group_of_image]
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
    nearest = int(np.abs(totals - count).argmin()) + 1
    taken = order[: max(nearest, int(is_needed.sum()))]
    return np.isin(queue.group_of_image, taken)


def _take_groups(
    labels: NDArray[np.int32],
    groups: Groups,
    roles: Roles,
    count: float,
    *,
    from_each_class: bool = False,
    at_least_one: bool = False,
) -> NDArray[np.bool_]:
    """Choose whole groups of about `count` new images, evenly from the classes."""
    is_new = roles == Role.NEW
    chosen = np.zeros(len(labels), bool)
    if not is_new.any():
        return chosen
    new_labels = labels[is_new]
    queue = _queue_up(new_labels, groups[is_new])

    # A class with no other training image keeps its last group.
    by_class = np.lexsort((queue.ends[queue.group_of_image], new_labels))
    last_of_class = by_class[np.append(np.diff(new_labels[by_class]) > 0, True)]
    has_others = np.isin(new_labels[last_of_class], labels[roles == Role.TRAIN])
    kept = queue.group_of_image[last_of_class[~has_others]]

    # The first group of every class comes first, and then the others by how far into their class they lie.
    is_first = queue.starts == 0
    order = np.argsort(np.where(is_first, queue.ends - 1, queue.starts + queue.ends), kind="stable")
    order = order[~np.isin(order, kept)]

    fewest = int(is_first[order].sum()) if from_each_class else int(at_least_one)
    fitting = int((queue.sizes[order].cumsum() <= round(count)).sum())
    taken = order[: max(fewest, fitting)].tolist()
    room = round(count) - queue.sizes[taken].sum()
    for group in order[len(taken) : len(taken) + _MOST_FILLERS].tolist():
        if queue.sizes[group] <= room:
            taken.append(group)
            room -= queue.sizes[group]
    chosen[is_new] = np.isin(queue.group_of_image, taken)
    return chosen


def _queue_up(labels: NDArray[np.int32], groups: Groups) -> _Queue:
    """Line up the groups of each class. Those that span classes line up as a class of their own."""
    _, first, group_of_image, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    classes = labels[first]
    spanning = group_of_image[labels != classes[group_of_image]]
    classes[spanning] = labels.max() + 1
    totals = np.bincount(classes, sizes)
    order = np.lexsort((sizes > _LARGE_GROUP * totals[classes], classes))
    ends = np.empty(len(sizes))
    ends[order] = sizes[order].cumsum()
    ends -= (totals.cumsum() - totals)[classes]
    return _Queue(group_of_image, sizes, (ends - sizes) / totals[classes], ends / totals[classes])
