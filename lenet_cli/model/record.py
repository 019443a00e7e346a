"""What images have to be for a network. Training takes it from the data, and every later use from here."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from lenet_cli.model.layers.base import Shape

# How a picture is made to look like the training images: as centred light strokes on black, or resized.
Preparation: TypeAlias = Literal["strokes", "resize"]
# How an image of other proportions gets the network's.
Fit: TypeAlias = Literal["stretch", "crop", "pad"]

MNIST_SHAPE = (1, 28, 28)
MIN_CLASSES = 10  # outputs for numbered classes: as in the original, so that its files keep their sizes


@dataclass(frozen=True)
class Record:
    shape: Shape = MNIST_SHAPE
    class_names: tuple[str, ...] | None = None  # None: each class is called by its number
    preparation: Preparation = "strokes"
    pixel_max: int | None = None  # the stored value that means white, if it is not the usual one
    untrained_classes: tuple[int, ...] = ()  # the outputs whose numbers no training image had
    fit: Fit | None = None  # None: pictures are stretched, and arrays have to be of the right size
    mirrors: bool = False  # whether training took a mirrored image to be of the same class
