"""Changing a preset's layer list so that it suits images of another size."""

from collections.abc import Iterator
from dataclasses import replace

from lenet_cli.model.layer_list import parse_layers
from lenet_cli.model.layers import Conv, Layer, MaxPool
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.model import Model
from lenet_cli.system.errors import LenetError

_LARGEST_MAP = 16 * 16  # the most pixels in the feature map that the dense layers take


def fitted_model(layer_list: str, shape: Shape) -> str:
    """Return the list with padding and fewer pools for small images, or with wider pools for large ones."""
    layers = parse_layers(layer_list)
    for variant in _variants(layers):
        text = ",".join(map(str, variant))
        if _suits(text, shape):
            return layer_list if variant == layers else text
    return layer_list


def _suits(layer_list: str, shape: Shape) -> bool:
    """Tell whether the layers can take images of this shape, and leave a small enough feature map."""
    try:
        model = Model.build(layer_list, shape, classes=2)
    except LenetError:
        return False
    first_flat = next(node for node in model.nodes if node.output_shape[1:] == (1, 1))
    _, height, width = first_flat.input_shape
    return height * width <= _LARGEST_MAP


def _variants(layers: tuple[Layer, ...]) -> Iterator[tuple[Layer, ...]]:
    """Yield the layers as they are, and then with ever larger changes."""
    padded = tuple(_padded(layer) for layer in layers)
    pools = [index for index, layer in enumerate(layers) if isinstance(layer, MaxPool)]
    for variant in (layers, padded):
        yield variant
        for index in pools * 2:  # double each pool in turn, and then each once more
            variant = (*variant[:index], _doubled(variant[index]), *variant[index + 1 :])
            yield variant
    for first_dropped in reversed(range(len(pools))):
        yield tuple(layer for index, layer in enumerate(padded) if index not in pools[first_dropped:])


def _padded(layer: Layer) -> Layer:
    """Return a convolution with padding that keeps its input's size. Other layers stay as they are."""
    if type(layer) is not Conv:
        return layer
    odd_size = layer.size | 1
    return replace(layer, size=odd_size, same=True)


def _doubled(pool: Layer) -> Layer:
    assert isinstance(pool, MaxPool)
    return parse_layers(f"pool{2 * pool.size}")[0]
