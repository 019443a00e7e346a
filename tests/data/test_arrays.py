import numpy as np
import pytest

import lenet_cli
from lenet_cli.data.arrays import as_bytes, as_images
from lenet_cli.data.formats.stored import Stored
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError
from lenet_cli.training.setup import set_up
from tests.data.samples import (
    ANSWERS,
    DIGITS,
    IMAGES,
    LABELS,
)


def plan_for(training, test=None):
    arrays = {"train": Stored(*training)} | ({"test": Stored(*test)} if test else {})
    return set_up({"batch_size": 8, "model": "dense2"}, Ranks(), arrays)


@pytest.mark.parametrize("shape", [(-1, 784), (-1, 28, 28), (-1, 28, 28, 1), (-1, 1, 28, 28)])
def test_bytes_are_not_copied(shape):
    images = as_bytes(as_images(IMAGES.reshape(shape), "x"), "x", ModelMetadata())
    assert images.shape == (40, 1, 28, 28) and np.shares_memory(images, IMAGES)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_every_byte_survives_as_a_fraction(dtype):
    images = as_images((np.arange(256) / 255).astype(dtype)[None], "x")
    assert as_bytes(images, "x", ModelMetadata()).ravel().tolist() == list(range(256))


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (IMAGES / 255 - 0.5, LABELS, "from -0.5 to 0.5"),
        (IMAGES / 100, LABELS, "from 0 to 2.55"),
        (IMAGES * np.nan, LABELS, "nan"),
        (np.zeros((2, 15)), [0, 1], "not a set of images"),
        ([[1], [1, 2]], [0, 1], "one size"),
        (IMAGES[:2], [0, -1], "image 2 is -1"),
        (IMAGES[:2], [0.5, 1], "image 1 is 0.5"),
        (IMAGES[:2], [0, 10_000], "0 to 9,999"),
        (IMAGES[:2], [None, {}], "integers or floats"),
    ],
)
def test_refusals(images, labels, cause):
    with pytest.raises(LenetError, match=cause):
        lenet_cli.train((images, labels))


def test_only_centred_light_strokes_are_strokes():
    solid = np.pad(np.full((40, 20, 12), 150), ((0, 0), (4, 4), (8, 8)))
    cornered = np.pad(IMAGES, ((0, 0), (0, 20), (0, 20)))
    found = [
        plan_for((images, LABELS)).weights.metadata.preparation
        for images in (IMAGES, ~IMAGES, solid, cornered)
    ]
    assert found == ["strokes", "resize", "resize", "resize"]


def test_one_class_is_refused():
    with pytest.raises(LenetError, match="one class"):
        lenet_cli.train((IMAGES, np.ones(40)))


@pytest.mark.parametrize("side", [28, 21])
def test_warnings(side, caplog):
    def warnings(training, test):
        caplog.clear()
        plan_for(training, test)
        return [metadata.message for metadata in caplog.records if metadata.levelname == "WARNING"]

    digits = DIGITS[:, :side, :side]
    training = digits[:300], ANSWERS[:300]
    assert not warnings(training, (digits[300:], ANSWERS[300:]))
    (unseen,) = warnings(training, (digits[297:], np.append(ANSWERS[297:-1], 12)))
    assert "never seen in training ('12')" in unseen
    assert "3 of the 203 test images are copies" in caplog.text
