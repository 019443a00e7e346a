"""A flag changes only what it names, and what the manual says depends on it."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lenet_cli
from lenet_cli.config.presets import OPTIMIZER_SETTINGS, PRESETS
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from lenet_cli.training.setup import set_up
from tests.support.commands import ROOT, as_flags, tiny, write_idx

TINY = str(ROOT / "data" / "tiny")
VALUES = {
    "model": ["dense8,relu", "lenet"],
    "init": ["xavier", "original"],
    "iterations": [3],
    "epochs": [0.5],
    "batch_size": [5, 32],
    "shuffle": [True, False],
    "augment": [True, False],
    "augment_strength": [0.5],
    "flip": [True, False],
    "shift": [0, 2],
    "cutout": [0, 3],
    "jitter": [0.0, 0.1],
    "balance": [True],
    "validation": [0.2],
    "keep_best": [True, False],
    "patience": [0, 2],
    "learning_rate": [0.004],
    "lr_policy": ["cosine", "inv"],
    "warmup": [0.0, 0.3],
    "optimizer": ["sgd", "adam", "adamw"],
    "momentum": [0.5],
    "beta1": [0.8],
    "weight_decay": [0.0, 0.01],
    "decay_all": [False],
    "bias_lr_mult": [1.5],
    "clip_norm": [1.0],
    "ema": [0.0, 0.9],
    "loss": ["mse"],
    "label_smoothing": [0.0, 0.05],
    "precision": ["float32", "mixed"],
    "tta": [True, False],
    "classify": [5],
}
# As docs/presets.md lists them.
DEPENDENTS = {
    "optimizer": {"learning_rate", "momentum", "weight_decay"},
    "batch_size": {"iterations"},
    "iterations": {"epochs"},
    "epochs": {"iterations"},
    "patience": {"keep_best"},
    "model": {"init"},
}
FLAG = st.sampled_from([(name, value) for name, values in VALUES.items() for value in values])
FLAGS = (
    st.lists(FLAG, max_size=3).map(dict).filter(lambda flags: not {"iterations", "epochs"} <= flags.keys())
)
START = st.sampled_from(
    [
        {"data_dir": "idx"},
        {"data_dir": "set.npz"},
        {"data_dir": "set.npz", "init_from": "trained"},
        {"data_dir": "set.npz", "init_from": "frozen"},
    ]
)
PRESET = st.sampled_from([None, *PRESETS])
PROPERTY = {"derandomize": True, "database": None, "deadline": None}
PROPERTY |= {"suppress_health_check": [HealthCheck.function_scoped_fixture]}


@pytest.fixture
def data_and_networks():
    images, labels = (each[:100] for each in tiny())
    write_idx("idx", "train", images, labels % 2)
    write_idx("idx", "t10k", tiny("t10k")[0][:10], [0, 1] * 5)
    np.savez("set.npz", x=~images, y=np.array(["even", "odd"])[labels % 2])
    noise = np.random.default_rng(0).integers(0, 256, (8, 28, 28), np.uint8), [0, 1] * 4
    flags = {"iterations": 1, "backend": "reference", "random_seed": 1}
    lenet_cli.train(noise, model="dense8,relu", **flags).network.save("trained")
    lenet_cli.train(noise, init_from="trained", freeze="all", **flags).network.save("frozen")


def usable(start, preset, flags):
    """Leave out what a network or its absence contradicts, and the presets that download one."""
    flags = {**start, "random_seed": 1, **flags}
    if "init_from" in start:
        flags.pop("model", None)
    if preset and ("init_from" in start or "init_from" not in PRESETS[preset]):
        flags["preset"] = preset
    return flags


def config_of(**flags):
    return set_up(flags, Ranks()).config


@settings(max_examples=250, **PROPERTY)
@given(START, PRESET, FLAGS, FLAG)
def test_a_flag_changes_only_its_own_setting_and_its_dependents(
    data_and_networks, start, preset, others, flag
):
    name, value = flag
    others = {
        each: others[each] for each in others if each != name and {each, name} != {"iterations", "epochs"}
    }
    with_flag = usable(start, preset, others | {name: value})
    before, after = config_of(**usable(start, preset, others)), config_of(**with_flag)

    changed = {each for each, old in before.values().items() if getattr(after, each) != old}
    allowed = {name} | DEPENDENTS.get(name, set())
    if before.ridge and not after.ridge:
        allowed |= {"ridge", "iterations", "epochs"}
    assert changed <= allowed - others.keys()
    for each in with_flag:
        assert (getattr(after, each), after.origin(each)) == (with_flag[each], "flag")
    if getattr(before, name) == value and name not in ("iterations", "epochs"):
        assert not changed


@settings(max_examples=30, **PROPERTY)
@given(START, PRESET, FLAGS)
def test_info_and_a_run_resolve_the_same_configuration(data_and_networks, cli, start, preset, flags):
    flags = {name: value for name, value in flags.items() if name != "epochs"} | {"iterations": 1}
    if "model" in PRESETS.get(preset, {}):  # which the reference is slow to run
        flags["model"] = "dense8,relu"
    words = *as_flags(usable(start, preset, flags)), "--backend=reference", "--json"
    shown, ran = cli("info", *words).json, cli(*words).json
    assert all(shown[key] == ran[key] for key in ("flags", "model", "iterations"))


def test_info_shows_the_model_and_the_length_of_the_run_on_large_idx_files(cli):
    for prefix in ("train", "t10k"):
        images, labels = (each[:64] for each in tiny(prefix))
        write_idx(".", prefix, images.repeat(4, 1).repeat(4, 2), labels)
    shown = cli("info", "--epochs=2", "--checkpoint=run", "--json").json
    assert (shown["model"], shown["iterations"]) == ("conv20x5,pool2,conv50x5,pool2,dense500,relu", 2)
    assert shown["input_shape"] == [1, 112, 112]
    assert [shown["origins"][name] for name in ("epochs", "init", "momentum")] == [
        "flag",
        "preset",
        "default",
    ]


@pytest.mark.parametrize("flags", [{"image_size": 112}, {"preset": "cifar", "image_size": 16}])
def test_info_resolves_the_same_when_it_spares_itself_resizing_mnist(cli, flags):
    shown = cli("info", *as_flags(flags), "--json").json
    plan = set_up({"data_dir": TINY, **flags}, Ranks())
    assert (shown["model"], shown["flags"]["init"]) == (plan.weights.model.layer_list, plan.config.init)


@pytest.mark.parametrize("flag", [{"weight_decay": 0}, {"shuffle": False}, {"epochs": 16}])
def test_any_change_to_the_steps_of_a_preset_brings_them_in_place_of_ridge(data_and_networks, flag):
    assert not config_of(data_dir="set.npz", init_from="frozen", **flag).ridge


def test_photos_that_are_not_trained_on_need_no_pretrained_network():
    np.savez("set.npz", x=np.random.default_rng(0).integers(0, 256, (8, 80, 80), np.uint8), y=[0, 1] * 4)
    assert set_up({"data_dir": "set.npz", "iterations": 0, "classify": 0}, Ranks()).start.is_new


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_another_optimizer_brings_its_own_settings_unless_they_are_given(optimizer):
    config = config_of(data_dir=TINY, preset="fast", optimizer=optimizer)
    assert config.values().items() >= OPTIMIZER_SETTINGS[optimizer].items()
    given_too = config_of(data_dir=TINY, preset="fast", optimizer=optimizer, learning_rate=0.5, momentum=0.1)
    assert (given_too.learning_rate, given_too.momentum) == (0.5, 0.1)


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        ({"preset": "sprint"}, 560 * 48 // 96),
        ({"preset": "sprint", "iterations": 50}, 50),
        ({"preset": "fast", "epochs": 2}, 2 * (500 // 96)),
        ({"preset": "caffe"}, 10_000),
        ({}, 1000),
    ],
)
def test_another_batch_size_keeps_the_images_that_a_preset_sees(flags, steps):
    assert set_up({"data_dir": TINY, "batch_size": 96, **flags}, Ranks()).iterations == steps


@pytest.mark.parametrize(
    ("model", "init"),
    [(None, "original"), ("conv20x5,pool2,conv50x5,pool2,dense500,relu", "original"), ("mlp", "he")],
)
def test_the_original_initial_weights_are_only_for_lenet(model, init):
    weights = set_up({"data_dir": TINY, "model": model, "random_seed": 1}, Ranks()).weights
    expected = initialise(Model.build(model or "lenet", (1, 28, 28), 10), init, 1)
    assert np.array_equal(weights.parameters, expected.parameters)


@pytest.mark.parametrize("idle", ["--shift=0", "--noflip", "--batch_size=32", "--patience=0", "--ema=0"])
def test_ridge_accepts_a_flag_that_changes_nothing(data_and_networks, cli, idle):
    words = "--data_dir=set.npz", "--init_from=frozen", "--ridge", "--backend=reference", "--json"
    assert cli(*words, idle).json["iterations"] == 0


def test_the_flags_of_a_result_repeat_its_run(cli):
    first = cli(f"--data_dir={TINY}", "--preset=fast", "--model=dense4", "--backend=reference", "--json").json
    again = lenet_cli.train(**first["flags"])
    assert json.loads(json.dumps(again.flags)) == first["flags"] and again.test_errors == first["test_errors"]
