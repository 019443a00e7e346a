"""Finding the training images that an integer export measures its ranges on."""

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.loading import LoadedData, load_data, own_sources
from lenet_cli.data.sources import Needs, Sources
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import Array, among
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

MOST_IMAGES, FEWEST_IMAGES = 1000, 100
MOST_FLOPS = 10**11  # since plain code runs them
_WHY = "an export in integers is calibrated on training images"


def training_set(start: StartingPoint, sources: Sources) -> tuple[Dataset, LoadedData]:
    needs = Needs(training=True, test=False)
    try:
        sources = own_sources(sources, start.weights, needs)
        loaded = load_data(sources, needs, start.weights)
    except LenetError as error:
        raise LenetError(f"{_WHY}: {error}", error.exit_code) from None
    training = loaded.data.training
    assert training
    trained = start.manifest.trained
    if len(trained) and not among(training.fingerprints, trained).any():  # it may well be a test set
        raise LenetError(f"{_WHY}, and the network was not trained on {training.source}; {_cure()}")
    return training, loaded


def calibration_images(weights: Weights, training: Dataset, test: Dataset) -> Array:
    """Choose among the images that the network has trained on, if it knows them, and that are not tested."""
    is_fit = np.ones(len(training), bool)
    trained = weights.manifest.trained
    if len(trained):
        is_fit &= among(training.fingerprints, trained)
    if not weights.out_of_fold:  # a cross-validated network is tested on all its images
        is_fit &= ~among(training.fingerprints, np.sort(test.fingerprints))
    places = np.flatnonzero(is_fit)
    if not len(places):
        raise LenetError(f"{_WHY}, and all those of {training.source} are test images; {_cure()}")
    return some_of(weights, training.images, places)


def _cure() -> str:
    return f"name the network's own with {flag('data_dir')} or {flag('train_images')}"


def some_of(weights: Weights, images: Array, places: Array = None) -> Array:
    places = np.arange(len(images)) if places is None else places
    count = min(len(places), MOST_IMAGES, max(FEWEST_IMAGES, MOST_FLOPS // weights.model.flops))
    return images[np.random.RandomState(0).choice(places, count, replace=False)]
