"""First layers that are measured on the training images, and then frozen."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from lenet_cli.model.layers.base import Block, Shape, Sublayer
from lenet_cli.model.layers.batchnorm import BatchNorm
from lenet_cli.model.layers.conv import Conv
from lenet_cli.system.arrays import Array

MAX_PATCH_SIDE = 7
MAX_PATCH_VALUES = 1024
WHITENING_EPSILON = 5e-4  # a share of the pixels' variance, which limits the gain of faint patterns
_LEAST_VARIANCE = 1e-4  # for images that are all but blank


class Measured(Block):
    """The base class of first layers whose values are computed from the training images, and not learned."""

    @abstractmethod
    def measure(self, images: Array) -> tuple[Array, ...]:
        """Compute its parameters and then its statistics, from (count, channels, height, width) bytes."""


@dataclass(frozen=True)
class Normalise(Measured):
    """A layer that gives each channel mean 0 and variance 1."""

    prefix = examples = "normalise"
    syntax = "normali[sz]e"

    def __str__(self) -> str:
        return self.prefix

    def sublayers(self, shape: Shape) -> list[Sublayer]:
        return [Sublayer(BatchNorm())]

    def measure(self, images: Array) -> tuple[Array, ...]:
        means, variances = np.array([(each.mean(), each.var()) for each in images.swapaxes(0, 1)]).T
        return np.ones(len(means)), np.zeros(len(means)), means / 255, variances / 255**2 + _LEAST_VARIANCE


@dataclass(frozen=True)
class Whiten(Measured):
    """A convolution whose filters are the principal components of the patches, each scaled to variance 1.

    Each filter comes with both signs, so that a ReLU after it loses nothing.
    """

    size: int

    prefix = "whiten"
    syntax = r"whiten(\d+)"
    examples = "whiten2"

    @classmethod
    def from_match(cls, *groups: str) -> Self:
        if not 1 <= int(groups[0]) <= MAX_PATCH_SIDE:
            raise ValueError(f"the patch size must be from 1 to {MAX_PATCH_SIDE}")
        return cls(int(groups[0]))

    def __str__(self) -> str:
        return f"whiten{self.size}"

    def sublayers(self, shape: Shape) -> list[Sublayer]:
        values = shape[0] * self.size**2
        if values > MAX_PATCH_VALUES:
            raise ValueError(f"a patch has {values:,} values, and the limit is {MAX_PATCH_VALUES:,}")
        return [Sublayer(Conv(2 * values, self.size))]

    def measure(self, images: Array) -> tuple[Array, ...]:
        patch = images.shape[1], self.size, self.size
        values = math.prod(patch)
        sums = np.zeros(values)
        products = np.zeros((values, values))
        count = 0
        # Sums of whole numbers are exact, whatever the order in which threads add them.
        for image in np.lib.stride_tricks.sliding_window_view(images, patch, (1, 2, 3)):
            patches = image.reshape(-1, values).astype(np.float64)
            sums += patches.sum(axis=0)
            products += patches.T @ patches
            count += len(patches)
        mean = sums / (255 * count)
        covariance = products / (255**2 * count) - np.outer(mean, mean)
        variances, components = np.linalg.eigh(covariance)
        floor = WHITENING_EPSILON * max(variances.mean(), _LEAST_VARIANCE)
        filters = (components / np.sqrt(variances + floor)).T[::-1]
        filters = np.concatenate([filters, -filters])
        return filters.reshape(-1, *patch), -filters @ mean
