"""Runs of the original program on MNIST, and the comparison with the weights that it saved."""

import functools
from pathlib import Path

import numpy as np

from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.evaluator import outputs_of
from lenet_cli.training.setup import set_up
from lenet_cli.training.steps import StepRunner

RUNS = {
    "seed1": {"random_seed": 1, "iterations": 10},
    "seed7": {
        "random_seed": 7,
        "iterations": 20,
        "batch_size": 50,
        "learning_rate": 0.05,
        "lr_gamma": 0.01,
        "lr_power": 0.5,
    },
}
TEST_ERRORS = {"seed1": 0.6804, "seed7": 0.6066}
RECORDED = Path(__file__).parent.parent / "fixtures" / "original_runs.npz"
KEPT_EVERY = {"ip1": 97, "conv2": 7}  # the recording is thinned
TOLERANCE = 3e-3  # of the distance that a tensor has moved


@functools.cache
def _plan(name):
    return set_up(RUNS[name] | {"dataset": "mnist"}, Ranks())


def assert_weights_match(tensors, name):
    with np.load(RECORDED) as recording:
        for tensor, initial in _plan(name).weights.tensors().items():
            kept, recorded = slice(None, None, KEPT_EVERY.get(tensor)), recording[f"{name}/{tensor}"].ravel()
            moved = np.linalg.norm(recorded - initial.ravel()[kept])
            error = np.linalg.norm(tensors[tensor].ravel()[kept] - recorded) / moved
            assert error < TOLERANCE, f"{tensor} is off by {error:.2g} of its movement"


def assert_matches_recording(backend, name, classify=False):
    trainer = StepRunner(_plan(name), backend, Ranks())
    while trainer.step < trainer.plan.iterations:
        trainer.take_steps(trainer.plan.iterations)
    weights = trainer.network()
    assert_weights_match(weights.tensors(), name)
    if classify:
        test = _plan(name).test
        errors = (
            outputs_of(backend, weights, test.images, Ranks(), np.arange(0)).answers != test.labels
        ).sum()
        assert abs(errors / len(test) - TEST_ERRORS[name]) < 0.0015
