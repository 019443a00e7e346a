"""--image_size and --fit: the size that images are given, whatever their format."""

import logging
import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.datasets.dataset import Data, Dataset, describe
from lenet_cli.datasets.files import MAX_BYTES
from lenet_cli.datasets.sources import Sources
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.record import Fit, Record
from lenet_cli.model.seen import fingerprints_of
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)


class Sizing(NamedTuple):
    size: tuple[int, int] | None = None  # height, width. None: the training images decide it.
    fit: Fit | None = None  # as in Record
    channels: int = 1  # that a grey image gets

    @classmethod
    def of(cls, sources: Sources, record: Record | None) -> Self:
        """A network keeps its own: with other pixels, it could not recognise what it has trained on."""
        height, _, width = (sources.image_size or "").partition("x")
        size = (int(height), int(width or height)) if height else None
        fit = sources.fit or ("stretch" if size else None)
        if not record:
            return cls(size, fit)
        if size and size != record.shape[1:]:
            flag, own = f"--image_size={sources.image_size}", "--image_size={}x{}".format(*record.shape[1:])
        elif sources.fit and sources.fit != (record.fit or "stretch"):
            flag, own = f"--fit={sources.fit}", f"--fit={record.fit or 'stretch'}"
        else:
            return cls(record.shape[1:], record.fit or fit, record.shape[0])
        raise LenetError(
            f"{flag} contradicts the saved network, whose images are resized as by {own}; give that, "
            "or train a new network"
        )

    def images(self, images: NDArray[np.uint8], source: object) -> NDArray[np.uint8]:
        images = self._resized(images, source)
        if not (self.fit and images.shape[1] == 1 and self.channels == 3):
            return images
        require_room(source, len(images), (3, images.shape[2], images.shape[3]))
        return images.repeat(3, axis=1)

    def _resized(self, images: NDArray[np.uint8], source: object) -> NDArray[np.uint8]:
        if not (self.size and self.fit) or images.shape[2:] == self.size:
            return images
        from lenet_cli.pictures.resizing import resize_all

        (count, channels, *sides), (height, width) = images.shape, self.size
        require_room(source, count, (channels, height, width))
        before, after = describe((1, sides[0], sides[1])), in_words(height, width)
        log.info(f"{source}: resizing {count:,} image{'s' * (count > 1)} from {before} to {after}")
        return resize_all(images, height, width, self.fit)

    def data(self, data: Data) -> Data:
        """Pictures have their size already."""
        sizing = self._replace(size=self.size or data.shape[1:])

        def sized(dataset: Dataset) -> Dataset:
            images = sizing.images(dataset.images, dataset.source)
            if images is dataset.images:
                return dataset
            return replace(dataset, images=images, fingerprints=fingerprints_of(images))

        return Data(*(each and sized(each) for each in data))


def in_words(height: int, width: int) -> str:
    """Messages give the width first, and --image_size the height."""
    return describe((1, height, width)) + " (width by height)" * (height != width)


def require_room(source: object, count: int, shape: Shape) -> None:
    if (size := count * math.prod(shape)) > MAX_BYTES:
        raise LenetError(
            f"{source}: {count:,} images of {describe(shape)} take {size:,} bytes, and the limit is "
            f"{MAX_BYTES:,}; give a smaller --image_size, or use a part of them"
        )
