"""Softmax, and the losses measured on it."""

from dataclasses import dataclass
from typing import Any, Literal

from lenet_cli.system.arrays import Array


def log_softmax(xp: Any, scores: Array) -> Array:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Loss:
    """A loss function. `mse` is the squared distance between the probabilities and the target."""

    kind: Literal["cross_entropy", "mse"] = "cross_entropy"
    smoothing: float = 0.0  # the share of the target that is spread evenly over all classes

    def measure(self, xp: Any, scores: Array, labels: Array) -> tuple[Array, Array]:
        """Return each image's loss, and its gradient with respect to the (images, classes) scores."""
        classes = scores.shape[1]
        is_label = (labels[:, None] == xp.arange(classes)).astype(scores.dtype)
        target = is_label * (1 - self.smoothing) + self.smoothing / classes
        log_probabilities = log_softmax(xp, scores)
        probabilities = xp.exp(log_probabilities)
        error = probabilities - target
        if self.kind == "cross_entropy":
            return -(target * log_probabilities).sum(axis=1), error
        expected_error = (error * probabilities).sum(axis=1, keepdims=True)
        return (error * error).sum(axis=1), 2 * probabilities * (error - expected_error)
