"""Large pictures of drawn symbols: how they are recognised, and the shortened ConvNeXt that they get."""

import os
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image, ImageDraw

import lenet_cli
from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import InferenceContext
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.symbols import are_symbols
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.training.setup import set_up
from lenet_cli.transfer import pretrained
from lenet_cli.transfer.truncating import truncated
from tests.data.samples import ANSWERS, DIGITS, write_folders
from tests.transfer.test_pretrained import pattern, random_convnext


def enlarged(images):
    return np.array([Image.fromarray(image).resize((112, 112), Image.Resampling.BICUBIC) for image in images])


def disc():
    ImageDraw.Draw(page := Image.new("L", (112, 112), 240)).circle((56, 56), 30, 20)
    return np.asarray(page)


SYMBOLS = enlarged(DIGITS[:20])
SETS = {
    "light on black": (SYMBOLS, True),
    "dark on white": (~SYMBOLS, True),
    "pencil on grey": (200 - SYMBOLS // 3, True),
    "a few photos among them": (np.concatenate([SYMBOLS, [disc()] * 3]), True),
    "blank": (0 * SYMBOLS, False),
    "a solid object": (np.array([disc()] * 20), False),
    "in a corner": (np.pad(SYMBOLS, ((0, 0), (0, 112), (0, 112))), False),
    "a small scratch": (np.pad(SYMBOLS, ((0, 0), (150, 150), (150, 150))), False),
    "photos": (np.array([pattern("blobs", seed).convert("L") for seed in range(20)]), False),
}


@pytest.mark.parametrize("padding", [0, 24])
@pytest.mark.parametrize("name", SETS)
def test_only_thin_centred_strokes_on_plain_paper_are_symbols(name, padding):
    images, expected = SETS[name]
    padded = np.pad(images, ((0, 0), (padding, padding), (0, 0)))
    dataset = Dataset(padded[:, None], np.zeros(len(images), np.int32))
    assert are_symbols(dataset, is_padded=padding > 0) == expected


def test_wide_pictures_that_are_padded_still_get_the_preset(cli):
    write_folders("set", ~np.pad(SYMBOLS, ((0, 0), (0, 0), (40, 40))), ANSWERS[:20] % 2)
    assert cli("info", "--data_dir=set", "--fit=pad", "--json").json["flags"]["preset"] == "symbols"


@pytest.mark.parametrize(
    ("flags", "preset"),
    [
        ([], "symbols"),
        (["--preset=photos_best"], "photos_best"),
        (["--freeze=conv9"], "finetune"),
        (["--image_size=96x128"], "photos_best"),
    ],
)
def test_symbols_get_their_preset_unless_the_flags_ask_for_another_network(cli, flags, preset):
    write_folders("set", ~SYMBOLS, ANSWERS[:20] % 2)
    assert cli("info", "--data_dir=set", "--json", *flags).json["flags"]["preset"] == preset


@pytest.fixture(scope="module")
def convnext_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("convnext") / "model.safetensors"
    safetensors.numpy.save_file(random_convnext(), path)
    return path


def test_a_run_that_chooses_the_preset_reads_the_pretrained_file_once(convnext_file, monkeypatch):
    fetched = []
    monkeypatch.setattr(pretrained.HubFile, "fetch", lambda file: fetched.append(file.name) or convnext_file)
    write_folders("set", ~SYMBOLS, ANSWERS[:20] % 2)
    model = set_up({"data_dir": "set"}, Ranks()).weights.model
    assert model.nodes[-1].input_shape == (384, 2, 2)
    assert fetched == ["convnext_tiny"]


def test_the_features_are_the_means_of_each_quarter_before_the_last_stage(convnext_file):
    whole = pretrained.load_pretrained(convnext_file, ModelMetadata((3, 64, 64)))
    images = np.asarray(pattern("blobs", 0).resize((64, 64))).transpose(2, 0, 1)[None]
    ((_, rows),) = Scorer(truncated(whole), Backend()).outputs(images, with_features=True)

    cut = next(node for node in whole.model.nodes if node.name == "ln19")
    front = replace(whole, model=replace(whole.model, nodes=whole.model.nodes[: cut.position + 1]))
    maps = InferenceContext.of(Backend(), front, images).scores()
    expected = maps.reshape(384, 2, 2, 2, 2).mean(axis=(2, 4))
    np.testing.assert_allclose(rows[0, whole.model.classes :], expected.ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("side", "pooling"), [(192, "avgpool6"), (32, "avgpool1"), (48, "avgpool2s1"), (112, "avgpool4s3")]
)
def test_the_quarters_cover_a_square_image_of_any_size(side, pooling):
    model = truncated(pretrained.without_weights("convnext_tiny", ModelMetadata((3, side, side)))).model
    assert (str(model.layers[-1]), model.nodes[-1].input_shape) == (pooling, (384, 2, 2))


def test_other_proportions_are_refused(cli):
    assert cli("info", "--preset=symbols", "--image_size=64x128", status=1).refused("--fit=pad")


def test_the_network_is_saved_and_tells_classes_that_differ_only_in_place(convnext_file, monkeypatch):
    monkeypatch.setattr(pretrained.HubFile, "fetch", lambda _: convnext_file)
    images = np.pad(DIGITS[:40], ((0, 0), (2, 34), (18, 18)))
    images[1::2] = np.roll(images[1::2], 32, axis=1)
    labels = np.array(["top", "bottom"] * 20)
    flags = {"preset": "symbols", "image_size": 64, "backend": "reference", "save_data": True}
    lenet_cli.train((images[:30], labels[:30]), **flags)
    answers = lenet_cli.Network.load(".").classify(images[30:], backend="reference")
    assert [answer.label for answer in answers] == labels[30:].tolist()


@pytest.mark.skipif(not os.environ.get("LENET_TEST_CONVNEXT"), reason="it downloads 178 MB")
def test_most_other_digits_are_strangers_to_the_real_network():
    chosen = np.concatenate([np.flatnonzero(digit == ANSWERS)[:7] for digit in range(10)])
    images, labels = ~enlarged(DIGITS[chosen]), ANSWERS[chosen]
    write_folders("known", images[:49], [f"kind_{label}" for label in labels[:49]])
    result = lenet_cli.train(data_dir="known")
    assert result.test_error < 0.12 and result.network.unsure(images[49:]).mean() > 0.5
