import csv
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.config.flags import Config
from lenet_cli.training.sampling import Sampler
from lenet_cli.training.schedule import learning_rates
from tests.support.commands import PLAIN, SMALL, tiny


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"lr_gamma": 1.0, "lr_power": 2.0}, [1, 1 / 4, 1 / 9, 1 / 16]),
        ({"lr_policy": "constant"}, [1, 1, 1, 1]),
        ({"lr_policy": "step", "lr_stages": 2, "lr_factor": 0.5}, [1, 1, 0.5, 0.5]),
        ({"lr_policy": "cosine"}, [1, 0.853553, 0.5, 0.146447]),
        ({"lr_policy": "linear"}, [1, 0.75, 0.5, 0.25]),
        ({"lr_policy": "linear", "warmup": 0.5}, [1 / 3, 2 / 3, 1, 0.5]),
        ({"lr_policy": "linear", "warmup": 0.99}, [0.25, 0.5, 0.75, 1]),
    ],
)
def test_schedules(flags, expected):
    rates = learning_rates(Config(learning_rate=2.0, **flags), np.arange(4), 4)
    np.testing.assert_allclose(rates, 2 * np.array(expected), rtol=1e-5)


def test_batches_follow_the_file_and_skip_the_remainder():
    assert Sampler(np.arange(7), None, 3, Config()).indices(1, 4).tolist() == [
        [3, 4, 5],
        [0, 1, 2],
        [3, 4, 5],
    ]


def test_each_shuffled_epoch_is_a_new_order_of_the_pool():
    config = Config(shuffle=True, random_seed=3)
    sampler = Sampler(np.arange(10, 50), None, 5, config)
    first, second = sampler.indices(0, 16).reshape(2, -1).tolist()
    assert first != second and sorted(first) == sorted(second)
    assert sorted(first) == list(range(10, 50))
    assert Sampler(np.arange(10, 50), None, 5, config).indices(9, 11).ravel().tolist() == second[5:15]


def test_balance_draws_each_class_equally_often_and_all_images_in_time():
    labels, pool = np.repeat([7, 0, 3, 5], [90, 24, 6, 5]), np.arange(120)
    config = Config(balance=True, random_seed=3)
    epochs = Sampler(pool, labels, 10, config).indices(0, 12 * 30).reshape(30, -1)
    for epoch in epochs:
        assert np.bincount(labels[epoch])[[0, 3, 7]].tolist() == [40, 40, 40]
        assert len(set(epoch)) == 40 + 24 + 6
    assert set(epochs.ravel()) == set(pool)
    assert Sampler(pool, labels, 10, config).indices(25, 27).ravel().tolist() == epochs[2, 10:30].tolist()


def test_two_epochs_show_both_sides_of_every_image():
    sampler = Sampler(np.arange(200), None, 50, Config(shuffle=True, random_seed=3))
    indices = sampler.indices(0, 8)
    mirrored = sampler.flip_counters(np.arange(8), indices) % 2 == 1
    assert sorted(indices[mirrored]) == list(range(200)) and 70 < mirrored[:4].sum() < 130


def test_epochs_count_whole_batches(cli):
    assert cli(*PLAIN, "--model=dense8", "--epochs=2", "--validation=100", "--json").json["iterations"] == 12


def test_the_log_has_every_step_and_each_validation(cli):
    result = cli(*SMALL, "--validation=50", "--validate_every=4", "--log=run.csv", "--json").json
    rows = list(csv.DictReader(Path("run.csv").read_text().splitlines()))
    assert [row["step"] for row in rows] == list("123456")
    assert [row["step"] for row in rows if row["validation_error"]] == ["4", "6"]
    assert float(rows[-1]["validation_error"]) == result["validation_error"]
    assert float(rows[0]["rate"]) == 0.01 and float(rows[0]["loss"]) == pytest.approx(2.3, abs=0.3)


def test_a_flag_with_nothing_to_do_is_pointed_out(cli):
    assert "--momentum has no effect" in cli(*SMALL, "--optimizer=adam", "--momentum=0.9").err


def test_the_api_trains_on_arrays_as_the_command_does_on_files(cli):
    from_files = cli(*SMALL, "--save_data", "--json").json
    flags = {"backend": "reference", "random_seed": 1, "model": "dense16,relu", "init": "he", "iterations": 6}
    images, labels = tiny()
    result = lenet_cli.train((images / 255, labels.tolist()), tiny("t10k"), preset="original", **flags)
    assert result.test_errors == from_files["test_errors"]
    for name, tensor in lenet_cli.Network.load(".").weights.items():
        assert np.array_equal(tensor, result.network.weights[name])
    answers = result.network.probabilities(tiny("t10k")[0]).argmax(axis=1)
    assert (answers != tiny("t10k")[1]).sum() == result.test_errors


def test_gradients_are_what_a_step_of_sgd_follows():
    batch, flags = [each[:8] for each in tiny()], {"random_seed": 1, "batch_size": 8, "backend": "reference"}
    before, after = (
        lenet_cli.train(batch, preset="original", iterations=n, learning_rate=1, **flags).network
        for n in (0, 1)
    )
    for name, gradient in before.gradients(*batch).items():
        assert gradient.any()
        np.testing.assert_allclose(before.weights[name] - after.weights[name], gradient, atol=1e-7)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"iteration": 5}, "try iterations"),
        ({"iterations": "5"}, "wrong type"),
        ({"train_images": np.zeros((4, 8, 8))}, "wrong type"),
        ({"learning_rate": float("nan")}, "finite"),
        ({"training": np.zeros((3, 28, 28))}, "no pair"),
        ({"training": tiny(), "data_dir": "."}, "leave one out"),
        ({"test": tiny()}, "no images to train on"),
    ],
)
def test_the_api_refuses_bad_arguments(flags, words):
    with pytest.raises(lenet_cli.LenetError, match=words):
        lenet_cli.train(**flags)


def test_the_public_names():
    assert all(callable(getattr(lenet_cli, name)) for name in lenet_cli.__all__)
    assert lenet_cli.__all__ == [
        "Classification",
        "LenetError",
        "Network",
        "Result",
        "check_layer",
        "register_layer",
        "train",
    ]
