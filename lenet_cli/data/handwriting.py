"""Whether a set is handwriting, and making test images look like it if so."""

import logging
from dataclasses import replace

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.order import of_each_class
from lenet_cli.data.pixels import Images, array_inputs, picture_inputs
from lenet_cli.model.metadata import ModelMetadata, Preparation
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)

_SAMPLE, _FIRST_LOOK = 250, 16  # images
_MOST_CHANGED = 0.02  # of the sample: any real set has a few odd images


def choose_preparation(training: Dataset, metadata: ModelMetadata) -> Preparation:
    """Strokes only for centred light strokes on black, and only if the clean-up leaves them as they are."""
    places = of_each_class(training.labels, _SAMPLE)
    if not _look_like_strokes(training.images[places]):
        return "resize"
    for sample in map(training.subset, (places[:_FIRST_LOOK], places)):  # cleaning up takes time
        inputs = _inputs(sample, replace(metadata, preparation="strokes"))
        if (inputs != sample.images).any(axis=(1, 2, 3)).sum() > _MOST_CHANGED * len(places):
            return "resize"
    return "strokes"


def prepared(dataset: Dataset, metadata: ModelMetadata) -> Dataset:
    """As `predict` would see its images."""
    if metadata.preparation != "strokes" or dataset.is_verbatim:
        return dataset
    inputs = _inputs(dataset, metadata)
    if inputs is not dataset.images and (count := (inputs != dataset.images).any(axis=(1, 2, 3)).sum()):
        log.info(f"{dataset.source}: made {count:,} images look like the network's, light strokes on black")
    return replace(dataset, images=inputs)


def _inputs(dataset: Dataset, metadata: ModelMetadata) -> Images:
    if not isinstance(originals := dataset.originals, list):
        images = np.asarray(dataset.images) if originals is None else originals[dataset.places]
        return array_inputs(images, dataset.source, metadata)[0]
    inputs = np.empty(dataset.images.shape, np.uint8)
    for place, result in picture_inputs(
        [originals[each] for each in dataset.places], dataset.source, metadata
    ):
        if isinstance(result, LenetError):
            raise result
        inputs[place] = result.image
    return inputs


def _look_like_strokes(images: Images) -> bool:
    ink = images[:, 0] > 40
    if images.shape[1] not in (1, 3) or (images != images[:, :1]).any() or not 0 < ink.mean() < 0.45:
        return False
    # A stroke is thin: little of it has ink on all four sides, a tenth of the image away.
    reach = max(2, round(min(images.shape[2:]) / 10))
    around = [np.roll(ink, shift, axis) for shift in (-reach, reach) for axis in (1, 2)]
    return bool(np.logical_and.reduce([ink, *around]).sum() < 0.3 * ink.sum())
