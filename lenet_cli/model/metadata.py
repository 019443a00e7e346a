"""A network's metadata: all that turns a file into an answer. Training measures it; every use follows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from lenet_cli.model.layers.base import Shape

# How an image is made to look like the training images: as centred light strokes on black, or only resized.
Preparation: TypeAlias = Literal["strokes", "resize"]
# How an image of other proportions gets the network's.
Fit: TypeAlias = Literal["stretch", "crop", "pad"]
# Which axis is resized first. Files of format 2 and earlier left it to Pillow, and do not say which version.
ResizeOrder: TypeAlias = Literal["width_first", "pillow", "unknown"]
Background: TypeAlias = Literal["white", "black"]
# The precision of matrix products and convolutions. "mixed" has 16-bit operands and 32-bit sums.
Precision: TypeAlias = Literal["float32", "mixed"]
Levels: TypeAlias = tuple[float, float]  # the stored values that mean black and white

MNIST_SHAPE = (1, 28, 28)
MIN_CLASSES = 10  # outputs for numbered classes: as in the original, so that its files keep their sizes
MAX_CLASSES = 10_000
MOST_SCORES = 1 << 21  # the most scores, counted as images times classes, that are in memory at once
MAX_LEVEL = 1e30  # a value past it stands for no data


@dataclass(frozen=True)
class ModelMetadata:
    shape: Shape = MNIST_SHAPE  # while it is being measured, 0 leaves a side or the channels to the images
    class_names: tuple[str, ...] | None = None  # None: classes go by number. "" marks an unused output.
    untrained_classes: tuple[int, ...] = ()  # the outputs whose numbers no training image had
    fit: Fit | None = None  # None: pictures are stretched, and labelled arrays must have the right size
    resize_order: ResizeOrder = "width_first"
    levels: Levels | None = None  # for images that are not bytes. None: the usual range of their type.
    pixel_max: int | None = None  # white, as the user gave it. Below 255, it applies to bytes too.
    background: Background | None = None  # behind transparency. None: whichever a picture shows up on.
    preparation: Preparation = "strokes"
    mirrors: bool = False  # whether training took a mirrored image to be of the same class
    frozen: str | None = None  # the `--freeze` of its latest run: the last layer that it left as it was
    tta: bool = False  # test-time augmentation: whether its scores are averaged over shifted views
    precision: Precision = "float32"  # the precision that it was tested in
    temperature: float = 1.0  # divides the scores, so that a confidence of 80% is right 80% of the time
    data: Mapping[str, str] = field(default_factory=dict)  # the flags that name what it was trained on


def class_name(names: tuple[str, ...] | None, index: int) -> str:
    """Return what a class is called: its name if it has one, and otherwise its number."""
    if not names or index >= len(names):
        return str(index)
    return names[index] or f"unused {index}"
