"""What a network says of each picture: a class, or a number that is put together from its digits."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.evaluation.unlabelled import Inputs, joined
from lenet_cli.images.preparing import Digit, Note


class Prediction(NamedTuple):
    """On one input of the network."""

    output: int
    label: str
    confidence: float
    unsure: bool | None  # None: the network has no record to tell by
    probabilities: list[float] | None  # only if they were asked for


class Answer(NamedTuple):
    parts: Sequence[Prediction]  # on each of the digits, or else on the whole image
    digits: Sequence[Digit]

    @property
    def rows(self) -> list["Answer"]:
        if len(self.parts) == 1:
            return [self]
        rows = itertools.groupby(zip(self.parts, self.digits, strict=True), lambda pair: pair[1].row)
        return [Answer(*zip(*row, strict=True)) for _, row in rows]

    @property
    def label(self) -> str:
        gap = " " * any(len(part.label) > 1 for part in self.parts)
        return "\n".join(gap.join(part.label for part in row.parts) for row in self.rows)

    @property
    def confidence(self) -> float:
        return math.prod(part.confidence for part in self.parts)

    @property
    def unsure(self) -> bool | None:
        return any(part.unsure for part in self.parts) or self.parts[0].unsure


def answers(scorer: Scorer, inputs: Inputs, *, in_full: bool = False) -> list[Answer]:
    numbers = (note.digits for _, note in sorted(inputs.notes.items()) if len(note.digits) > 1)
    digit_images = np.array([digit.image for number in numbers for digit in number])
    images = (
        joined([inputs, Inputs(digit_images, {})], "the digits").images
        if len(digit_images)
        else inputs.images
    )
    predictions, labels = [], scorer.weights.labels
    for rows, unsure in scorer.batches(images, with_unsure=True):
        doubts = [None] * len(rows) if unsure is None else unsure.tolist()
        for row, best, doubt in zip(rows, rows.argmax(axis=1).tolist(), doubts, strict=True):
            predictions.append(
                Prediction(best, labels[best], float(row[best]), doubt, row.tolist() if in_full else None)
            )
    on_digits, found = iter(predictions[len(inputs.images) :]), []
    for place, whole in enumerate(predictions[: len(inputs.images)]):
        remark, digits = inputs.notes.get(place, Note())
        parts = [next(on_digits) for _ in digits] if len(digits) > 1 else [whole]
        found.append(Answer([part._replace(unsure=True) for part in parts] if remark else parts, digits))
    return found
