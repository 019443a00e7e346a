"""Finding the training images that an integer export measures its ranges on."""

from dataclasses import replace

import numpy as np

from lenet_cli.datasets.dataset import Dataset
from lenet_cli.datasets.finding import find_layout
from lenet_cli.datasets.fitting import require_own_data, require_shape
from lenet_cli.datasets.layout.parts import Layout
from lenet_cli.datasets.loading import as_flagged, read_data
from lenet_cli.datasets.sources import Needs, Sources
from lenet_cli.model.seen import among, union
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

MOST_IMAGES, FEWEST_IMAGES = 1000, 100
MOST_FLOPS = 10**11  # since plain code runs them
_WHY = "a .c export is calibrated on training images"
_CURE = "name the network's own with --data_dir or --train_images"


def training_set(start: StartingPoint, sources: Sources) -> tuple[Dataset, Layout]:
    needs = Needs(training=True, test=False)
    try:
        layout = replace(find_layout(sources, needs, start.record, start.keeps_old_split), validation=None)
        require_own_data(layout, start.record, needs)
    except LenetError as error:
        raise LenetError(f"{_WHY}: {error}", error.exit_code) from None
    data = read_data(layout, sources, needs, start.record, start.seen.first_release)
    training = as_flagged(data, sources, start.record).training
    assert training
    trained = start.seen.trained
    if len(trained) and not among(training.fingerprints, trained).any():  # it may well be a test set
        raise LenetError(f"{_WHY}, and the network was not trained on {training.source}; {_CURE}")
    return training, layout


def calibration_images(weights: Weights, training: Dataset, test: Dataset) -> Array:
    """Only those that the network has trained on, if it knows them; and none that is or was a test image."""
    require_shape(
        training.shape, weights.record.shape, f"{training.source}: the train images", flags_help=True
    )
    prints, seen = training.fingerprints, weights.seen
    fit = ~among(prints, union(test.fingerprints, seen.held_out))
    places = np.flatnonzero(fit & among(prints, seen.trained) if len(seen.trained) else fit)
    if not len(places):
        raise LenetError(f"{_WHY}, and all those of {training.source} are test images; {_CURE}")
    return some_of(weights, training.images, places)


def some_of(weights: Weights, images: Array, places: Array = None) -> Array:
    places = np.arange(len(images)) if places is None else places
    count = min(len(places), MOST_IMAGES, max(FEWEST_IMAGES, MOST_FLOPS // weights.model.flops))
    return images[np.random.RandomState(0).choice(places, count, replace=False)]
