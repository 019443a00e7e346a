"""Saying so when a run has learnt nothing, with the likeliest cause and its cure."""

import logging

from lenet_cli.data.order import is_sorted
from lenet_cli.evaluation.setup import is_at_chance
from lenet_cli.model.layers import Dense
from lenet_cli.system.flags import flag
from lenet_cli.training.plan import Plan

log = logging.getLogger(__name__)

FEW_STEPS = 100
ENOUGH_STEPS = 500  # that is suggested
_GOOD_ERROR = 0.1  # which shows that the steps were enough after all


def diagnose(plan: Plan, errors: int, count: int) -> None:
    """`errors` of the first `count` test images."""
    if plan.test and is_at_chance(errors, plan.test.labels[:count], plan.weights.model.classes):
        log.warning(f"{errors / count:.2%} error is no better than guessing: {_likely_cause(plan)}")
        return
    # With no result to mislead, only a number of steps that the user did not type is news.
    is_news = errors >= _GOOD_ERROR * count if count else plan.config.epochs is not None
    if is_news and plan.start.is_new and 0 < plan.iterations < FEW_STEPS:
        log.warning(_too_few_steps(plan))


def _too_few_steps(plan: Plan) -> str:
    assert plan.sampler
    longer = f"{flag('iterations', ENOUGH_STEPS)}"
    if plan.config.epochs is not None:
        longer = f"{flag('epochs', -(-ENOUGH_STEPS // plan.sampler.steps_per_epoch))}"
    return (
        f"a run of {plan.iterations} step{'s' * (plan.iterations > 1)} is too short to learn much; "
        f"try {longer}"
    )


def _likely_cause(plan: Plan) -> str:
    config, training = plan.config, plan.training
    if not (training and plan.sampler):
        if plan.start.is_new:
            return f"the weights are untrained; give {flag('iterations')} or {flag('pretrained', True)}"
        return f"the network may be for other images or classes; name its own with {flag('data_dir')}"
    if config.ridge:
        return "the labels may not belong to the images, or the frozen layers cannot tell them apart"
    if plan.iterations < FEW_STEPS:
        return _too_few_steps(plan)
    if not config.shuffle and is_sorted(training.labels):
        return (
            f"the training images are sorted by class, so a batch holds only one; add {flag('shuffle', True)}"
        )
    dense_layers = sum(isinstance(node.layer, Dense) for node in plan.weights.model.nodes)
    if config.init == "original" and plan.start.is_new and dense_layers > 1:
        return (
            "the original sample's initial weights are too small for this network; "
            f"try {flag('init', 'he')} or {flag('preset', 'fast')}"
        )
    if not config.preset:
        return f"the learning rate may be wrong; try {flag('preset', 'fast')}, and check the labels"
    return (
        f"the labels may not belong to the images, or the run may need more {flag('epochs')}, a lower "
        f"{flag('learning_rate')} or more images"
    )
