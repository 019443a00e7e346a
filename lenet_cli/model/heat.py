"""Where in a picture a network finds the evidence for its answer.

At a late feature map, each place's values times the answer's gradient are summed over the channels. That is
HiResCAM (Draelos and Carin, arXiv:2011.08891), and it equals Grad-CAM behind a global average.
"""

from collections import defaultdict

import numpy as np

from lenet_cli.model.forward import passes
from lenet_cli.model.layers import Conv, Depthwise
from lenet_cli.model.layers.conv import Sliding
from lenet_cli.model.layers.pool import Pool
from lenet_cli.model.model import IMAGES, Model, Node
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array

FINE_SIDE = 5  # of a map that is fine enough


def heat_map(weights: Weights, image: Array, answer: int) -> Array | None:
    """(height, width), from 0 to 1; or None for a network with no feature map."""
    model = weights.model
    if not (chosen := _late_map(model)):
        return None
    found = {at: rest for at, *rest in passes(weights, image[None]) if at >= chosen.position}
    gradients = defaultdict[int, Array](int)
    lead = (np.arange(model.classes) == answer) - 1 / model.classes  # of the answer over the mean score
    gradients[model.nodes[-1].position] = lead.astype(np.float32)[None, :, None, None]
    for node in model.nodes[: chosen.position : -1]:
        for source, gradient in zip(
            node.inputs, found[node.position][1](gradients[node.position]), strict=False
        ):
            gradients[source] += gradient
    evidence = (found[chosen.position][0] * gradients[chosen.position])[0].sum(axis=0)
    first, step = _places(model, chosen)
    down, across = (
        _spread((np.arange(pixels) - first) / step, cells)
        for pixels, cells in zip(image.shape[1:], evidence.shape, strict=True)
    )
    heat = down @ evidence.clip(0) @ across.T
    return heat / (heat.max() or 1)


def _spread(places: Array, cells: int) -> Array:
    """Each cell's share of each place. Those at the edges hold for one more step, and then fade."""
    places = places.clip(0, cells - 1).clip(places - 1, places + 1)
    return np.maximum(0, 1 - abs(places[:, None] - np.arange(cells)))


def _late_map(model: Model) -> Node | None:
    convolutions = [node.position for node in model.nodes if isinstance(node.layer, Conv | Depthwise)]
    maps = [
        node
        for node in model.nodes[min(convolutions, default=len(model.nodes)) :]
        if model.is_only_way(node) and node.output_shape[1:] != (1, 1)
    ]
    return max(maps, key=lambda node: (min(FINE_SIDE, *node.output_shape[1:]), node.position), default=None)


def _places(model: Model, last: Node) -> tuple[float, int]:
    """The pixel in the middle of what the map's first place sees, and the step to the next."""
    places = {IMAGES: (0.0, 1)}
    for node in model.nodes[: last.position + 1]:
        (first, step), layer = places[node.inputs[0]], node.layer
        if isinstance(layer, Sliding | Pool):
            first += step * ((layer.size - 1) / 2 - layer.padding)
            step *= layer.step
        places[node.position] = first, step
    return places[last.position]
