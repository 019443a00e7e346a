"""Warning that a run has learnt little or nothing, with the likeliest cause and what to try."""

import logging
import math

from lenet_cli.config.flags import TRAINING_FLAGS
from lenet_cli.config.original import ORIGINAL
from lenet_cli.data.order import is_sorted
from lenet_cli.evaluation.metrics import is_at_chance
from lenet_cli.model.layers import Dense
from lenet_cli.system.flags import flag
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Solver
from lenet_cli.training.testing import Score

log = logging.getLogger(__name__)

FEW_STEPS = 100  # a run with fewer steps is called too short
ENOUGH_STEPS = 500  # the length that is then suggested
_GOOD_ERROR = 0.1  # a lower test error shows that a short run was long enough


def diagnose(solver: Solver, steps: int, score: Score | None) -> None:
    """Warn of a poor result. The solver has taken `steps` steps."""
    plan = solver.plan
    if score and is_at_chance(int(score.wrong.sum()), score.labels, plan.weights.model.classes):
        log.warning(
            f"{score.wrong.mean():.2%} error is no better than guessing: {solver.explain_guessing(steps)}"
        )
        return
    # Without a test error, warn only after --epochs, since the user may not know how few steps that gave.
    needs_warning = score.wrong.mean() >= _GOOD_ERROR if score else plan.config.epochs is not None
    if needs_warning and plan.start.is_new and 0 < steps < FEW_STEPS:
        log.warning(_too_few_steps(plan, steps))
    elif _is_plain_original(plan):
        log.info(
            f"These are the original sample's settings, which learn slowly; try {flag('preset', 'fast')}"
        )


def why_steps_failed(plan: Plan, steps: int) -> str:
    """Give the likeliest reason why gradient descent has learnt nothing."""
    config = plan.config
    assert plan.training
    if steps < FEW_STEPS:
        return _too_few_steps(plan, steps)
    if not (config.shuffle or config.balance) and is_sorted(plan.training.labels):
        return (
            f"the training images are sorted by class, so a batch holds only one; add {flag('shuffle', True)}"
        )
    dense_layers = sum(isinstance(node.layer, Dense) for node in plan.weights.model.nodes)
    if config.init == ORIGINAL and plan.start.is_new and dense_layers > 1:
        return (
            "the original sample's initial weights are too small for this network; "
            f"try {flag('init', 'he')} or {flag('preset', 'fast')}"
        )
    if config.preset == ORIGINAL:
        return f"the learning rate may be wrong; try {flag('preset', 'fast')}, and check the labels"
    return (
        f"the labels may not belong to the images, or the run may need more {flag('epochs')}, a lower "
        f"{flag('learning_rate')} or more images"
    )


def _too_few_steps(plan: Plan, steps: int) -> str:
    longer = flag("iterations", ENOUGH_STEPS)
    if plan.config.epochs is not None:
        longer = flag("epochs", math.ceil(ENOUGH_STEPS / plan.sampler.steps_per_epoch))
    return f"a run of {steps} step{'' if steps == 1 else 's'} is too short to learn much; try {longer}"


def _is_plain_original(plan: Plan) -> bool:
    """Tell whether the run got lenet.cu's settings only because the user gave no others."""
    given = {name for name in TRAINING_FLAGS if plan.config.origin(name) == "flag"}
    return plan.config.preset == ORIGINAL and not plan.config.resume and given <= {"random_seed", "precision"}
