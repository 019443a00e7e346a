"""Groups: images that are not independent, such as one patient's, and so must stay on one side of a split."""

import hashlib
import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.files import File
from lenet_cli.data.limits import are_few
from lenet_cli.data.names import folded
from lenet_cli.system.arrays import among
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_FEW_GROUPS = 3  # in a class

_HOW_TO_GROUP = (
    "name a column of the table, or give a regular expression that finds the group in each file's name or "
    "path, such as 'patient_\\d+'"
)

log = logging.getLogger(__name__)


def group_in_name(pattern: str, file: File) -> str:
    """Return what the pattern finds in the file's name, or else in its path."""
    try:
        match = re.search(pattern, file.name) or re.search(pattern, "/".join(file.parts))
    except (re.error, RecursionError, OverflowError) as error:
        raise LenetError(
            f"{flag('group_by', pattern)} is neither a column for {file} nor a regular expression ({error}); "
            f"{_HOW_TO_GROUP}"
        ) from None
    return "/".join(filter(None, match.groups() or [match[0]])) if match else ""


def with_named_groups(
    dataset: Dataset, names: Sequence[str], asked: str, is_training: bool, is_remembered: bool
) -> Dataset:
    """Give the set the groups of `--group_by`, by `dataset.places`. An image with none is its own group."""
    own, problem = [names[place] if names else "" for place in dataset.places], ""
    if not are_few(lacking := own.count(""), len(own)):
        is_picture = dataset.files and dataset.origins is None
        example = f", such as {dataset.origin(own.index(''))[0]}" if is_picture else ""
        problem = f"gives no group to {lacking:,} of the {len(own):,} images of {dataset.source}{example}"
    elif is_training and len({*own}) == 1:
        problem = f"puts all the images of {dataset.source} in one group"
    if problem and is_remembered:
        log.info(f"The network's {flag('group_by', asked)} {problem}, so only look-alikes are told")
        return dataset
    if problem:
        raise LenetError(f"{flag('group_by', asked)} {problem}; {_HOW_TO_GROUP}")
    keys = {name: hashlib.sha256(ascii(folded(name)).encode()).digest()[:8] for name in {*own}}
    groups = np.frombuffer(b"".join(map(keys.__getitem__, own)), "<u8")
    groups = np.where([*map(bool, own)], groups, dataset.fingerprints)
    return replace(dataset, groups=groups, has_named_groups=True)


def grouped(dataset: Dataset) -> Dataset:
    """Return the set with groups. Unless it has some, they are found from its files' names and its pixels."""
    if dataset.groups is not None:
        return dataset
    from lenet_cli.data.splits.finding_groups import find_groups

    return replace(dataset, groups=find_groups(dataset))


def log_groups(dataset: Dataset, action: str) -> None:
    """Say what is done to get a test error, and how many groups are kept whole by it."""
    _, first = np.unique(dataset.groups, return_index=True)
    kind = "groups" if dataset.has_named_groups else "groups of related images"
    log.info(f"{action}. The {len(dataset):,} images form {len(first):,} {kind}, and none is split")
    classes = len(dataset.class_counts())
    if len(first) <= _FEW_GROUPS * classes and 2 * len(first) < len(dataset) and not dataset.has_named_groups:
        log.warning(
            f"a class has only about {round(len(first) / classes)} groups of related images, such as videos "
            "or viewpoints, so the error is that on a group which the network has never seen; on more images "
            "like those that it trains on, it will be lower"
        )


def copies_in(asked: Dataset, others: Dataset, chosen: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
    """Tell which images are among the `chosen` others, also resized or saved again, or share their group."""
    chosen = np.ones(len(others), bool) if chosen is None else chosen
    found = among(asked.fingerprints, np.sort(others.fingerprints[chosen]))
    if asked.is_published:
        return found
    from lenet_cli.data.splits.near_duplicates import are_copies

    if asked.has_named_groups and others.has_named_groups:
        found |= among(asked.groups, np.sort(others.groups[chosen]))
    numbers = dict[str, int]()  # two sets may number their classes differently

    def classes(dataset: Dataset) -> NDArray[np.intp]:
        names = (folded(dataset.class_name(each)) for each in range(dataset.labels.max() + 1))
        return np.array([numbers.setdefault(name, len(numbers)) for name in names])[dataset.labels]

    return found | are_copies(
        asked.images, classes(asked), others.images, np.where(chosen, classes(others), -1)
    )
