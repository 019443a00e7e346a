"""Reading a file of images or of labels, whatever its format."""

import logging
import string
from dataclasses import replace
from pathlib import Path

from lenet_cli.datasets.arrays import from_arrays
from lenet_cli.datasets.dataset import Dataset
from lenet_cli.datasets.files import format_of, naming_failures
from lenet_cli.datasets.finding import Part, words
from lenet_cli.datasets.formats.idx import read_idx_images, read_idx_labels
from lenet_cli.datasets.formats.numpy_files import read_npy, read_npz, read_npz_labels
from lenet_cli.datasets.formats.tables import read_csv, read_csv_labels
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)


def read_set(path: Path, labels_path: Path | None, part: Part) -> Dataset:
    images, labels = read_images(path, part)
    if labels_path:
        if labels is not None:
            raise LenetError(f"{path} has its own labels; leave {labels_path} out")
        labels = _read_labels(labels_path, part)
    if labels is None:
        raise LenetError(
            f"{path} has no labels, and none were found beside it; name them with --{part}_labels"
        )
    with naming_failures(path):
        dataset = from_arrays(images, labels, f"{path} and {labels_path}" if labels_path else str(path))
    if words(path.name)[:2] == ["emnist", "letters"] and 1 <= labels.min() <= labels.max() <= 26:
        log.info("%s: EMNIST numbers its letters from 1; they became classes 0 to 25, A to Z", path)
        return replace(dataset, labels=dataset.labels - 1, class_names=tuple(string.ascii_uppercase))
    return dataset


def read_images(path: Path, part: Part) -> tuple[Array, Array | None]:
    """The images as they are stored, with their labels if the file has those too."""
    match format_of(path):
        case "idx":
            return read_idx_images(path), None
        case "npy":
            return read_npy(path), None
        case "npz":
            return read_npz(path, part)
        case "csv":
            return read_csv(path)
        case "picture":
            raise LenetError(f"{path} is one picture; give a folder that holds a folder for each class")


def _read_labels(path: Path, part: Part) -> Array:
    match format_of(path):
        case "idx":
            return read_idx_labels(path)
        case "npy":
            return read_npy(path)
        case "npz":
            return read_npz_labels(path, part)
        case "csv":
            return read_csv_labels(path)
        case "picture":
            raise LenetError(f"{path} is a picture, not labels; give an IDX, NumPy or CSV file")
