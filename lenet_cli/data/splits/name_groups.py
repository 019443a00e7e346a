"""The groups that paths show: a subfolder, or a shared stem as in `img7_flip.jpg` and `clip03_0001.jpg`.

Names only propose groups. A stem's *pattern* has `#` for each number, as in `clip#`. All groups of one
pattern are accepted or rejected together, by whether their images look alike.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.splits.thumbnails import by_class, thumbnails

_WORD_BREAK = re.compile(r"(?<=[^-_. (])[-_. (]+(?=[^\W_])|(?<=\d)(?=[^\W\d_])")
_ENDING = re.compile(r"(_(jpe?g|png)\.rf\.\w+)?\.[^.]*$")  # Roboflow adds a hash to each edited copy
# The largest share of its class that a group may be. More is no group, like cat_1 to cat_500.
_LARGEST_FOLDER = 1 / 3
_LARGEST_WORD = 1 / 2  # for a stem with no number
_LARGEST_NUMBERED = 0.85
# Groups of so many images, or of this share of their class, cost little if they are false.
_SMALL_GROUP = 3
_SMALL_SHARE = 0.1
# The evidence that a large group needs, as a share of the way from chance to certainty. A stem with no
# number, such as IMG, more often names a source of many pictures.
_EVIDENCE_FOR_NUMBERED = 0.3
_EVIDENCE_FOR_WORD = 0.8
_SAMPLE_SIZE = 200  # the most images of a class whose nearest neighbours are looked up


def related_by_name(
    paths: Sequence[Sequence[str]], labels: NDArray[np.int32], images: NDArray[np.uint8]
) -> NDArray[np.intp]:
    """Return, for each picture, the index of the first one in its group. A path is a sequence of names."""
    folders = [(label, *path[:-1]) for label, path in zip(labels.tolist(), paths, strict=True)]
    class_sizes = np.bincount(labels)[labels]
    file_stems = [_ENDING.sub("", path[-1].lower()) for path in paths]
    original_stems = _original_stems(file_stems, folders, class_sizes)
    shorter_stems = [_without_last_word(stem) for stem in original_stems]

    # First join each original with its edited copies, and then the pictures that differ in a last word.
    groups = np.arange(len(paths))
    for stems in (original_stems, shorter_stems):
        firsts, sizes = _group_by_key(list(zip(folders, stems, strict=True)))
        patterns = np.array([re.sub(r"\d+", "#", stem) for stem in stems])
        has_number = np.char.count(patterns, "#") > 0
        largest_share = np.where(has_number, _LARGEST_NUMBERED, _LARGEST_WORD)
        proposed = np.where(sizes <= largest_share * class_sizes, firsts, groups)
        accepted = _accepted_patterns(proposed, groups, patterns, labels, images)
        groups = np.where(np.isin(patterns, accepted), proposed, groups)

    # A subfolder is a group without any test, unless it is much of its class.
    firsts, sizes = _group_by_key(folders)
    return np.where(sizes <= _LARGEST_FOLDER * class_sizes, firsts, groups)


def _original_stems(
    stems: list[str], folders: Sequence[Hashable], class_sizes: NDArray[np.intp]
) -> list[str]:
    """Return the shortest prefix of each stem that is another file's stem, as `img7` is of `img7_flip`.

    A stem stays whole if it has no such prefix, or only prefixes that too many files share.
    """
    present = set(zip(folders, stems, strict=True))
    prefixes_of_stem = []
    copy_counts = Counter[tuple[Hashable, str]]()
    for folder, stem in zip(folders, stems, strict=True):
        prefixes = [stem[: match.start()] for match in _WORD_BREAK.finditer(stem)]
        prefixes = [prefix for prefix in prefixes if (folder, prefix) in present]
        prefixes_of_stem.append(prefixes)
        for prefix in prefixes:
            copy_counts[folder, prefix] += 1

    originals = []
    for folder, stem, prefixes, class_size in zip(folders, stems, prefixes_of_stem, class_sizes, strict=True):
        usable = (each for each in prefixes if copy_counts[folder, each] <= _LARGEST_WORD * class_size)
        originals.append(next(usable, stem))
    return originals


def _without_last_word(stem: str) -> str:
    breaks = list(_WORD_BREAK.finditer(stem))
    return stem[: breaks[-1].start()] if breaks else stem


def _group_by_key(keys: Sequence[Hashable]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return, for each key, the index of its first occurrence and the number of its occurrences."""
    seen: dict[Hashable, int] = {}
    firsts = np.array([seen.setdefault(key, index) for index, key in enumerate(keys)])
    return firsts, np.bincount(firsts)[firsts]


@dataclass
class _Evidence:
    """How often an image's nearest neighbour is in the group that its name proposes, for one pattern."""

    images: int = 0  # how many were tested
    hits: int = 0  # how many of those have their nearest neighbour in their proposed group
    expected_hits: float = 0.0  # how many would by chance
    added: int = 0  # how many images the proposal adds to their groups, in total

    def supports(self, pattern: str) -> bool:
        """Tell whether the proposed groups are real.

        Large ones need clear evidence, since `batch1_7.png` may only number a batch. Small ones are
        accepted unless the neighbours avoid them, as they do where the stem names an exposure.
        """
        expected = self.expected_hits
        mean_size = 1 + self.added / self.images
        mean_share = expected / self.images
        if mean_size <= _SMALL_GROUP or mean_share <= _SMALL_SHARE:
            return self.hits >= expected - 2 * math.sqrt(expected)
        needed = _EVIDENCE_FOR_NUMBERED if "#" in pattern else _EVIDENCE_FOR_WORD
        return self.hits >= expected + needed * (self.images - expected)


def _accepted_patterns(
    proposed: NDArray[np.intp],
    known: NDArray[np.intp],
    patterns: NDArray[np.str_],
    labels: NDArray[np.int32],
    images: NDArray[np.uint8],
) -> list[str]:
    """Return the patterns whose `proposed` groups the pixels support, beyond the finer `known` groups."""
    known_sizes = np.bincount(known)[known]
    added = np.bincount(proposed)[proposed] - known_sizes  # to each image's group, by the proposal
    evidence = defaultdict[str, _Evidence](_Evidence)
    for indices in by_class(labels, np.arange(len(labels))):
        affected = np.flatnonzero(added[indices] > 0)
        if not len(affected):
            continue
        sample = affected[:: math.ceil(len(affected) / _SAMPLE_SIZE)]
        rows = thumbnails(images, indices)
        similarity = rows[sample] @ rows.T
        is_known_together = known[indices[sample], None] == known[indices]
        similarity[is_known_together] = -np.inf
        neighbours = indices[similarity.argmax(axis=1)]
        for index, nearest in zip(indices[sample], neighbours, strict=True):
            tally = evidence[patterns[index]]
            tally.images += 1
            tally.hits += int(proposed[nearest] == proposed[index])
            tally.added += added[index]
            tally.expected_hits += added[index] / (len(indices) - known_sizes[index])
    rejected = {pattern for pattern, tally in evidence.items() if not tally.supports(pattern)}

    # A pattern that the sample has missed is accepted if all its groups are small.
    is_small = added < _SMALL_GROUP
    always_small = set(patterns[is_small].tolist()) - set(patterns[~is_small].tolist())
    return list((evidence.keys() | always_small) - rejected)
