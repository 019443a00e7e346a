"""What a network says of each picture: a class, or a number that is put together from its digits."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.evaluation.unlabelled import PreparedImages
from lenet_cli.images.preparing import Digit, Note
from lenet_cli.model.outliers import OutlierDetector


class Prediction(NamedTuple):
    """The network's prediction for one input: a whole image, or one digit of a number."""

    output: int  # the class's number
    label: str
    confidence: float
    outlier_score: float  # 0 if the network has no outlier detector
    probabilities: NDArray[np.float32] | None  # only if they were asked for


class Answer(NamedTuple):
    """The answer for one picture, which may show several digits in several rows."""

    parts: Sequence[Prediction]  # one for each digit, or else one for the whole image
    digits: Sequence[Digit]
    detector: OutlierDetector | None  # the network's, which has the limits for the outlier scores
    has_warning: bool = False  # whether there is a warning about the picture, such as that it is blank
    min_confidence: float = 0.0  # an answer with less confidence is unsure

    @property
    def rows(self) -> list["Answer"]:
        """An answer for each row of digits."""
        if len(self.parts) == 1:
            return [self]
        pairs = zip(self.parts, self.digits, strict=True)
        rows = []
        for _, row in itertools.groupby(pairs, lambda pair: pair[1].row):
            parts, digits = zip(*row, strict=True)
            rows.append(self._replace(parts=parts, digits=digits))
        return rows

    @property
    def label(self) -> str:
        """The answer as text, with a line for each row. Spaces part the labels if any has several letters."""
        has_long_labels = any(len(part.label) > 1 for part in self.parts)
        gap = " " if has_long_labels else ""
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
        if not self.detector:
            return False if self.min_confidence else None
        for row in self.rows:
            limit = self.detector.limit(len(row.parts))
            if any(part.outlier_score > limit for part in row.parts):
                return True
        return False


def answers(
    scorer: Scorer, inputs: PreparedImages, *, with_probabilities: bool = False, min_confidence: float = 0.0
) -> Iterator[Answer]:
    """Yield each image's answer as soon as it is known. Every class's probability is optional."""
    detector = scorer.weights.outlier_detector
    on_digits = iter(_digit_predictions(scorer, inputs, with_probabilities=with_probabilities))
    for index, whole in enumerate(_predictions(scorer, inputs.images, with_probabilities=with_probabilities)):
        remark, digits = inputs.notes.get(index, Note())
        parts = [next(on_digits) for _ in digits] if len(digits) > 1 else [whole]
        yield Answer(parts, digits, detector, has_warning=bool(remark), min_confidence=min_confidence)


def _digit_predictions(
    scorer: Scorer, inputs: PreparedImages, *, with_probabilities: bool
) -> list[Prediction]:
    """Return a prediction for each digit of the pictures that show several, in the pictures' order."""
    numbers = (note.digits for _, note in sorted(inputs.notes.items()) if len(note.digits) > 1)
    images = np.array([digit.image for number in numbers for digit in number])
    if not len(images):
        return []
    return list(_predictions(scorer, images, with_probabilities=with_probabilities))


def _predictions(
    scorer: Scorer, images: NDArray[np.uint8], *, with_probabilities: bool
) -> Iterator[Prediction]:
    labels = scorer.weights.labels
    for rows, measured in scorer.batches(images, with_outlier_scores=True):
        best_classes = rows.argmax(axis=1).tolist()
        outlier_scores = [0.0] * len(rows) if measured is None else measured.tolist()
        for row, best, outlier_score in zip(rows, best_classes, outlier_scores, strict=True):
            yield Prediction(
                best, labels[best], float(row[best]), outlier_score, row if with_probabilities else None
            )
