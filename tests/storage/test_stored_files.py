"""What every release has stored opens. The fixtures were saved by the releases themselves."""

import json
import shutil
from pathlib import Path

import numpy as np
import PIL
import pytest
from PIL import Image

import lenet_cli
from lenet_cli import Network
from tests.data.samples import ANSWERS, DIGITS, PET_IMAGES, PET_LABELS, write_folders, write_pets
from tests.support.commands import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
STORED = [
    *(path.parent for path in FIXTURES.glob("*/model.json")),
    *FIXTURES.glob("*/run"),
    *FIXTURES.rglob("*.safetensors"),
]


def copied(name):
    shutil.copytree(FIXTURES / name, "old")
    write_pets("set")
    return json.loads(path.read_text()) if (path := Path("old/expected.json")).exists() else None


@pytest.mark.parametrize("path", sorted(STORED), ids=lambda path: str(path.relative_to(FIXTURES)))
def test_each_opens_and_is_the_same_once_saved_again(path):
    network = Network.load(path)
    network.save("again")
    network.export("again.safetensors")
    images = np.random.default_rng(0).integers(0, 256, (3, *network._weights.metadata.shape), np.uint8)
    for again in map(Network.load, ("again", "again.safetensors")):
        assert np.array_equal(again.probabilities(images), network.probabilities(images))
        assert again.class_names == network.class_names
    assert json.loads(Path("again/model.json").read_text())["version"] == 3


@pytest.mark.parametrize("name", ["averaged_v1", "averaged_v2", "averaged_v3"])
def test_a_network_gives_the_answers_that_it_gave(cli, name):
    expected = copied(name)
    for path in ("old", "old/run", "old/export.safetensors"):
        found = Network.load(path).probabilities(PET_IMAGES[:3], tta=False)
        np.testing.assert_allclose(found, expected["probabilities"], atol=1e-6)
    np.testing.assert_allclose(
        Network.load("old/run").probabilities(PET_IMAGES[:3]), expected["with_tta"], atol=1e-6
    )
    found = cli("evaluate", "--checkpoint=old/run", "--data_dir=set", "--json").json
    assert (found["test_errors"], found["test_images"]) == (
        expected["test_errors"],
        expected.get("test_images", 12),
    )


@pytest.mark.parametrize("name", ["averaged_v1", "averaged_v2", "averaged_v3"])
def test_a_run_with_an_average_a_best_and_held_out_images_takes_the_steps_that_it_would_have(name):
    expected = copied(name)
    result = lenet_cli.train(resume="old/run", data_dir="set", backend="reference")
    np.testing.assert_allclose(result.history["loss"], expected["losses_of_unbroken_run"], rtol=1e-4)


def test_a_network_is_unsure_of_the_images_that_it_was_unsure_of():
    expected = copied("averaged_v3")
    images = np.concatenate([PET_IMAGES, 255 - PET_IMAGES[:5]])
    for path in ("old", "old/run", "old/export.safetensors"):
        assert np.flatnonzero(Network.load(path).unsure(images)).tolist() == expected["unsure"]


def test_dim_pixels_and_nameless_outputs():
    expected, dim = copied("renamed_v1"), PET_IMAGES // 16
    network = Network.load("old")
    np.testing.assert_allclose(network.probabilities(dim[:3]), expected["probabilities"], atol=1e-6)
    names = np.array(["cat", "dog", "fox"])[PET_LABELS]
    tuned = lenet_cli.train(
        (dim, names), pretrained=True, weights_dir="old", iterations=1, backend="reference"
    )
    assert tuned.network.class_names[:5] == ("cat", "dog", "emu", "fox", "unused 4")


def test_a_class_may_be_called_as_a_nameless_output_is():
    flags = {"iterations": 1, "backend": "reference", "save_data": True}
    lenet_cli.train((PET_IMAGES, np.array(["a", "unused 1", "z"])[PET_LABELS]), model="dense3", **flags)
    with pytest.raises(lenet_cli.LenetError, match="no class 'b'"):
        lenet_cli.train((PET_IMAGES, np.array(["a", "b", "z"])[PET_LABELS]), pretrained=True, **flags)


@pytest.mark.parametrize("network", ["--weights_dir=old", "--checkpoint=old/run"])
def test_a_record_of_held_out_images_is_followed(cli, network):
    shutil.copytree(FIXTURES / "seen_v1", "old")
    write_pets("set", first=5)
    outcome = cli("evaluate", network, "--data_dir=set", "--json")
    assert outcome.json["test_images"] == 11 and "warning" not in outcome.err


def test_with_no_record_a_test_set_is_named(cli):
    copied("held_out_v1")
    assert cli("evaluate", "--weights_dir=old", status=3).refused("no record", "--test_images")
    assert cli("evaluate", "--weights_dir=old", "--data_dir=set", status=3).refused(
        "no record", "--test_images"
    )
    assert cli("evaluate", "--weights_dir=old", "--test_images=set", "--json").json["test_images"] == 120


def test_the_first_releases_run_resumes_with_its_test_and_validation_images():
    """`run` is step 10 of the 20 that gave the weights beside it."""
    copied("validated_v1")
    result = lenet_cli.train(resume="old/run", data_dir="set", backend="reference")
    assert (result.test_errors, result.test_images, result.validation_error) == (5, 12, 0.35)
    for name, values in Network.load("old").weights.items():
        np.testing.assert_allclose(result.network.weights[name], values, atol=1e-5)


def test_a_network_with_no_hashes_takes_them_from_its_own_data(cli):
    copied("cross_validated_v2")
    description = json.loads(Path("old/model.json").read_text()) | {
        "data": {"data_dir": str(Path("set").absolute())}
    }
    Path("old/model.json").write_text(json.dumps(description))
    write_folders("larger", PET_IMAGES.repeat(4, 1).repeat(4, 2), PET_LABELS)
    assert cli("evaluate", "--weights_dir=old", "--test_images=larger", "--json").json["test_copies"] >= 118


def test_a_cross_validated_network_keeps_its_answers_and_its_frozen_layers(cli):
    copied("cross_validated_v2")
    flags = "--data_dir=set", "--backend=reference", "--json"
    for command in (("evaluate", "--weights_dir=old"), ("--resume=old/run",), ("--init_from=old",)):
        found = cli(*command, *flags).json
        assert found["test_images"] == 120 and found["test_errors"] == pytest.approx(38, abs=6)
    assert found["flags"]["freeze"] == "all"
    assert cli("evaluate", "--weights_dir=old", *flags).json["test_errors"] == 38
    assert Network.load("old").unsure(PET_IMAGES).mean() < 0.1


@pytest.mark.skipif(int(PIL.__version__.split(".")[0]) < 13, reason="the network was trained with Pillow 13")
def test_a_network_still_knows_the_tall_pictures_that_pillow_resized_height_first(cli):
    copied("tall_v2")
    pictures = [np.asarray(Image.fromarray(~image).resize((40, 200))) for image in DIGITS[:60]]
    write_folders("tall", pictures, np.array(["a", "b"])[ANSWERS[:60] % 2])
    found = cli("evaluate", "--weights_dir=old", "--test_images=tall", "--json").json
    assert (found["test_images"], found["test_copies"]) == (12, 48)
    assert (
        cli("--resume=old/run", "--data_dir=tall", "--backend=reference", "--json").json["test_errors"] == 5
    )
