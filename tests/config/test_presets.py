import numpy as np
import pytest

import lenet_cli
from lenet_cli.config.presets import PRESETS
from lenet_cli.model.model import Model
from tests.support.commands import tiny


@pytest.mark.parametrize(("name", "budget"), [("cifar", 21e12), ("cifar_best", 300e12)])
def test_the_cifar_presets_keep_their_budgets(name, budget):
    preset = PRESETS[name]
    images = preset["iterations"] * preset["batch_size"]
    assert 3 * Model.build(preset["model"], (3, 32, 32), 10).flops * images <= budget


def test_cifar_learns_grey_digits_and_does_not_mirror_them(caplog):
    flags = {"preset": "cifar", "backend": "cpu", "random_seed": 1, "batch_size": 25}
    assert lenet_cli.train(tiny(), tiny("t10k"), iterations=80, **flags).test_error < 0.1
    assert "none is mirrored" in caplog.text


@pytest.mark.parametrize("name", ["cifar", "cifar_best"])
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 40, 70)])
def test_they_take_images_of_other_sizes(name, shape):
    images = np.random.default_rng(0).integers(0, 256, (4, *shape), np.uint8)
    result = lenet_cli.train(
        (images, [0, 1, 0, 1]), preset=name, iterations=1, batch_size=2, classify=0, backend="reference"
    )
    assert result.network.probabilities(images, backend="reference").shape == (4, 10)


def test_camera_and_tiny_fit_other_sizes_and_keep_their_budgets(cli):
    np.savez("set.npz", x=np.random.default_rng(0).integers(0, 256, (8, 32, 20, 3), np.uint8), y=[0, 1] * 4)
    flags = "--data_dir=set.npz", "--iterations=1", "--classify=0", "--backend=reference", "--json"
    chosen = cli("--preset=camera", "--image_size=24", *flags).json["flags"]
    assert (chosen["shift"], chosen["cutout"], chosen["fit"]) == (4, 8, "crop")
    camera = cli("info", "--preset=camera", "--data_dir=set.npz", "--json").json["c_export"]
    assert (
        camera["weight_bytes"] < 60_000 and camera["ram_bytes"] < 24_000 and camera["m4_instructions"] < 15e6
    )
    cli("--preset=tiny", "--save_data", *flags)
    assert cli("info", "--preset=tiny", "--weights_dir=.", "--json").json["c_export"]["weight_bytes"] < 16_000
    cli("--preset=camera", "--init_from=.", *flags)
