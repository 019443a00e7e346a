"""How a network's answers compare with the labels. The whole matrix is never held: it may have 10^8 cells."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.evaluation.metrics import class_recalls, error_interval
from lenet_cli.model.weights import Weights

THRESHOLDS = 0.5, 0.8, 0.9, 0.95, 0.99  # the minimum confidences that `by_threshold` reports on


@dataclass(frozen=True, eq=False)
class Confusion:
    """A network's answers for a test set, and the tables that are made from them."""

    names: tuple[str, ...]  # the network's classes, then any that only the test set has
    test: Dataset
    answers: NDArray[np.integer]  # the predicted class of each test image
    confidence: NDArray[np.float32]  # the probability of each answer

    @classmethod
    def of(
        cls, weights: Weights, test: Dataset, answers: NDArray[np.integer], confidence: NDArray[np.float32]
    ) -> Self:
        """Make one with the class names of the network and of the test set."""
        unknown_classes = range(weights.model.classes, int(test.labels.max()) + 1)
        names = (*weights.labels, *map(test.class_name, unknown_classes))
        return cls(names, test, answers, confidence)

    @property
    def labels(self) -> NDArray[np.int32]:
        return self.test.labels

    @property
    def wrong(self) -> NDArray[np.bool_]:
        """For each image, whether its answer differs from its label."""
        return np.asarray(self.answers != self.labels)

    def mistakes(self) -> NDArray[np.intp]:
        """Return the indices of the images with a wrong answer, the most confident first."""
        indices = np.flatnonzero(self.wrong)
        return indices[np.argsort(-self.confidence[indices], kind="stable")]

    def pairs(self, most: int) -> list[tuple[str, str, int]]:
        """Return up to `most` of the commonest mistakes, each as the true class, the answer and a count."""
        wrong = self.wrong
        counts = Counter(zip(self.labels[wrong].tolist(), self.answers[wrong].tolist(), strict=True))
        return [(self.names[label], self.names[answer], n) for (label, answer), n in counts.most_common(most)]

    def rows(self) -> Iterator[list[int]]:
        """Yield the rows of the confusion matrix: for each true class, how often each answer was given."""
        order = np.argsort(self.labels)
        starts = np.searchsorted(self.labels[order], np.arange(1, len(self.names)))
        for answers in np.split(self.answers[order], starts):
            yield self._count(answers)

    def matrix(self, most: int) -> NDArray[np.intp]:
        """Return the confusion matrix. If there are more than `most` classes, neighbours are merged."""
        size = min(most, len(self.names))
        rows = self.labels.astype(np.int64) * size // len(self.names)
        columns = self.answers.astype(np.int64) * size // len(self.names)
        return np.bincount(rows * size + columns, minlength=size * size).reshape(size, size)

    def by_threshold(self) -> list[dict[str, float | None]]:
        """Return, for a few confidences, the share of the images that reach each, and their error."""
        if self.test.is_all_copies:
            return []
        wrong = self.wrong
        rows = []
        for threshold in THRESHOLDS:
            is_answered = self.confidence >= threshold
            error = float(wrong[is_answered].mean()) if is_answered.any() else None
            rows.append({"min_confidence": threshold, "answered": float(is_answered.mean()), "error": error})
        return rows

    def summary(self) -> dict[str, Any]:
        """Return the test's figures, by their names in the JSON output."""
        wrong = self.wrong
        recalls = class_recalls(self.labels, wrong)
        figures: dict[str, Any] = {
            "test_errors": int(wrong.sum()),
            "test_images": len(wrong),
            "test_error": float(wrong.mean()),
            "test_interval": error_interval(wrong, self.test.groups),
            "balanced_accuracy": recalls.mean,
            "worst_class": self.names[recalls.worst_class],
            "worst_recall": recalls.worst,
        }
        if self.test.is_all_copies:  # training images give no test error
            figures = dict.fromkeys(figures) | {"test_errors": 0, "test_images": 0}
        return figures | {
            "test_copies": len(self.test.copies),
            "thresholds": self.by_threshold(),
            "classes": self._by_class(),
        }

    def _by_class(self) -> list[dict[str, Any]]:
        """Return each class's figures. A precision or a recall with nothing to count is None."""
        right_counts = self._count(self.labels[~self.wrong])
        label_counts = self._count(self.labels)
        answer_counts = self._count(self.answers)
        counts = zip(self.names, right_counts, label_counts, answer_counts, strict=True)
        return [
            {
                "label": name,
                "images": labelled,
                "precision": right / answered if answered else None,
                "recall": right / labelled if labelled else None,
            }
            for name, right, labelled, answered in counts
        ]

    def _count(self, classes: NDArray[np.integer]) -> list[int]:
        """Return how often each class occurs."""
        counts: list[int] = np.bincount(classes, minlength=len(self.names)).tolist()
        return counts
