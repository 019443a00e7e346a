"""The command and `Network.export` write the same files, and say honestly what rounding costs."""

import re
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli import LenetError, Network
from lenet_cli.data import pixels
from lenet_cli.exports import rounding_cost
from tests.data.samples import ANSWERS, DIGITS, write_folders
from tests.support.c_programs import compiled, run_on
from tests.support.commands import files_in

LEARN = "--backend=reference", "--random_seed=1", "--model=conv4x5,pool2,relu", "--data_dir=set", "--epochs=4"


@pytest.mark.parametrize("name", ["net.onnx", "net.safetensors", "net.h", "net.c", "net.html"])
@pytest.mark.parametrize("classify", [0, -1])
def test_the_command_and_python_write_the_same(cli, name, classify):
    write_folders("set", DIGITS[:100], ANSWERS[:100])
    cli(*LEARN, f"--classify={classify}", "--save_data")
    cli("export", f"command/{name}")
    Network.load(".").export(f"python/{name}")
    if name.endswith("safetensors"):  # whose header has its keys in any order
        first, second = (Network.load(f"{folder}/{name}").weights for folder in ("command", "python"))
        assert all(np.array_equal(first[key], second[key]) for key in first)
    else:
        assert files_in("command") == files_in("python")


def test_with_nothing_held_out_the_cost_is_the_share_of_answers_that_change(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100])
    cli(*LEARN, "--classify=0", "--save_data")
    printed = cli("export", "net.c").out
    in_floats = Network.load(".").probabilities(DIGITS[:100]).argmax(axis=1)
    changed = np.mean(run_on(compiled("net"), DIGITS[:100])[0] != in_floats)  # which also runs the self-test
    assert printed.startswith(f"Rounding changes {changed:.2%} of the answers (used 100 training images)")
    assert "error" not in printed and "Rounding changes" in cli("export", "net.h", "--int8").out


def test_many_changed_answers_get_a_warning(caplog):
    cost = rounding_cost.rounding_cost(np.zeros(100, int), np.arange(100) // 90, labels=None)
    assert cost == (100, 10, None) and "changes 10.00% of the answers" in caplog.text


def test_a_header_needs_no_data_and_stores_the_networks_answer():
    flags = {"model": "dense8", "iterations": 5, "backend": "reference"}
    network = lenet_cli.train((DIGITS[:, ::2, ::2], ANSWERS), **flags).network
    network.export("net.h")
    text = Path("net.h").read_text()
    image = np.array(re.search(r"net_test_image.*?\{(.*?)\}", text, re.DOTALL)[1].split(","), np.uint8)
    assert f"NET_TEST_LABEL {network.probabilities(image.reshape(1, 14, 14)).argmax()}\n" in text
    with pytest.raises(LenetError, match="images="):
        network.export("net.c")


def test_a_network_whose_data_is_elsewhere_is_refused_before_mnist_is_resized(cli, monkeypatch):
    write_folders("set", 255 - DIGITS[:100], ANSWERS[:100])
    cli(*LEARN, "--image_size=96", "--epochs=1", "--save_data")
    cli("export", "net.safetensors")
    counts, allocate = [], pixels.allocate
    monkeypatch.setattr(pixels, "allocate", lambda *given: counts.append(given[1]) or allocate(*given))
    assert cli("evaluate", "--checkpoint=net.safetensors", status=3).refused(
        "no record of where", "--data_dir"
    )
    assert 0 < sum(counts) <= 200


def test_no_export_replaces_the_checkpoint_that_it_came_from(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100])
    cli(*LEARN, "--checkpoint=run.safetensors")
    with pytest.raises(LenetError, match="also a file to read"):
        Network.load("run.safetensors").export("run.safetensors")


def test_bare_files_take_the_named_training_set_for_their_own(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100])
    cli(*LEARN, "--model=lenet", "--epochs=1", "--save_data")
    for name in ("model.json", "model.seen"):
        Path(name).unlink()
    cli("export", "net.h", "--train_images=set")
    for flags in (["net.h", "--int8"], ["net.c"]):
        result = cli("export", *flags, "--train_images=set", "--test_images=set")
        assert result.out.startswith("Rounding changes")


def test_an_export_needs_only_the_data_that_it_uses(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100])
    write_folders("exam", DIGITS[100:150], ANSWERS[100:150])
    cli(*LEARN[:3], "--train_images=set", "--test_images=exam", "--epochs=4", "--save_data")
    Path("exam").rename("moved")
    assert cli("export", "net.c").out.startswith("Rounding changes")
    assert "used 50 images" in cli("export", "net.c", "--test_images=moved").out
    assert "data flags are not used" in cli("export", "net.onnx", "--data_dir=nowhere").err
