"""Choosing a preset from the data, for a run whose flags say nothing of how to train."""

import logging
from collections.abc import Mapping
from typing import Any

from lenet_cli.config.flags import CHOICES, OWN_RECIPE
from lenet_cli.data.dataset import Data, describe
from lenet_cli.data.files import File
from lenet_cli.data.formats.detection import format_of
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.names import Split
from lenet_cli.data.reading import read_data
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Needs, Sources, requested_metadata
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

_SMALL = 64 * 64  # pixels. Larger images are photos.
_MANY = 10_000  # images
_ORIGINAL_FLAGS = {
    "iterations",
    "batch_size",
    "learning_rate",
    "lr_gamma",
    "lr_power",
    "pretrained",
}


def is_original_job(given: Mapping[str, Any], layout: Layout) -> bool:
    """Whether lenet.cu could run it, so that its results must stay as they are."""
    if "preset" in given:
        return bool(given["preset"] == "original")
    return _is_idx(layout) and given.keys() & CHOICES <= _ORIGINAL_FLAGS


def leaves_choice(given: Mapping[str, Any], layout: Layout) -> bool:
    if _is_idx(layout) or given.keys() & {"preset", "resume", "model"}:
        return False
    if own := sorted(given.keys() & OWN_RECIPE):
        log.info(
            f"With {flag(own[0])}, no recipe is chosen, and the other settings are the original sample's; "
            f"add a {flag('preset')} to start from one"
        )
    return not own


def choose_recipe(
    layout: Layout, arrays: Mapping[Split, Stored], sources: Sources, needs: Needs
) -> tuple[dict[str, str], tuple[Data, ModelMetadata] | None]:
    """Its flags, and the data if that had to be read and is as the recipe needs it."""
    _, height, width = requested_metadata(sources, None).shape
    allows_photos = not 0 < height * width < _SMALL
    if (part := layout.training) and part.are_pictures and allows_photos and _are_large(part.files):
        return _for_photos(len(part.samples)), None
    read = data, metadata = read_data(layout, arrays, sources, needs, None, measures=True)
    if not (training := data.training):
        return {}, read
    originals = training.images if training.originals is None else training.originals
    if allows_photos and metadata.shape[0] in (1, 3) and _are_large(originals):
        return _for_photos(len(training)), None
    what = f"{len(training):,} images of {describe(metadata.shape)}"
    if len(training) < _MANY:
        return _chosen(f"{what} are few, and suit a small network with augmentation", preset="small"), read
    if metadata.preparation == "strokes":
        return _chosen(f"{what} that look like handwriting suit LeNet", preset="fast"), read
    size = {} if metadata.shape[1:] == (32, 32) else {"image_size": "{}x{}".format(*metadata.shape[1:])}
    return _chosen(f"{what} are enough to train a deeper network", preset="cifar", **size), read


def _for_photos(count: int) -> dict[str, str]:
    return _chosen(f"{count:,} photos suit a pretrained network", preset="photos_best")


def _chosen(reason: str, **flags: str) -> dict[str, str]:
    log.info("Recipe: %s; to repeat it, give %s", reason, " ".join(flag(*each) for each in flags.items()))
    return flags


def _is_idx(layout: Layout) -> bool:
    part = layout.training or layout.test
    return part is not None and not part.samples[0].label and format_of(part.samples[0].file) == "idx"


def _are_large(images: list[File] | Any) -> bool:
    if isinstance(images, list):
        from lenet_cli.data.formats.pictures import usual_size

        height, width, _ = usual_size(images, images[0].path.parent)
        return height * width > _SMALL
    return bool(images[0, 0].size > _SMALL)
