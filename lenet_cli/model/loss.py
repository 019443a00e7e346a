"""Softmax, and the losses measured on it."""

from dataclasses import dataclass
from typing import Any, Literal

from lenet_cli.system.arrays import Array


def log_softmax(xp: Any, scores: Array) -> Array:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Loss:
    """`mse` is the squared distance between the probabilities and the target, summed over classes."""

    kind: Literal["cross_entropy", "mse"] = "cross_entropy"
    smoothing: float = 0.0  # the share of the target that is spread evenly over all classes

    def measure(self, xp: Any, scores: Array, labels: Array) -> tuple[Array, Array]:
        """Each image's loss, and its gradient with respect to the (images, classes) scores."""
        classes = scores.shape[1]
        is_label = (labels[:, None] == xp.arange(classes)).astype(scores.dtype)
        target = is_label * (1 - self.smoothing) + self.smoothing / classes
        logarithms = log_softmax(xp, scores)
        probabilities = xp.exp(logarithms)
        miss = probabilities - target
        if self.kind == "cross_entropy":
            return -(target * logarithms).sum(axis=1), miss
        expected_miss = (miss * probabilities).sum(axis=1, keepdims=True)
        return (miss * miss).sum(axis=1), 2 * probabilities * (miss - expected_miss)
