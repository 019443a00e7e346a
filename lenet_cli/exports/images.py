"""The images that an export needs: to calibrate on, to measure rounding on, and to store for a self-test."""

import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.discovery.mnist_files import has_mnist
from lenet_cli.data.loading import LoadedData, load_data, sources_for_network
from lenet_cli.data.network_classes import with_classes, with_given_names
from lenet_cli.data.pixels import Images
from lenet_cli.data.sources import Needs, Sources, requested_metadata, with_absolute_paths
from lenet_cli.evaluation.setup import Evaluation, set_up_evaluation
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.manifest import Fingerprints
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import isin_sorted
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

MOST_IMAGES, FEWEST_IMAGES = 1000, 100  # the limits on the number of calibration images
MOST_FLOPS = 10**11  # the budget for calibrating, which runs the layers' slow plain code
_WHY = "rounding is measured on training images"


class NoTrainingImages(LenetError):
    """The network's training images cannot be found."""


class SelfTestImage(NamedTuple):
    """The one image that an export in C stores, so that a port can be tested."""

    image: NDArray[np.uint8]
    label: int | None = None  # None for a generated image


class ExportImages:
    """A network's images, read on first use, so that an export needs only those that it uses."""

    def __init__(self, start: StartingPoint, sources: Sources, given: Images | None = None) -> None:
        """`given` images take the place of the network's data."""
        self._start = start
        self._sources = sources
        self._given = given
        self.inputs: list[Path] = []  # the files that have been read

    def network(self) -> Weights:
        """Return the network. Bare weight files take their image size and classes from any data at hand."""
        start, sources = self._start, self._sources
        has_data = sources.has_data_flags or has_mnist(Path())
        if start.bare_files and has_data and isinstance(self._training, LoadedData):
            loaded = self._training
            weights = start.network(loaded.data.shape)
            assert weights
            metadata = with_classes(loaded.metadata, loaded.data, weights, sources, trains=False)
            return replace(weights, metadata=metadata)
        if start.bare_files and sources.has_data_flags:
            return self._evaluation(for_a_sample=True).weights
        weights = start.network()
        assert weights
        metadata = requested_metadata(sources, weights.metadata)
        return replace(weights, metadata=with_given_names(metadata, sources, weights.model.classes))

    def for_calibration(self) -> Images:
        """Return some of the images that the network has trained on."""
        if self._given is not None:
            return _calibration_sample(self.network(), self._given, np.arange(len(self._given)))
        if isinstance(self._training, LenetError):
            raise NoTrainingImages(f"{_WHY}: {self._training}", self._training.exit_code)
        training = self._training.data.training
        assert training
        indices = np.flatnonzero(isin_sorted(training.fingerprints, self._trained()))
        if not len(indices):  # it may well be a test set
            raise NoTrainingImages(
                f"{_WHY}, and the network was not trained on {training.source}; "
                f"name the network's own with {flag('data_dir')} or {flag('train_images')}"
            )
        images = _calibration_sample(self.network(), training.images, indices)
        log.info(f"Took {len(images):,} training images from {training.source}")
        return images

    def held_out(self) -> Dataset | None:
        """Return the test images that the network has not trained on, if there are any."""
        weights = self._start.weights
        has_trained_on_all = weights and weights.out_of_fold and not self._sources.has_data_flags
        if self._given is not None or has_trained_on_all:
            return None
        try:
            test = self._evaluation(for_a_sample=False).test
        except LenetError as error:
            if error.exit_code != Exit.BAD_TEST_DATA or self._sources.test_images:
                raise
            log.info("There is no test error to give: %s", error)
            return None
        is_new = ~isin_sorted(test.fingerprints, self._trained())
        if test.is_all_copies or not is_new.any():
            return None
        return test if is_new.all() else test.subset(np.flatnonzero(is_new))

    def for_self_test(self) -> SelfTestImage:
        """Return the first test image of a public set. Any other may be private, so one is generated."""
        if not self._is_public():
            return SelfTestImage(generated_image(self.network().model.input_shape))
        test = self._evaluation(for_a_sample=True).test
        return SelfTestImage(np.asarray(test.images[0]), int(test.labels[0]))

    def _is_public(self) -> bool:
        """Tell whether the test set is that of a `--dataset`, and not one in the user's own files."""
        sources, weights = self._sources, self._start.weights
        if self._given is not None:
            return False
        if weights and not sources.has_data_flags:
            own = weights.metadata.data
            if "dataset" not in own or "test_images" in own:
                return False
            sources = sources_for_network(sources, weights, Needs(training=False, test=True))
        return bool(with_absolute_paths(sources).dataset) and not sources.test_images

    def _trained(self) -> Fingerprints:
        """Return what the network has trained on. If it has no record, that is the named training set."""
        on_record = self._start.manifest.trained
        if len(on_record) or isinstance(self._training, LenetError):
            return on_record
        assert self._training.data.training
        return np.sort(self._training.data.training.fingerprints)

    @cached_property
    def _training(self) -> LoadedData | LenetError:
        """The network's training data, or else why it cannot be read."""
        weights, sources = self._start.weights, self._sources
        if weights:  # naming another test set does not make it forget its training set
            sources = replace(sources, test_images=None, test_labels=None)
        needs = Needs(training=True, test=False, streams=True)
        try:
            loaded = load_data(sources_for_network(sources, weights, needs), needs, weights)
        except LenetError as error:
            return error
        self.inputs += loaded.layout.inputs()
        return loaded

    def _evaluation(self, *, for_a_sample: bool) -> Evaluation:
        evaluation = set_up_evaluation(self._start, self._sources, for_a_sample=for_a_sample)
        self.inputs += evaluation.layout.inputs()
        return evaluation


def generated_image(shape: Shape) -> NDArray[np.uint8]:
    """Return a light ring with some noise, which is the same every time and gives most filters work."""
    _, height, width = shape
    down, across = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    ring = np.exp(-(((np.hypot(down, 1.4 * across) - 0.55) / 0.15) ** 2))
    noise = np.random.RandomState(0).uniform(size=shape)
    return np.asarray(np.rint(215 * ring + 40 * noise), np.uint8)


def _calibration_sample(weights: Weights, images: Images, indices: NDArray[np.intp]) -> Images:
    """Return a fixed random choice of the images at `indices`. A slow network gets fewer."""
    affordable = max(FEWEST_IMAGES, MOST_FLOPS // weights.model.flops)
    count = min(len(indices), MOST_IMAGES, affordable)
    chosen = np.random.RandomState(0).choice(indices, count, replace=False)
    return np.asarray(images[chosen])
