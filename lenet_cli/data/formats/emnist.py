"""Corrections for EMNIST, in any format. Its files are recognised by their names."""

import logging
import math
import string
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from lenet_cli.data.arrays import is_square
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.files import File
from lenet_cli.data.names import words

log = logging.getLogger(__name__)

_BLOCK = 1024  # images turned at a time: in place, as the largest split is over 500 MB


def upright(images: NDArray[Any], file: File) -> NDArray[Any]:
    """Transpose the images of an EMNIST file, which stores them transposed. Leave other files' unchanged."""
    if not file.name.lower().startswith("emnist"):
        return images
    if images.ndim == 2 and is_square(images.shape[1]):
        images = images.reshape(len(images), math.isqrt(images.shape[1]), -1)
    elif images.ndim == 4 and images.shape[1] == 1:
        images = images.squeeze(1)
    elif images.ndim == 4 and images.shape[3] == 1:
        images = images.squeeze(3)
    if images.ndim != 3:
        return images
    log.info("%s: EMNIST stores its images transposed; they were turned upright", file)
    if images.shape[1] != images.shape[2]:
        return images.transpose(0, 2, 1)
    for start in range(0, len(images), _BLOCK):
        images[start : start + _BLOCK] = images[start : start + _BLOCK].transpose(0, 2, 1).copy()
    return images


def letters_from_zero(dataset: Dataset, file: File) -> Dataset:
    """Renumber EMNIST's letters from 1-26 to 0-25, and name them. Leave any other set unchanged."""
    labels = dataset.labels
    if words(file.name)[:2] == ["emnist", "letters"] and 1 <= labels.min() <= labels.max() <= 26:
        log.info("%s: EMNIST numbers its letters from 1; they became classes 0 to 25, A to Z", file)
        return replace(dataset, labels=labels - 1, class_names=tuple(string.ascii_uppercase))
    return dataset
