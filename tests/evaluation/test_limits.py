"""Intervals, calibrated confidence, and pictures that are unlike any training image."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenet_cli
from lenet_cli.evaluation.calibration import fit_temperature, probabilities
from lenet_cli.evaluation.metrics import error_interval
from tests.data.samples import DIGITS, write_folders
from tests.support.commands import PLAIN, SMALL, tiny

FLAGS = {
    "preset": "fast",
    "model": "dense64,relu",
    "backend": "reference",
    "random_seed": 1,
    "iterations": 200,
}
STRIPES = np.tile(np.array([255, 0], np.uint8), (28, 14))


def test_independent_images_get_wilsons_interval():
    assert error_interval(np.arange(100) < 10, np.arange(100)) == pytest.approx((0.0552, 0.1744), abs=1e-3)
    assert error_interval(np.zeros(100, bool), np.arange(100)) == pytest.approx((0, 0.037), abs=1e-3)


@pytest.mark.parametrize("error", [0.03, 0.3])
@pytest.mark.parametrize("spread", [0.3, 3, 300])  # the less, the more a group's images fail together
def test_the_interval_covers_the_true_error(error, spread):
    random, groups = np.random.default_rng(0), np.arange(300) // 12
    rates = random.beta(error * spread, (1 - error) * spread, (400, 25))
    low, high = np.array([error_interval(random.random(300) < each[groups], groups) for each in rates]).T
    assert np.mean((low <= error) & (error <= high)) >= 0.93 and np.mean(high - low) < 0.4


@pytest.mark.parametrize("error", [0.03, 0.3])
@pytest.mark.parametrize("spread", [0.3, 3, 300])
@pytest.mark.parametrize(
    "sizes", [[150] + [1] * 100, [100, 60, 40] + [2] * 50, [*2 ** np.arange(8)] * 2], ids=range(3)
)
def test_the_interval_covers_the_true_error_with_very_uneven_groups(error, spread, sizes):
    random, groups = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    rates = random.beta(error * spread, (1 - error) * spread, (400, len(sizes)))
    intervals = [error_interval(random.random(len(groups)) < each[groups], groups) for each in rates]
    low, high = np.array(intervals).T
    assert np.mean((low <= error) & (error <= high)) >= 0.93


@pytest.mark.parametrize("temperature", [0.4, 2.5])
def test_the_temperature_is_found_again(temperature):
    random = np.random.default_rng(0)
    scores = random.normal(0, 2, (4000, 5))
    labels = (probabilities(scores, 1).cumsum(axis=1) < random.random((4000, 1))).sum(axis=1)
    assert fit_temperature(scores * temperature, labels) == pytest.approx(temperature, rel=0.05)


def test_no_mistakes_in_a_few_images_give_no_certainty():
    scores = np.tile([3.0, 0], (8, 1))
    assert probabilities(scores, fit_temperature(scores, np.zeros(8, int)))[0, 0] == pytest.approx(
        0.9, abs=0.01
    )


def test_a_smoothed_network_is_as_sure_as_it_is_right_wherever_it_is_stored():
    result = lenet_cli.train(
        tiny(), tiny("t10k"), label_smoothing=0.4, checkpoint="run", save_data=True, **FLAGS
    )
    result.network.export("net.safetensors")
    images = tiny("t10k")[0]
    rows = result.network.probabilities(images)
    assert rows.max(axis=1).mean() == pytest.approx(1 - result.test_error, abs=0.04)
    for place in (".", "run", "net.safetensors"):
        stored = lenet_cli.Network.load(place)
        np.testing.assert_array_equal(stored.probabilities(images), rows)
        assert stored.unsure(images).tolist() == result.network.unsure(images).tolist()
    alone = lenet_cli.train(tiny(), label_smoothing=0.4, **FLAGS).network
    assert all(np.array_equal(values, result.network.weights[name]) for name, values in alone.weights.items())


def test_strange_pictures_are_unsure_and_sorted_apart_and_none_is_overwritten(cli):
    images, labels = tiny()
    names = np.array(["../up", "Unsure"])
    network = lenet_cli.train((images[labels < 2] // 2 + 60, names[labels[labels < 2]]), **FLAGS).network
    network.save(".")
    own = tiny("t10k")[0][tiny("t10k")[1] < 2] // 2 + 60
    assert network.unsure(own).mean() < 0.1 and network.unsure(STRIPES) is True
    write_folders("new", [STRIPES, images[1] // 2 + 60, images[3] // 2 + 60], "xyz")
    Path("new/y/1.png").rename("new/y/0.png")
    outcome = cli("predict", "new", "--sort_into=new/sorted")
    assert [line.endswith(", unsure") for line in outcome.out.splitlines()] == [True, False, False]
    Image.fromarray(255 - STRIPES).save("new/x/0.png")
    assert [each["unsure"] for each in cli("predict", "new", "--sort_into=new/sorted", "--json").json] == [
        True,
        False,
        False,
    ]
    found = {path.relative_to("new/sorted").as_posix() for path in Path().rglob("sorted/*/*")}
    assert found == {"unsure/0.png", "unsure/0-2.png", "_._up/0.png", "Unsure-2/2.png"}
    assert (np.asarray(Image.open("new/sorted/unsure/0.png")) == STRIPES).all() and Path(
        "new/y/0.png"
    ).exists()
    assert "Copied 3 pictures" in cli("predict", "new/x", "new/y", "new/z", "--sort_into=new").err
    np.save("many.npy", DIGITS[:3])
    assert cli("predict", "many.npy", "--sort_into=out", status=1).refused("copies pictures")


def test_the_interval_leaves_the_originals_lines_alone(cli):
    outcome = cli(*SMALL, "--save_data")
    low, high = cli("evaluate", *PLAIN[:2], "--json").json["test_interval"]
    assert f"95% interval: {low:.2%} to {high:.2%}" in outcome.err and "interval" not in outcome.out


def test_good_pictures_of_every_class_are_sure_however_the_classes_are_ordered():
    """With 12,000 images whose two classes take turns, a sample of every second one would miss a class."""
    random, labels = np.random.default_rng(0), np.arange(12_200) % 2
    images = (
        random.integers(0, 256, (2, 8, 8))[labels] * 0.7 + random.uniform(0, 60, (12_200, 8, 8))
    ).astype("u1")
    flags = FLAGS | {"iterations": 20}
    network = lenet_cli.train((images[:12_000], labels[:12_000]), **flags).network
    assert network.unsure(images[12_000:]).mean() < 0.1
