"""Truncating a pretrained network, so that its features still say which shapes are where in the image.

The last stage knows objects, and the global pooling after it forgets their places. But symbols such as
6 and 9 have the same strokes, and differ only in where those are.
"""

import math
from dataclasses import replace

import numpy as np

from lenet_cli.model.layers import Conv
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

# The names that `--init_from` takes for such networks, and the pretrained network that each is a part of.
TRUNCATED = {"convnext_symbols": "convnext_tiny"}


def truncated(weights: Weights) -> Weights:
    """Drop a ConvNeXt's last stage, and average the features before it over each quarter of the image."""
    model = weights.model
    _, height, width = model.input_shape
    if height != width:
        raise LenetError(
            f"{flag('image_size')}: the network for symbols takes square images, and not {height}x{width}; "
            f"give one side, and keep the proportions with {flag('fit', 'pad')}"
        )
    last_stage = max(index for index, layer in enumerate(model.layers) if isinstance(layer, Conv))
    kept = ",".join(map(str, model.layers[:last_stage]))
    _, side, _ = Model.build(kept, model.input_shape, model.classes).nodes[-1].input_shape
    quarters = f"avgpool{math.ceil(side / 2)}s{side // 2}"  # they overlap if the side is odd
    shortened = Model.build(f"{kept},{quarters}", model.input_shape, model.classes)

    parameters = np.zeros(shortened.parameter_count, np.float32)
    parameters[: shortened.head.start] = weights.parameters[: shortened.head.start]
    return replace(weights, model=shortened, parameters=parameters)
