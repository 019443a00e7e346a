from dataclasses import replace

import numpy as np
import pytest

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import StepConfig
from lenet_cli.backends.context import TrainingContext
from lenet_cli.model.optimizer import COEFFICIENTS
from tests.support.conformance import CASES, assert_conforms, inputs


@pytest.mark.parametrize("name", CASES)
def test_float32_agrees_with_float64(name):
    assert_conforms(Backend(), CASES[name])


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_finite_differences(name):
    case, backend = CASES[name], Backend(np.float64)
    weights, images, labels, chunk = inputs(case)
    state = backend.place(weights)
    step_config = StepConfig(case.batch, case.loss, augment=case.augment, edits=case.edits)
    context = TrainingContext(backend, state, step_config, case.batch, images, labels)
    still = replace(chunk[:1], coefficients=np.zeros((1, COEFFICIENTS)))

    def loss_at(offset):
        state.parameters[:] = weights.parameters + offset
        return context.train(still).mean()

    loss_at(0)
    gradient, random, nudge = state.gradient.copy(), np.random.default_rng(0), 1e-6
    for slot in weights.model.trainable:
        direction = np.zeros_like(gradient)
        slot.view(direction)[...] = random.normal(size=slot.tensor.shape)
        direction /= np.linalg.norm(direction)
        derivative = (loss_at(nudge * direction) - loss_at(-nudge * direction)) / (2 * nudge)
        assert derivative == pytest.approx(gradient @ direction, rel=1e-5, abs=2e-9), slot.name
