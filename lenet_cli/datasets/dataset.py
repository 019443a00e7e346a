"""Labelled images in memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.layers.base import Shape
from lenet_cli.model.weights import Preparation


@dataclass(frozen=True, eq=False)
class Dataset:
    images: NDArray[np.uint8]  # (count, channels, height, width), contiguous
    labels: NDArray[np.int32]
    source: str = "arrays"  # for messages
    class_names: tuple[str, ...] | None = None  # None: each class is called by its number
    preparation: Preparation = "strokes"
    held_out: bool = False  # whether a part was taken out of it for testing
    files: tuple[Path, ...] = ()  # that it was read from

    def __len__(self) -> int:
        return len(self.images)

    @property
    def shape(self) -> Shape:
        _, channels, height, width = self.images.shape
        return channels, height, width

    def class_name(self, label: int) -> str:
        names = self.class_names or ()
        return names[label] if label < len(names) else str(label)


def describe(shape: Shape) -> str:
    """An image size for messages, width first."""
    channels, height, width = shape
    return f"{width}x{height}" + ("" if channels == 1 else f" with {channels} channels")
