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
    """The images and labels of one split, and where each image came from."""

    images: NDArray[np.uint8]  # (count, channels, height, width). `Spilled` may stand in for the array.
    labels: NDArray[np.int32]
    source: str = "arrays"  # what messages call the set
    class_names: tuple[str, ...] | None = None  # None: each class is called by its number
    numbered: bool = True  # whether the labels are the file's own numbers, and not indices into sorted names
    # A 64-bit hash of each image as it was read, before any handwriting clean-up.
    fingerprints: Fingerprints = field(default_factory=lambda: np.empty(0, np.uint64))
    # A subset keeps `files`, `origins` and `originals` whole. `original_indices` indexes them.
    files: Sequence[File] = ()  # one for each picture, or else files of many images
    origins: NDArray[np.intp] | None = None  # in the latter case, each image's file index and number there
    # Each image's index among all that were read.
    original_indices: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    originals: list[File] | NDArray[np.uint8] | None = None  # the images before resizing, if there was any
    is_benchmark_format: bool = (
        False  # whether it is from an IDX or a CIFAR file; see `Reader.is_benchmark_format`
    )
    is_published: bool = False  # whether it is taken for a published set, which is not searched for copies
    groups: Array = None  # a uint64 key for each image, or None until known. A group stays in one split.
    has_named_groups: bool = False  # whether --group_by gave them, so that they mean the same in every set
    # The fingerprints of the images that were left out of a test set, as copies of training images.
    copies: Fingerprints = field(default_factory=lambda: np.empty(0, np.uint64))
    is_all_copies: bool = False  # whether all were copies. The set then keeps them, and gives no test error.

    def __post_init__(self) -> None:
        if not len(self.original_indices):
            object.__setattr__(self, "original_indices", np.arange(len(self.images)))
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
        """Return the path of an image's file, and its number there from 1, or None for a picture file."""
        original_index = int(self.original_indices[index])
        if self.origins is None:
            return str(self.files[original_index]), None
        file_index, number = self.origins[original_index].tolist()
        return str(self.files[file_index]), number

    def class_counts(self) -> dict[int, int]:
        """Return the number of images with each label, for the labels that have any."""
        return {label: count for label, count in enumerate(np.bincount(self.labels).tolist()) if count}

    def subset(self, indices: NDArray[np.intp], *, in_place: bool = False) -> Self:
        """Return the images at `indices`. `in_place` saves a copy, but overwrites this set's images."""
        images = close_gaps(self.images, indices) if in_place else self.images.take(indices, axis=0)
        return replace(
            self,
            images=images,
            labels=self.labels[indices],
            fingerprints=self.fingerprints[indices],
            original_indices=self.original_indices[indices],
            groups=None if self.groups is None else self.groups[indices],
        )


class Data(NamedTuple):
    """The three splits. One that is not there, or not needed, is None."""

    training: Dataset | None = None
    validation: Dataset | None = None
    test: Dataset | None = None

    @property
    def shape(self) -> Shape:
        return next((dataset.shape for dataset in self if dataset), MNIST_SHAPE)


def close_gaps(images: NDArray[np.uint8], kept: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Move the images at the increasing indices `kept` to the front of the array, and return that part."""
    if not isinstance(images, np.ndarray):  # `Spilled` selects images without moving them
        return images.take(kept)
    for start in range(0, len(kept), _BLOCK):
        block = kept[start : start + _BLOCK]
        images[start : start + len(block)] = images[block]
    return images[: len(kept)]


def describe_shape(shape: Shape) -> str:
    """Return an image size for messages, with the height first as in `--image_size`."""
    channels, height, width = shape
    return f"{height}x{width}" + ("" if channels == 1 else f" with {channels} channels")
