"""Inverted dropout: survivors are scaled up in training, so evaluation changes nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lenet_cli.model.layers.base import Backward, Layer, LayerContext
from lenet_cli.model.randomness import draw
from lenet_cli.system.arrays import Array


@dataclass(frozen=True)
class Dropout(Layer):
    rate: float

    prefix = "dropout"
    syntax = r"dropout(\d*\.?\d+)"
    examples = "dropout0.25"

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        if float(groups[0]) >= 1:
            raise ValueError("the share to drop must be below 1, as in dropout0.25")
        return cls(float(groups[0]))

    def __str__(self) -> str:
        return f"dropout{np.format_float_positional(self.rate, trim='-')}"

    @property
    def threshold(self) -> int:
        """Return the least random uint32 with which an element survives."""
        return int(self.rate * 2**32)

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        if not context.training:
            return x, lambda dy: (dy,)
        xp = context.xp
        keys = draw(context.keys, xp.full(1, context.position, np.uint32))
        words = draw(keys[:, None], xp.arange(x[0].size, dtype=np.uint32)).reshape(x.shape)
        gain = (words >= self.threshold).astype(x.dtype) / (1 - self.rate)
        return x * gain, lambda dy: (dy * gain,)
