"""Cross-validation of a class layer that ridge regression solves."""

import csv
import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.storage.weight_files import load_weights
from lenet_cli.training import ridge
from tests.data.samples import ANSWERS, DIGITS, write_folders
from tests.support.commands import tiny

RUN = "--data_dir=set", "--backend=reference", "--random_seed=1", "--json"
SOLVE = *RUN, "--init_from=base", "--freeze=all"
SAVE = "--save_data", "--weights_dir=net"
STILL = "--iterations=1", "--learning_rate=0"
TWO = np.flatnonzero(ANSWERS < 2)
WORDS = np.array(["nought", "one"])


@pytest.fixture(scope="module")
def trained_once():
    flags = {"model": "dense150,bn,relu", "iterations": 1, "backend": "reference", "random_seed": 1}
    return lenet_cli.train(tiny("t10k"), **flags).network


@pytest.fixture(autouse=True)
def base(trained_once):
    trained_once.save("base")


def by_lot(count):
    return np.random.default_rng(0).choice(["a", "b"], count)


def test_labels_by_lot_are_learnt_and_still_score_as_chance(cli):
    write_folders("set", DIGITS[:60], by_lot(60))
    tested = cli(*SOLVE, *SAVE).json
    assert tested["cross_validated"] and tested["test_images"] == 60 and tested["test_error"] > 0.35
    assert (lenet_cli.Network.load("net").predict(DIGITS[:60]) == by_lot(60)).mean() > 0.9  # it has met them
    cli("export", "net.safetensors", "--weights_dir=net")
    for again in (
        ("evaluate", "--weights_dir=net"),
        ("evaluate", "--checkpoint=net.safetensors", "--test_images=set"),
        ("--pretrained", "--weights_dir=net", "--iterations=0"),
    ):
        assert cli(*again, "--json").json["test_errors"] == tested["test_errors"]
    assert cli("export", "net.c", "--weights_dir=net").out.startswith("Rounding changes")


def test_the_mistakes_begin_with_a_wrong_label(cli):
    labels = WORDS[ANSWERS[TWO]]
    labels[5] = "one" if labels[5] == "nought" else "nought"
    write_folders("set", DIGITS[TWO], labels)
    cli(*SOLVE, *SAVE)
    cli("evaluate", "--weights_dir=net", "--mistakes=wrong.csv")
    first, *others = csv.DictReader(Path("wrong.csv").read_text(encoding="utf-8-sig").splitlines())
    assert Path(first["file"]).name == "5.png" and len(others) < 5


def test_a_run_that_a_callback_stops_reports_the_error_of_the_network_that_it_returns(cli):
    write_folders("set", DIGITS[:300], np.array([*"abcdefghij"])[ANSWERS[:300]])
    flags = {
        "data_dir": "set",
        "init_from": "base",
        "freeze": "all",
        "backend": "reference",
        "random_seed": 1,
    }
    stopped = lenet_cli.train(**flags, iterations=300, callback=lambda _: True, callback_every=1)
    stopped.network.save("net")
    assert (stopped.iterations, stopped.cross_validated) == (1, False)
    assert cli("evaluate", "--weights_dir=net", "--json").json["test_errors"] == stopped.test_errors
    true_error = (stopped.network.predict(DIGITS[300:]) != np.array([*"abcdefghij"])[ANSWERS[300:]]).mean()
    assert stopped.test_interval[0] < true_error < stopped.test_interval[1]


def test_images_that_the_frozen_layers_have_trained_on_are_in_no_fold(cli):
    write_folders("set", [*tiny("t10k")[0][:20], *DIGITS[:40]], by_lot(60))
    tested = cli(*SOLVE).json
    assert tested["cross_validated"] and 30 < tested["test_images"] <= 40


@pytest.mark.parametrize("flags", [(), ("--freeze=none",), ("--freeze=none", "--keep_best")])
def test_training_on_does_not_score_what_the_class_layer_has_met(cli, flags):
    write_folders("set", DIGITS[:60], by_lot(60))
    cli(*SOLVE, *SAVE)
    tuned = cli(*RUN, "--init_from=net", *STILL, *flags).json
    assert tuned["test_error"] > 0.2 and not tuned["cross_validated"]


def test_tuning_a_cross_validated_network_starts_from_a_good_class_layer(cli):
    write_folders("set", DIGITS[TWO], WORDS[ANSWERS[TWO]])
    cli(*SOLVE, *SAVE)
    for flags in (("--freeze=all",), ("--freeze=none", "--keep_best")):
        assert cli(*RUN, "--init_from=net", *STILL, *flags).json["test_error"] < 0.1


@pytest.mark.parametrize("held_out", ["nothing", "other images"])
def test_the_class_layer_is_kept_if_none_of_its_images_is_held_out(cli, held_out):
    write_folders("set", DIGITS[TWO[:60]], WORDS[ANSWERS[TWO[:60]]])
    cli(*SOLVE, *SAVE)
    if held_out == "other images":
        shutil.rmtree("set")
        write_folders("set", DIGITS[TWO[60:]], WORDS[ANSWERS[TWO[60:]]])
    classify = 0 if held_out == "nothing" else -1
    cli(*RUN, "--init_from=net", *STILL, f"--classify={classify}", "--save_data")
    assert Path("ip2.bin").read_bytes() == Path("net/ip2.bin").read_bytes()
    write_folders("first", DIGITS[TWO[:60]], WORDS[ANSWERS[TWO[:60]]])
    assert cli("evaluate", "--test_images=first", "--json").json["test_error"] is None


@pytest.mark.parametrize("file", ["bn1.mean.bin", "bn1.variance.bin", "ip1.bias.bin"])
def test_the_stored_answers_do_not_speak_for_damaged_files(cli, file):
    write_folders("set", DIGITS[TWO], WORDS[ANSWERS[TWO]])
    cli(*SOLVE, *SAVE)
    np.full(150, 1000, "<f4").tofile(Path("net", file))
    assert cli("evaluate", "--weights_dir=net", status=3).refused("files were changed")


def test_the_stored_answers_do_not_speak_for_a_broken_network_or_for_other_groups(cli):
    write_folders("set", DIGITS[:200], np.array([*"abcdefghij"])[ANSWERS[:200]])
    cli(*SOLVE, *SAVE)
    assert cli("evaluate", "--weights_dir=net", r"--group_by=(\d)\.png", status=3).refused(
        "train it again with"
    )
    description = json.loads(Path("net/model.json").read_text())
    del description["seen"]["statistics_crc32"]  # which earlier formats lack
    Path("net/model.json").write_text(json.dumps(description))
    np.full(150, 1000, "<f4").tofile("net/bn1.mean.bin")
    for command in (("evaluate",), ("--pretrained", "--iterations=0")):
        assert cli(*command, "--weights_dir=net", status=3).refused("of its own training images")


def test_a_checkpoint_keeps_the_answers(cli):
    write_folders("set", DIGITS[:60], by_lot(60))
    first = cli(*SOLVE, "--checkpoint=run").json
    resumed = cli("--resume=run", "--backend=reference", "--json", *SAVE).json
    assert resumed["cross_validated"] and resumed["test_interval"] == first["test_interval"]
    assert load_weights(Path("net")).metadata.temperature != 1


def test_scores_are_taken_in_blocks_which_changes_no_answer(cli, monkeypatch):
    write_folders("set", DIGITS[:100], ANSWERS[:100].astype(str).astype(object) + "x")
    whole = cli(*SOLVE).json
    monkeypatch.setattr(ridge, "MOST_SCORES", 40)
    assert cli(*SOLVE).json["test_interval"] == whole["test_interval"]


def test_memory_does_not_grow_as_images_times_classes(monkeypatch):
    def traced(*arguments, cross_validate=ridge.Ridge._cross_validate):
        tracemalloc.start()
        found = cross_validate(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return found

    monkeypatch.setattr(ridge, "MOST_SCORES", 1 << 16)
    monkeypatch.setattr(ridge.Ridge, "_cross_validate", traced)
    count, classes, peaks = 4000, 800, []
    noise = np.random.default_rng(0).integers(0, 256, (count + 8, 6, 6), np.uint8)
    flags = {"backend": "reference", "random_seed": 1}
    first = lenet_cli.train((noise[count:], ["a", "b"] * 4), model="dense8", iterations=1, **flags).network
    np.savez("set.npz", x=noise[:count], y=np.arange(count) % classes)
    lenet_cli.train(data_dir="set.npz", network=first, freeze="all", **flags)
    assert peaks[0] < 4 * count * classes
