"""The Python API as a lab uses it."""

import copy
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenet_cli
from lenet_cli import LenetError
from lenet_cli.model.layers import LAYERS
from tests.support.c_programs import compiled, run_on
from tests.support.commands import tiny

FLAGS = {"preset": "fast", "backend": "reference", "random_seed": 1, "learning_rate": 0.02, "batch_size": 25}
MODEL = "conv4x5,pool2,bn,relu"
IMAGES, LABELS = tiny("t10k")


@pytest.fixture(scope="module")
def trained_once():
    return lenet_cli.train(tiny(), model=MODEL, epochs=3, classify=0, **FLAGS).network


@pytest.fixture
def network(trained_once):
    return copy.deepcopy(trained_once)


@pytest.fixture(autouse=True)
def only_our_layers():
    ours = LAYERS[:]
    yield
    LAYERS[:] = ours


def test_going_on_from_a_network_leaves_it_unchanged(network):
    before = copy.deepcopy(network.weights)
    more = lenet_cli.train(tiny(), network=network, classify=0, **FLAGS | {"preset": "sprint", "epochs": 1})
    assert more.history["training_error"][0] < 0.3 and more.model == MODEL
    odd = lenet_cli.train(
        (IMAGES, np.where(LABELS % 2, "odd", "even")), network=network, epochs=1, classify=0, **FLAGS
    )
    assert odd.network.predict(IMAGES[0]) in ("odd", "even")
    assert all(np.array_equal(values, before[name]) for name, values in network.weights.items())
    with pytest.raises(LenetError, match="network and init_from both"):
        lenet_cli.train(network=network, init_from="x")


def test_a_callback_sees_progress_and_only_true_stops(capsys):
    seen, flags = [], FLAGS | {"model": "dense8", "epochs": 3, "validation": 100, "classify": 0}
    result = lenet_cli.train(tiny(), callback=lambda now: [seen.append(now)], **flags)
    assert [now.epoch for now in seen if now.validation_error is not None] == [1, 2, 3]
    assert (seen[0].loss, seen[-1].validation_error) == (result.history["loss"][0], result.validation_error)
    assert capsys.readouterr().err == ""
    result = lenet_cli.train(tiny(), callback=lambda now: now.epoch >= 1, progress=True, **flags)
    assert result.iterations == len(result.history["step"]) == 16
    assert "Epoch 1/3 |" in capsys.readouterr().err


def test_a_callback_gets_the_network_every_so_many_steps_and_changes_nothing():
    flags = FLAGS | {"model": "dense8,bn,relu", "epochs": None, "iterations": 25, "classify": 0}
    seen, networks = [], []

    def watch(now):
        seen.append(now)
        if now.step != 20:
            networks.append(now.network.weights["ip1"].copy())
            now.network.weights["ip1"][:] = 0

    watched = lenet_cli.train(tiny(), callback=watch, callback_every=10, **flags)
    assert [now.step for now in seen] == [10, 20, 25]
    means = [part.mean() for part in np.split(watched.history["loss"], [10, 20])]
    assert [now.loss for now in seen] == pytest.approx(means)
    stopped = lenet_cli.train(tiny(), callback=lambda now: True, callback_every=10, **flags)
    np.testing.assert_array_equal(networks[0], stopped.network.weights["ip1"])
    np.testing.assert_array_equal(networks[1], watched.network.weights["ip1"])
    np.testing.assert_equal(watched.network.weights, lenet_cli.train(tiny(), **flags).network.weights)
    with pytest.raises(lenet_cli.LenetError, match="gone on from step 20"):
        seen[1].network.predict(IMAGES)
    with pytest.raises(lenet_cli.LenetError, match="callback_every: 0"):
        lenet_cli.train(tiny(), callback=watch, callback_every=0)


def test_lenet5_is_the_textbook_network_and_learns():
    result = lenet_cli.train(
        tiny(), tiny("t10k"), preset="fast", model="lenet5", iterations=50, backend="reference", random_seed=1
    )
    assert sum(each.size for each in result.network.weights.values()) == 61_706 and result.test_error < 0.2


def test_activations(network):
    found = network.activations(IMAGES[:3])
    assert list(found) == ["input", "conv1", "pool1", "bn1", "relu1", "ip1"]
    corner = (IMAGES[2, 9:14, 10:15] / 255 * network.weights["conv1"][1, 0]).sum()
    assert found["conv1"][2, 1, 9, 10] == pytest.approx(corner + network.weights["conv1.bias"][1], abs=1e-5)
    powers = np.exp(found["ip1"])
    assert powers / powers.sum(axis=1, keepdims=True) == pytest.approx(
        network.probabilities(IMAGES[:3]), abs=1e-5
    )
    assert network.activations(IMAGES[0])["pool1"].shape == (1, 4, 12, 12)


def test_predict_takes_one_image_many_or_paths_as_the_command_does(network, cli):
    expected = network.probabilities(IMAGES[:9]).argmax(axis=1).tolist()
    assert network.predict(IMAGES[:9]).tolist() == network.predict(list(IMAGES[:9])).tolist() == expected
    assert network.predict(IMAGES[0]) == expected[0] and type(network.predict(IMAGES[0] / 255)) is int
    Path("scans").mkdir()
    for place, image in enumerate(IMAGES[:9]):
        Image.fromarray(255 - image).resize((140, 140)).convert("RGB").save(f"scans/{place}.png")
    network.save(".")
    paths, by_command = (
        sorted(Path("scans").iterdir()),
        [int(each["label"]) for each in cli("predict", "scans", "--json").json],
    )
    assert np.mean(np.equal(by_command, expected)) > 0.7
    for given in ("scans", paths, map(str, paths), [Image.open(each) for each in paths]):
        assert network.predict(given).tolist() == by_command
    assert network.predict("scans/3.png") == network.predict(np.array(Image.open(paths[3]))) == by_command[3]
    with pytest.raises(LenetError, match=r"absent\.png"):
        network.predict("absent.png")


def test_export(network, cli):
    network.save(".")
    for name in ("net.onnx", "net.safetensors"):
        network.export(Path("api", name))
        cli("export", name)
    assert Path("api/net.onnx").read_bytes() == Path("net.onnx").read_bytes()
    assert Path("api/net.safetensors").stat().st_size == Path("net.safetensors").stat().st_size
    network.export("net.c", tiny()[0])
    assert np.mean(run_on(compiled("net"), IMAGES)[0] == network.predict(IMAGES)) > 0.98
    network.export("net.h")
    assert "net_conv1_weight" in Path("net.h").read_text()
    other = lenet_cli.train((IMAGES[:, ::2], LABELS), model="dense3", classify=0, **FLAGS).network
    with pytest.raises(LenetError, match="images="):
        other.export("other.c")


def test_assigning_a_tensor_takes_effect(network):
    network.weights["ip1"] = np.zeros((10, 576))
    network.weights.update({"ip1.bias": np.arange(10) == 7})
    network.weights["ip1.bias"] *= 2
    assert set(network.predict(IMAGES)) == {7} and network.weights["ip1.bias"][7] == 2
    with pytest.raises(LenetError, match=r"\(4, 1, 5, 5\).*\(5, 5\)"):
        network.weights["conv1"] = np.ones((5, 5))
    with pytest.raises(LenetError, match="no tensor 'conv9'"):
        network.weights["conv9"] = 0


def prelu(x, slope):
    slope = slope[:, None, None]
    return np.where(x > 0, x, slope * x), lambda dy: (
        np.where(x > 0, dy, slope * dy),
        (dy * x * (x < 0)).sum((0, 2, 3)),
    )


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_layers_of_ones_own_are_checked_trained_saved_and_loaded(backend):
    lenet_cli.register_layer("prelu", weights=lambda shape: np.full(shape[0], 0.25))(prelu)

    @lenet_cli.register_layer("row_sums")
    def row_sums(x):
        return x.sum(axis=3).reshape(len(x), -1), lambda dy: np.broadcast_to(
            dy.reshape(*x.shape[:3], 1), x.shape
        )

    assert max(map(lenet_cli.check_layer, ("prelu", "row_sums", "conv2x3", "bn", "dropout0.5"))) < 1e-6
    flags = FLAGS | {"backend": backend, "epochs": 3, "save_data": True}
    result = lenet_cli.train(tiny(), tiny("t10k"), model="conv4x5,prelu,row_sums,bn", **flags)
    assert result.test_error < 0.3 and np.abs(result.network.weights["prelu1"] - 0.25).max() > 0.01
    assert np.mean(lenet_cli.Network.load(".").predict(IMAGES) != LABELS) == result.test_error
    with pytest.raises(LenetError, match="prelu1 has no ONNX form"):
        result.network.export("net.onnx")
    LAYERS.pop()
    with pytest.raises(LenetError, match=r"row_sums.*register_layer"):
        lenet_cli.Network.load(".")


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: (x * x, lambda dy: dy * x), "gradient of x differs .* 50.00%"),
        (lambda x: x, "must return its output and a function"),
        (lambda x: (x.sum(), lambda dy: dy), "turns shape"),
        (lambda x: (x, lambda dy: dy[0]), "gives gradients of shapes"),
    ],
)
def test_a_wrong_layer_is_named(function, words):
    lenet_cli.register_layer("mine")(function)
    with pytest.raises(LenetError, match=words):
        lenet_cli.check_layer("mine")


@pytest.mark.parametrize("name", ["relu", "ip", "add", "lenet", "batchnorm", "conv2", "My", prelu])
def test_a_layers_name_must_be_free(name):
    with pytest.raises(LenetError, match="name"):
        lenet_cli.register_layer(name)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"lr": 0.1}, "try learning_rate"),
        ({"xyzzy": 1}, "see docs/flags.md"),
        ({"batch_size": 0}, "^batch_size: 0 is out of range"),
        ({"iterations": 1, "epochs": 1}, "^iterations and epochs both"),
        ({"validation": 10**6}, "^validation: 1,000,000 leaves none"),
    ],
)
def test_errors_name_keywords(flags, words):
    with pytest.raises(LenetError, match=words) as raised:
        lenet_cli.train(tiny(), **flags)
    assert "--" not in str(raised.value)


@pytest.mark.parametrize("name", ["the flags/x", "a --shuffle", "--data_dir=x"])
def test_a_users_text_is_never_taken_for_a_flag(name):
    with pytest.raises(LenetError, match=f"cannot read {name}: "):
        lenet_cli.train(data_dir=name)


def test_the_package_says_that_it_is_typed():
    assert files("lenet_cli").joinpath("py.typed").is_file()


def test_a_layer_that_is_defined_again_changes_the_networks_that_have_it():
    flags = {"model": "dense8,again", "iterations": 1, "backend": "reference"}
    lenet_cli.register_layer("again")(lambda x: (x, lambda dy: dy))
    network, image = lenet_cli.train(tiny(), **flags).network, tiny()[0][0]
    lenet_cli.register_layer("again")(lambda x: (2 * x, lambda dy: 2 * dy))
    outputs = network.activations(image)
    assert np.array_equal(outputs["again1"], 2 * outputs["ip1"])
    assert lenet_cli.train(tiny(), network=network, **flags).iterations == 1


def test_each_use_of_a_layer_gets_first_weights_of_its_own():
    random = np.random.default_rng(0)
    shift = lambda x, w: (x + w, lambda dy: (dy, dy.sum(axis=0)))  # noqa: E731
    lenet_cli.register_layer("offset", weights=lambda shape: random.normal(size=shape))(shift)
    flags = {"model": "dense8,offset,offset", "iterations": 1, "learning_rate": 0, "backend": "reference"}
    first, second = (lenet_cli.train(tiny(), **flags).network.weights for _ in range(2))
    assert len({each.tobytes() for each in (first["offset1"], first["offset2"], second["offset1"])}) == 3


def test_a_batch_of_one_gives_an_array_and_rgba_is_no_batch():
    network = lenet_cli.train(tiny(), model="dense8", iterations=1, backend="reference").network
    assert network.predict(tiny()[0][:1]).shape == (1,)
    with pytest.raises(lenet_cli.LenetError, match="channels"):
        network.predict(np.zeros((28, 28, 4), np.uint8))


def test_remarks_name_keywords_too(caplog):
    result = lenet_cli.train(tiny(), model="dense8", preset="fast", momentum=0.9, backend="reference")
    assert 'momentum has no effect without optimizer="sgd"' in caplog.text and "--" not in caplog.text
    assert lenet_cli.train(tiny(), **result.flags).iterations == result.iterations
    with pytest.raises(lenet_cli.LenetError, match=r"^shuffle: 1 has"):
        lenet_cli.train(shuffle=1)
