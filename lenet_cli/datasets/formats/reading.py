"""Reading a file of images or of labels, whatever its format. Each reader is imported when it is needed."""

from collections.abc import Sequence
from typing import NamedTuple

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.formats.cifar import read_cifar
from lenet_cli.datasets.formats.detection import format_of
from lenet_cli.datasets.formats.idx import read_idx_images, read_idx_labels
from lenet_cli.datasets.names import Split
from lenet_cli.model.record import Record
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError


class Stored(NamedTuple):
    images: Array | list[Entry]  # as they are stored: an array of any layout, or encoded pictures
    labels: Array = None
    class_names: tuple[str, ...] | None = None  # of numbered labels
    counts: Sequence[int] = ()  # of the images in each file, once several are joined


def read_images(file: Entry, split: Split | None, role: Split, record: Record) -> Stored:
    """`split` picks from a file that holds several. Otherwise `role` says which array's name to expect."""
    match format_of(file):
        case "idx":
            return Stored(read_idx_images(file))
        case "cifar":
            return Stored(*read_cifar(file))
        case "npy" | "npz" as kind:
            from lenet_cli.datasets.formats.numpy_files import read_npy, read_npz

            return Stored(read_npy(file)) if kind == "npy" else Stored(*read_npz(file, split or role))
        case "table":
            from lenet_cli.datasets.formats.tables import read_table

            return Stored(*read_table(file, split, record))
        case "parquet":
            from lenet_cli.datasets.formats.parquet import read_parquet

            return Stored(*read_parquet(file, split))
        case "picture":
            raise LenetError(f"{file} is one picture; give a folder that holds a folder for each class")
        case "archive":
            raise LenetError(f"{file} is an archive inside an archive or under another name; unpack it")


def read_labels(file: Entry, role: Split) -> Array | None:
    match kind := format_of(file):
        case "idx":
            return read_idx_labels(file)
        case "npy" | "npz":
            from lenet_cli.datasets.formats.numpy_files import read_npy, read_npz_labels

            return read_npy(file) if kind == "npy" else read_npz_labels(file, role)
        case "table":
            from lenet_cli.datasets.formats.table_labels import read_table_labels

            return read_table_labels(file)
    raise LenetError(f"{file} holds {kind} data, not labels; give an IDX, NumPy or CSV file")


def splits_in(file: Entry) -> dict[Split | None, bool]:
    """The splits that a file holds, or None if it is one whole, and whether each has labels in it."""
    match format_of(file):
        case "npz":
            from lenet_cli.datasets.formats.numpy_files import splits_in_npz

            return splits_in_npz(file)
        case "table":
            from lenet_cli.datasets.formats.tables import splits_in_table

            return splits_in_table(file)
        case "parquet":
            from lenet_cli.datasets.formats.parquet import splits_in_parquet

            return splits_in_parquet(file)
        case kind:
            return {None: kind not in ("idx", "npy")}
