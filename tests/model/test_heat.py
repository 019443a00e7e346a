import numpy as np
import pytest

from lenet_cli.model.heat import heat_map
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model


@pytest.mark.parametrize(
    "layers", ["conv2x5,relu,gap", "conv2x3s2same,relu,pool2,gap", "conv2x4s4,dw3same,relu,gap"]
)
def test_each_class_is_hottest_where_its_evidence_lies(layers):
    """Class 0 likes the first colour, and class 1 the second."""
    weights = initialise(Model.build(layers, (2, 40, 64), 2), "he", 0)
    weights.parameters[:] = 0
    tensors = weights.tensors()
    tensors["conv1"][:], tensors["ip1"][:] = np.eye(2)[..., None, None], np.eye(2)
    tensors.get("dw1", np.zeros(1))[:] = 1
    image, spots = np.zeros((2, 40, 64), np.uint8), ((12, 44), (28, 16))
    for channel, (row, column) in enumerate(spots):
        image[channel, row - 4 : row + 4, column - 4 : column + 4] = 255
    for answer, spot in enumerate(spots):
        heat = heat_map(weights, image, answer)
        centre = (np.indices(heat.shape) * heat).sum(axis=(1, 2)) / heat.sum()
        assert heat.max() == 1 and heat[spots[1 - answer]] == 0
        np.testing.assert_allclose(centre, np.array(spot) - 0.5, atol=0.6)


@pytest.mark.parametrize("layers", ["lenet", "res3,res4s2,gap", "conv4x2s2,convnext,gap,ln", "conv3x3,lstm4"])
def test_any_convolution_gives_a_map(layers):
    image = np.random.default_rng(0).integers(0, 256, (1, 28, 30), np.uint8)
    heat = heat_map(initialise(Model.build(layers, image.shape, 3), "he", 0), image, 1)
    assert heat.shape == (28, 30) and heat.min() >= 0 and heat.max() == 1


def test_dense_layers_give_none():
    image = np.zeros((1, 8, 8), np.uint8)
    assert heat_map(initialise(Model.build("mlp", image.shape, 3), "he", 0), image, 1) is None


def test_the_far_corner_can_be_hottest():
    weights = initialise(Model.build("conv1x1s4,gap", (1, 24, 24), 2), "he", 0)
    weights.parameters[:] = 0
    weights.tensors()["conv1"][:] = weights.tensors()["ip1"][0] = 1
    image = np.zeros((1, 24, 24), np.uint8)
    image[:, 18:, 18:] = 255
    assert heat_map(weights, image, 0)[-1, -1] == 1
