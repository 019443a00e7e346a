import numpy as np
import pytest

import lenet_cli
from lenet_cli.model.model import Model
from lenet_cli.training.presets import PRESETS
from tests.support.commands import tiny


@pytest.mark.parametrize(("name", "budget"), [("cifar", 21e12), ("cifar_best", 300e12)])
def test_the_cifar_presets_keep_their_budgets(name, budget):
    preset = PRESETS[name]
    images = preset["iterations"] * preset["batch_size"]
    assert 3 * Model.build(preset["model"], (3, 32, 32), 10).flops * images <= budget


def test_cifar_learns_grey_digits_and_does_not_mirror_them(caplog):
    flags = {"preset": "cifar", "backend": "cpu", "random_seed": 1, "batch_size": 25}
    assert lenet_cli.train(tiny(), tiny("t10k"), iterations=80, **flags).test_error < 0.1
    assert "not mirrored" in caplog.text


@pytest.mark.parametrize("name", ["cifar", "cifar_best"])
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 40, 70)])
def test_they_take_images_of_other_sizes(name, shape):
    images = np.random.default_rng(0).integers(0, 256, (4, *shape), np.uint8)
    result = lenet_cli.train(
        (images, [0, 1, 0, 1]), preset=name, iterations=1, batch_size=2, classify=0, backend="reference"
    )
    assert result.network.probabilities(images).shape == (4, 10)
