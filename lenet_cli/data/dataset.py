"""Labelled images in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.files import File
from lenet_cli.data.splits.fingerprints import fingerprints_of
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.manifest import Fingerprints
from lenet_cli.model.metadata import MNIST_SHAPE, class_name
from lenet_cli.system.arrays import Array

_BLOCK = 1024  # images moved at a time


@dataclass(frozen=True, eq=False)
class Dataset:
    images: Array  # (count, channels, height, width) bytes: contiguous, or Spilled
    labels: NDArray[np.int32]
    source: str = "arrays"  # for messages
    class_names: tuple[str, ...] | None = None  # None: each class is called by its number
    numbered: bool = True  # whether the labels are the file's own numbers, and not places in sorted names
    # Of the images as they were read, before any was made to look like strokes.
    fingerprints: Fingerprints = field(default_factory=lambda: np.empty(0, np.uint64))
    files: Sequence[File] = ()  # that it was read from. A subset keeps the whole list.
    origins: Array = None  # for each image of a bundle, its file's place and its number there
    places: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))  # among all of those
    originals: list[File] | NDArray[np.uint8] | None = None  # by those places, if the images were resized
    is_verbatim: bool = False  # whether its images are used as they are stored, as lenet.cu uses them
    is_published: bool = False  # whether it is taken for a published set, which is not searched for copies
    groups: Array = None  # a 64-bit key for each image, once they are known
    has_named_groups: bool = False  # whether --group_by gave them, so that they mean the same in every set
    copies: Fingerprints = field(default_factory=lambda: np.empty(0, np.uint64))  # left out of a test set
    is_all_copies: bool = False  # such a test set keeps its images, and gives no test error

    def __post_init__(self) -> None:
        if not len(self.places):
            object.__setattr__(self, "places", np.arange(len(self.images)))
        if not len(self.fingerprints):
            object.__setattr__(self, "fingerprints", fingerprints_of(self.images))

    def __len__(self) -> int:
        return len(self.images)

    @property
    def shape(self) -> Shape:
        _, channels, height, width = self.images.shape
        return channels, height, width

    def class_name(self, label: int) -> str:
        return class_name(self.class_names, label)

    def origin(self, index: int) -> tuple[str, int | None]:
        """An image's file, and its number there, from 1, unless that is a picture."""
        place = int(self.places[index])
        file, number = (place, None) if self.origins is None else self.origins[place].tolist()
        return str(self.files[file]), number

    def class_counts(self) -> dict[int, int]:
        """By label, for the classes that have images."""
        return {label: count for label, count in enumerate(np.bincount(self.labels).tolist()) if count}

    def subset(self, places: NDArray[np.intp], in_place: bool = False) -> Self:
        """`in_place` uses this set up, and needs no second copy."""
        images = close_gaps(self.images, places) if in_place else self.images.take(places, axis=0)
        labels, fingerprints = self.labels[places], self.fingerprints[places]
        groups = None if self.groups is None else self.groups[places]
        return replace(
            self,
            images=images,
            labels=labels,
            fingerprints=fingerprints,
            places=self.places[places],
            groups=groups,
        )


class Data(NamedTuple):
    training: Dataset | None = None
    validation: Dataset | None = None
    test: Dataset | None = None

    @property
    def shape(self) -> Shape:
        return next((dataset.shape for dataset in self if dataset), MNIST_SHAPE)


def close_gaps(images: Array, kept: NDArray[np.intp]) -> Array:
    """Move the images at the rising places `kept` to the front, and return them."""
    if not isinstance(images, np.ndarray):
        return images.take(kept)
    for start in range(0, len(kept), _BLOCK):
        block = kept[start : start + _BLOCK]
        images[start : start + len(block)] = images[block]
    return images[: len(kept)]


def describe(shape: Shape) -> str:
    """An image size for messages, height first as in --image_size."""
    channels, height, width = shape
    return f"{height}x{width}" + ("" if channels == 1 else f" with {channels} channels")
