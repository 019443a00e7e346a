"""The layout as a value: which files are for training, validation and testing, and which are left unused."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import TypeAlias

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.names import Split
from lenet_cli.system.errors import LenetError


class Rank(IntEnum):
    """Of several things that could be a split, the first in this order is."""

    IDX = 0
    SPLIT_FOLDER = 1
    SPLIT_FILE = 2
    WHOLE_SET_FILE = 3
    CLASS_FOLDERS = 4
    OTHER_FILE = 5
    UNUSABLE = 6


@dataclass(frozen=True, eq=False)
class Part:
    """The files of one split."""

    origin: Entry  # what messages call it
    files: tuple[Entry, ...]  # pictures, or files of many images
    classes: tuple[str, ...] = ()  # each file's, where a folder, a name or a list gives it
    labels: tuple[Entry, ...] = ()  # a file of labels for each of `files`
    lists: tuple[Entry, ...] = ()  # the tables that gave `classes`
    class_list: Entry | None = None  # the names of numbered classes
    inner: Split | None = None  # which split to take from files that hold several
    are_pictures: bool = False
    labelled: bool = True
    rank: tuple[int, Rank] = (0, Rank.OTHER_FILE)  # how deep it lies, and then its kind
    fault: LenetError | None = None  # raised if the part is needed

    @property
    def inputs(self) -> tuple[Entry, ...]:
        return *self.files, *self.labels, *self.lists, *filter(None, [self.class_list])


Candidates: TypeAlias = dict[Split, list[Part]]


@dataclass(frozen=True, eq=False)
class Layout:
    training: Part | None = None
    validation: Part | None = None
    test: Part | None = None  # None: a part of the training set is held out
    roots: tuple[Entry, ...] = ()  # the folders and archives that the flags named
    reasons: Mapping[Entry, str] = field(default_factory=dict)  # why some of their contents are no part
    validation_is_test: bool = False  # for lack of any other
    named: tuple[Path, ...] = ()  # by the flags, needed or not

    @property
    def parts(self) -> list[Part]:
        return [part for part in (self.training, self.validation, self.test) if part]

    def inputs(self) -> Iterator[Path]:
        """Every path that no output may replace."""
        files = [file for part in self.parts for file in part.inputs]
        archives = {
            each
            for parent in {file.parent for file in files}
            if parent
            for each in (parent, *parent.ancestors())
        }
        files += [file for entry in self.reasons for file in (entry, *entry.files())]
        yield from self.named
        yield from (entry.path for entry in (*archives, *files))

    def unused(self) -> list[str]:
        """The largest files and folders in which nothing is used."""
        used = {file.path for part in self.parts for file in part.inputs}
        holders = {folder for path in {path.parent for path in used} for folder in (path, *path.parents)}

        def search(entries: Iterable[Entry]) -> Iterator[str]:
            for entry in entries:
                if entry.path in holders:
                    yield from search(entry.children)
                elif entry.path not in used:
                    reason = f" ({self.reasons[entry]})" if entry in self.reasons else ""
                    yield f"{entry}{'/' * entry.is_folder}{reason}"

        return list(dict.fromkeys(search(child for root in self.roots for child in root.children)))
