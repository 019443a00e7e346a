"""What was tested is what predicts: the run, `evaluate`, `predict` and the API give each file one answer."""

import csv
import json
import random
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import lenet_cli
from lenet_cli import Network
from lenet_cli.evaluation import scoring
from lenet_cli.training import testing
from tests.data.samples import ANSWERS, DIGITS, write_folders
from tests.support.commands import ROOT, SMALL, tiny, write_idx

RUN = "--backend=reference", "--random_seed=1", "--model=dense8,bn,relu", "--preset=fast", "--batch_size=8"
RUN += "--learning_rate=0.02", "--iterations=30", "--save_data"


def ring(place, radius):
    x, y = 14 + np.random.default_rng(place).uniform(-1, 1, 2)
    page = Image.new("L", (28, 28))
    ImageDraw.Draw(page).ellipse((x - radius, y - radius, x + radius, y + radius), outline=255, width=2)
    return np.asarray(page)


def png_of_48_bits(values):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


# Each turns a digit, and its place, into what is stored.
KINDS = {
    "digit.png": lambda x, _: x,
    "ink on paper.png": lambda x, _: 255 - x,
    "off centre.png": lambda x, _: np.roll(x, 6, 1),
    "ring.png": lambda _, place: ring(place, (5, 11)[place % 2]),
    "large.jpg": lambda x, place: np.asarray(Image.fromarray(x).resize((70 + place % 9, 90))),
    "colour.png": lambda x, _: np.dstack([x, x // 2, 255 - x]),
    "dim.png": lambda x, _: x // 16,
    "black ink.png": lambda x, _: np.dstack([0 * x] * 3 + [x]),
    "white ink.png": lambda x, _: np.dstack([0 * x + 255, x]),
    "12 bits.png": lambda x, _: x.astype(np.uint16) * 16,
    "offset.tif": lambda x, _: x.astype(np.uint16) * 4 + 29_000,
    "floats.tif": lambda x, _: x / np.float32(900) - np.float32(0.1),
    "12-bit colour.png": lambda x, _: np.dstack([x.astype(np.uint16) * 16] * 3),
}


def write_set(folder, kind, places):
    for place in places:
        path = Path(folder, "ab"[place % 2], f"{place}{Path(kind).suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        values = KINDS[kind](DIGITS[place % 2 == ANSWERS][place // 2 % 50], place)
        if values.ndim == 3 and values.dtype == np.uint16:
            path.write_bytes(png_of_48_bits(values))
        else:
            Image.fromarray(values).save(path)


@pytest.fixture
def inputs(monkeypatch):
    """For each scoring, the images that reached the network, and whether it averaged views."""
    found, tested, batches = [], testing.outputs_of, scoring.Scorer.batches

    def note(images, views):
        found.append((sorted(image.tobytes() for image in images), len(views)))

    def first_only(*given, **named):  # a run goes on to score some training images
        if not found:
            note(given[2], scoring.Scorer(given[1]).views)
        return tested(*given, **named)

    def noting(scorer, images, **named):
        note(images, scorer.views)
        return batches(scorer, images, **named)

    monkeypatch.setattr(testing, "outputs_of", first_only)
    monkeypatch.setattr(scoring.Scorer, "batches", noting)
    return found


@pytest.mark.parametrize("seed", range(40))
def test_all_agree_over_random_pictures_and_flags(cli, inputs, seed):
    choose = random.Random(seed).choice
    kind = choose([*KINDS, *["digit.png"] * 5])
    write_set("set/train", kind, range(40))
    flags = choose([(), ("--image_size=20",), ("--image_size=16x24", f"--fit={choose(['pad', 'crop'])}")])
    flags += choose([(), ("--tta",), ("--tta", "--flip")]) + ("--pixel_max=16",) * (kind == "dim.png")
    if has_test_set := seed % 4 > 0:
        write_set("set/test", kind, range(40, 50))
        write_set("set/test", choose([*KINDS]), range(50, 60))
    tested = cli(*RUN, *flags, "--data_dir=set", "--checkpoint=run", "--json").json
    cli("export", "net.safetensors")
    network = choose(["--weights_dir=.", "--checkpoint=run", "--checkpoint=net.safetensors"])
    evaluated = cli("evaluate", network, "--data_dir=set", "--json").json
    files = sorted(Path("set/test" if has_test_set else "set/train").rglob("*.*"))
    predicted = {each["file"]: each["label"] for each in cli("predict", network, *files, "--json").json}
    answers = Network.load(network.split("=")[1]).predict(files).tolist()

    by_run, by_evaluate, by_predict, by_api = inputs
    assert by_run == by_evaluate and by_predict == by_api and answers == list(predicted.values())
    assert by_run[1] == by_predict[1] and set(by_run[0]) <= set(by_predict[0])
    assert evaluated["test_errors"] == tested["test_errors"]
    assert all(predicted[each["file"]] == each["answer"] for each in evaluated["mistakes"])
    if has_test_set and not tested["test_copies"]:
        assert (
            sum(Path(file).parent.name != label for file, label in predicted.items()) == tested["test_errors"]
        )


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.endswith("png") and "ink.png" not in kind])
def test_a_file_of_arrays_gets_one_answer_too(cli, inputs, kind):
    test = np.array([KINDS[kind](digit, place) for place, digit in enumerate(DIGITS[:9])])
    training = DIGITS[9:99]
    if test.ndim > 3 or test.dtype != np.uint8:
        training = np.array([KINDS[kind](digit, place) for place, digit in enumerate(training)])
    np.savez("train.npz", x=training, y=ANSWERS[: len(training)])
    np.savez("test.npz", x=test, y=ANSWERS[:9])
    cli(*RUN, "--train_images=train.npz", "--test_images=test.npz")
    cli("evaluate")
    cli("predict", "test.npz")
    Network.load(".").predict(test)
    assert inputs == inputs[:1] * 4


@pytest.mark.parametrize(
    ("kind", "preparation"), [("digit.png", "strokes"), ("ring.png", "resize"), ("colour.png", "resize")]
)
def test_the_clean_up_is_only_for_images_that_it_leaves_as_they_are(cli, kind, preparation):
    write_set("set", kind, range(40))
    cli(*RUN, "--data_dir=set")
    assert json.loads(Path("model.json").read_text())["preparation"] == preparation


def test_idx_files_are_scored_as_they_stand(cli, inputs):
    write_idx("set", "train", *tiny())
    write_idx("set", "t10k", 255 - DIGITS[:5], ANSWERS[:5])
    cli(*RUN, "--data_dir=set")
    cli("predict", "set/t10k-images-idx3-ubyte")
    assert [images for images, _ in inputs] == [sorted((255 - each).tobytes() for each in DIGITS[:5])] * 2


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("12 bits.png", []),
        ("12 bits.png", ["--pixel_max=4080"]),
        ("offset.tif", []),
        ("floats.tif", []),
        ("12-bit colour.png", []),
    ],
)
def test_deep_pictures_give_the_bytes_that_they_were_made_from(cli, kind, flags):
    for name in (kind, "digit.png"):
        write_set(name, name, range(40))
    cli(*RUN, f"--data_dir={kind}", *flags)
    dark = KINDS[kind](DIGITS[0] // 5, 0)  # by its own peak, it would be as bright as any
    Path("dark.png").write_bytes(png_of_48_bits(dark)) if dark.ndim == 3 else Image.fromarray(dark).save(
        "dark.tif"
    )
    network = Network.load(".")
    found, expected = (network.activations(name)["input"] for name in (kind, "digit.png"))
    assert np.array_equal(found, expected)
    answer = cli("predict", *Path().glob("dark.*"), "--raw", "--json").json[0]["probabilities"]
    np.testing.assert_allclose(answer, network.probabilities(DIGITS[:1] // 5)[0], atol=1e-6)


def test_one_hot_pixel_does_not_darken_a_set_and_a_wrong_white_is_refused(cli):
    write_set("set", "12 bits.png", range(120))
    Image.fromarray(np.pad([[65535]], (0, 27)).astype(np.uint16)).save("set/a/hot.png")
    cli(*RUN, "--data_dir=set")
    assert json.loads(Path("model.json").read_text())["levels"] == [0, 4080]
    assert cli(*RUN, "--data_dir=set", "--pixel_max=16", status=1).refused("--pixel_max=4080")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "12-bit colour.png"])
def test_the_manuals_script_agrees_with_predict(cli, kind):
    write_set("set", kind, range(20))
    cli(*RUN, "--data_dir=set", "--image_size=12", *["--pixel_max=16"] * (kind == "dim.png"))
    cli("export", "network.onnx")
    for other in ("black ink.png", "white ink.png", "12 bits.png", "dim.png", kind):
        write_set(f"others/{other}", other, range(30, 32))
    script = re.search(r"```python\n(import json.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1]
    exec(script, names := {})
    for answer in cli("predict", "others", "--raw", "--json").json:
        np.testing.assert_allclose(names["probabilities"](answer["file"]), answer["probabilities"], atol=1e-4)


def test_an_export_is_the_whole_network_and_names_no_path(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100] % 3)
    tested = cli(*RUN, "--data_dir=set", "--model=conv2x3,bn,bilstm3", "--tta", "--json").json
    cli("export", "net.safetensors")
    assert str(Path.cwd()).encode() not in Path("net.safetensors").read_bytes()
    flags = "--data_dir=set", "--backend=reference", "--json"
    assert (
        cli("evaluate", "--checkpoint=net.safetensors", *flags).json["test_errors"] == tested["test_errors"]
    )
    assert (
        cli("--init_from=net.safetensors", "--iterations=0", *flags).json["test_errors"]
        == tested["test_errors"]
    )
    assert cli("--resume=net.safetensors", status=1).refused("not a lenet-train checkpoint")


def test_mnist_is_no_other_networks_test_set(cli):
    flags = {"model": "dense4", "iterations": 1, "backend": "reference", "save_data": True}
    lenet_cli.train(
        (DIGITS.transpose(0, 2, 1), ANSWERS), **flags
    )  # which look like digits in every other way
    write_idx(".", "train", *tiny())
    write_idx(".", "t10k", *tiny("t10k"))
    assert cli("evaluate", status=3).refused("no record of where", "--test_images")
    lenet_cli.train(tiny(), **flags)
    assert cli("evaluate", "--json").json["test_images"] == 200
    write_idx("turned", "train", DIGITS.transpose(0, 2, 1), ANSWERS)
    write_idx("turned", "t10k", *(each[:7] for each in tiny("t10k")))
    cli(*SMALL, "--data_dir=turned", "--save_data")
    assert cli("evaluate", "--json").json["test_images"] == 7


def test_a_csv_leads_to_its_files_and_keeps_numbers(cli):
    names = ["Screenshot 9.41\N{NARROW NO-BREAK SPACE}AM.png", "=1+1.png", "caf\udce9.png"]
    for name, digit in zip(names, DIGITS, strict=False):
        Image.fromarray(digit).save(name)
    cli(*SMALL, "--save_data", "--class_names=" + ",".join(str(-number) for number in range(1, 11)))
    cli("predict", "--output=answers.csv", "--", *names)
    _, *rows = csv.reader(Path("answers.csv").read_text("utf-8", "surrogateescape").splitlines())
    assert [Path(file) for file, *_ in rows] == list(map(Path, names)) and not rows[1][0].startswith("=")
    assert all(int(label) < 0 for _, label, *_ in rows)
