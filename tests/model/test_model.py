import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lenet_cli.model.distortion import GRID, distort, draw_grids
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.layers import Dropout
from lenet_cli.model.layers.base import LayerContext
from lenet_cli.model.model import Model
from lenet_cli.model.randomness import image_keys
from lenet_cli.system.errors import LenetError

MNIST = (1, 28, 28)


def test_lenet_is_its_list():
    model = Model.build(" Conv20x5, pool2 ,conv50x5valid,maxpool2,dense500,RELU", MNIST, 10)
    assert model == Model.build("lenet", MNIST, 10)
    assert (model.parameter_count, model.flops) == (431_080, 4_586_000)


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ("conv20x5,swish", "unknown layer 'swish'.*bilstm64"),
        ("", "unknown layer"),
        ("conv8x5,pool2,pool3,conv8x5", "conv2: a 5x5 kernel does not fit a 4x4 input"),
        ("dense10,pool2", "pool1: a 2x2 window does not fit a 1x1 input"),
        ("conv8x4same", "odd kernel size"),
        ("uib8e0k3k3", "expansion must be at least 1"),
        ("uib8e2k4k3", "must be odd"),
        ("uib8e2k3k0s2", "second kernel carries the stride"),
        ("dense0", "at least one unit"),
        ("dropout1.0", "below 1"),
        ("dense99999999999", "ip1 .* too large for memory"),
        ("relu," * 200 + "relu", "more than 200 layers"),
    ],
)
def test_a_bad_model_is_explained(layers, words):
    with pytest.raises(LenetError, match=words):
        Model.build(layers, MNIST, 10)


PIECES = ["conv", "pool", "avg", "dense", "bi", "lstm", "dropout", "bn", "relu", "same", "x", ",", ",", "."]


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.integers(0, 40).map(str) | st.text(max_size=2), max_size=12))
def test_any_list_is_refused_or_survives_a_round_trip(pieces):
    try:
        model = Model.build("".join(pieces), MNIST, 10)
    except LenetError:
        return
    assert Model.build(model.layer_list, MNIST, 10) == model


@pytest.mark.parametrize(
    ("name", "numerator", "has_bias"), [("fan_in", 1, True), ("xavier", 3, False), ("he", 6, False)]
)
def test_initialisers_fill_their_range(name, numerator, has_bias):
    tensors = initialise(Model.build("dense100,bn", MNIST, 10), name, 0).tensors()
    assert np.abs(tensors["ip1"]).max() == pytest.approx((numerator / 784) ** 0.5, rel=1e-3)
    assert tensors["ip1.bias"].any() == has_bias
    assert (
        (tensors["bn1"] == 1).all() and (tensors["bn1.variance"] == 1).all() and not tensors["bn1.mean"].any()
    )


def test_dropout_drops_its_share_anew_for_each_image_and_layer():
    x, keys = np.ones((2, 100, 10, 10)), image_keys(1, np.arange(1), np.arange(2))[0]
    first, second = (
        Dropout(0.3).forward(x, LayerContext(np, training=True, keys=keys, position=p))[0] for p in (0, 1)
    )
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.01) and first.mean() == pytest.approx(1, abs=0.02)
    for other in (first[1], second[0]):
        assert ((first[0] == 0) & (other == 0)).mean() == pytest.approx(0.09, abs=0.01)


def test_a_shifted_grid_shifts_the_image():
    images = np.random.default_rng(0).random((1, 2, 9, 13))
    grid = np.stack(np.meshgrid(np.linspace(0, 8, GRID) + 2, np.linspace(0, 12, GRID) + 0.5, indexing="ij"))
    expected = (images[:, :, 2:, :-1] + images[:, :, 2:, 1:]) / 2
    np.testing.assert_allclose(distort(np, images, grid[None])[:, :, :-2, :-1], expected, atol=1e-5)


def test_distortions_are_centred_on_the_identity():
    grids = draw_grids(image_keys(1, np.arange(50), np.arange(64)), 28, 20)
    identity = np.stack(np.meshgrid(np.linspace(0, 27, GRID), np.linspace(0, 19, GRID), indexing="ij"))
    assert np.abs(grids.mean(axis=(0, 1)) - identity).max() < 0.2
    assert grids.std(axis=(0, 1)).min() > 0.4


def test_strength_scales_the_distortion():
    keys = image_keys(1, np.arange(50), np.arange(64))
    none, usual, double = (draw_grids(keys, 28, 28, strength).std(axis=(0, 1)) for strength in (0, 1, 2))
    assert none.max() < 1e-3
    np.testing.assert_allclose(double, 2 * usual, rtol=0.05)
