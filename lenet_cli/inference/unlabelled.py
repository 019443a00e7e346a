"""The images in the files and folders that are given to `predict`, ready for a network."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenet_cli.datasets.arrays import as_images, choose_preparation
from lenet_cli.datasets.dataset import describe
from lenet_cli.datasets.files import format_of, naming_failures
from lenet_cli.datasets.finding import PICTURE_SUFFIXES, names_images, walk
from lenet_cli.datasets.folders import read_picture
from lenet_cli.datasets.formats import read_images
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.weights import Preparation
from lenet_cli.pictures.preparing import BLANK, prepare
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Unlabelled:
    """The images of one file."""

    path: Path
    images: NDArray[np.uint8]  # (count, channels, height, width), in the network's shape
    is_picture: bool  # otherwise it is an array or a table, whose images go by their number


def read_unlabelled(
    names: Iterable[str | Path], shape: Shape, preparation: Preparation, *, raw: bool = False
) -> Iterator[Unlabelled | LenetError]:
    """Each file's images, or the reason why it has none. With `raw` they are only resized."""
    for name in names:
        try:
            paths = _files(Path(name))
        except LenetError as error:
            yield error
            continue
        for path in paths:
            try:
                with naming_failures(path):
                    item = _read(path, shape, "resize" if raw else preparation)
            except LenetError as error:
                yield error
            else:
                yield item


def _files(path: Path) -> list[Path]:
    with naming_failures(path):
        if not path.is_dir():
            return [path]
    files, hidden = walk(path)
    if not (wanted := [file for file in files if _may_hold_images(file)]):
        raise LenetError(f"{path} holds no pictures, arrays or tables; name a folder that does, or a file")
    if skipped := hidden + len(files) - len(wanted):
        log.info(f"{path}: skipped {skipped:,} hidden or stray file{'s' * (skipped > 1)}")
    return wanted


def _may_hold_images(path: Path) -> bool:
    return names_images(path, "idx") or path.suffix.lower() in PICTURE_SUFFIXES


def _read(path: Path, shape: Shape, preparation: Preparation) -> Unlabelled:
    if path.suffix.lower() in PICTURE_SUFFIXES or format_of(path) == "picture":
        image, warning = prepare(read_picture(path), shape, preparation)
        if warning:
            log.warning("%s: %s", path, warning)
        return Unlabelled(path, image[None], is_picture=True)
    values, _ = read_images(path, "test")
    images = as_images(values[None] if _is_one_image(values.shape, shape) else values, str(path))
    if images.shape[1:] == shape and preparation in ("resize", choose_preparation(images)):
        warnings = {int(place): BLANK for place in np.flatnonzero(np.ptp(images, axis=(1, 2, 3)) == 0)}
    else:
        log.info("%s: making its images look like the network's, at %s", path, describe(shape))
        images, warnings = _prepare_each(path, images, shape, preparation)
    for warning in sorted(set(warnings.values())):
        first, *more = (place + 1 for place, text in warnings.items() if text == warning)
        log.warning("%s, image %d%s: %s", path, first, f" and {len(more):,} more" if more else "", warning)
    return Unlabelled(path, images, is_picture=False)


def _is_one_image(stored: tuple[int, ...], shape: Shape) -> bool:
    """Whether an array lacks the axis that counts images."""
    if len(stored) == 2:
        flat = stored[1] == math.prod(shape) or (math.isqrt(stored[1]) ** 2 == stored[1] != stored[0])
        return not flat
    return len(stored) == 1 or (len(stored) == 3 and (stored == shape or stored[2] in (1, 3)))


def _prepare_each(
    path: Path, images: NDArray[np.uint8], shape: Shape, preparation: Preparation
) -> tuple[NDArray[np.uint8], dict[int, str]]:
    if images.shape[1] not in (1, 3):
        raise LenetError(f"{path}: its images have {images.shape[1]} channels; give grey or RGB ones")
    prepared, warnings = np.empty((len(images), *shape), np.uint8), {}
    for place, image in enumerate(images):
        picture = Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
        prepared[place], warning = prepare(picture, shape, preparation)
        if warning:
            warnings[place] = warning
    return prepared, warnings
