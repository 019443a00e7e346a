"""The last layer in closed form."""

import numpy as np
import pytest

import lenet_cli
from lenet_cli.transfer import class_layer as ridge
from tests.support.commands import PLAIN, as_flags, tiny

FLAGS = {"init_from": "base", "freeze": "all", "ridge": True, "backend": "reference", "random_seed": 1}


@pytest.fixture
def base():
    flags = {"model": "conv8x5s2,relu,pool2", "init": "he", "iterations": 1, "classify": 0}
    lenet_cli.train(tiny("t10k"), **flags, backend="reference", random_seed=1).network.save("base")


@pytest.mark.parametrize("balanced", [False, True])
def test_it_is_penalised_least_squares_on_standardised_features(balanced, monkeypatch):
    monkeypatch.setattr(ridge, "_BLOCK", 16)
    random, pool = np.random.default_rng(0), np.arange(5, 60)
    features = (random.normal(size=(60, 6)) * [1, 2, 30, 1, 1, 0] + 100).astype(np.float32)
    labels = random.choice([0, 1, 3], 60, p=[0.6, 0.3, 0.1])
    x, y = features[pool].astype(float), np.eye(4)[labels[pool]]
    shares = len(x) / 3 / (y @ y.sum(axis=0)) if balanced else np.ones(len(x))
    variances = np.cov(x.T, aweights=shares, ddof=0).diagonal()
    penalties = np.diag(np.sqrt(ridge.PENALTY * 6 * (variances + ridge.VARIANCE_FLOOR * variances.mean())))
    rows = np.vstack([np.c_[x, np.ones(len(x))] * np.sqrt(shares[:, None]), np.c_[penalties, np.zeros(6)]])
    best = np.linalg.lstsq(rows, np.vstack([y * np.sqrt(shares[:, None]), np.zeros((6, 4))]))[0]
    found = ridge.solve_class_layer(features, labels, pool, 4, balanced=balanced) / ridge.SCORE_SCALE
    np.testing.assert_allclose(found, np.r_[best[:6].T.ravel(), best[6]], rtol=1e-4, atol=1e-7)


def test_it_learns_from_random_filters_and_the_saved_network_repeats_its_error(base, cli):
    result = cli(*PLAIN, "--init_from=base", "--freeze=all", "--ridge", "--save_data", "--json").json
    assert result["iterations"] == 0 and result["test_error"] < 0.2
    assert cli("evaluate", "--json").json["test_errors"] == result["test_errors"]


def test_held_out_images_have_no_say(base, cli):
    images, noise = tiny()[0][:200], np.random.default_rng(0).integers(0, 2, 200)
    np.savez("set.npz", x=images, y=noise)
    crossed = cli(*as_flags(FLAGS), "--data_dir=set.npz", "--json").json
    assert crossed["test_images"] == 200 and crossed["test_error"] > 0.35
    held = lenet_cli.train((images, noise), validation=80, classify=0, **FLAGS)
    assert held.validation_error > 0.35
    assert (held.network.predict(images).astype(int) != noise).mean() < held.validation_error - 0.1


def test_a_checkpoint_holds_the_solved_network(base):
    first = lenet_cli.train(tiny(), checkpoint="run", classify=0, **FLAGS).network
    for network in lenet_cli.Network.load("run"), lenet_cli.train(tiny(), resume="run", classify=0).network:
        np.testing.assert_allclose(network.weights["ip1"], first.weights["ip1"], atol=1e-4)


def test_flags_that_ask_for_steps_contradict_it(base, cli):
    assert cli(*PLAIN, "--init_from=base", "--ridge", status=1).refused("--freeze=all")
    assert cli(*PLAIN, "--init_from=base", "--freeze=all", "--ridge", "--epochs=2", status=1).refused(
        "--epochs"
    )


def test_a_solved_run_says_how_to_train_on(base, cli):
    cli(*PLAIN, "--preset=photos", "--init_from=base", "--noshuffle", "--ridge", "--checkpoint=run")
    cli("--resume=run", "--ridge")
    assert cli("--resume=run", "--epochs=1", status=1).refused("has --ridge", "--init_from=run")
    flags = cli("--init_from=run", "--epochs=1", "--backend=reference", "--json").json["flags"]
    assert (flags["ridge"], flags["freeze"], flags["epochs"]) == (False, "all", 1)


@pytest.mark.parametrize(("images", "solves"), [(slice(300), True), (slice(200, 300), False)])
def test_a_preset_does_not_forget_images_that_are_not_at_hand(images, solves):
    flags = {"model": "conv8x5s2,relu,pool2", "iterations": 1, "classify": 0, "backend": "reference"}
    lenet_cli.train([each[:200] for each in tiny()], **flags).network.save("first")
    flags = {"preset": "photos", "init_from": "first", "backend": "reference", "classify": 0}
    assert lenet_cli.train([each[images] for each in tiny()], **flags).flags["ridge"] == solves
