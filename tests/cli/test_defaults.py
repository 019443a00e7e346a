"""Data on which a plain result would mislead gets the right treatment with no flag."""

import json
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from tests.data.samples import ANSWERS, DIGITS, write, write_folders
from tests.support.commands import tiny, write_idx

QUICK = "--backend=reference", "--random_seed=1"
ORIGINAL = *QUICK, "--data_dir=set", "--iterations=3"
LEARN = *QUICK, "--model=dense32,relu", "--preset=fast", "--batch_size=16", "--iterations=150"
NAMES = np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])


def write_leaky_idx():
    images, labels = tiny("t10k")
    write_idx("set", "train", DIGITS, ANSWERS)
    write_idx("set", "t10k", [*DIGITS[:60], *images[:100]], [*ANSWERS[:60], *labels[:100]])
    write_idx("clean", "train", DIGITS, ANSWERS)
    write_idx("clean", "t10k", images[:100], labels[:100])


def test_training_images_in_an_idx_test_file_are_not_scored(cli):
    write_leaky_idx()
    leaky, clean = (
        cli(*LEARN, f"--data_dir={name}", "--json", "--save_data").json for name in ("set", "clean")
    )
    assert (leaky["test_images"], leaky["test_copies"], leaky["with_copies"]) == (100, 60, None)
    assert leaky["test_errors"] == clean["test_errors"]
    assert cli("evaluate", "--data_dir=set", "--json").json["test_errors"] == clean["test_errors"]


def test_the_original_job_keeps_its_line_and_gives_the_corrected_error_too(cli):
    write_leaky_idx()
    clean = cli(*ORIGINAL, "--data_dir=clean", "--json").json
    found = cli(*ORIGINAL, "--json", "--save_data").json
    assert (found["test_images"], found["test_errors"]) == (100, clean["test_errors"])
    wrong = found["test_errors"] + int(
        (lenet_cli.Network.load(".").predict(DIGITS[:60]) != ANSWERS[:60]).sum()
    )
    assert found["with_copies"] == {"test_errors": wrong, "test_images": 160}

    outcome = cli(*ORIGINAL, "--quiet")
    assert "Test dataset size: 160" in outcome.out
    assert outcome.out.endswith(f"Classification result: {wrong / 160:.2%} error (used 160 images)\n")
    assert f"Without copies of training images: {clean['test_error']:.2%} error" in outcome.err


@pytest.mark.parametrize("more", [(), ("--pretrained", "--iterations=0")])
def test_the_original_job_keeps_its_line_when_every_test_image_is_a_copy(cli, more):
    write_idx("set", "train", DIGITS[:64], ANSWERS[:64])
    write_idx("set", "t10k", DIGITS[:64], ANSWERS[:64])
    cli(*ORIGINAL, "--save_data")
    outcome = cli(*ORIGINAL, *more)
    assert outcome.out.endswith("error (used 64 images)\n") and "there is no test error" in outcome.err
    assert cli(*ORIGINAL, *more, "--json").json["test_error"] is None


def test_named_classes_are_not_guessed_for_a_network_that_has_only_numbers(cli):
    images, labels = tiny("t10k")
    write_idx("set", "train", DIGITS, ANSWERS)
    write_idx("set", "t10k", images, labels)
    write_folders("named", images, NAMES[labels])
    expected = cli(*LEARN, "--data_dir=set", "--save_data", "--json").json["test_error"]
    assert cli("evaluate", "--test_images=named", status=1).refused(
        "only the numbers 0 to 9", "--class_names"
    )
    assert cli(*LEARN, "--data_dir=set", "--test_images=named", status=1).refused("--class_names")
    names = f"--class_names={','.join(NAMES)}"
    for command in (["evaluate"], [*LEARN, "--data_dir=set"]):
        found = cli(*command, "--test_images=named", names, "--json").json
        assert found["test_error"] == pytest.approx(expected, abs=0.02)


def test_a_test_set_of_other_classes_is_refused(cli):
    write_folders("set/train", DIGITS[:60], NAMES[ANSWERS[:60] % 2])
    write_folders("set/test", DIGITS[60:90], np.array(["new", "old"])[ANSWERS[60:90] % 2])
    assert cli(*LEARN, "--data_dir=set", status=3).refused("30 of the 30 test images", "'new'", "--exclude")


@pytest.mark.parametrize("form", ["pictures", "arrays", "floats", "idx"])
def test_nearly_black_images_are_scaled_by_their_own_white(cli, form):
    dark = DIGITS // 15
    if form == "pictures":
        write_folders("set", dark, ANSWERS)
    elif form == "idx":
        write_idx("set", "train", dark[:400], ANSWERS[:400])
        write_idx("set", "t10k", dark[400:], ANSWERS[400:])
    else:
        Path("set").mkdir()
        np.savez("set/digits.npz", x=dark / 255 if form == "floats" else dark, y=ANSWERS)
    told = cli(*LEARN, "--data_dir=set", "--json", "--pixel_max=17").json
    outcome = cli(*LEARN, "--data_dir=set", "--json", "--save_data")
    assert outcome.json["test_errors"] == told["test_errors"] and "warning" not in outcome.err
    assert json.loads(Path("model.json").read_text())["pixel_max"] == 17
    assert cli("evaluate", "--json").json["test_errors"] == told["test_errors"]


def test_the_original_job_and_a_saved_network_keep_their_levels(cli):
    write_idx("set", "train", DIGITS[:400] // 15, ANSWERS[:400])
    write_idx("set", "t10k", DIGITS[400:] // 15, ANSWERS[400:])
    for folder, more in {"first": (), "tuned": ("--init_from=first",)}.items():
        assert "nearly black" in cli(*ORIGINAL, "--save_data", f"--weights_dir={folder}", *more).err
        assert json.loads(Path(folder, "model.json").read_text()).get("pixel_max") is None


def test_small_bright_spots_are_not_taken_for_dark_images(cli):
    images = np.zeros((40, 100, 100), np.uint8)
    images[np.arange(40), np.arange(40) * 2, 50] = 255
    write_folders("set", images, np.arange(40) % 2)
    cli(*LEARN, "--data_dir=set", "--image_size=20", "--save_data", "--classify=0")
    assert json.loads(Path("model.json").read_text()).get("pixel_max") is None


def test_uneven_classes_get_their_recalls_beside_the_error(cli):
    labels = np.where(np.arange(500) % 10, "common", "rare")
    write_folders("set", DIGITS, labels)
    flags = *LEARN, "--data_dir=set", "--iterations=20", "--save_data"
    found = cli(*flags, "--json").json
    evaluated = cli("evaluate", "--json").json
    common, rare = (row["recall"] for row in evaluated["classes"])
    assert rare < 0.5 < common
    for result in (found, evaluated):
        assert (result["worst_class"], result["worst_recall"]) == ("rare", pytest.approx(rare))
        assert result["balanced_accuracy"] == pytest.approx((common + rare) / 2)
    line = f"Balanced accuracy: {(common + rare) / 2:.2%}. The worst class is rare, with {rare:.2%} recall"
    assert line in cli(*flags, "--quiet").err and line in cli("evaluate").out


def test_info_leads_with_the_classes_and_then_what_is_unused(cli):
    write_folders("set", DIGITS[:90], np.array(["cat", "dog", "unsure"])[np.arange(90) % 3])
    for number in range(50):
        write(f"set/note {number}.md", "")
    lines = cli("info", "--data_dir=set", "--classify=0").out.splitlines()
    assert [line.split() for line in lines[:3]] == [["class", "training"], ["cat", "30"], ["dog", "30"]]
    assert lines[4].startswith("Unused: set/note 0.md, ") and lines[4].endswith("and 31 more")
