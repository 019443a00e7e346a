"""What the module of a format provides, and what it is asked for."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from lenet_cli.data.files import File
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.names import Split
from lenet_cli.data.sources import Sources
from lenet_cli.model.metadata import ModelMetadata

# The splits that a file holds, or only None if it is one whole, and whether each has labels in the file.
Contents: TypeAlias = dict[Split | None, bool]


class Request(NamedTuple):
    sources: Sources
    metadata: ModelMetadata
    role: Split | None = None  # what the images will be used as. With None, their labels do not matter.
    split: Split | None = None  # which to take from a file that holds several


def one_set_with_labels(file: File, sources: Sources) -> Contents:
    return {None: True}


def one_set_without_labels(file: File, sources: Sources) -> Contents:
    return {None: False}


class Reader(NamedTuple):
    read: Callable[[File, Request], Stored]
    contents: Callable[[File, Sources], Contents] = one_set_with_labels
    # Gives images the labels in a separate file of this format.
    add_labels: Callable[[Stored, File, Request], Stored] | None = None
    class_lists: tuple[str, ...] = ()  # the names of files beside it that name its classes
    is_verbatim: bool = False  # whether its images are used as they are stored, as lenet.cu uses them
