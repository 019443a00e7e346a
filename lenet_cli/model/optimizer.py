"""SGD, Adam and AdamW over the flat vectors, with PyTorch's formulas."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from lenet_cli.model.model import Slot
from lenet_cli.system.arrays import Array

ADAM_EPSILON = 1e-8
CLIP_EPSILON = 1e-6
COEFFICIENTS = 4  # columns of Optimizer.coefficients


class Moments(NamedTuple):
    """The optimizer's vectors. Each is None where it is not kept."""

    mean: Array  # the running mean of the gradient; for SGD, the velocity
    square: Array  # the running mean of the gradient's square
    average: Array  # the moving average of the parameters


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
    ema: float = 0.0  # the decay of the parameters' moving average; 0 keeps none
    decay_all: bool = True  # False: no bias or scale decays

    @property
    def _kept(self) -> tuple[bool, ...]:
        """Tell for each field of `Moments` whether this optimizer needs it."""
        is_adam = self.kind != "sgd"
        return is_adam or self.momentum > 0, is_adam, self.ema > 0

    @property
    def moments(self) -> int:
        """Count the state vectors that it keeps."""
        return sum(self._kept)

    def named(self, moments: Array) -> Moments:
        """Give names to the rows of the optimizer's state."""
        rows = (moments[index] for index in range(self.moments))
        return Moments(*[next(rows) if kept else None for kept in self._kept])

    def coefficients(self, steps: Array, rates: Array) -> Array:
        """Return a row for each step, with all that changes from one step to the next.

        That is the rate, Adam's two bias corrections, and the newest parameters' share in their average.
        """
        taken = steps + 1.0
        first_correction = 1 / (1 - self.beta1**taken)
        second_correction = 1 / np.sqrt(1 - self.beta2**taken)
        newest_share = (1 - self.ema) / (1 - self.ema**taken)
        columns = rates, first_correction, second_correction, newest_share
        with np.errstate(over="ignore"):  # a huge rate is tried, and diverges
            return np.stack(columns, axis=1).astype(np.float32)

    def rate_and_decay(self, slot: Slot) -> tuple[float, float]:
        """Return the multiplier of a slot's learning rate, and the slot's weight decay."""
        decays = self.decay_all or (slot.tensor.fan_in > 0 and not slot.is_bias)
        multiplier = self.bias_rate if slot.is_bias else 1.0
        decay = self.weight_decay if decays else 0.0
        return multiplier, decay

    def clipped(self, xp: Any, gradient: Array, squared_length: Array) -> Array:
        """Scale a gradient down, if the length of the whole model's gradient is over `clip_norm`."""
        if not self.clip_norm:
            return gradient
        return gradient * xp.minimum(self.clip_norm / (xp.sqrt(squared_length) + CLIP_EPSILON), 1)

    def update(
        self, xp: Any, values: Array, gradient: Array, moments: Array, coefficients: Array, slot: Slot
    ) -> None:
        """Step one slot's `values` and `moments` in place."""
        rate, first_correction, second_correction, newest_share = coefficients
        mean, square, average = self.named(moments)
        multiplier, decay = self.rate_and_decay(slot)
        rate = rate * multiplier
        if self.kind == "adamw":
            values *= 1 - rate * decay
        elif decay:
            gradient = gradient + decay * values
        if self.kind != "sgd":
            mean += (1 - self.beta1) * (gradient - mean)
            square += (1 - self.beta2) * (gradient * gradient - square)
            gradient = mean * first_correction / (xp.sqrt(square) * second_correction + ADAM_EPSILON)
        elif self.momentum:
            mean[...] = self.momentum * mean + gradient
            gradient = gradient + self.momentum * mean if self.nesterov else mean
        values -= rate * gradient
        if self.ema:
            average += newest_share * (values - average)
