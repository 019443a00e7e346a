"""The groups that paths show: a subfolder, or a shared stem as in `img7_flip.jpg` and `clip03_0001.jpg`.

A name is only a claim. All stems of one pattern, such as `clip#`, are tested together against the pixels.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.splits.thumbnails import by_class, thumbnails

_WORD_BREAK = re.compile(r"(?<=[^-_. (])[-_. (]+(?=[^\W_])|(?<=\d)(?=[^\W\d_])")
_ENDING = re.compile(r"(_(jpe?g|png)\.rf\.\w+)?\.[^.]*$")  # Roboflow adds a hash to each edited copy
# The largest share of its class that a group may be. More is no group, like cat_1 to cat_500.
_LARGEST_FOLDER, _LARGEST_WORD, _LARGEST_NUMBERED = 1 / 3, 1 / 2, 0.85
_SMALL_GROUP, _SMALL_SHARE = 3, 0.1  # groups of so many images, or of this share, cost little if false
# The evidence that a large group needs, as a share of the way from chance to certainty. A stem with no
# number, such as IMG, more often names a source of many pictures.
_FOR_NUMBERED, _FOR_WORD = 0.3, 0.8
_SAMPLE = 200  # images of a class whose nearest neighbours are looked up


def related_by_name(
    paths: Sequence[Sequence[str]], labels: NDArray[np.int32], images: NDArray[np.uint8]
) -> NDArray[np.intp]:
    """Return, for each picture, the index of the first one in its group. A path is a sequence of names."""
    folders = [(label, *path[:-1]) for label, path in zip(labels.tolist(), paths, strict=True)]
    class_sizes = np.bincount(labels)[labels]
    originals = _originals([_ENDING.sub("", path[-1].lower()) for path in paths], folders, class_sizes)

    leaders = np.arange(len(paths))
    for stems in (originals, [_less_last_word(stem) for stem in originals]):
        firsts, sizes = _join(list(zip(folders, stems, strict=True)))
        patterns = np.array([re.sub(r"\d+", "#", stem) for stem in stems])
        largest = np.where(np.char.count(patterns, "#"), _LARGEST_NUMBERED, _LARGEST_WORD)
        claimed = np.where(sizes <= largest * class_sizes, firsts, leaders)
        believed = _believed_patterns(claimed, leaders, patterns, labels, images)
        leaders = np.where(np.isin(patterns, believed), claimed, leaders)
    firsts, sizes = _join(folders)
    return np.where(sizes <= _LARGEST_FOLDER * class_sizes, firsts, leaders)


def _originals(stems: list[str], folders: Sequence[Hashable], class_sizes: NDArray[np.intp]) -> list[str]:
    """Return the shortest start of each stem that is another file's stem, as `img7` is of `img7_flip`."""
    present = set(zip(folders, stems, strict=True))
    candidates = []
    for folder, stem in zip(folders, stems, strict=True):
        starts = [(folder, stem[: match.start()]) for match in _WORD_BREAK.finditer(stem)]
        candidates.append([start for start in starts if start in present])
    copies = Counter(start for starts in candidates for start in starts)
    return [
        next((start[1] for start in starts if copies[start] <= _LARGEST_WORD * class_size), stem)
        for stem, starts, class_size in zip(stems, candidates, class_sizes, strict=True)
    ]


def _less_last_word(stem: str) -> str:
    breaks = list(_WORD_BREAK.finditer(stem))
    return stem[: breaks[-1].start()] if breaks else stem


def _join(keys: Sequence[Hashable]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return, for each key, the index of its first occurrence and the number of its occurrences."""
    seen: dict[Hashable, int] = {}
    firsts = np.array([seen.setdefault(key, index) for index, key in enumerate(keys)])
    return firsts, np.bincount(firsts)[firsts]


class _Evidence:
    """How often an image's nearest neighbour is in the group that its name claims."""

    def __init__(self) -> None:
        self.images = self.hits = self.companions = 0
        self.expected_hits = 0.0  # by chance

    def supports(self, pattern: str) -> bool:
        """Judge the groups. Large ones need clear evidence, since `batch1_7.png` may only number a batch.

        Small ones stand unless the neighbours avoid them, as they do where the stem names an exposure.
        """
        expected = self.expected_hits
        if 1 + self.companions / self.images <= _SMALL_GROUP or expected / self.images <= _SMALL_SHARE:
            return self.hits >= expected - 2 * math.sqrt(expected)
        needed = _FOR_NUMBERED if "#" in pattern else _FOR_WORD
        return self.hits >= expected + needed * (self.images - expected)


def _believed_patterns(
    claimed: NDArray[np.intp],
    known: NDArray[np.intp],
    patterns: NDArray[np.str_],
    labels: NDArray[np.int32],
    images: NDArray[np.uint8],
) -> list[str]:
    """Return the patterns whose `claimed` groups the pixels support, beyond the finer `known` groups."""
    known_sizes = np.bincount(known)[known]
    companions = np.bincount(claimed)[claimed] - known_sizes
    evidence = defaultdict[str, _Evidence](_Evidence)
    for indices in by_class(labels, np.arange(len(labels))):
        members = np.flatnonzero(companions[indices] > 0)
        if not len(members):
            continue
        sample = members[:: math.ceil(len(members) / _SAMPLE)]
        rows = thumbnails(images, indices)
        similarity = rows[sample] @ rows.T
        similarity[known[indices[sample], None] == known[indices]] = -np.inf
        for index, nearest in zip(indices[sample], indices[similarity.argmax(axis=1)], strict=True):
            tally = evidence[patterns[index]]
            tally.images += 1
            tally.hits += int(claimed[nearest] == claimed[index])
            tally.companions += companions[index]
            tally.expected_hits += companions[index] / (len(indices) - known_sizes[index])
    doubted = [pattern for pattern, tally in evidence.items() if not tally.supports(pattern)]
    is_small = companions < _SMALL_GROUP
    untested = {*patterns[is_small].tolist()} - {*patterns[~is_small].tolist()}  # the sample has missed them
    return list((evidence.keys() | untested) - {*doubted})
