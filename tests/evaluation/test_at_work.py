"""Putting a trained classifier to work: `classify`, thresholds, listings, comparisons and long jobs."""

import csv
import json
import math
import signal
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli import Network
from lenet_cli.backends.context import InferenceContext
from lenet_cli.cli import main
from lenet_cli.evaluation import predicting
from lenet_cli.evaluation.comparing import mcnemar
from lenet_cli.transfer import features
from tests.data.samples import ANSWERS, DIGITS, write_folders

LEARN = "--backend=reference", "--random_seed=1", "--model=conv4x5,pool2,relu", "--data_dir=set", "--epochs=4"
RIDGE = "--init_from=.", "--freeze=all", "--ridge", "--data_dir=other", "--weights_dir=ridge", "--save_data"


@pytest.fixture
def files(cli):
    """The test pictures of a network that is saved in the working folder."""
    write_folders("set/train", DIGITS[:200], ANSWERS[:200])
    write_folders("set/test", DIGITS[200:300], ANSWERS[200:300])
    cli(*LEARN, "--save_data")
    return sorted(Path("set/test").rglob("*.png"))


def rows_of(name):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_evaluate_predict_and_classify_give_the_same_answers(cli, files):
    by_api = Network.load(".").classify(files)
    by_predict = cli("predict", *files, "--json", "--output=answers.csv").json
    evaluated = cli("evaluate", "--output=all.csv", "--json").json
    listed = {Path(row["file"]).resolve(): row for row in rows_of("all.csv")}
    assert len(listed) == 100
    assert sum(row["label"] != row["answer"] for row in listed.values()) == evaluated["test_errors"]
    for file, ours, printed, cells in zip(files, by_api, by_predict, rows_of("answers.csv"), strict=True):
        row = listed[file.resolve()]
        assert str(ours.label) == printed["label"] == cells["Label"] == row["answer"]
        assert ours.unsure == printed["unsure"] == json.loads(cells["Unsure"])
        for confidence in (printed["confidence"], cells["Confidence"], row["confidence"]):
            assert float(confidence) == pytest.approx(ours.confidence, abs=1e-4)
        np.testing.assert_allclose(
            [float(row[str(each)]) for each in range(10)], ours.probabilities, atol=1e-5
        )
    assert Network.load(".").classify(files[3]).label == by_api[3].label


def test_one_colour_frame_is_one_image():
    frames = np.repeat(DIGITS[:40].reshape(-1, 28, 28, 1), 3, axis=3)
    flags = {"model": "dense8", "iterations": 3, "backend": "reference", "image_size": 20}
    network = lenet_cli.train((frames, ANSWERS[:40]), **flags).network
    assert np.array_equal(network.probabilities(frames[0]), network.probabilities(frames[:1]))


def test_a_threshold_marks_the_answers_that_evaluate_counts(cli, files):
    plain, strict = (cli("predict", *files, "--json", *more).json for more in ([], ["--min_confidence=0.8"]))
    assert [each["unsure"] for each in strict] == [a["unsure"] or a["confidence"] < 0.8 for a in plain]
    answered = [(a["label"] != Path(a["file"]).parent.name) for a in plain if a["confidence"] >= 0.8]
    assert 0 < len(answered) < 100
    expected = {"min_confidence": 0.8, "answered": len(answered) / 100, "error": np.mean(answered)}
    assert expected in cli("evaluate", "--json").json["thresholds"]
    assert "min_confidence" in cli("evaluate").out
    assert cli("predict", files[0], "--min_confidence=90", status=1).refused("--min_confidence", "0.9")


def test_a_table_keeps_kaggles_two_columns(cli, files):
    np.save("many.npy", DIGITS[:3])
    cli("predict", "many.npy", "--output=answers.csv")
    assert [*rows_of("answers.csv")[0]] == ["ImageId", "Label"]


@pytest.mark.parametrize(("first", "second"), [(0, 0), (3, 3), (0, 6), (12, 4), (480, 540)])
def test_mcnemars_p_value_is_the_binomial_one(first, second):
    total = first + second
    as_uneven = (each for each in range(total + 1) if abs(2 * each - total) >= abs(first - second))
    assert mcnemar(first, second) == pytest.approx(
        sum(math.comb(total, each) for each in as_uneven) / 2**total
    )


def test_two_networks_are_compared_on_what_neither_has_trained_on(cli, files):
    write_folders("wider", DIGITS[:230], ANSWERS[:230])  # with 30 of the test images
    other = "--data_dir=wider", "--classify=0", "--image_size=14", "--epochs=1", "--weights_dir=other"
    cli(*LEARN, *other, "--save_data")
    right = [
        Network.load(each).predict(DIGITS[230:300]).astype(int) == ANSWERS[230:300] for each in (".", "other")
    ]
    found = cli("evaluate", "--against=other", "--json").json["against"]
    alone = [(right[0] & ~right[1]).sum(), (right[1] & ~right[0]).sum()]
    assert (found["images"], [found["only_this_right"], found["only_other_right"]]) == (70, alone)
    assert (found["errors"], found["other_errors"]) == ((~right[0]).sum(), (~right[1]).sum())
    assert found["p_value"] == mcnemar(*alone)
    printed = cli("evaluate", "--against=other")
    assert "McNemar" in printed.out
    assert [part.count("Test data:") for part in printed.err.split("the network of --against")] == [1, 1]
    assert cli("evaluate", "--against=other", "--test_images=set/train", status=3).refused(
        "--against", "trained on"
    )


def test_a_cross_validated_network_lists_and_compares_its_out_of_fold_answers(cli, files):
    write_folders("other", DIGITS[300:400], ANSWERS[300:400])
    run = cli(*RIDGE, "--backend=reference", "--json").json
    found = cli("evaluate", "--weights_dir=ridge", "--against=.", "--output=all.csv", "--json").json
    assert run["cross_validated"] and found["against"]["errors"] == run["test_errors"] > 0
    for row in rows_of("all.csv"):
        assert float(row[row["answer"]]) == pytest.approx(float(row["confidence"]), abs=1e-4)


def test_a_second_evaluation_finds_its_features(cli, files, monkeypatch):
    expected = cli("evaluate", "--json").json
    monkeypatch.setattr(features, "FLOPS_FOR_A_VALUE", 1)
    monkeypatch.setenv("LENET_CACHE", str(Path("cache").absolute()))
    first, second = (cli("evaluate", "--json") for _ in range(2))
    assert "100 of 100 images are in the cache" in second.err and "in the cache" not in first.err
    assert first.json["confusion"] == second.json["confusion"] == expected["confusion"]


@pytest.mark.parametrize("command", [("predict", "set/test", "--json"), ("evaluate",)])
def test_the_answers_so_far_are_kept_after_ctrl_c(cli, files, monkeypatch, command):
    calls, score = [], InferenceContext._score

    def interrupted(*given):
        calls.append(1)
        if len(calls) == 4:
            raise main._Stopped(signal.SIGINT)
        return score(*given)

    monkeypatch.setattr(InferenceContext, "_score", interrupted)
    monkeypatch.setattr("lenet_cli.backends.backend.Backend.evaluation_batch", 10)
    monkeypatch.setattr(predicting, "MOST_FILES", 20)
    outcome = cli(*command, "--output=answers.csv", status=130)
    assert len(rows_of("answers.csv")) == 30
    assert command[0] == "evaluate" or len(json.loads(outcome.out)) == 30


def test_parts_change_no_answer(cli, files, monkeypatch):
    whole = cli("predict", "set/test").out
    monkeypatch.setattr(predicting, "MOST_FILES", 7)
    assert cli("predict", "set/test").out == whole


@pytest.mark.parametrize("printing", ["Lines", "JsonList"])
def test_a_failure_to_print_cuts_no_file_short(cli, files, monkeypatch, printing):
    def closed(*_):
        raise OSError(5, "Input/output error")  # click would end the process on a real EPIPE

    monkeypatch.setattr(f"lenet_cli.cli.prediction_outputs.{printing}.add", closed)
    cli("predict", *files, "--sort_into=sorted", *["--json"] * (printing == "JsonList"), status=1)
    assert len([*Path("sorted").rglob("*.png")]) == 100


def test_a_grey_frame_that_may_be_flat_rows_is_refused(files):
    network, frame = Network.load("."), np.zeros((48, 64), np.uint8)
    for call in (network.classify, network.probabilities):
        with pytest.raises(lenet_cli.LenetError, match=r"array\[:, :, None\]"):
            call(frame)
    assert isinstance(network.classify(frame[:, :, None]), lenet_cli.Classification)
    assert len(network.classify(DIGITS[:5].reshape(5, 784))) == 5


def test_a_rival_that_only_guesses_gets_a_warning(cli, files):
    cli(*LEARN[:4], "--iterations=0", "--weights_dir=untrained", "--save_data")
    assert "untrained may be untrained" in cli("evaluate", "--against=untrained").err
