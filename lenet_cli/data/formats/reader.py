"""The interface between a format's module and the rest of the program. `__init__.py` says how to add one."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from lenet_cli.data.files import File
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.names import Split
from lenet_cli.data.sources import Sources
from lenet_cli.model.metadata import ModelMetadata

# For each split in a file, whether the file also has its labels: {"train": True, "test": False}.
# A file that is not divided into splits has the one key None.
Contents: TypeAlias = dict[Split | None, bool]


class Request(NamedTuple):
    """What a reader is asked to read. The reader of a simple format can ignore it."""

    sources: Sources  # the user's data flags, such as --label_column
    metadata: ModelMetadata  # the network's input size and pixel range, as far as they are known
    role: Split | None = None  # what the images will be used for. None: their labels are not needed.
    split: Split | None = None  # which split to take from a file that holds several


def one_set_with_labels(file: File, sources: Sources) -> Contents:
    """Describe a file that holds images and their labels, as a CIFAR batch does."""
    return {None: True}


def one_set_without_labels(file: File, sources: Sources) -> Contents:
    """Describe a file whose labels are in a separate file, as those of IDX images are."""
    return {None: False}


class Reader(NamedTuple):
    """How to read one format. Its module provides this as `READER`. Only `read` is required."""

    # Reads the images of one file, and their labels if it has them. It raises `LenetError` for a bad file.
    read: Callable[[File, Request], Stored]
    # Tells which splits a file holds, and which of them have labels. It is called before `read`.
    contents: Callable[[File, Sources], Contents] = one_set_with_labels
    # Reads a separate file of labels in this format, and adds them to images that are read already.
    add_labels: Callable[[Stored, File, Request], Stored] | None = None
    class_lists: tuple[str, ...] = ()  # the names of files, beside the data, that may list the class names
    # True only for IDX and CIFAR, the formats of published benchmarks. Their images get no handwriting
    # clean-up, a file of a published size is not searched for copies, and its training file is trained on
    # whole unless the run holds images out.
    is_benchmark_format: bool = False
