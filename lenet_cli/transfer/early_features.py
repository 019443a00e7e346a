"""Ending a pretrained network early, so that its features still say which shapes are where in the image.

The last stage knows objects, and the global pooling after it forgets their places. But symbols such as
6 and 9 have the same strokes, and differ only in where those are.
"""

from dataclasses import replace

import numpy as np

from lenet_cli.model.layers import AveragePool, Conv
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights

# The names that `--init_from` takes for such networks, and the pretrained network that each is a part of.
ENDED_EARLY = {"convnext_symbols": "convnext_tiny"}


def ended_early(weights: Weights) -> Weights:
    """Drop a ConvNeXt's last stage, and average the features before it over each quarter of the image."""
    model = weights.model
    last_stage = max(index for index, layer in enumerate(model.layers) if isinstance(layer, Conv))
    kept = ",".join(map(str, model.layers[:last_stage]))
    _, height, width = Model.build(kept, model.input_shape, model.classes).nodes[-1].input_shape
    window = min(max(height, width) // 2, height, width)  # a long image has its parts side by side
    shortened = Model.build(f"{kept},{AveragePool(window)}", model.input_shape, model.classes)

    parameters = np.zeros(shortened.parameter_count, np.float32)
    parameters[: shortened.head.start] = weights.parameters[: shortened.head.start]
    return replace(weights, model=shortened, parameters=parameters)
