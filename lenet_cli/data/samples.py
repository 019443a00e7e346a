"""A data set as a table of samples: where each image lies, with its label and its split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lenet_cli.data.files import File
from lenet_cli.data.formats.registry import format_of
from lenet_cli.data.limits import SkipReason
from lenet_cli.data.names import Split
from lenet_cli.system.errors import LenetError


class Sample(NamedTuple):
    file: File  # a picture, or a file of many images
    label: str | SkipReason | None = None
    split: Split | None = None
    group: str = ""  # as a list gives it


@dataclass(frozen=True, eq=False)
class Part:
    """The samples of one split."""

    origin: Path  # its file, or the folder that its files share
    samples: Sequence[Sample]
    are_pictures: bool = False
    labelled: bool = True
    inner: Split | None = None  # which split to take from files that hold several
    labels: tuple[File, ...] = ()  # a file of labels for each file of images
    lists: tuple[File, ...] = ()  # the tables that list the pictures
    class_list: File | None = None  # the names of numbered classes
    fault: LenetError | None = None  # raised if the part is needed

    @property
    def files(self) -> list[File]:
        return [each.file for each in self.samples]

    @property
    def source(self) -> str:
        """Return what messages call it, with its file of labels."""
        return f"{self.origin} and {self.labels[0]}" if len(self.labels) == 1 else str(self.origin)

    @property
    def format(self) -> str:
        """Return the name of its files' format."""
        return "picture" if self.are_pictures else format_of(self.samples[0].file).name

    @property
    def classes(self) -> list[str]:
        """Return the labels of the samples whose folder, name or list gives one."""
        return [each.label for each in self.samples if isinstance(each.label, str)]

    @property
    def inputs(self) -> list[File]:
        return [*self.files, *self.labels, *self.lists, *filter(None, [self.class_list])]


@dataclass(frozen=True, eq=False)
class Layout:
    training: Part | None = None
    validation: Part | None = None
    test: Part | None = None  # None: a part of the training set is held out
    listing: Sequence[File] = ()  # all that is in the folders and archives that the flags named
    spared: Sequence[Path] = ()  # what the flags name, needed or not, and test images with no labels

    def inputs(self) -> Iterator[Path]:
        """Give every path that no output may replace."""
        yield from self.spared
        yield from (file.container or file.path for file in self._used())

    def unused(self) -> list[str]:
        """Return the largest files and folders in which nothing is used."""
        used = {file.path for file in self._used()}
        spare = [file for file in self.listing if file.path not in used]
        if not spare:
            return []
        holders = {each for folder in {path.parent for path in used} for each in (folder, *folder.parents)}
        found: dict[str, None] = {}
        for file in spare:
            folders = [each for each in file.path.parents[: len(file.parts) - 1] if each not in holders]
            found[f"{folders[-1]}/" if folders else str(file)] = None
        return list(found)

    def _used(self) -> Iterator[File]:
        return (file for part in (self.training, self.validation, self.test) if part for file in part.inputs)
