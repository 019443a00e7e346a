"""SGD, Adam and AdamW over the flat vectors, with PyTorch's formulas."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lenet_cli.system.arrays import Array

ADAM_EPSILON = 1e-8
CLIP_EPSILON = 1e-6
COEFFICIENTS = 3  # columns of Optimizer.coefficients


@dataclass(frozen=True)
class Optimizer:
    kind: Literal["sgd", "adam", "adamw"] = "sgd"
    momentum: float = 0.0
    nesterov: bool = False
    beta1: float = 0.9
    beta2: float = 0.999
    weight_decay: float = 0.0
    bias_rate: float = 1.0  # multiplies the rate of biases
    clip_norm: float = 0.0  # the largest length of the whole gradient; 0 is no limit

    @property
    def moments(self) -> int:
        """How many state vectors it keeps."""
        return 2 if self.kind != "sgd" else int(self.momentum > 0)

    def coefficients(self, steps: Array, rates: Array) -> Array:
        """All that changes from step to step, a row each: the rate and Adam's two bias corrections."""
        taken = steps + 1.0
        columns = rates, 1 / (1 - self.beta1**taken), 1 / np.sqrt(1 - self.beta2**taken)
        with np.errstate(over="ignore"):  # a huge rate is tried, and diverges
            return np.stack(columns, axis=1).astype(np.float32)

    def clipped(self, xp: Any, gradient: Array) -> Array:
        if not self.clip_norm:
            return gradient
        length = xp.sqrt((gradient * gradient).sum())
        return gradient * xp.minimum(self.clip_norm / (length + CLIP_EPSILON), 1)

    def update(
        self, xp: Any, values: Array, gradient: Array, moments: Array, coefficients: Array, is_bias: bool
    ) -> None:
        """Step one slot's `values` and `moments` in place."""
        rate, first_correction, second_correction = coefficients
        if is_bias:
            rate = rate * self.bias_rate
        if self.kind == "adamw":
            values *= 1 - rate * self.weight_decay
        elif self.weight_decay:
            gradient = gradient + self.weight_decay * values
        if self.kind != "sgd":
            mean, square = moments
            mean += (1 - self.beta1) * (gradient - mean)
            square += (1 - self.beta2) * (gradient * gradient - square)
            gradient = mean * first_correction / (xp.sqrt(square) * second_correction + ADAM_EPSILON)
        elif self.momentum:
            velocity = moments[0]
            velocity[...] = self.momentum * velocity + gradient
            gradient = gradient + self.momentum * velocity if self.nesterov else velocity
        values -= rate * gradient
