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
    """One file, with what its path or a list of files says about it."""

    file: File  # a picture, or a file of many images
    label: str | SkipReason | None = None  # None: only the file's content can give labels
    split: Split | None = None
    group: str = ""  # its cell in the column of --group_by, if a list has one


@dataclass(frozen=True, eq=False)
class SplitFiles:
    """The samples of one split."""

    origin: Path  # its file, or the folder that its files share
    samples: Sequence[Sample]
    are_pictures: bool = False  # whether each file is one image
    labelled: bool = True
    inner: Split | None = None  # which split to take from files that hold several
    labels: tuple[File, ...] = ()  # a file of labels for each file of images
    lists: tuple[File, ...] = ()  # the tables that list the pictures
    class_list: File | None = None  # a file with the names of numbered classes
    fault: LenetError | None = None  # what is wrong with the part; it is raised only if the part is needed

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
        """Return every file that is read for this part."""
        return [*self.files, *self.labels, *self.lists, *filter(None, [self.class_list])]


@dataclass(frozen=True, eq=False)
class Layout:
    """Which files are for training, validation and testing. No pixels have been read yet."""

    training: SplitFiles | None = None
    validation: SplitFiles | None = None
    test: SplitFiles | None = None  # None: a part of the training set is held out
    listing: Sequence[File] = ()  # all that is in the folders and archives that the flags named
    protected_paths: Sequence[
        Path
    ] = ()  # inputs that may go unread: what the flags name, and unlabelled test images

    def inputs(self) -> Iterator[Path]:
        """Give every path that no output may replace."""
        yield from self.protected_paths
        yield from (file.container or file.path for file in self._used())

    def unused(self) -> list[str]:
        """Return the largest files and folders in which nothing is used."""
        used = {file.path for file in self._used()}
        unused_files = [file for file in self.listing if file.path not in used]
        if not unused_files:
            return []
        parents = {path.parent for path in used}
        used_folders = {each for folder in parents for each in (folder, *folder.parents)}
        names = []
        for file in unused_files:
            folders = file.path.parents[: len(file.parts) - 1]  # from the innermost, below the one named
            unused_folders = [folder for folder in folders if folder not in used_folders]
            names.append(f"{unused_folders[-1]}/" if unused_folders else str(file))
        return list(dict.fromkeys(names))

    def _used(self) -> Iterator[File]:
        return (file for part in (self.training, self.validation, self.test) if part for file in part.inputs)
