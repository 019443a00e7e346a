"""The short summary that a run gives before it trains."""

import logging

from lenet_cli.config.flags import Settings
from lenet_cli.data.checks import announce
from lenet_cli.data.dataset import Data
from lenet_cli.model.layer_list import NAMED_MODELS
from lenet_cli.system.flags import flag
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Solver

log = logging.getLogger(__name__)


def log_overview(plan: Plan, solver: Solver) -> None:
    """Log a few lines on the run's data, model, recipe and length."""
    only_tests = plan.test and not plan.trains
    announce(plan.layout, Data(test=plan.test) if only_tests else plan.data)
    log.info("Model: %s", _describe_model(plan))
    for line in describe_training(plan, solver):
        log.info("%s", line)


def describe_training(plan: Plan, solver: Solver) -> list[str]:
    """Return a line for the recipe and one for the length of the run, or none for a run that only tests."""
    if not plan.trains:
        return []
    return [f"Recipe: {_describe_recipe(plan)}", f"Training: {solver.describe()}"]


def _describe_model(plan: Plan) -> str:
    model = plan.weights.model
    unnamed = plan.start.init_from if plan.start.is_pretrained else model.layer_list
    name = next((name for name in NAMED_MODELS if model.has_layers(name)), unnamed)
    text = f"{name}, with {model.parameter_count:,} parameters"
    if plan.trains and plan.config.freezes:
        text += f", of which {model.trainable_count:,} learn"
    return text


def _describe_recipe(plan: Plan) -> str:
    if plan.config.resume:
        return f"that of the checkpoint. Resuming {plan.config.resume} after step {plan.first_step}"
    recipe = plan.recipe
    text = format_flags(recipe.flags)
    if recipe.reason:
        text += f", since {recipe.reason}"
    if recipe.rival:
        text += f"; or {format_flags(recipe.rival)}, if that wins a trial"
    return text


def format_flags(flags: Settings) -> str:
    """Return flags as the user would give them."""
    return " ".join(flag(name, value) for name, value in flags.items())
