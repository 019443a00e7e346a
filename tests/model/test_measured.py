import numpy as np
import pytest

import lenet_cli
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.layers.base import LayerContext
from lenet_cli.model.model import Model
from tests.support.commands import PLAIN, tiny

RANDOM = np.random.default_rng(0)
# Neighbours and channels are alike, as in photos.
PHOTOS = (
    RANDOM.integers(0, 120, (300, 1, 1, 9))
    + RANDOM.integers(0, [40, 80, 130], (300, 8, 9, 3)).transpose(0, 3, 1, 2)
).astype(np.uint8)
FLAGS = {"backend": "reference", "classify": 0, "random_seed": 1, "preset": "fast", "batch_size": 20}


def first_outputs(word, images):
    """(channels, values)."""
    weights = initialise(Model.build(word, images.shape[1:], 2), "he", 1, images)
    node, tensors = weights.model.nodes[0], weights.tensors()
    own = ([tensors[slot.name] for slot in slots] for slots in (node.parameters, node.statistics))
    y, _ = node.layer.forward(images / 255, LayerContext(np, *own))
    return y.swapaxes(0, 1).reshape(y.shape[1], -1)


def test_whitened_patches_are_uncorrelated_and_come_with_both_signs():
    plus, minus = np.split(first_outputs("whiten2", PHOTOS), 2)
    np.testing.assert_allclose(plus @ plus.T / plus.shape[1], np.eye(12), atol=0.01)
    np.testing.assert_allclose(plus.mean(axis=1), 0, atol=1e-4)
    np.testing.assert_allclose(minus, -plus)


def test_normalised_channels_have_mean_0_and_variance_1():
    outputs = first_outputs("normalize", PHOTOS)
    np.testing.assert_allclose([outputs.mean(axis=1), outputs.var(axis=1)], [[0] * 3, [1] * 3], atol=0.01)


@pytest.mark.parametrize("word", ["whiten3", "normalise"])
def test_blank_images_give_finite_weights(word):
    assert np.abs(first_outputs(word, np.full((4, 3, 5, 5), 77, np.uint8))).max() < 0.01


@pytest.mark.parametrize("word", ["whiten2", "normalise"])
def test_the_layer_is_measured_without_validation_images_and_never_changes(word):
    labels, flags = np.arange(300) % 2, FLAGS | {"model": f"{word},bn"}
    changed = PHOTOS.copy()
    changed[200:] //= 2
    for name, images in (("short", PHOTOS), ("longer", changed)):
        np.savez(name, x_train=images[:200], y_train=labels[:200], x_val=images[200:], y_val=labels[200:])
    short = lenet_cli.train(data_dir="short.npz", iterations=1, **flags).network.weights
    longer = lenet_cli.train(data_dir="longer.npz", iterations=9, ema=0.5, **flags).network.weights
    for name in short.keys() - {"bn1.mean", "bn1.variance"}:
        assert np.array_equal(short[name], longer[name]) == name.startswith(word[:6]), name


def test_the_identity_start_copies_the_first_channels():
    weights = initialise(Model.build("conv5x3same", (3, 8, 9), 2), "identity", 1)
    node, tensors = weights.model.nodes[0], weights.tensors()
    y, _ = node.layer.forward(PHOTOS / 255, LayerContext(np, [tensors["conv1"], tensors["conv1.bias"]]))
    assert np.allclose(y[:, :3], PHOTOS / 255) and y[:, 3:].std() > 0.01


def test_refusals(cli):
    assert cli(*PLAIN, "--model=conv3x3,whiten2", status=1).refused("whiten2", "first layer")
    assert cli(*PLAIN, "--model=whiten0", status=1).refused("whiten0", "from 1 to 7")
    assert cli(*PLAIN, "--model=whiten2", "--iterations=0", status=1).refused("whiten2", "training images")
    with pytest.raises(lenet_cli.LenetError, match="limit is 1,024"):
        Model.build("whiten7", (30, 9, 9), 2)
    with pytest.raises(lenet_cli.LenetError, match="does not fit"):
        lenet_cli.train((tiny()[0][:, 9:11], tiny()[1]), model="whiten3")
