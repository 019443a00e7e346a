"""Choosing between training from scratch and a pretrained network."""

from dataclasses import replace

import numpy as np
import pytest

import lenet_cli
from lenet_cli.config.presets import PRESETS
from lenet_cli.data.formats.stored import Stored
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from lenet_cli.system.errors import LenetError
from lenet_cli.training import trial
from lenet_cli.training.setup import set_up
from lenet_cli.transfer import pretrained
from tests.data.samples import ANSWERS, DIGITS
from tests.support.commands import ROOT

ENLARGED = {"preset": "photos_best", "image_size": "192", "cross_validate": False}
FLAGS = {"data_dir": "set.npz", "random_seed": 1, "backend": "reference"}


def tinted(count, height=8, width=8, channels=3):
    """Noise in which each of three classes has more of one colour."""
    labels = np.arange(count) % 3
    images = np.random.default_rng(0).integers(0, 200, (count, height, width, channels), np.uint8)
    images[np.arange(count), :, :, labels % channels] += 50
    return images, labels


@pytest.fixture(autouse=True)
def fetched(monkeypatch):
    """Puts a tiny network in the pretrained one's place, and lists each fetch."""

    def as_published(path, asked):
        metadata = pretrained.metadata_for("convnext_tiny", asked)
        weights = initialise(Model.build("conv8x8s8,gap", metadata.shape, 2), "he", 0)
        return replace(weights, metadata=replace(metadata, untrained_classes=(0, 1)))

    fetches = []
    monkeypatch.setattr(pretrained.HubFile, "fetch", lambda file: fetches.append(file) or ROOT / "README.md")
    monkeypatch.setattr(pretrained, "load_pretrained", as_published)
    monkeypatch.setitem(PRESETS, "small", PRESETS["small"] | {"iterations": 2, "epochs": 0.0})
    np.savez("set.npz", **dict(zip("xy", tinted(150), strict=True)))
    return fetches


def chosen(monkeypatch, *errors):
    """Return the plan that is chosen if the short runs have these errors."""
    remaining = list(errors)
    monkeypatch.setattr(trial, "_error_of", lambda *_: remaining.pop(0))
    plan = trial.chosen_by_trial(FLAGS, set_up(FLAGS, Ranks()), Ranks(), None)
    assert not remaining
    return plan


@pytest.mark.parametrize(
    ("data", "flags", "rival"),
    [
        (tinted(40, 32, 32), {}, ENLARGED),
        (tinted(40, 32, 32), {"validation": 0.1, "balance": True}, ENLARGED),
        (tinted(40, 64, 64), {}, ENLARGED),
        (tinted(40, 32, 20), {}, ENLARGED | {"image_size": "243x152"}),
        (tinted(2000), {}, ENLARGED | {"image_size": "160"}),
        (tinted(49_999), {}, ENLARGED | {"image_size": "128"}),
        (tinted(50_000), {}, None),
        (tinted(40, channels=5), {}, None),
        ((DIGITS, ANSWERS), {}, None),
        (tinted(40), {"preset": "small"}, None),
        (tinted(40), {"epochs": 2}, None),
        (tinted(40), {"model": "dense4"}, None),
        (tinted(40), {"log": "log.csv"}, ENLARGED),
        (tinted(40), {"train_size": 20}, None),
        (tinted(40), {"cross_validate": True}, None),
        (tinted(40, 30, 7), {}, None),
    ],
)
def test_a_trial_is_planned_only_where_the_winner_is_unclear(data, flags, rival):
    assert set_up(flags, Ranks(), {"train": Stored(*data)}).recipe.rival == rival


@pytest.mark.parametrize(
    ("errors", "preset"), [((0.6, 0.1), "photos_best"), ((0.1, 0.4), "small"), ((0.1, 0.09), "small")]
)
def test_the_pretrained_network_must_be_clearly_better(monkeypatch, errors, preset):
    assert chosen(monkeypatch, *errors).config.preset == preset


def test_a_set_with_no_image_to_spare_trains_from_scratch(fetched, caplog):
    result = lenet_cli.train(tinted(3), backend="reference")
    assert result.flags["preset"] == "small" and not fetched
    assert "too few independent images" in caplog.text


def test_nothing_is_fetched_if_training_from_scratch_is_good_enough(monkeypatch, fetched):
    assert chosen(monkeypatch, 0.01).config.preset == "small"
    assert not fetched


def test_without_the_weights_it_trains_from_scratch_and_says_so(monkeypatch, caplog):
    def offline(_):
        raise LenetError("cannot fetch convnext_tiny")

    monkeypatch.setattr(pretrained.HubFile, "fetch", offline)
    plan = chosen(monkeypatch, 0.6)
    assert plan.config.preset == "small" and "trial" not in plan.recipe.reason
    assert "training from scratch" in caplog.text and "cannot fetch" in caplog.text


def test_neither_candidates_test_images_take_part(monkeypatch):
    used = set()

    def recording(recipe, length, plan, train, validation, ranks):
        assert not set(train) & set(validation)
        used.update(plan.training.original_indices[[*train, *validation]])
        return 0.5

    monkeypatch.setattr(trial, "_try", recording)
    trial.chosen_by_trial(FLAGS, set_up(FLAGS, Ranks()), Ranks(), None)
    scratch, enlarged = (set(set_up(FLAGS | each, Ranks()).test.original_indices) for each in ({}, ENLARGED))
    assert scratch != enlarged
    assert used == set(range(150)) - scratch - enlarged


def test_a_named_test_set_never_chooses_the_recipe(caplog):
    images, labels = tinted(190)

    def trial_with(test_labels):
        caplog.clear()
        arrays = {"train": Stored(images[:150], labels[:150]), "test": Stored(images[150:], test_labels)}
        flags = {"random_seed": 1, "backend": "reference"}
        plan = trial.chosen_by_trial(flags, set_up(flags, Ranks(), arrays), Ranks(), arrays)
        return plan.config.preset, [message for message in caplog.messages if "A short run of" in message]

    preset, errors = trial_with(labels[150:])
    assert len(errors) == 2
    assert trial_with((labels[150:] + 1) % 3) == (preset, errors)


def test_the_printed_flags_repeat_the_result(caplog):
    found = lenet_cli.train(**FLAGS)
    assert caplog.text.count("A short run of") == 2 and "since the trial chose it" in caplog.text
    assert (found.test_error, found.test_images, found.cross_validated) == (0, 30, False)
    repeated = lenet_cli.train(**FLAGS, **ENLARGED)
    np.testing.assert_array_equal(found.network.weights["ip1"], repeated.network.weights["ip1"])


def test_info_names_the_candidates_and_fetches_nothing(cli, fetched):
    data = cli("info", "--data_dir=set.npz", "--json").json["data"]
    assert (data["recipe"], data["rival"]) == ({"preset": "small"}, ENLARGED)
    assert (
        "--image_size=192 --nocross_validate, if that wins a trial" in cli("info", "--data_dir=set.npz").out
    )
    assert not fetched
