"""--init_from and --freeze."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lenet_cli
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from lenet_cli.transfer import features
from lenet_cli.transfer.features import FrozenLayers
from tests.data.samples import write_folders
from tests.support.commands import PLAIN, ROOT, files_in, tiny

MODEL = "conv4x3s2,bn,relu,res4,res6s2,gap,dense7,bn,relu"
FLAGS = {"backend": "reference", "random_seed": 1, "batch_size": 10, "classify": 0, "optimizer": "adamw"}
IMAGES, DIGITS = (each[:40] for each in tiny())
NAMES = np.array(["even", "odd"])[DIGITS % 2]


@pytest.fixture(scope="module")
def trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    flags = {"model": MODEL, "init": "he", "iterations": 3, "checkpoint": folder / "base.safetensors"}
    lenet_cli.train(tiny("t10k"), **flags, **FLAGS).network.save(folder / "base")
    return folder


@pytest.fixture
def base(trained_once):
    """The weights of a network that is in the working folder twice, as files and as a checkpoint."""
    shutil.copytree(trained_once, ".", dirs_exist_ok=True)
    return lenet_cli.Network.load("base").weights


@pytest.mark.parametrize("origin", ["base", "base.safetensors"])
def test_other_classes_get_a_new_last_layer_and_the_origin_stays(base, origin, caplog):
    before = files_in("base"), files_in(".")
    network = lenet_cli.train(
        (IMAGES, NAMES), init_from=origin, iterations=1, learning_rate=0, **FLAGS
    ).network
    assert network.class_names == ("even", "odd") and network.weights["ip2"].shape == (2, 7)
    assert np.array_equal(network.weights["ip1"], base["ip1"]) and "is replaced" in caplog.text
    assert (files_in("base"), files_in(".")) == before


def test_classes_that_remain_keep_their_rows_even_when_the_earlier_data_has_gone(cli):
    words = np.array(["ant", "bee", "cow", "dog"])
    flags = "--backend=reference", "--random_seed=1", "--save_data"
    write_folders("first", tiny()[0][:90], words[tiny()[1][:90] % 3])
    cli(*flags, "--data_dir=first", "--model=dense8,relu", "--iterations=5", "--weights_dir=old")
    shutil.rmtree("first")
    write_folders("later", tiny()[0][100:190], words[1 + tiny()[1][100:190] % 3])
    cli(*flags, "--data_dir=later", "--init_from=old", "--freeze=all", "--learning_rate=0")
    old, new = lenet_cli.Network.load("old"), lenet_cli.Network.load(".")
    assert new.class_names == ("bee", "cow", "dog")
    for name in ("ip2", "ip2.bias"):
        assert np.array_equal(new.weights[name][:2], old.weights[name][1:]) and not new.weights[name][2].any()


@pytest.mark.parametrize(("freeze", "preset"), [("all", "photos"), ("res1", "finetune"), (None, "finetune")])
def test_frozen_layers_stay_frozen_unless_a_preset_is_named(base, freeze, preset):
    lenet_cli.train((IMAGES, NAMES), init_from="base", freeze=freeze, iterations=1, **FLAGS).network.save(
        "net"
    )
    flags = {"init_from": "net", "iterations": 1, **FLAGS}
    kept = lenet_cli.train((IMAGES, NAMES), **flags)
    assert (kept.flags["freeze"], kept.flags["preset"]) == (freeze, preset)
    assert np.array_equal(kept.network.weights["conv1"], base["conv1"]) == bool(freeze)
    named = lenet_cli.train((IMAGES, NAMES), preset="cifar", **flags).flags
    assert (named["freeze"], named["model"], named["image_size"]) == (None, MODEL, None)


@pytest.mark.parametrize("preset", [[], ["--preset=small"]])
def test_photos_of_digits_are_prepared_as_the_network_prepares_them(cli, preset):
    cli(
        *PLAIN,
        "--preset=fast",
        "--model=dense64,relu",
        "--save_data",
        "--weights_dir=net",
    )
    images, labels = (each[:60] for each in tiny("t10k"))
    pages = [np.pad(220 - image.repeat(3, 0).repeat(3, 1) // 2, 30, constant_values=220) for image in images]
    write_folders("mine", pages, labels)
    flags = "--backend=reference", "--json"
    before = cli("evaluate", "--weights_dir=net", "--test_images=mine", *flags).json["test_error"]
    tuned = cli(
        "--data_dir=mine",
        "--init_from=net",
        *preset,
        "--iterations=20",
        "--random_seed=1",
        "--checkpoint=run",
        "--save_data",
        *flags,
    )
    assert tuned.json["test_error"] < before + 0.2 < 0.5
    assert json.loads(Path("model.json").read_text())["preparation"] == "strokes"
    assert (lenet_cli.Network.load(".").predict(tiny()[0]).astype(int) == tiny()[1]).mean() > 0.9
    assert cli("--resume=run", *flags).json["test_errors"] == tuned.json["test_errors"]


def test_the_files_of_lenet_cu_stay_lenet_whatever_the_preset(cli):
    flags = *PLAIN, "--iterations=1", "--batch_size=2", "--classify=0"
    cli(*flags, "--save_data", "--weights_dir=bare")
    Path("bare/model.json").unlink()
    found = cli(*flags, "--init_from=bare", "--preset=cifar", "--json").json
    assert (found["model"][:8], found["flags"]["image_size"]) == ("conv20x5", None)


def test_the_same_classes_keep_the_last_layer(base, caplog):
    network = lenet_cli.train(tiny(), init_from="base", iterations=1, learning_rate=0, **FLAGS).network
    assert np.array_equal(network.weights["ip2"], base["ip2"]) and "replaced" not in caplog.text


@pytest.mark.parametrize(("layer", "first_free"), [("res1", "conv4"), ("conv3", "bn3"), ("gap1", "ip1")])
def test_freezing_holds_weights_and_statistics_up_to_that_layer(base, layer, first_free):
    flags = {"init_from": "base", "freeze": layer, "weight_decay": 0.1, "iterations": 5}
    network = lenet_cli.train(tiny(), **flags, **FLAGS).network
    nodes = Model.build(MODEL, (1, 28, 28), 10).nodes
    border = next(node.position for node in nodes if node.name == first_free)
    for node in nodes:
        for slot in node.parameters + node.statistics:
            assert np.array_equal(network.weights[slot.name], base[slot.name]) == (node.position < border)
    assert network.gradients(IMAGES, DIGITS)["conv1"].any()


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_features_are_computed_once_and_change_only_rounding(base, backend, monkeypatch):
    flags = FLAGS | {"init_from": "base", "freeze": "gap1", "epochs": 3, "validation": 10, "ema": 0.5}
    flags |= {"optimizer": "sgd", "backend": backend}
    counts, real = [], features.InferenceContext
    counting = SimpleNamespace(of=lambda *each: (counts.append(len(each[2])), real.of(*each))[1])
    monkeypatch.setattr(features, "InferenceContext", counting)
    quick = lenet_cli.train((IMAGES, NAMES), **flags)
    lenet_cli.train((IMAGES, NAMES), **flags | {"backend": "reference"}, shift=1)
    assert counts == [40, 10]
    monkeypatch.setattr(FrozenLayers, "of", lambda *_: None)
    slow = lenet_cli.train((IMAGES, NAMES), **flags)
    assert quick.validation_error == slow.validation_error
    for name, tensor in slow.network.weights.items():
        np.testing.assert_allclose(quick.network.weights[name], tensor, atol=2e-5)


@pytest.mark.parametrize(("layer", "cut"), [("conv4", None), ("bn4", "relu1"), ("res2", "relu5")])
def test_features_are_never_cut_inside_a_block_or_larger_than_the_image(layer, cut):
    layers = "conv9x3,conv1x3s2,relu,res1s2,res1" if cut else "conv9x3,conv9x3,res9"
    model = Model.build(layers, (1, 28, 28), 2).frozen_through("bn2" if cut == "relu1" else layer)
    found = FrozenLayers.of(initialise(model, "he", 1), 28 * 28 // 4)
    assert (found and found.weights.model.nodes[-1].name) == cut


def test_a_frozen_run_resumes_exactly_and_keeps_no_state_for_frozen_layers(base):
    from lenet_cli.storage.checkpoint import load_checkpoint
    from lenet_cli.training.run import run

    np.savez("set.npz", x=IMAGES, y=NAMES)
    flags = FLAGS | {"init_from": "base", "freeze": "gap1", "iterations": 8, "train_images": "set.npz"}
    whole = run(flags).weights.tensors()

    def cut(event):
        if getattr(event, "step", 0) > 4:
            raise KeyError

    with pytest.raises(KeyError):
        run(flags | {"checkpoint": "run", "checkpoint_every": 4}, cut)
    assert load_checkpoint(Path("run")).moments.shape == (2, 6 * 7 + 7 + 14 + 2 * 7 + 2)
    Path("base").rename("gone")
    resumed = lenet_cli.train(resume="run", backend="reference").network.weights
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)


def test_a_stored_network_and_checkpoint_with_a_fit_an_average_and_frozen_layers_open(cli):
    """`run` is step 4 of the 8 that gave the weights beside it."""
    shutil.copytree(ROOT / "tests" / "fixtures" / "adapted_v1", "old")
    np.savez("set.npz", x=IMAGES, y=DIGITS % 3)
    stored = lenet_cli.Network.load("old")
    assert stored.probabilities(IMAGES[:1])[0, :3] == pytest.approx([0.442399, 0.178281, 0.242439], abs=1e-5)
    cli("--resume=old/run", "--backend=reference", "--save_data")
    assert json.loads(Path("model.json").read_text()).items() >= {"fit": "pad", "mirrors": True}.items()
    for name, values in lenet_cli.Network.load(".").weights.items():
        assert values == pytest.approx(stored.weights[name], abs=1e-5)


def test_refusals(base, cli):
    start = *PLAIN, "--init_from=base"
    before = files_in("base"), files_in(".")
    assert cli(*start, "--save_data", "--weights_dir=./base/", status=1).refused("to read", "--weights_dir")
    assert cli(*PLAIN, "--init_from=base.safetensors", "--checkpoint=base.safetensors", status=1).refused(
        "to read"
    )
    assert cli(*start, "--freeze=ip2", status=1).refused("--freeze", "res1, res2, gap1")
    assert cli(*start, "--pretrained", status=1).refused("leave one out")
    assert cli(*start, "--model=mlp", status=1).refused("contradicts")
    assert cli(*PLAIN, "--freeze=conv1", status=1).refused("--init_from")
    assert cli(*PLAIN, "--init_from=absent", status=1).refused("no weights at absent")
    assert cli(*PLAIN, "--init_from=base/ip1.bin", status=1).refused("neither a checkpoint")
    assert (files_in("base"), files_in(".")) == before


def test_the_photos_preset_takes_steps_when_flags_ask_for_them(base):
    flags = {"preset": "photos", "init_from": "base", "backend": "reference", "classify": 0}
    assert lenet_cli.train((IMAGES[:9], NAMES[:9]), **flags).iterations == 0
    assert lenet_cli.train((IMAGES[:9], NAMES[:9]), **flags, ridge=False).iterations == 300
    assert lenet_cli.train((IMAGES, NAMES), epochs=2, batch_size=10, **flags).iterations == 8
    assert lenet_cli.train(tiny(), batch_size=10, **flags).iterations == 300 * 32 // 10
    lenet_cli.train((IMAGES[:9], NAMES[:9]), checkpoint="run", **flags | {"freeze": "none", "iterations": 1})
    assert lenet_cli.train((IMAGES[:9], NAMES[:9]), resume="run", freeze="none", **flags).iterations == 1
    assert lenet_cli.train(tiny(), **flags | {"preset": "best", "iterations": 1}).iterations == 1


def test_unfreezing_batch_norms_keeps_the_answers():
    base = lenet_cli.train((~IMAGES, NAMES), model=MODEL, preset="fast", iterations=3, **FLAGS).network
    darker = ~IMAGES // 3, NAMES
    frozen = lenet_cli.train(darker, network=base, freeze="all", iterations=60, **FLAGS).network
    flags = FLAGS | {"batch_size": 40, "iterations": 1, "learning_rate": 0}
    unfrozen = lenet_cli.train(darker, network=frozen, freeze="none", **flags).network
    assert not np.allclose(unfrozen.weights["bn1.variance"], frozen.weights["bn1.variance"], rtol=0.5)
    before, after = (each.activations(darker[0])["ip2"] for each in (frozen, unfrozen))
    np.testing.assert_allclose(after, before, atol=0.05 * before.std())


def test_classes_that_the_data_lacks_are_named(caplog):
    words = np.array(["ant", "bee", "cow", "dog"])
    flags = FLAGS | {"iterations": 1}
    network = lenet_cli.train((IMAGES, words[DIGITS % 3]), model="dense4", **flags).network
    network.save("old")
    lenet_cli.train((IMAGES, words[DIGITS % 4]), init_from="old", **flags)
    assert "will not know" not in caplog.text
    lenet_cli.train((IMAGES, words[2 + DIGITS % 2]), init_from="old", **flags)
    assert "no images of ant, bee, so the new network will not know them" in caplog.text
