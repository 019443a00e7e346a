"""Choosing a preset for a run that names none, from its starting network or from its data."""

import math
from typing import Any, NamedTuple

import numpy as np

from lenet_cli.config.flags import LENGTHS, SIZING, Config, Settings, asks_to_train
from lenet_cli.config.implied import FOR_GRADIENT_DESCENT
from lenet_cli.config.original import ORIGINAL
from lenet_cli.config.presets import PRESETS, preset_of
from lenet_cli.config.validation import MAX_IMAGE_SIDE
from lenet_cli.data.dataset import Dataset, describe_shape
from lenet_cli.data.files import File
from lenet_cli.data.loading import LoadedData
from lenet_cli.data.samples import SplitFiles
from lenet_cli.data.sources import parse_size
from lenet_cli.data.symbols import are_symbols
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.storage.starting_point import StartingPoint

_PHOTO_PIXELS = 64 * 64  # images with more pixels count as photos
_MANY_IMAGES = 10_000  # a smaller set gets the `small` preset
_TOO_MANY_FOR_TRIAL = 50_000  # a pretrained network would take many minutes, and `cifar` does well
_LEAST_TRIAL_SIDE = 8
# These flags suit only one of the candidates, and a learning curve needs one recipe at every size.
_RULING_OUT_A_TRIAL = {
    *FOR_GRADIENT_DESCENT,
    "init",
    "freeze",
    "ridge",
    "cross_validate",
    "image_size",
    "train_size",
}
# Larger images give a lower error, but take longer. So their side shrinks as their number grows.
_ENLARGED_SIDES = {1000: 192, 3000: 128}  # number of images: side of a square with the pixels that each gets
_LEAST_SIDE = 32  # the pretrained network takes no smaller images
# The mean number of images in a class that these presets need. With fewer, `small` is better.
_ENOUGH_FOR_FAST = 1000
_ENOUGH_FOR_CIFAR = 100


class Recipe(NamedTuple):
    """A preset and the few flags that suit it to the data. A run that only tests or resumes has none."""

    flags: Settings
    reason: str | None = None  # why they were chosen; None if the user named the preset
    rival: Settings | None = None  # the flags of a pretrained network that a trial may choose instead

    @property
    def pretrained(self) -> str | None:
        """The name of the pretrained network that the recipe starts from, if any."""
        return self.flags.get("init_from") or preset_of(self.flags).get("init_from")

    def settings(self, start: StartingPoint) -> dict[str, Any]:
        """Return the preset's settings, without those that only the starting network may decide."""
        settings = {**preset_of(self.flags), **self.flags}
        left_out = {"init_from"}
        if start.weights or start.adapts:
            left_out |= {"model", *SIZING}
        return {name: value for name, value in settings.items() if name not in left_out}


def recipe_without_pixels(flags: Settings, start: StartingPoint, part: SplitFiles | None) -> Recipe | None:
    """Choose the recipe from the flags and the files in `part`. Return None if the images must be read."""
    if start.checkpoint:
        return Recipe({})
    if "preset" in flags:
        return Recipe({"preset": flags["preset"]})
    if part and part.format == "idx" and not start.adapts:
        return Recipe({"preset": ORIGINAL}, "IDX files keep the settings of lenet.cu")
    if start.has_trained or start.is_pretrained:
        return _for_trained_network(flags, start)
    if part and part.are_pictures and _may_use_pretrained(flags, start) and _are_photos(part.files):
        return _for_photos(flags, len(part.samples))
    return None


def recipe_for_images(flags: Settings, start: StartingPoint, loaded: LoadedData) -> Recipe:
    """Choose the recipe for a new network, from training images that have been read."""
    training, metadata = loaded.data.training, loaded.metadata
    if not training:
        return Recipe({})
    may_use_pretrained = _may_use_pretrained(flags, start) and metadata.shape[0] in (1, 3)
    if may_use_pretrained and _were_photos(training):
        return _for_photos(flags, len(training))
    recipe = from_scratch(len(training), len(training.class_counts()), metadata)
    if flags.keys() & LENGTHS:  # the user's length replaces the recipe's
        without_length = {name: value for name, value in recipe.flags.items() if name not in LENGTHS}
        recipe = recipe._replace(flags=without_length)
    if may_use_pretrained and _is_worth_a_trial(flags, training, metadata):
        return recipe._replace(rival=_for_enlarged_images(len(training), metadata))
    return recipe


def recipe_for_symbols(recipe: Recipe, loaded: LoadedData) -> Recipe | None:
    """Return another recipe if large images got `photos_best` for their size, but turn out to be symbols."""
    training = loaded.data.training
    was_chosen = recipe.reason is not None and recipe.flags["preset"] == "photos_best"
    _, height, width = loaded.metadata.shape
    is_padded = loaded.metadata.fit == "pad"
    if was_chosen and height == width and training and are_symbols(training, is_padded=is_padded):
        return Recipe({"preset": "symbols"}, f"{len(training):,} pictures look like drawn symbols")
    return None


def from_scratch(count: int, classes: int, metadata: ModelMetadata) -> Recipe:
    """Choose the preset that trains a new network on `count` small images."""
    _, height, width = metadata.shape
    images = f"{count:,} images of {describe_shape(metadata.shape)} in {classes:,} classes"
    is_handwriting = metadata.preparation == "strokes"
    enough_in_a_class = _ENOUGH_FOR_FAST if is_handwriting else _ENOUGH_FOR_CIFAR
    enough = max(_MANY_IMAGES, enough_in_a_class * classes)
    if count < enough:
        return Recipe({"preset": "small"}, f"{images} are few, and need augmentation")
    if is_handwriting:
        length = _tapered_length("fast", count, enough)
        return Recipe({"preset": "fast", **length}, f"{images} look like handwriting")
    if max(height, width) > MAX_IMAGE_SIDE:  # `cifar` could take such images only by resizing them
        return Recipe({"preset": "small"}, f"{images} are long and narrow")
    size = {} if (height, width) == (32, 32) else {"image_size": f"{height}x{width}"}
    length = _tapered_length("cifar", count, enough)
    return Recipe({"preset": "cifar", **size, **length}, f"{images} are enough to train a deep network")


def _tapered_length(preset: str, count: int, threshold: int) -> Settings:
    """Return the flag that lengthens a preset for `count` images, or none if it is long enough.

    At the threshold, a run sees as many images as it would with `small`. With twice the data it sees half as
    many, and so on, until the preset's own length is the longer.
    """
    settings = PRESETS[preset]
    batch_size = settings.get("batch_size", Config.batch_size)
    seen_at_threshold = PRESETS["small"]["epochs"] * threshold
    iterations = round(seen_at_threshold * threshold / count / batch_size)
    own_iterations = max(settings["iterations"], settings["epochs"] * count / batch_size)
    return {"iterations": iterations} if iterations > own_iterations else {}


def _is_worth_a_trial(flags: Settings, training: Dataset, metadata: ModelMetadata) -> bool:
    """Tell whether a pretrained network might beat training from scratch. On handwriting it does not."""
    if flags.keys() & _RULING_OUT_A_TRIAL or metadata.preparation == "strokes":
        return False
    return len(training) < _TOO_MANY_FOR_TRIAL and min(metadata.shape[1:]) >= _LEAST_TRIAL_SIDE


def _for_enlarged_images(count: int, metadata: ModelMetadata) -> Settings:
    """Return the flags of the pretrained network for small images, which keep their proportions."""
    _, height, width = metadata.shape
    square_side = np.interp(count, list(_ENLARGED_SIDES), list(_ENLARGED_SIDES.values()))
    scale = float(square_side) / math.sqrt(height * width)
    sides = [min(MAX_IMAGE_SIDE, max(_LEAST_SIDE, round(scale * side))) for side in (height, width)]
    size = str(sides[0]) if sides[0] == sides[1] else f"{sides[0]}x{sides[1]}"
    return {"preset": "photos_best", "image_size": size, "cross_validate": False}


def _for_trained_network(flags: Settings, start: StartingPoint) -> Recipe:
    """Choose the recipe for a network that has been trained before. Its frozen layers stay frozen."""
    freeze = flags.get("freeze", start.metadata.frozen if start.metadata else None)
    if freeze == "all":
        return Recipe({"preset": "photos"}, "only the network's last layer learns")
    kept = {"freeze": freeze} if freeze and "freeze" not in flags else {}
    return Recipe({"preset": "finetune", **kept}, "the network is trained already")


def _for_photos(flags: Settings, count: int) -> Recipe:
    """Choose the recipe that starts from a pretrained network, for `count` photos."""
    reason = f"{count:,} photos suit a pretrained network"
    if flags.get("freeze", "all") == "all":
        return Recipe({"preset": "photos_best"}, reason)
    return Recipe({"preset": "finetune", "init_from": PRESETS["photos_best"]["init_from"]}, reason)


def _may_use_pretrained(flags: Settings, start: StartingPoint) -> bool:
    """Tell whether a new network is to be trained, and the flags name no model and no small size."""
    if "model" in flags or not (start.is_new and asks_to_train(flags)):
        return False
    size = parse_size(flags.get("image_size"))
    return size is None or size[0] * size[1] >= _PHOTO_PIXELS


def _are_photos(files: list[File]) -> bool:
    """Tell whether these pictures are large enough to count as photos."""
    from lenet_cli.data.formats.pictures import usual_size

    height, width, _ = usual_size(files, files[0].path.parent)
    return height * width > _PHOTO_PIXELS


def _were_photos(training: Dataset) -> bool:
    """Tell whether the images were large before any resizing."""
    originals = training.images if training.originals is None else training.originals
    if isinstance(originals, list):
        return _are_photos(originals)
    first_channel = originals[0][0]
    return bool(first_channel.size > _PHOTO_PIXELS)
