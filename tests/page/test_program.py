"""The integer program in JavaScript gives the reference's scores, bit for bit."""

import random

import numpy as np
import pytest

from tests.exports.test_integer import MODELS, WORDS, with_extremes
from tests.page.networks import PAGE, small_network, write_page

RANDOM_MODELS = {",".join(random.Random(seed).choices(WORDS.split(), k=5)): (3, 17, 14) for seed in range(12)}
ALL_MODELS = MODELS | RANDOM_MODELS | {"lenet": (1, 28, 28)}
# The language fixes this arithmetic, so a second browser needs only a few of the cases.
IN_FIREFOX = [layers for layers in MODELS if "dw2" in layers or "whiten2" in layers or "uib" in layers]
CASES = [
    pytest.param(browser, layers, marks=pytest.mark.xdist_group(browser))
    for browser, models in (("chromium", ALL_MODELS), ("firefox", IN_FIREFOX))
    for layers in models
]
SCORES = "(images) => images.map((each) => [...runProgram(program, each).at(-1).values])"


@pytest.mark.parametrize(("browser", "layers"), CASES, indirect=["browser"], scope="session")
def test_the_scores_equal_the_reference(page, layers):
    channels, height, width = ALL_MODELS[layers]
    weights, images = small_network(layers, (3 if channels > 1 else 1, height, width))
    if "dw2" in layers:
        weights.parameters[:] *= 1e3  # which takes the scores to their limits
    program = write_page(weights, images)
    images = with_extremes(images[:10])
    scores = page.open(PAGE).run(SCORES, images.reshape(len(images), -1).tolist())
    np.testing.assert_array_equal(scores, program.scores(images))
