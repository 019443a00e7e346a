"""--ema averages weights, and --tta views."""

import numpy as np
import pytest
from PIL import Image

import lenet_cli
from lenet_cli.training.steps import MEASURED_BATCHES
from tests.support.commands import SMALL, tiny

FLAGS = {
    "preset": "original",
    "model": "dense9,bn,relu",
    "init": "he",
    "backend": "reference",
    "random_seed": 1,
    "classify": 0,
}
FLAGS |= {"lr_policy": "constant", "learning_rate": 0.3, "batch_size": 20}


def test_the_result_is_the_weighted_mean_of_every_step_with_statistics_of_its_own():
    steps = [lenet_cli.train(tiny(), iterations=n, **FLAGS).network.weights for n in (1, 2, 3)]
    average = lenet_cli.train(tiny(), iterations=3, ema=0.5, checkpoint="run", **FLAGS).network.weights
    for name in ("ip1", "bn1", "ip2.bias"):
        expected = np.average([each[name] for each in steps], axis=0, weights=[1, 2, 4])
        np.testing.assert_allclose(average[name], expected, atol=1e-6)
    values = (tiny()[0][: 20 * MEASURED_BATCHES].reshape(MEASURED_BATCHES, 20, -1) / 255) @ average["ip1"].T
    np.testing.assert_allclose(average["bn1.mean"], values.mean(axis=(0, 1)) + average["ip1.bias"], atol=1e-5)
    np.testing.assert_allclose(average["bn1.variance"], values.var(axis=1, ddof=1).mean(axis=0), rtol=1e-4)
    stored = lenet_cli.Network.load("run").weights
    assert all(np.array_equal(stored[name], average[name]) for name in average)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_batch_norms_statistics_are_those_of_the_weights_even_after_few_steps(backend):
    flags = {"preset": "sprint", "epochs": 3, "random_seed": 1, "backend": backend, "validation": 50}
    result = lenet_cli.train(tiny(), tiny("t10k"), **flags, checkpoint="run")
    assert result.test_error < 0.1 and result.validation_error < 0.15
    network = lenet_cli.Network.load("run")
    outputs = network.activations(tiny()[0])["pool2"]
    np.testing.assert_allclose(network.weights["bn2.variance"], outputs.var(axis=(0, 2, 3)), rtol=0.1)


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
    expected = np.exp(np.mean([np.log(network.probabilities(view, tta=False)) for view in views], axis=0))
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(network.probabilities(images), expected, atol=1e-5)
    errors = (expected.argmax(axis=1) != labels).sum()
    assert trained["test_errors"] == cli("evaluate", "--json").json["test_errors"] == errors
    assert (
        cli("--pretrained", "--iterations=0", "--backend=reference", "--json").json["test_errors"] == errors
    )
    plain = (network.probabilities(images, tta=False).argmax(axis=1) != labels).sum()
    assert cli("evaluate", "--notta", "--json").json["test_errors"] == plain != errors
    Image.fromarray(images[0]).save("digit.png")
    np.testing.assert_allclose(
        cli("predict", "digit.png", "--json").json[0]["probabilities"], expected[0], atol=1e-5
    )


@pytest.mark.parametrize("flag", ["--shift=28", "--cutout=28", "--jitter=1", "--ema=1", "--shift=-1"])
def test_too_much_is_refused(cli, flag):
    assert cli(*SMALL, flag, status=1).refused(flag.split("=")[0])
