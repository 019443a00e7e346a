"""Finding the picture that a cell of a list means: by its path or its name, with or without the suffix."""

import re
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from lenet_cli.data.files import Parts
from lenet_cli.data.names import Split, folded
from lenet_cli.data.samples import Sample

_MOST_NAMESAKES = 20  # that are told apart by anything but their paths


class Found(NamedTuple):
    pictures: list[Sample]
    elsewhere: list[Sample]  # of the same name and split, outside the table's folder


class PictureIndex:
    def __init__(self, samples: list[Sample]) -> None:
        self._samples = samples

    def knows(self, cell: str) -> bool:
        return _parts(cell)[-1:] in self._by_ending

    def find(self, cell: str, folder: Parts, split: Split | None) -> Found:
        """Find the pictures that a cell may mean. A bare name is of the table's `folder` and `split`."""
        parts = _parts(cell)
        found = self._by_ending.get((*map(_key, folder), *parts), [])
        for start in range(len(parts)):
            found = found or self._by_ending.get(parts[start:], [])
        if len(found) > _MOST_NAMESAKES:
            return Found(found, [])
        elsewhere = []
        if folder and len(parts) == 1 and folder in self._folders:
            elsewhere = [each for each in found if each.file.parts[: len(folder)] != folder]
            found = [each for each in found if each not in elsewhere]
        in_split = [each for each in found if each.split == (split or "train")]
        found = in_split or [each for each in found if not split or each.split in (None, "train")]
        return Found(found, [each for each in elsewhere if found and each.split == found[0].split])

    @cached_property
    def _by_ending(self) -> dict[Parts, list[Sample]]:
        found = defaultdict[Parts, list[Sample]](list)
        for sample in self._samples:
            *folders, name = map(_key, sample.file.parts)
            spellings = {name, folded(name.rpartition(".")[0])} - {""}
            for start in range(len(folders) + 1):
                for spelling in spellings:
                    found[*folders[start:], spelling].append(sample)
        return found

    @cached_property
    def _folders(self) -> set[Parts]:
        paths = (sample.file.parts for sample in self._samples)
        return {path[:depth] for path in paths for depth in range(len(path))}


@lru_cache(maxsize=1024)  # the names of folders recur
def _key(name: str) -> str:
    return folded(unquote(name))


def _parts(cell: str) -> Parts:
    """Split a path, or an address as labelling tools write it, such as `/data/?d=images/a%20b.jpg`."""
    return tuple(_key(part) for part in re.split(r"[/\\]|\?\w+=", cell) if part != ".") or ("",)
