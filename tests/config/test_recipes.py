"""What a run chooses where its flags say nothing."""

from dataclasses import replace

import numpy as np
import pytest

import lenet_cli
from lenet_cli.config.model_fitting import fitted_model
from lenet_cli.config.presets import PRESETS
from lenet_cli.config.recipes import from_scratch
from lenet_cli.data.formats.stored import Stored
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import Model
from lenet_cli.training.setup import set_up
from lenet_cli.transfer import pretrained
from tests.data.samples import ANSWERS, DIGITS, write_folders
from tests.support.commands import ROOT, tiny, write_idx

TINY = str(ROOT / "data" / "tiny")


def noise(count, *shape):
    return np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8), np.arange(count) % 2


def plan_for(images, labels, **flags):
    return set_up(flags, Ranks(), {"train": Stored(images, labels)})


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        (noise(100, 20, 32, 3), {"preset": "small"}),
        ((DIGITS.repeat(20, 0), ANSWERS.repeat(20)), {"preset": "fast", "iterations": 2344}),
        ((DIGITS.repeat(80, 0), ANSWERS.repeat(80)), {"preset": "fast"}),
        (noise(10_000, 12, 16), {"preset": "cifar", "image_size": "12x16"}),
        ((DIGITS.repeat(20, 0), np.arange(10_000) % 30), {"preset": "small"}),
        ((noise(10_000, 12, 16)[0], np.arange(10_000) % 200), {"preset": "small"}),
    ],
)
def test_the_recipe_suits_the_data_and_its_flags_repeat_it(data, flags):
    chosen = plan_for(*data, random_seed=1)
    assert chosen.recipe.flags == flags
    repeated = plan_for(*data, random_seed=1, **flags)
    assert chosen.iterations == repeated.iterations
    assert replace(chosen.config, epochs=None) == replace(repeated.config, epochs=None)
    assert plan_for(*data, precision="float32", balance=True, validation=0.1).config.preset == flags["preset"]
    own_length = plan_for(*data, epochs=3, learning_rate=0.1, model="dense4")
    assert own_length.config.preset == flags["preset"] and "iterations" not in own_length.recipe.flags


@pytest.mark.parametrize(
    ("preparation", "classes"), [("strokes", 10), ("strokes", 47), ("resize", 10), ("resize", 1000)]
)
def test_a_hundredth_more_images_never_changes_the_length_by_much(preparation, classes):
    metadata = ModelMetadata(shape=(1, 32, 32), preparation=preparation)

    def images_seen(count):
        flags = from_scratch(count, classes, metadata).flags
        settings = {"batch_size": 64} | PRESETS[flags["preset"]] | flags
        return max(settings["iterations"] * settings["batch_size"], settings["epochs"] * count)

    lengths = np.array([images_seen(int(count)) for count in np.geomspace(1000, 1e6, 700)])
    changes = lengths[1:] / lengths[:-1]
    assert changes.min() > 0.98
    assert changes.max() < 1.35  # where `cifar` takes over, its least number of steps is a third more


@pytest.mark.parametrize("form", ["pictures", "arrays"])
def test_photos_get_the_pretrained_network_and_are_seen_whole(form, cli, monkeypatch):
    def as_published(path, asked):
        metadata = pretrained.metadata_for("convnext_tiny", asked)
        return replace(
            initialise(Model.build("conv2x3s2,gap", metadata.shape, 1000), "he", 0), metadata=metadata
        )

    monkeypatch.setattr(pretrained.HubFile, "fetch", lambda _: ROOT / "README.md")
    monkeypatch.setattr(pretrained, "load_pretrained", as_published)
    images, labels = noise(12, 40, 200, 3)
    images[:, :, :10] = 255
    write_folders("set", images, labels) if form == "pictures" else np.savez("set.npz", x=images, y=labels)
    name = "set" if form == "pictures" else "set.npz"
    plan = set_up({"data_dir": name}, Ranks())
    assert plan.config.preset == "photos_best" and plan.training.shape == (3, 192, 192)
    assert plan.training.images[..., :6].min() == 255
    info = cli("info", f"--data_dir={name}", "--json").json
    assert (info["data"]["recipe"], info["input_shape"]) == ({"preset": "photos_best"}, [3, 192, 192])
    assert set_up({"data_dir": name, "epochs": 2}, Ranks()).config.preset == "photos_best"
    tuned = set_up({"data_dir": name, "freeze": "conv1"}, Ranks()).config
    assert (tuned.preset, tuned.init_from) == ("finetune", "convnext_tiny")
    own_model = set_up({"data_dir": name, "model": "dense4"}, Ranks())
    assert own_model.config.preset == "small" and own_model.start.is_new


def test_idx_files_and_the_original_preset_keep_the_original_settings():
    for plan in (set_up({"data_dir": TINY}, Ranks()), plan_for(*tiny(), preset="original")):
        assert (plan.config.preset, plan.iterations, plan.config.optimizer) == ("original", 1000, "sgd")
        assert plan.weights.model.has_layers("lenet")


def test_sorted_images_are_shuffled_and_a_batch_shrinks_but_not_with_the_original_preset():
    order = np.argsort(ANSWERS)
    write_idx("sorted", "train", DIGITS[order], ANSWERS[order])
    write_idx("few", "train", DIGITS[:10], ANSWERS[:10])

    def plan(folder, **flags):
        return set_up({"data_dir": folder, "classify": 0, **flags}, Ranks())

    assert plan("sorted", preset="caffe").config.shuffle and not plan(TINY, preset="caffe").config.shuffle
    assert not plan("sorted", momentum=0.5).config.shuffle
    assert not plan("sorted", preset="caffe", shuffle=False).config.shuffle
    assert plan("few", preset="caffe").batch_size == 10
    for flags in ({}, {"preset": "caffe", "batch_size": 11}):
        with pytest.raises(lenet_cli.LenetError, match="largest batch"):
            plan("few", **flags)


def test_a_preset_takes_enough_steps_unless_it_is_given_a_length():
    assert [plan_for(*tiny(), preset="fast", **more).iterations for more in ({}, {"epochs": 1})] == [500, 7]
    assert plan_for(*tiny(), preset="tiny", batch_size=50).iterations == 2000 * 64 // 50
    assert plan_for(*noise(6400, 8, 8), preset="small").iterations == 200 * PRESETS["small"]["epochs"]


@pytest.mark.parametrize(
    "name",
    sorted(PRESETS.keys() - {"photos", "photos_best", "photos_small", "symbols", "original", "finetune"}),
)
def test_a_presets_model_fits_any_size(name):
    own, side = PRESETS[name].get("model", "lenet"), int(PRESETS[name].get("image_size", 32))
    assert fitted_model(own, (1, side, side)) == own
    for size in [(4, 4), (8, 8), (12, 200), (20, 32), (64, 64), (128, 96), (512, 512), (28, 256)]:
        model = Model.build(fitted_model(own, (3, *size)), (3, *size), 10)
        assert model.parameter_count < 7e6, size


def test_only_classes_that_look_the_same_in_a_mirror_are_mirrored():
    labels, coloured = ANSWERS, np.stack([255 - DIGITS, 200 - DIGITS // 2, 0 * DIGITS], axis=3)
    either_way = np.where(
        np.random.default_rng(0).random((500, 1, 1, 1)) < 0.5, coloured, coloured[:, :, ::-1]
    )
    assert not plan_for(coloured, labels, preset="cifar").weights.metadata.mirrors
    assert plan_for(coloured, labels, preset="cifar", flip=True).weights.metadata.mirrors
    assert plan_for(either_way, labels, preset="cifar").weights.metadata.mirrors


@pytest.mark.parametrize("preset", ["fast", "cifar"])
def test_info_takes_data_and_a_preset_that_has_both_lengths(cli, preset):
    np.savez(
        "set.npz", x=np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8), y=np.arange(40) % 2
    )
    info = cli("info", "--train_images=set.npz", f"--preset={preset}", "--json").json
    assert (info["input_shape"], info["data"]["recipe"]) == ([3, 32, 32], {})
    assert info["model"].startswith("whiten") == (preset == "cifar")
