"""Groups: images that are not independent, such as one patient's, and so must stay on one side of a split."""

import hashlib
import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.files import File
from lenet_cli.data.limits import are_few
from lenet_cli.data.names import normalised_name
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_FEW_GROUPS = 3  # with no more groups than this for each class, the test error gets a warning

_HOW_TO_GROUP = (
    "name a column of the table, or give a regular expression that finds the group in each file's name or "
    "path, such as 'patient_\\d+'"
)

log = logging.getLogger(__name__)


def group_in_name(pattern: str, file: File) -> str:
    """Return what the pattern finds in the file's name, or else in its path, or else an empty string."""
    try:
        match = re.search(pattern, file.name) or re.search(pattern, "/".join(file.parts))
    except (re.error, RecursionError, OverflowError) as error:
        raise LenetError(
            f"{flag('group_by', pattern)} is neither a column for {file} nor a regular expression ({error}); "
            f"{_HOW_TO_GROUP}"
        ) from None
    if not match:
        return ""
    captured = match.groups() or [match[0]]
    return "/".join(filter(None, captured))


def with_named_groups(
    dataset: Dataset, names: Sequence[str], group_by: str, is_training: bool, is_remembered: bool
) -> Dataset:
    """Give the set the groups that `--group_by` has named. An image with no name is its own group.

    `names` has an entry for every image that was read. If the flag `is_remembered` from the network's
    earlier run, names that do not fit are ignored. If the user gave it, they are refused.
    """
    image_names = [names[index] if names else "" for index in dataset.original_indices]
    if problem := _naming_problem(dataset, image_names, is_training=is_training):
        if not is_remembered:
            raise LenetError(f"{flag('group_by', group_by)} {problem}; {_HOW_TO_GROUP}")
        log.info(f"The network's {flag('group_by', group_by)} {problem}, so only similar images form groups")
        return dataset
    key_of_name = {name: _group_key(name) for name in set(image_names)}
    keys = np.frombuffer(b"".join(key_of_name[name] for name in image_names), "<u8")
    has_name = [bool(name) for name in image_names]
    groups = np.where(has_name, keys, dataset.fingerprints)
    return replace(dataset, groups=groups, has_named_groups=True)


def _naming_problem(dataset: Dataset, names: list[str], *, is_training: bool) -> str | None:
    """Say why these names, one for each image, cannot serve as groups. Return None if they can."""
    unnamed = names.count("")
    if not are_few(unnamed, len(names)):
        problem = f"gives no group to {unnamed:,} of the {len(names):,} images of {dataset.source}"
        are_pictures = dataset.files and dataset.origins is None
        if are_pictures:
            example, _ = dataset.origin(names.index(""))
            problem += f", such as {example}"
        return problem
    if is_training and len(set(names)) == 1:
        return f"puts all the images of {dataset.source} in one group"
    return None


def _group_key(name: str) -> bytes:
    """Return the 8-byte key of a group's name. Saved networks hold these: never change them."""
    return hashlib.sha256(ascii(normalised_name(name)).encode()).digest()[:8]


def with_groups(dataset: Dataset) -> Dataset:
    """Return the set with groups. Unless it has some, they are found from its files' names and its pixels."""
    if dataset.groups is not None:
        return dataset
    from lenet_cli.data.splits.finding_groups import find_groups

    return replace(dataset, groups=find_groups(dataset))


def log_groups(dataset: Dataset, action: str) -> None:
    """Log the `action` that gives a test error, and how many groups stay whole. Warn if they are few."""
    _, first_images = np.unique(dataset.groups, return_index=True)
    group_count = len(first_images)
    kind = "groups" if dataset.has_named_groups else "groups of related images"
    log.info(f"{action}. The {len(dataset):,} images form {group_count:,} {kind}, and none is split")
    class_count = len(dataset.class_counts())
    are_few_and_large = group_count <= _FEW_GROUPS * class_count and 2 * group_count < len(dataset)
    if are_few_and_large and not dataset.has_named_groups:
        log.warning(
            f"a class has only about {round(group_count / class_count)} groups of related images, such as "
            "videos or viewpoints, so the error is that on a group which the network has never seen; on more "
            "images like those that it trains on, it will be lower"
        )
