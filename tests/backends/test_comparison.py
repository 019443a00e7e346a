"""The trial step, which the reference takes beside a GPU."""

import tracemalloc

import numpy as np
import pytest

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import StepConfig
from lenet_cli.backends.comparison import CHECK_BYTES, ShortRun, affordable_images
from lenet_cli.config.presets import PRESETS
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model


@pytest.mark.parametrize(
    "layers", [PRESETS["best"]["model"], "lenet", "conv2x9same,gap", "conv4x1,pool5s1same,gap", "gap"]
)
def test_the_trial_keeps_within_its_memory(layers):
    model = Model.build(layers, (3, 64, 128), 10)
    count, weights = affordable_images(model), initialise(model, "he", 1)
    short_run = ShortRun(
        weights,
        StepConfig(count, augment=True),
        np.ones((count, *model.input_shape), np.uint8),
        np.zeros(count, np.int32),
    )
    tracemalloc.start()
    short_run.context(Backend()).train(short_run.chunk())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert CHECK_BYTES / 8 < peak - 4 * weights.parameters.nbytes < CHECK_BYTES
