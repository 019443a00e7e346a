"""The groups that paths show: a subfolder, or a shared stem as in `img7_flip.jpg` and `clip03_0001.jpg`."""

import math
import re
from collections import Counter
from collections.abc import Container, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.splits.thumbnails import by_class, thumbnails

_SEPARATOR = re.compile(r"(?<=[^\W_])[-_. (]+(?=[^\W_])")
_LARGEST_FOLDER, _LARGEST_STEM = 1 / 3, 1 / 2  # shares of a class. More is no group, like cat_1 to cat_500.
_SMALL_GROUP, _SMALL_SHARE = 3, 0.1  # groups of so many images, or of this share, cost little if false
_CLEAR_EVIDENCE = 0.3  # of the way from chance to certainty
_SAMPLE = 200  # images of a class whose nearest neighbours are looked up


def related_by_name(
    paths: Sequence[Sequence[str]], labels: NDArray[np.int32], images: NDArray[np.uint8]
) -> NDArray[np.intp]:
    """Return, for each picture, the index of the first one in its group. A path is a sequence of names."""
    folders = [(label, *path[:-1]) for label, path in zip(labels.tolist(), paths, strict=True)]
    stems = [path[-1].rsplit(".", 1)[0].lower() for path in paths]
    present = set(zip(folders, stems, strict=True))
    originals = [_original(stem, folder, present) for folder, stem in zip(folders, stems, strict=True)]

    leaders = np.arange(len(paths))
    for keys in (originals, [_less_last_word(stem) for stem in originals]):
        coarser = _with_groups(leaders, list(zip(folders, keys, strict=True)), labels, _LARGEST_STEM)
        if (coarser != leaders).any() and _pixels_agree(coarser, labels, images):
            leaders = coarser
    return _with_groups(leaders, folders, labels, _LARGEST_FOLDER)


def _original(stem: str, folder: Hashable, present: Container[object]) -> str:
    """Return the shortest start of the stem that is a file's whole stem, as `img7` is of `img7_flip`."""
    starts = (stem[: separator.start()] for separator in _SEPARATOR.finditer(stem))
    return next((start for start in starts if (folder, start) in present), stem)


def _less_last_word(stem: str) -> str:
    separators = list(_SEPARATOR.finditer(stem))
    return stem[: separators[-1].start()] if separators else stem


def _with_groups(
    leaders: NDArray[np.intp], keys: Sequence[Hashable], labels: NDArray[np.int32], largest_share: float
) -> NDArray[np.intp]:
    """Join the images that share a key, unless they are too large a share of their class."""
    sizes, firsts = Counter(keys), dict[Hashable, int]()
    joined = [firsts.setdefault(key, index) for index, key in enumerate(keys)]
    is_small = np.array([sizes[key] for key in keys]) <= largest_share * np.bincount(labels)[labels]
    return np.where(is_small, joined, leaders)


def _pixels_agree(leaders: NDArray[np.intp], labels: NDArray[np.int32], images: NDArray[np.uint8]) -> bool:
    """Test the groups by how often an image's nearest neighbour is in its own.

    Large groups need clear evidence, since `batch1_7.png` may only number a batch. Small ones stand unless
    the neighbours avoid them, as they do where the stem names an exposure and the number an object.
    """
    sizes = np.bincount(leaders)[leaders]
    asked = hits = 0
    expected = companions = 0.0
    for indices in by_class(labels, np.arange(len(labels))):
        members = np.flatnonzero(sizes[indices] > 1)
        if not len(members):
            continue
        sample = members[:: math.ceil(len(members) / _SAMPLE)]
        rows = thumbnails(images, indices)
        similarity = rows[sample] @ rows.T
        similarity[np.arange(len(sample)), sample] = -np.inf
        asked += len(sample)
        hits += int((leaders[indices[similarity.argmax(axis=1)]] == leaders[indices[sample]]).sum())
        others_in_group = int((sizes[indices[sample]] - 1).sum())
        companions += others_in_group
        expected += others_in_group / (len(indices) - 1)
    are_small = 1 + companions / asked <= _SMALL_GROUP or expected / asked <= _SMALL_SHARE
    if are_small:
        return hits >= expected - 2 * math.sqrt(expected)
    return hits >= expected + _CLEAR_EVIDENCE * (asked - expected)
