"""Where in a picture a network finds the evidence for its answer.

At a late feature map, each cell's values times the answer's gradient are summed over the channels. That is
HiResCAM (Draelos and Carin, arXiv:2011.08891), and it equals Grad-CAM behind a global average.
"""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.forward import passes
from lenet_cli.model.layers import Conv, Depthwise
from lenet_cli.model.layers.conv import Sliding
from lenet_cli.model.layers.pool import Pool
from lenet_cli.model.model import IMAGES, Model, Node
from lenet_cli.model.weights import Weights

FINE_SIDE = 5  # the side, in cells, from which a feature map is fine enough


def heat_map(weights: Weights, image: NDArray[np.uint8], answer: int) -> NDArray[np.float64] | None:
    """Return each pixel's evidence for `answer`, from 0 to 1, or None if the network has no feature map."""
    chosen = _late_map(weights.model)
    if not chosen:
        return None
    evidence = _evidence(weights, image, answer, chosen)
    first, step = _cell_centres(weights.model, chosen)
    _, height, width = image.shape
    down = _interpolation((np.arange(height) - first) / step, evidence.shape[0])
    across = _interpolation((np.arange(width) - first) / step, evidence.shape[1])
    heat: NDArray[np.float64] = down @ evidence.clip(0) @ across.T
    return heat / (float(heat.max()) or 1)


def _evidence(weights: Weights, image: NDArray[np.uint8], answer: int, chosen: Node) -> NDArray[np.float32]:
    """Return the chosen node's output times the answer's gradient there, summed over the channels."""
    model = weights.model
    outputs, backwards = {}, {}
    for position, output, backward in passes(weights, image[None]):
        if position >= chosen.position:
            outputs[position] = output
            backwards[position] = backward

    # This is the gradient of the answer's score less the mean score.
    d_scores = (np.arange(model.classes) == answer) - 1 / model.classes
    gradients = {model.nodes[-1].position: d_scores.astype(np.float32)[None, :, None, None]}
    for node in reversed(model.nodes[chosen.position + 1 :]):
        own_gradients = backwards[node.position](gradients[node.position])
        for source, gradient in zip(node.inputs, own_gradients, strict=False):  # the rest are the weights'
            gradients[source] = gradients.get(source, 0) + gradient
    products = outputs[chosen.position] * gradients[chosen.position]
    return np.asarray(products[0].sum(axis=0))


def _interpolation(coordinates: NDArray[np.float64], cells: int) -> NDArray[np.float64]:
    """Return the (pixels, cells) weights that interpolate a map linearly, along one axis.

    Beyond an edge, the last cell's value holds for one more step, and then fades.
    """
    coordinates = coordinates.clip(0, cells - 1).clip(coordinates - 1, coordinates + 1)
    distances = np.abs(coordinates[:, None] - np.arange(cells))
    return np.asarray(np.maximum(0, 1 - distances))


def _late_map(model: Model) -> Node | None:
    """Choose the last feature map that is fine enough, or else the finest. No shortcut may bypass it."""
    convolutions = [node.position for node in model.nodes if isinstance(node.layer, Conv | Depthwise)]
    maps = [
        node
        for node in model.nodes[min(convolutions, default=len(model.nodes)) :]
        if model.is_cut_point(node) and node.output_shape[1:] != (1, 1)
    ]
    return max(maps, key=lambda node: (min(FINE_SIDE, *node.output_shape[1:]), node.position), default=None)


def _cell_centres(model: Model, last: Node) -> tuple[float, int]:
    """Return the pixel at the centre of the first cell's receptive field, and the step to the next cell's."""
    centres = {IMAGES: (0.0, 1)}
    for node in model.nodes[: last.position + 1]:
        first, step = centres[node.inputs[0]]
        layer = node.layer
        if isinstance(layer, Sliding | Pool):
            first += step * ((layer.size - 1) / 2 - layer.padding)
            step *= layer.step
        centres[node.position] = first, step
    return centres[last.position]
