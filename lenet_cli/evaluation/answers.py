"""What a network says of each picture: a class, or a number that is put together from its digits."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.evaluation.unlabelled import Inputs
from lenet_cli.images.preparing import Digit, Note
from lenet_cli.model.outliers import strangeness_limit


class Prediction(NamedTuple):
    """On one input of the network."""

    output: int
    label: str
    confidence: float
    strangeness: float | None  # None: the network has no record to tell by
    probabilities: NDArray[np.float32] | None  # only if they were asked for


class Answer(NamedTuple):
    parts: Sequence[Prediction]  # on each of the digits, or else on the whole image
    digits: Sequence[Digit]
    has_warning: bool = False  # about the picture, such as that it is blank
    min_confidence: float = 0.0

    @property
    def rows(self) -> list["Answer"]:
        if len(self.parts) == 1:
            return [self]
        rows = itertools.groupby(zip(self.parts, self.digits, strict=True), lambda pair: pair[1].row)
        by_row = (zip(*row, strict=True) for _, row in rows)
        return [self._replace(parts=parts, digits=digits) for parts, digits in by_row]

    @property
    def label(self) -> str:
        gap = " " * any(len(part.label) > 1 for part in self.parts)
        return "\n".join(gap.join(part.label for part in row.parts) for row in self.rows)

    @property
    def confidence(self) -> float:
        return math.prod(part.confidence for part in self.parts)

    @property
    def probabilities(self) -> NDArray[np.float32] | None:
        """Each class's probability, if that was asked for. A number of several digits has none."""
        return self.parts[0].probabilities if len(self.parts) == 1 else None

    @property
    def unsure(self) -> bool | None:
        """Tell whether the answer should not be trusted. None means that the network cannot tell."""
        if self.has_warning or self.confidence < self.min_confidence:
            return True
        rows = self.rows
        if len(rows) > 1:
            return any(row.unsure for row in rows) or rows[0].unsure
        measured = [part.strangeness for part in self.parts if part.strangeness is not None]
        if not measured:
            return False if self.min_confidence else None
        return max(measured) > strangeness_limit(len(measured))


def answers(
    scorer: Scorer, inputs: Inputs, *, in_full: bool = False, min_confidence: float = 0.0
) -> Iterator[Answer]:
    """Yield each image's answer as soon as it is known. Those `in_full` have all their probabilities."""
    numbers = (note.digits for _, note in sorted(inputs.notes.items()) if len(note.digits) > 1)
    digit_images = np.array([digit.image for number in numbers for digit in number])
    on_digits = iter([*_predictions(scorer, digit_images, in_full)] if len(digit_images) else [])
    for place, whole in enumerate(_predictions(scorer, inputs.images, in_full)):
        remark, digits = inputs.notes.get(place, Note())
        parts = [next(on_digits) for _ in digits] if len(digits) > 1 else [whole]
        yield Answer(parts, digits, bool(remark), min_confidence)


def _predictions(scorer: Scorer, images: NDArray[np.uint8], in_full: bool) -> Iterator[Prediction]:
    labels = scorer.weights.labels
    for rows, strangeness in scorer.batches(images, with_strangeness=True):
        measured = [None] * len(rows) if strangeness is None else strangeness.tolist()
        for row, best, own in zip(rows, rows.argmax(axis=1).tolist(), measured, strict=True):
            yield Prediction(best, labels[best], float(row[best]), own, row if in_full else None)
