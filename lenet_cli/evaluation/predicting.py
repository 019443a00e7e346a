"""Classifying the files that `predict` is given, a part at a time, so that memory stays flat."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.files import File
from lenet_cli.data.pixels import MAX_BYTES_IN_MEMORY
from lenet_cli.evaluation.answers import Answer, answers
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.evaluation.unlabelled import Unlabelled, joined, read_unlabelled
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError
from lenet_cli.system.progress import progress

MOST_FILES = 10_000  # the most files that are read at a time


class Predicted(NamedTuple):
    """The answer for one image, and where that image came from."""

    file: File
    number: int | None  # from 1 within a table or an array; None for a picture
    answer: Answer
    image: NDArray[np.uint8]  # as the network saw it

    @property
    def name(self) -> str:
        return f"{self.file}, image {self.number}" if self.number else str(self.file)

    @property
    def seen(self) -> list[NDArray[np.uint8]]:
        """The network's input for each part of the answer."""
        return [digit.image for digit in self.answer.digits] or [self.image]


def predict_files(
    scorer: Scorer,
    files: Sequence[File | LenetError],
    metadata: ModelMetadata,
    *,
    with_probabilities: bool,
    min_confidence: float,
) -> Iterator[Predicted | LenetError]:
    """Yield the answer for each image in order, and the reason for each file that cannot be read."""
    most_files = max(1, min(MOST_FILES, MAX_BYTES_IN_MEMORY // math.prod(metadata.shape)))
    with progress("Classifying", "images", len(files)) as bar:
        for part in _parts(files, most_files):
            items = []
            for item in read_unlabelled(part, metadata):
                if isinstance(item, LenetError):
                    yield item
                else:
                    items.append(item)
            if not items:
                continue
            inputs = joined([item.inputs for item in items], items[0].file)
            bar.total += len(inputs.images) - len(part)  # a file may hold many images, or none
            found = answers(
                scorer, inputs, with_probabilities=with_probabilities, min_confidence=min_confidence
            )
            yield from _paired_with_files(found, items, bar)
            del items, inputs, found, item  # free this part's images before the next part is read


def _paired_with_files(found: Iterator[Answer], items: list[Unlabelled], bar: Any) -> Iterator[Predicted]:
    """Yield each answer with the file and the image that it is for, and move the progress bar."""
    for item in items:
        for index in range(len(item.inputs.images)):
            number = None if item.is_picture else index + 1
            yield Predicted(item.file, number, next(found), item.inputs.images[index])
            bar.update(1)


def _parts(files: Sequence[File | LenetError], most: int) -> Iterator[list[File | LenetError]]:
    """Cut the files into parts of about `most`, but never so that an archive has to be read backwards."""
    part: list[File | LenetError] = []
    furthest = 0
    for file in files:
        position = file.position if isinstance(file, File) else furthest
        if len(part) >= most and position >= furthest:
            yield part
            part, furthest = [], 0
        part.append(file)
        furthest = max(furthest, position)
    yield part
