"""Finding the picture that a cell of a list means: by its path or its name, with or without the suffix."""

import re
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from lenet_cli.data.files import Parts
from lenet_cli.data.names import Split, normalised_name
from lenet_cli.data.samples import Sample

_MOST_SAME_NAME = 20  # with more pictures of one name, only their paths can tell them apart


class Matches(NamedTuple):
    """The pictures that one cell may mean."""

    pictures: list[Sample]
    ruled_out: list[Sample]  # those of the same name and split that lie outside the table's folder


class PictureIndex:
    """Pictures, indexed by every ending of their paths."""

    def __init__(self, samples: list[Sample]) -> None:
        self._samples = samples

    def has_name(self, cell: str) -> bool:
        """Tell whether any picture has the file name that a cell ends with."""
        return _split_path(cell)[-1:] in self._by_ending

    def find(self, cell: str, folder: Parts, split: Split | None) -> Matches:
        """Find the pictures that a cell may mean. A bare name is of the table's `folder` and `split`."""
        parts = _split_path(cell)
        found = self._with_longest_ending(folder, parts)
        if len(found) > _MOST_SAME_NAME:
            return Matches(found, [])

        outside = []
        if folder and len(parts) == 1 and folder in self._folders:
            outside = [each for each in found if each.file.parts[: len(folder)] != folder]
            found = [each for each in found if each not in outside]
        found = _of_split(found, split)
        if not found:
            return Matches([], [])
        return Matches(found, [each for each in outside if each.split == found[0].split])

    def _with_longest_ending(self, folder: Parts, parts: Parts) -> list[Sample]:
        """Return the pictures at this path from the folder, or else those that share most of its ending."""
        if found := self._by_ending.get((*map(_key, folder), *parts)):
            return found
        for start in range(len(parts)):
            if found := self._by_ending.get(parts[start:]):
                return found
        return []

    @cached_property
    def _by_ending(self) -> dict[Parts, list[Sample]]:
        index = defaultdict[Parts, list[Sample]](list)
        for sample in self._samples:
            *folders, name = map(_key, sample.file.parts)
            stem = normalised_name(name.rpartition(".")[0])
            spellings = {name, stem} - {""}
            for start in range(len(folders) + 1):
                for spelling in spellings:
                    index[*folders[start:], spelling].append(sample)
        return index

    @cached_property
    def _folders(self) -> set[Parts]:
        """Return every folder that holds pictures, directly or further down."""
        paths = (sample.file.parts for sample in self._samples)
        return {path[:depth] for path in paths for depth in range(len(path))}


def _of_split(samples: list[Sample], split: Split | None) -> list[Sample]:
    """Keep the pictures of a row's split. If there are none, keep those that the row could move there."""
    if in_split := [each for each in samples if each.split == (split or "train")]:
        return in_split
    return [each for each in samples if not split or each.split in (None, "train")]


@lru_cache(maxsize=1024)  # the names of folders recur
def _key(name: str) -> str:
    """Return one key for the spellings of a name, such as `A%20b` and `a b`."""
    return normalised_name(unquote(name))


def _split_path(cell: str) -> Parts:
    """Split a path, or an address as labelling tools write it, such as `/data/?d=images/a%20b.jpg`."""
    names = re.split(r"[/\\]|\?\w+=", cell)
    return tuple(_key(name) for name in names if name != ".") or ("",)
