"""Pictures in folders, a folder for each class."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenet_cli.datasets.arrays import choose_preparation, from_arrays
from lenet_cli.datasets.classes import fixed_order, ranks_in_class
from lenet_cli.datasets.dataset import Dataset, describe
from lenet_cli.datasets.files import naming_failures, open_data, require_within_limits
from lenet_cli.datasets.finding import PICTURE_SUFFIXES, entries, walk
from lenet_cli.model.layers.base import Shape
from lenet_cli.pictures.decoding import decode, resize
from lenet_cli.system.errors import LenetError

MAX_SIDE = 128  # of pictures that keep their size
_USUAL_SIDE = 28
_SAMPLE = 32  # pictures that the size is chosen from

log = logging.getLogger(__name__)


def read_folders(folder: Path, shape: Shape | None, strokes: bool) -> Dataset:
    """Without `shape`, the pictures decide it. With `strokes`, photos are made to look like MNIST."""
    with naming_failures(folder):
        classes = _list_classes(folder)
        counts = np.array([len(paths) for paths in classes.values()])
        labels = np.repeat(np.arange(len(classes), dtype=np.int32), counts)
        # Spread each class evenly over the whole order, so that every batch has its share of it.
        ranks = ranks_in_class(labels, fixed_order(len(labels), seed=0))
        order = np.argsort((ranks + 0.5) / counts[labels], kind="stable")
        listed = [path for paths in classes.values() for path in paths]
        paths = [listed[place] for place in order]
        images = _read_pictures(folder, paths, shape)
        if strokes and shape and choose_preparation(images) != "strokes":
            from lenet_cli.pictures.preparing import prepare

            log.info("%s: making the pictures look like the network's, light strokes on black", folder)
            for image, path in zip(images, paths, strict=True):
                image[:] = prepare(read_picture(path), shape, "strokes").image
    return replace(from_arrays(images, labels[order], str(folder)), class_names=tuple(classes))


def _list_classes(folder: Path) -> dict[str, list[Path]]:
    classes, skipped = {}, sum(1 for _ in folder.iterdir())
    for child in filter(Path.is_dir, entries(folder)):
        files, hidden = walk(child)
        if pictures := [path for path in files if path.suffix.lower() in PICTURE_SUFFIXES]:
            # A name that is not valid Unicode could not be saved or printed.
            classes[child.name.encode(errors="backslashreplace").decode()] = pictures
            skipped += hidden + len(files) - len(pictures) - 1
        else:
            log.warning("%s has no pictures in it, so it is not a class", child)
    if not classes:
        raise LenetError(
            f"{folder} holds no data files and no folders of pictures; "
            f"put each class's pictures in a folder of its own, such as {folder / 'cat'}"
        )
    if skipped:
        log.info(f"{folder}: skipped {skipped:,} hidden or stray file{'s' * (skipped > 1)}")
    return classes


def _read_pictures(folder: Path, paths: list[Path], shape: Shape | None) -> NDArray[np.uint8]:
    channels, height, width = shape or (1, *_choose_size(paths))
    images, resized = _allocate(folder, len(paths), (channels, height, width)), 0
    for place, path in enumerate(paths):
        picture = read_picture(path)
        resized += picture.size != (width, height)
        image = resize(picture, shape or (len(picture.getbands()), height, width))
        if len(image) > images.shape[1] and (image != image[0]).any():  # the first one with any colour
            grey, images = images, _allocate(folder, len(paths), (3, height, width))
            images[:place] = grey[:place]
        images[place] = image[: images.shape[1]]
    if resized:
        log.info(
            f"{folder}: resized {resized:,} of {len(paths):,} pictures to {describe((1, height, width))}"
        )
    return images


def _choose_size(paths: list[Path]) -> tuple[int, int]:
    """The size that most pictures have, if there is one and it is small."""
    sizes = Counter(read_picture(path).size for path in paths[:_SAMPLE])
    (width, height), count = sizes.most_common(1)[0]
    keep = 2 * count > sizes.total() and max(width, height) <= MAX_SIDE
    return (height, width) if keep else (_USUAL_SIDE, _USUAL_SIDE)


def _allocate(folder: Path, count: int, shape: Shape) -> NDArray[np.uint8]:
    require_within_limits(folder, count, count * shape[0] * shape[1] * shape[2])
    return np.empty((count, *shape), np.uint8)


def read_picture(path: Path) -> Image.Image:
    with open_data(path) as stream:
        return decode(stream, path)
