"""A result means what it seems to, or a message says why not."""

import json
import tracemalloc
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenet_cli
from tests.data.samples import ANSWERS, DIGITS, write, write_folders
from tests.support.commands import PLAIN, SMALL, TINY, tiny, write_idx

LEARN = ("--backend=reference", "--random_seed=1", "--model=dense32,relu", "--preset=fast", "--batch_size=16")
LEARN += ("--iterations=120", "--save_data")
THREE = ANSWERS < 3
X, Y = DIGITS[THREE], ANSWERS[THREE]


def folders(root, names, part=slice(None), images=X):
    write_folders(root, images[part], np.array(names)[Y[part]])


def warnings(outcome):
    return "\n".join(line for line in outcome.err.splitlines() if line.startswith("warning: "))


def test_a_run_and_info_name_the_classes_and_what_is_unused(cli):
    folders("set/train", ["ant", "bee", "cow"], slice(120))
    folders("set/val", ["ant", "bee", "cow"], slice(120, 140))
    write("set/notes.txt", "")
    counts = dict(zip(["ant", "bee", "cow"], np.bincount(Y[:120]).tolist(), strict=True))
    said = cli(*LEARN, "--data_dir=set").err
    assert "3 classes: " + ", ".join(f"{name} ({count})" for name, count in counts.items()) in said
    assert "Left unused: set/notes.txt" in said and "so set/val is the test set" in said
    info = cli("info", "--data_dir=set", "--json").json
    assert (info["data"]["training"]["classes"], info["data"]["test"]["images"]) == (counts, 20)
    assert (info["data"]["unused"], info["classes"]) == (["set/notes.txt"], 3)
    assert f"bee {counts['bee']} " in " ".join(cli("info", "--data_dir=set").out.split())


def test_a_validation_folder_is_validated_on_and_resumes(cli):
    for name, part in (("train", slice(120)), ("valid", slice(120, 140)), ("test", slice(140, None))):
        folders(f"set/{name}", list("abc"), part)
    result = cli(*LEARN, "--data_dir=set", "--validate_every=50", "--checkpoint=run", "--json")
    assert not warnings(result) and result.err.count("validation error") == 3
    error = cli("evaluate", "--test_images=set/valid", "--json").json["test_error"]
    assert (
        result.json["validation_error"]
        == error
        == cli("--resume=run", *LEARN[:1], "--json").json["validation_error"]
    )


def test_a_stray_test_label_shifts_no_class(cli):
    folders("set", ["1", "2", "3"])
    cli(*LEARN, "--data_dir=set")
    images, labels = (each[tiny("t10k")[1] < 3][:30] for each in tiny("t10k"))
    write_idx("odd", "t10k", images, [*labels[:29] + 1, 4])
    outcome = cli("evaluate", "--data_dir=odd", "--json")
    assert outcome.json["test_errors"] < 4 and "never seen in training ('4')" in warnings(outcome)
    write_idx("places", "t10k", images, labels)
    outcome = cli("evaluate", "--data_dir=places", "--json")
    assert outcome.json["test_errors"] < 3 and "0 is '1'" in warnings(outcome)


def test_a_stray_folder_shifts_no_class_of_a_network_without_names(cli):
    cli(*LEARN, TINY)
    write_folders("set", DIGITS[:40], ["blurred", *(f"0{label}" for label in ANSWERS[1:40] | 1)])
    outcome = cli("evaluate", "--test_images=set", "--json")
    assert "never seen in training ('blurred')" in warnings(outcome)
    assert [row["images"] for row in outcome.json["classes"][:10:2]] == [0] * 5


def test_names_match_in_any_case_and_unicode_form(cli):
    folders("set", ["a", "A", "Émeu"])
    cli(*LEARN, "--data_dir=set")
    folders("other", ["a", "A", unicodedata.normalize("NFD", "ÉMEU")])
    first, second = (cli("evaluate", f"--test_images={name}", "--json").json for name in ("set", "other"))
    assert first["confusion"] == second["confusion"] and first["test_error"] < 0.15
    folders("twins", ["cat", "Cat", "dog"])
    assert "2 classes: Cat (116), dog (52)" in cli(*LEARN, "--data_dir=twins", "--classify=0").err


def test_fine_tuning_keeps_the_preparation_and_takes_the_new_names(cli):
    cli(*LEARN, TINY)
    folders("set", ["ant", "bee", "cow"], images=~X)
    assert cli(*LEARN, "--data_dir=set", "--pretrained", "--json").json["test_error"] < 0.25
    stored = json.loads(Path("model.json").read_text())
    assert (stored["preparation"], stored["class_names"][:4]) == ("strokes", ["ant", "bee", "cow", ""])
    answers = [each["label"] for each in cli("predict", "set/bee", "--json").json]
    assert answers.count("bee") > 0.9 * len(answers)
    folders("more", ["ant", "elk", "cow"], images=~X)
    cli(*LEARN, "--data_dir=more", "--pretrained", "--classify=0")
    assert lenet_cli.Network.load(".").class_names[:5] == ("ant", "bee", "cow", "elk", "unused 4")


def test_a_network_of_other_classes_is_not_given_the_bundled_mnist(cli):
    folders("set", ["daisy", "rose", "tulip"])
    cli(*LEARN, "--data_dir=set")
    assert cli("evaluate", "--json").json["test_images"] in range(30, 45)
    Path("set").rename("moved")
    assert cli("evaluate", status=3).refused("daisy", "no longer at", "--data_dir")
    assert cli("--pretrained", "--iterations=0", status=3).refused("daisy")
    assert cli("--pretrained", "--save_data", status=1).refused("daisy")
    assert cli("export", "net.c", status=1).refused("daisy")


@pytest.mark.parametrize("flag", ["nil,one,two", "names.txt", "names.csv"])
def test_class_names_name_the_numbers(cli, flag):
    write("names.txt", "nil\r\none\r\ntwo\r\n".encode("utf-16"))
    write("names.csv", 'Signs\nName,Id,Notes\ntwo,2,\nnil,0.0,x\n"one","1",\n')
    np.savez("set.npz", x=X, y=Y)
    folders("set", ["0", "1", "2"])
    for data in ("set.npz", "set"):
        result = cli(*LEARN, f"--data_dir={data}", f"--class_names={flag}", "--json").json
        assert lenet_cli.Network.load(".").class_names == ("nil", "one", "two")
        assert (
            cli("evaluate", f"--data_dir={data}", "--json").json["test_errors"] == result["test_errors"] < 5
        )


def test_class_names_that_do_not_fit_are_refused(cli):
    for names, words in (("a,b", "the label 9"), ("a,a", "names 2 classes"), ("absent", "such as cat,dog")):
        assert cli(*SMALL, f"--class_names={names}", status=1).refused(words)
    result = lenet_cli.train((X, Y), class_names=["a, b", "c", "d"], iterations=0)
    assert result.network.class_names == ("a, b", "c", "d")


def test_dark_images_get_a_warning_and_the_network_remembers_the_cure(cli):
    small = np.rint(X[:, 2::3, 2::3][:, :8, :8] / 255 * 16)
    np.savez("set.npz", images=small, target=Y)
    outcome = cli("--data_dir=set.npz", "--preset=original", status=1)
    assert outcome.refused("8x8", "--model=") and "--pixel_max=16" in outcome.err
    model = outcome.err.split("--model=")[-1].split()[0]
    trained = cli(*LEARN, "--data_dir=set.npz", f"--model={model}", "--pixel_max=16", "--json")
    assert not warnings(trained)
    assert cli("evaluate", "--data_dir=set.npz", "--json").json["test_errors"] == trained.json["test_errors"]
    network = lenet_cli.Network.load(".")
    np.testing.assert_array_equal(network.probabilities(small), network.probabilities(small / 16))
    Image.fromarray(small[0].astype(np.uint8)).save("dark.png")
    found = cli("predict", "dark.png", "--raw", "--json").json[0]["probabilities"]
    np.testing.assert_allclose(found, network.probabilities(small[:1])[0], atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (["--model=mlp", "--init=original", "--iterations=100", "--batch_size=8"], "--init=he"),
        (["--model=dense8", "--iterations=0"], "untrained"),
        (["--model=dense8", "--iterations=100", "--init=he", "--learning_rate=1e-9"], "learning rate"),
        (
            [
                "--model=dense8",
                "--iterations=104",
                "--batch_size=4",
                "--learning_rate=0.3",
                "--data_dir=sorted",
                "--noshuffle",
            ],
            "--shuffle",
        ),
    ],
)
def test_a_result_at_chance_gets_its_cause_and_cure(cli, flags, cure):
    order = np.argsort(ANSWERS, kind="stable")
    write_idx("sorted", "train", DIGITS[order], ANSWERS[order])
    write_idx("sorted", "t10k", *tiny("t10k"))
    said = warnings(cli(*PLAIN, *flags, "--save_data"))
    assert "no better than guessing" in said and cure in said
    assert "no better than guessing" in warnings(cli("evaluate", TINY))


def test_a_run_of_too_few_steps_gets_a_warning_and_a_good_one_gets_none(cli):
    short = (*PLAIN, "--model=dense32,relu", "--preset=fast", "--epochs=1")
    assert "a run of 7 steps is too short to learn much; try --epochs=72" in warnings(cli(*short))
    assert "too short" in warnings(cli(*short, "--classify=0"))
    assert not warnings(cli(*short, "--epochs=20"))


def test_the_memory_of_evaluate_follows_the_images(cli, monkeypatch):
    labels = np.where(np.arange(3000) % 5, np.arange(3000) * 3 + 1002, 0)
    np.savez(
        "set.npz",
        x_train=DIGITS[:2, :4, :4],
        y_train=[0, 9999],
        x_test=np.resize(DIGITS[:, 12:16, 12:16], (3000, 4, 4)),
        y_test=labels,
    )
    flags = "--model=dense2", "--iterations=1", "--classify=0", "--save_data", "--backend=reference"
    cli("--data_dir=set.npz", *flags)
    from matplotlib.figure import Figure

    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # slow to trace, and of a fixed size
    monkeypatch.setattr("lenet_cli.cli.plots.GALLERY", (1, 1))
    tracemalloc.start()
    outcome = cli("evaluate", "--data_dir=set.npz", "--plot=report.png", "--raw")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "10000 columns" in outcome.out and peak < 3000 * 10_000 * 4


def test_fine_tuning_renames_or_replaces_the_classes(cli):
    np.savez("set.npz", x=X, y=Y)
    cli(*LEARN, "--data_dir=set.npz", "--class_names=nil,oen,two")
    for flags, names in ((["--iterations=0"], "nil,one,two"), ([], "a,b,c")):
        cli(*LEARN, "--pretrained", "--data_dir=set.npz", f"--class_names={names}", *flags)
        assert lenet_cli.Network.load(".").class_names == tuple(names.split(","))
        assert cli("evaluate", "--data_dir=set.npz", "--json").json["test_error"] < 0.2
    folders("birds", ["owl", "emu", "hen"])
    assert "give way" in warnings(cli(*LEARN, "--pretrained", "--data_dir=birds"))
    assert lenet_cli.Network.load(".").class_names == ("emu", "hen", "owl")


def test_a_number_that_was_never_trained_on_gets_a_warning(cli):
    np.savez("set.npz", x=X, y=Y + 1)
    np.savez("more.npz", x=DIGITS[:80], y=ANSWERS[:80] % 4 + 1)
    cli(*LEARN, "--data_dir=set.npz")
    assert "never seen in training ('4')" in warnings(cli("evaluate", "--test_images=more.npz"))
    cli(*LEARN, "--pretrained", "--data_dir=more.npz", "--classify=0")
    assert "never seen" not in warnings(cli("evaluate", "--test_images=more.npz"))


@pytest.mark.parametrize("names", [("memes", "pictures", "test"), ("controls", "images", "images")])
def test_a_folder_called_as_a_class_of_the_network_is_one(cli, names):
    folders("set", names)
    assert cli(*LEARN, "--data_dir=set", status=1).refused("--label_pattern='^([^/]+)/'")
    first = cli(*LEARN, "--data_dir=set", "--label_pattern=^([^/]+)/", "--json").json
    outcome = cli("evaluate", "--data_dir=set", "--json")
    assert outcome.json["test_images"] == first["test_images"] and not warnings(outcome)
