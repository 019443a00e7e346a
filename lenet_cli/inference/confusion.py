"""How a network's answers compare with the labels, class by class."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lenet_cli.datasets.dataset import Dataset
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array


@dataclass(frozen=True, eq=False)
class Confusion:
    names: tuple[str, ...]  # the network's classes, then any that only the test set has
    counts: Array  # a row for each true class, and a column for each answer

    @classmethod
    def of(cls, weights: Weights, test: Dataset, answers: Array) -> Self:
        unknown = range(weights.model.classes, int(test.labels.max()) + 1)
        names = (*weights.labels, *map(test.class_name, unknown))
        counts = np.zeros((len(names), len(names)), np.int32)
        np.add.at(counts, (test.labels[: len(answers)], answers), 1)
        return cls(names, counts)

    def summary(self) -> dict[str, Any]:
        """A precision or recall with nothing to count is None."""
        right, images, answers = (
            each.tolist()
            for each in (self.counts.diagonal(), self.counts.sum(axis=1), self.counts.sum(axis=0))
        )
        return {
            "test_errors": sum(images) - sum(right),
            "test_images": sum(images),
            "test_error": (sum(images) - sum(right)) / sum(images),
            "classes": [
                {
                    "label": name,
                    "images": true,
                    "precision": hits / said if said else None,
                    "recall": hits / true if true else None,
                }
                for name, hits, true, said in zip(self.names, right, images, answers, strict=True)
            ],
            "confusion": self.counts.tolist(),
        }
