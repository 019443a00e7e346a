"""Telling whether a training set is handwriting like MNIST's, and cleaning up test images to match it."""

import logging
from dataclasses import replace

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.order import stratified_sample
from lenet_cli.data.pixels import Images, array_inputs, picture_inputs
from lenet_cli.model.metadata import ModelMetadata, Preparation
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)

_SAMPLE = 250  # images that decide the preparation
_QUICK_SAMPLE = 16  # images that are tried first, since cleaning up takes time
_MOST_CHANGED = 0.02  # of the sample: any real set has a few odd images


def choose_preparation(training: Dataset, metadata: ModelMetadata) -> Preparation:
    """Return "strokes" for centred light strokes on black that need no clean-up, or else "resize"."""
    indices = stratified_sample(training.labels, _SAMPLE)
    if not _look_like_strokes(training.images[indices]):
        return "resize"
    for sample in map(training.subset, (indices[:_QUICK_SAMPLE], indices)):
        inputs = _network_inputs(sample, replace(metadata, preparation="strokes"))
        if _count_changed(sample.images, inputs) > _MOST_CHANGED * len(indices):
            return "resize"
    return "strokes"


def prepared(dataset: Dataset, metadata: ModelMetadata) -> Dataset:
    """Return the set with its images cleaned up as `predict` would clean them up."""
    if metadata.preparation != "strokes" or dataset.is_benchmark_format:
        return dataset
    inputs = _network_inputs(dataset, metadata)
    if count := _count_changed(dataset.images, inputs):
        log.info(f"{dataset.source}: made {count:,} images look like the network's, light strokes on black")
    return replace(dataset, images=inputs)


def _count_changed(before: Images, after: Images) -> int:
    return 0 if after is before else int((after != before).any(axis=(1, 2, 3)).sum())


def _network_inputs(dataset: Dataset, metadata: ModelMetadata) -> Images:
    """Preprocess a set's images again, from their originals if they were resized."""
    originals = dataset.originals
    if not isinstance(originals, list):
        images = np.asarray(dataset.images) if originals is None else originals[dataset.original_indices]
        return array_inputs(images, dataset.source, metadata)[0]
    files = [originals[index] for index in dataset.original_indices]
    inputs = np.empty(dataset.images.shape, np.uint8)
    for index, result in picture_inputs(files, dataset.source, metadata):
        if isinstance(result, LenetError):
            raise result
        inputs[index] = result.image
    return inputs


def _look_like_strokes(images: Images) -> bool:
    """Tell whether the images are grey, mostly black, and light only in thin lines."""
    ink = images[:, 0] > 40
    is_grey = images.shape[1] in (1, 3) and (images == images[:, :1]).all()
    if not is_grey or not 0 < ink.mean() < 0.45:
        return False
    # A stroke is thin: little of it has ink on all four sides, a tenth of the image away.
    reach = max(2, round(min(images.shape[2:]) / 10))
    around = [np.roll(ink, shift, axis) for shift in (-reach, reach) for axis in (1, 2)]
    surrounded = np.logical_and.reduce([ink, *around])
    return bool(surrounded.sum() < 0.3 * ink.sum())
