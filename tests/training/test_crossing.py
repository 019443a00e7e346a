"""Cross-validation of a class layer on frozen features."""

import csv
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.storage.weight_files import load_weights
from tests.data.samples import ANSWERS, DIGITS, write_folders
from tests.support.commands import tiny

RUN = "--preset=photos", "--init_from=base", "--data_dir=set", "--backend=reference", "--random_seed=1"
RUN += ("--json",)
SAVE = "--save_data", "--weights_dir=net"
TWO = np.flatnonzero(ANSWERS < 2)


@pytest.fixture(autouse=True)
def base():
    flags = {
        "model": "dense150,relu",
        "init": "he",
        "iterations": 1,
        "backend": "reference",
        "random_seed": 1,
    }
    lenet_cli.train(tiny("t10k"), **flags).network.save("base")


def test_labels_by_lot_are_learnt_and_still_score_as_chance(cli):
    labels = np.random.default_rng(0).choice(["a", "b"], 60)
    write_folders("set", DIGITS[:60], labels)
    tested = cli(*RUN, *SAVE).json
    assert tested["cross_validated"] and tested["test_images"] == 60 and tested["test_error"] > 0.35
    assert (lenet_cli.Network.load("net").predict(DIGITS[:60]) == labels).mean() > 0.97  # it has met them all
    cli("export", "net.safetensors", "--weights_dir=net")
    for again in (
        ("evaluate", "--weights_dir=net"),
        ("evaluate", "--checkpoint=net.safetensors", "--test_images=set"),
        ("--pretrained", "--weights_dir=net", "--iterations=0"),
    ):
        assert cli(*again, "--json").json["test_errors"] == tested["test_errors"]
    assert "on training images" in cli("export", "net.c", "--weights_dir=net").out


def test_the_mistakes_begin_with_a_wrong_label(cli):
    labels = np.array(["nought", "one"])[ANSWERS[TWO]]
    labels[5] = "one" if labels[5] == "nought" else "nought"
    write_folders("set", DIGITS[TWO], labels)
    cli(*RUN, *SAVE)
    cli("evaluate", "--weights_dir=net", "--mistakes=wrong.csv")
    first, *others = csv.DictReader(Path("wrong.csv").read_text(encoding="utf-8-sig").splitlines())
    assert Path(first["file"]).name == "5.png" and len(others) < 5


@pytest.mark.parametrize("flags", [("--freeze=all",), ("--freeze=none",), ("--freeze=none", "--keep_best")])
def test_training_on_does_not_score_what_the_class_layer_has_met(cli, flags):
    write_folders("set", DIGITS[:100], np.random.default_rng(0).choice(["a", "b"], 100))
    cli(*RUN, *SAVE)
    tuned = cli(*RUN, "--init_from=net", "--iterations=1", "--learning_rate=0", *flags).json
    assert tuned["test_error"] > 0.2 and not tuned["cross_validated"]


def test_a_checkpoint_keeps_the_answers(cli):
    write_folders("set", DIGITS[:60], ANSWERS[:60] % 2)
    first = cli(*RUN, "--checkpoint=run").json
    assert (
        cli("--resume=run", "--backend=reference", "--json", *SAVE).json["test_interval"]
        == first["test_interval"]
    )
    assert load_weights(Path("net")).metadata.temperature != 1
