"""How a network's answers compare with the labels. The whole matrix is never held: it may have 10^8 cells."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.evaluation.metrics import class_recalls, error_interval
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array

THRESHOLDS = 0.5, 0.8, 0.9, 0.95, 0.99  # of the confidence


@dataclass(frozen=True, eq=False)
class Confusion:
    names: tuple[str, ...]  # the network's classes, then any that only the test set has
    test: Dataset
    answers: Array  # for each of its images
    confidence: Array

    @classmethod
    def of(cls, weights: Weights, test: Dataset, answers: Array, confidence: Array) -> Self:
        unknown = range(weights.model.classes, int(test.labels.max()) + 1)
        return cls((*weights.labels, *map(test.class_name, unknown)), test, answers, confidence)

    @property
    def labels(self) -> Array:
        return self.test.labels

    def mistakes(self) -> Array:
        """The places of the misread images, surest first."""
        wrong = np.flatnonzero(self.answers != self.labels)
        return wrong[np.argsort(-self.confidence[wrong], kind="stable")]

    def pairs(self, most: int) -> list[tuple[str, str, int]]:
        """The commonest mistakes: a true class, the answer, and how often."""
        wrong = np.flatnonzero(self.answers != self.labels)
        counts = Counter(zip(self.labels[wrong].tolist(), self.answers[wrong].tolist(), strict=True))
        return [(self.names[label], self.names[answer], n) for (label, answer), n in counts.most_common(most)]

    def rows(self) -> Iterator[list[int]]:
        """For each true class, how often each answer was given."""
        order = np.argsort(self.labels)
        starts = np.searchsorted(self.labels[order], np.arange(1, len(self.names)))
        for answers in np.split(self.answers[order], starts):
            yield self._count(answers)

    def matrix(self, most: int) -> Array:
        """With neighbouring classes joined, if there are more than `most`."""
        size = min(most, len(self.names))
        rows, columns = (
            each.astype(np.int64) * size // len(self.names) for each in (self.labels, self.answers)
        )
        return np.bincount(rows * size + columns, minlength=size * size).reshape(size, size)

    def by_threshold(self) -> list[dict[str, float | None]]:
        """Return, for a few confidences, the share of the images that reach each, and their error."""
        wrong, rows = self.labels != self.answers, []
        for threshold in () if self.test.is_all_copies else THRESHOLDS:
            is_answered = self.confidence >= threshold
            error = float(wrong[is_answered].mean()) if is_answered.any() else None
            rows.append({"min_confidence": threshold, "answered": float(is_answered.mean()), "error": error})
        return rows

    def summary(self) -> dict[str, Any]:
        """A precision or recall with nothing to count is None."""
        right, images, answers = map(
            self._count, (self.labels[self.labels == self.answers], self.labels, self.answers)
        )
        wrong = self.labels != self.answers
        recalls = class_recalls(self.labels, wrong)
        error: dict[str, Any] = {
            "test_errors": int(wrong.sum()),
            "test_images": len(wrong),
            "test_error": float(wrong.mean()),
            "test_interval": error_interval(wrong, self.test.groups),
            "balanced_accuracy": recalls.mean,
            "worst_class": self.names[recalls.worst_class],
            "worst_recall": recalls.worst,
        }
        if self.test.is_all_copies:
            error = dict.fromkeys(error) | {"test_errors": 0, "test_images": 0}
        return error | {
            "test_copies": len(self.test.copies),
            "thresholds": self.by_threshold(),
            "classes": [
                {
                    "label": name,
                    "images": true,
                    "precision": hits / said if said else None,
                    "recall": hits / true if true else None,
                }
                for name, hits, true, said in zip(self.names, right, images, answers, strict=True)
            ],
        }

    def _count(self, classes: Array) -> list[int]:
        counts: list[int] = np.bincount(classes, minlength=len(self.names)).tolist()
        return counts
