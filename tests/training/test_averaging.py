"""--ema averages weights, and --tta views."""

import numpy as np
import pytest
from PIL import Image

import lenet_cli
from lenet_cli.model.layers.batchnorm import MOMENTUM
from lenet_cli.training.averaging import MEASURED_BATCHES
from tests.support.commands import SMALL, TINY, tiny

FLAGS = {"model": "dense9,bn,relu", "init": "he", "backend": "reference", "random_seed": 1, "classify": 0}
FLAGS |= {"lr_policy": "constant", "learning_rate": 0.3, "batch_size": 20}


def test_the_result_is_the_weighted_mean_of_every_step_with_statistics_of_its_own():
    steps = [lenet_cli.train(tiny(), iterations=n, **FLAGS).network.weights for n in (1, 2, 3)]
    average = lenet_cli.train(tiny(), iterations=3, ema=0.5, checkpoint="run", **FLAGS).network.weights
    for name in ("ip1", "bn1", "ip2.bias"):
        expected = np.average([each[name] for each in steps], axis=0, weights=[1, 2, 4])
        np.testing.assert_allclose(average[name], expected, atol=1e-6)
    batches = tiny()[0][: 20 * MEASURED_BATCHES].reshape(MEASURED_BATCHES, 20, -1) / 255
    means = (batches @ average["ip1"].T + average["ip1.bias"]).mean(axis=1)
    shares = (1 - MOMENTUM) ** np.arange(MEASURED_BATCHES)[::-1]
    np.testing.assert_allclose(average["bn1.mean"], np.average(means, axis=0, weights=shares), atol=1e-5)
    stored = lenet_cli.Network.load("run").weights
    assert all(np.array_equal(stored[name], average[name]) for name in average)


def test_validating_an_average_does_not_disturb_training():
    flags = FLAGS | {"iterations": 6, "ema": 0.9, "optimizer": "adam", "validation": 30}
    often, once = (lenet_cli.train(tiny(), validate_every=n, **flags) for n in (1, 6))
    assert often.validation_error == once.validation_error
    for name, tensor in once.network.weights.items():
        assert np.array_equal(tensor, often.network.weights[name])


@pytest.mark.parametrize("flip", [False, True])
def test_views_are_mirrored_only_if_training_was(cli, flip):
    trained = cli(*SMALL, f"--flip={flip}", "--tta", "--save_data", "--json").json
    network, (images, labels) = lenet_cli.Network.load("."), tiny("t10k")
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)), "reflect")
    views = [padded[:, at : at + 28, at : at + 28] for at in range(3)]
    views += [view[..., ::-1] for view in views if flip]
    expected = np.exp(np.mean([np.log(network.probabilities(view)) for view in views], axis=0))
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(network.probabilities(images, tta=True), expected, atol=1e-5)
    errors = (expected.argmax(axis=1) != labels).sum()
    assert trained["test_errors"] == cli("evaluate", TINY, "--tta", "--json").json["test_errors"] == errors
    Image.fromarray(images[0]).save("digit.png")
    np.testing.assert_allclose(
        cli("predict", "digit.png", "--tta", "--json").json[0]["probabilities"], expected[0], atol=1e-5
    )


@pytest.mark.parametrize("flag", ["--shift=28", "--cutout=28", "--jitter=1", "--ema=1", "--shift=-1"])
def test_too_much_is_refused(cli, flag):
    assert cli(*SMALL, flag).refused(1, flag.split("=")[0])
