"""Photos that wait on disk, and features that are kept between runs."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.data import pixels
from lenet_cli.data.spill import Spilled
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.storage import feature_cache
from lenet_cli.training.setup import set_up
from lenet_cli.transfer import features
from tests.data.samples import write_folders
from tests.support.commands import files_in, tiny

IMAGES, LABELS = ~tiny()[0][:60], np.array(["a", "b", "c"])[tiny()[1][:60] % 3]
FLAGS = {"init_from": "base", "preset": "photos", "backend": "reference", "random_seed": 1}


def save_base(seed):
    flags = {"model": "conv8x5s2,relu,pool2", "init": "he", "iterations": 1, "classify": 0}
    shutil.rmtree("base", ignore_errors=True)
    images, labels = tiny("t10k")  # dark on light, so that it takes pictures as they are
    lenet_cli.train((~images, labels), **flags, backend="reference", random_seed=seed).network.save("base")


@pytest.fixture(autouse=True)
def base(in_an_empty_folder, monkeypatch):
    monkeypatch.setenv("LENET_CACHE", "cache")
    save_base(1)


@pytest.mark.parametrize("more", [[], ["--validation=10", "--tta"], ["--freeze=conv1", "--iterations=3"]])
def test_images_on_disk_give_the_same_network_and_answers(more, cli, monkeypatch):
    def outcome(folder):
        flags = [f"--{name}={value}" for name, value in FLAGS.items()]
        result = cli(*flags, *more, "--data_dir=set", "--save_data", f"--weights_dir={folder}", "--json").json
        uses = ("evaluate",), ("predict", "set")
        later = [cli(*each, f"--weights_dir={folder}", "--backend=reference") for each in uses]
        return result["test_errors"], files_in(folder), [each.out for each in later]

    write_folders("set", IMAGES, LABELS)
    held = outcome("held")
    monkeypatch.setattr(pixels, "MAX_BYTES_IN_MEMORY", 0)
    assert isinstance(set_up(FLAGS | {"data_dir": "set"}, Ranks()).training.images, Spilled)
    assert outcome("spilled") == held


def test_a_full_disk_is_named(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 99}))
    with pytest.raises(lenet_cli.LenetError, match="TMPDIR"):
        Spilled(1, (1, 10, 10))


def test_features_are_reused_for_the_same_images_and_weights_only(monkeypatch, caplog):
    def train(count, known):
        caplog.clear()
        network = lenet_cli.train((IMAGES[:count], LABELS[:count]), classify=0, **FLAGS).network
        said = [line for line in caplog.messages if "in the cache" in line]
        assert said == [f"The features of {known} of {count} images are in the cache"][:known]
        return network.weights["ip1"]

    fresh = train(60, known=0)
    assert not Path("cache/features").exists()  # they are too cheap to keep
    monkeypatch.setattr(features, "FLOPS_FOR_A_VALUE", 0)
    train(40, known=0)
    np.testing.assert_allclose(train(60, known=40), fresh, atol=1e-5)
    np.testing.assert_allclose(train(60, known=60), fresh, atol=1e-5)
    for path in Path("cache/features").iterdir():
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 64
        path.write_bytes(content)
    np.testing.assert_allclose(train(60, known=0), fresh, atol=1e-5)
    save_base(2)
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 80_000)
    train(60, known=0)
    assert len(files_in("cache/features")) == 1
    train(60, known=60)
