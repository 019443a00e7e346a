"""Files that are handed to others hold no picture and no home folder, and copies are no more readable."""

import base64
import csv
import io
import json
import os
import re
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from lenet_cli import Network
from lenet_cli.cli.sheets import as_csv
from lenet_cli.storage.tensor_files import metadata_of
from lenet_cli.training import checkpointing
from tests.data.samples import ANSWERS, DIGITS, write, write_folders, write_pets
from tests.support.commands import ROOT, SMALL

LEARN = "--backend=reference", "--random_seed=1", "--model=conv2x3,relu,pool2", "--iterations=5"
EXPORTS = "net.onnx", "net.safetensors", "net.h", "net.c", "net.html"


@pytest.fixture
def home(monkeypatch, tmp_path):
    def move_to(name):
        (tmp_path / name).mkdir(exist_ok=True)
        for variable in ("HOME", "USERPROFILE"):
            monkeypatch.setenv(variable, str(tmp_path / name))
        return tmp_path / name

    return move_to


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def holds_a_picture(content):
    """Whether a stretch of any training picture is there: as bytes, as numbers in text, or in base 64."""
    numbers = bytes(int(each) for each in re.findall(rb"\b\d{1,3}\b", content) if int(each) < 256)
    encoded = re.findall(rb"[A-Za-z0-9+/]{200,}=*", content)
    forms = [content, numbers, *(base64.b64decode(each + b"==") for each in encoded if len(each) % 4 != 1)]
    return any(image[10:18].tobytes() in form for image in DIGITS[:100] for form in forms)


@pytest.mark.parametrize("from_python", [False, True])
def test_no_export_holds_a_picture_and_no_file_the_home_folder(cli, home, from_python):
    own = home("alice-home")
    write_folders(own / "digits", DIGITS[:100], ANSWERS[:100])
    write(own / "names.txt", "\n".join("abcdefghij"))
    flags = f"--data_dir={own / 'digits'}", f"--class_names={own / 'names.txt'}"
    cli(*LEARN, *flags, f"--checkpoint={own / 'first'}")
    more = f"--init_from={own / 'first'}", "--save_data", "--weights_dir=out", "--checkpoint=out/run"
    cli(*LEARN, *more, "--log=out/log.csv")
    for name in EXPORTS:
        if from_python:
            Network.load("out").export(f"out/{name}", DIGITS[:100])
        else:
            cli("export", f"out/{name}", "--weights_dir=out")

    for path in [own / "first", *Path("out").iterdir()]:
        assert b"alice-home" not in path.read_bytes() and not holds_a_picture(path.read_bytes()), path
    seen = safetensors.numpy.load(base64.b64decode(metadata_of(Path("out/net.safetensors"))["seen"]))
    assert "hashes" not in seen and len(seen["fingerprints"]) == 100
    assert holds_a_picture(", ".join(map(str, DIGITS[7].flat)).encode())  # so the search can find one
    cli("--resume=out/run", more[0], "--backend=reference")


def test_a_public_set_gives_its_first_test_image(cli):
    cli(*LEARN, "--dataset=mnist", "--classify=0", "--save_data")
    cli("export", "net.h")
    first = np.fromfile(ROOT / "data" / "tiny" / "t10k-images-idx3-ubyte", np.uint8, 784, offset=16)
    stored = re.search(r"net_test_image.*?\{(.*?)\}", Path("net.h").read_text(), re.DOTALL)[1]
    assert [*map(int, stored.split(","))] == first.tolist() and "NET_TEST_LABEL 7" in Path(
        "net.h"
    ).read_text()

    write_folders("mine", DIGITS[:100], ANSWERS[:100])
    cli("export", "net.h", "--dataset=mnist", "--test_images=mine")
    assert not holds_a_picture(Path("net.h").read_bytes())


def test_a_network_finds_its_data_in_another_home_folder(cli, home):
    write_folders(home("alice") / "digits", DIGITS[:100], ANSWERS[:100])
    tested = cli(*LEARN, "--data_dir=alice/digits", "--save_data", "--checkpoint=run", "--json").json
    assert json.loads(Path("model.json").read_text())["data"] == {"data_dir": "~/digits"}
    Path("alice").rename("bob")
    home("bob")
    for again in (cli("evaluate", "--json"), cli("--resume=run", "--backend=reference", "--json")):
        assert (again.json["test_errors"], again.json["test_images"]) == (tested["test_errors"], 20)


@pytest.mark.parametrize("stored", ["/home/no one by this name/pets", "C:\\Users\\alice\\pets", None])
def test_a_network_of_format_2_finds_its_data_and_is_saved_without_the_home_folder(cli, home, stored):
    write_pets(home("bob") / "pets")
    shutil.copytree(ROOT / "tests" / "fixtures" / "cross_validated_v2", "old")
    fields = json.loads(Path("old/model.json").read_text())
    fields["data"] = {"data_dir": stored or str(Path("bob/pets").absolute())}
    Path("old/model.json").write_text(json.dumps(fields))
    assert cli("evaluate", "--weights_dir=old", "--json").json["test_images"]
    Network.load("old").save("new")
    assert json.loads(Path("new/model.json").read_text())["data"] == {"data_dir": "~/pets"}


def test_a_rescue_copy_is_private_and_so_are_earlier_ones(cli, monkeypatch):
    monkeypatch.setenv("LENET_CACHE", "cache")
    monkeypatch.setattr(checkpointing, "RESCUE_SECONDS", 0)
    Path("cache/runs").mkdir(0o755, parents=True)
    cli(*SMALL)
    (copy,) = Path("cache/runs").iterdir()
    assert (mode(copy), mode(copy.parent)) == (0o600, 0o700)


@pytest.mark.parametrize(
    ("picture", "folder", "expected"),
    [(0o600, 0o755, 0o600), (0o644, 0o755, 0o644), (0o640, 0o755, 0o640), (0o644, 0o700, 0o600)],
)
def test_a_sorted_picture_is_no_more_readable_than_it_was(cli, picture, folder, expected):
    cli(*SMALL, "--save_data")
    write_folders("new", DIGITS[:1], ["in"])
    Path("new/in/0.png").chmod(picture)
    Path("new").chmod(folder)
    umask = os.umask(0o022)
    try:
        cli("predict", "new", "--sort_into=sorted")
    finally:
        os.umask(umask)
    assert [mode(path) for path in Path("sorted").glob("*/*")] == [expected]


@pytest.mark.parametrize("mark", ["\r", "\n", "\r\n", ";", "\t", ","])
def test_no_name_starts_a_cell_with_a_formula(mark):
    name = f"a{mark}=1+1.png"
    text = as_csv([(Path(name), name)]).decode()
    assert next(csv.reader(io.StringIO(text, newline="")))[0] == name
    for delimiter in ",;\t":
        cells = [
            cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row
        ]
        assert not any(cell.startswith("=") for cell in cells)


def test_a_whole_path_to_exclude_is_refused_since_it_would_match_nothing(cli, home):
    folder = home("alice") / "digits"
    write_folders(folder, DIGITS[:100], ANSWERS[:100])
    for path in (folder / "7", "~/digits/7"):
        assert cli(f"--data_dir={folder}", f"--exclude={path}", status=1).refused("whole path", "--exclude=7")
