"""Choosing between training from scratch and a pretrained network, by trying both cheaply.

Each candidate holds out its own test set, exactly as it would if the user had named it. The trial takes only
images that both would train on, so no scored image has a part in the choice.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.config.flags import HARDWARE, Settings
from lenet_cli.config.recipes import Recipe
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.names import Split
from lenet_cli.data.order import stratified_sample
from lenet_cli.data.splits.groups import with_groups
from lenet_cli.data.splits.holdout import assign_roles
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.manifest import SplitRole
from lenet_cli.system.errors import LenetError
from lenet_cli.training.checkpointing import CheckpointManager
from lenet_cli.training.hardware import backend_for
from lenet_cli.training.overview import format_flags
from lenet_cli.training.plan import Plan
from lenet_cli.training.setup import set_up
from lenet_cli.training.solver import Runtime
from lenet_cli.training.solvers import make_solver
from lenet_cli.training.testing import score_test_set
from lenet_cli.transfer.features import FeatureStore
from lenet_cli.transfer.pretrained import PRETRAINED

log = logging.getLogger(__name__)

_VALIDATION_SHARE = 0.25
_MOST_VALIDATION_IMAGES = 300
_SHARE_OF_STEPS = 0.4  # the trial from scratch takes this share of the full run's steps
_MOST_PRETRAINED_IMAGES = 600  # ridge regression gains little from more
_GOOD_ENOUGH = 0.02  # with such an error from scratch, a pretrained network is not worth its download
# The pretrained network wins only if its error is below this share of the error from scratch. It is far
# larger, and a full run from scratch does better than its short trial.
_NEEDED_ERROR_RATIO = 0.8
_REASON = "the trial chose it"

Arrays = Mapping[Split, Stored]


def chosen_by_trial(flags: Settings, plan: Plan, ranks: Ranks, arrays: Arrays | None) -> Plan:
    """Return `plan`, which trains from scratch, or the plan of its recipe's rival if that does better."""
    rival = plan.recipe.rival
    assert rival and plan.training
    from_scratch = replace(plan, recipe=plan.recipe._replace(rival=None))
    rival_flags = {**flags, **rival, "random_seed": plan.config.random_seed}
    with _silently():
        # The rival's plan gets no name, so that its images are freed at once.
        shared = _trained_by_both(plan, set_up(rival_flags, ranks, arrays, dry_run=True))
    train, validation = _split(plan.training, shared)
    if not len(validation):
        log.info("There are too few independent images for a trial, so the network trains from scratch")
        return from_scratch
    log.info(f"Trying recipes on {len(validation):,} validation images")

    steps = {"iterations": max(1, round(_SHARE_OF_STEPS * plan.iterations))}
    scratch_error = _try(plan.recipe.flags, steps, plan, train, validation, ranks)
    if scratch_error <= _GOOD_ENOUGH or not _fetch_on_all_ranks(rival, ranks):
        return from_scratch
    fewer = train[stratified_sample(plan.training.labels[train], _MOST_PRETRAINED_IMAGES)]
    pretrained_error = _try(rival, {}, plan, fewer, validation, ranks)
    if pretrained_error >= _NEEDED_ERROR_RATIO * scratch_error:
        return replace(plan, recipe=Recipe(plan.recipe.flags, _REASON))
    with _silently():  # the first plan has said all that there is to say about the data
        pretrained = set_up(rival_flags, ranks, arrays)
    return replace(pretrained, recipe=Recipe(rival, _REASON))


def _trained_by_both(plan: Plan, other: Plan) -> NDArray[np.intp]:
    """Return those of the plan's training indices whose images the other plan trains on too."""
    assert plan.training and other.training
    # The two plans number their images differently, so compare the images' indices in the data as read.
    ours = plan.training.original_indices[plan.train_indices]
    theirs = other.training.original_indices[other.train_indices]
    return plan.train_indices[np.isin(ours, theirs)]


def _split(training: Dataset, indices: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Split these images into training and validation images, in whole groups."""
    count = min(_MOST_VALIDATION_IMAGES, max(1, round(_VALIDATION_SHARE * len(indices))))
    new = np.full(len(indices), SplitRole.NEW, np.uint8)
    labels, groups = training.labels[indices], with_groups(training).groups[indices]
    roles = assign_roles(labels, groups, new, holds_out_test=False, validation=count)
    return indices[roles == SplitRole.TRAIN], indices[roles == SplitRole.VALIDATION]


def _try(
    recipe: Settings,
    length: Settings,
    plan: Plan,
    train: NDArray[np.intp],
    validation: NDArray[np.intp],
    ranks: Ranks,
) -> float:
    """Train a recipe on some of the plan's images, and return its error on others. Nothing is saved."""
    assert plan.training
    images, labels = plan.training.images, plan.training.labels
    arrays: Arrays = {
        "train": Stored(images[train], labels[train]),
        "test": Stored(images[validation], labels[validation]),
    }
    kept = {name: getattr(plan.config, name) for name in (*HARDWARE, "random_seed", "balance", "precision")}
    with _silently():
        error = _error_of(set_up({**recipe, **length, **kept}, ranks, arrays), ranks)
    log.info(f"A short run of {format_flags(recipe)} has {error:.1%} validation error")
    return error


def _error_of(plan: Plan, ranks: Ranks) -> float:
    """Fit a plan without writing anything, and return its test error. A diverged fit has an error of 1."""
    solver = make_solver(plan)
    backend = backend_for(plan, solver, ranks)
    features = FeatureStore(solver.frozen_layers, backend, ranks)
    checkpoints = CheckpointManager(plan, writes=False)
    runtime = Runtime(backend, ranks, features, checkpoints, listener=lambda _: None, report_every=0)
    weights = solver.fit(runtime).weights
    score = score_test_set(plan, weights, runtime, keeps_outputs=False) if weights else None
    return float(score.wrong.mean()) if score else 1.0


def _fetch_on_all_ranks(recipe: Settings, ranks: Ranks) -> bool:
    """Fetch a recipe's pretrained weights, and tell whether every rank has them."""
    name = Recipe(recipe).pretrained
    assert name
    has_failed = False
    try:
        PRETRAINED[name].file.fetch()
    except LenetError as error:
        log.warning("training from scratch, though a pretrained network may do better: %s", error)
        has_failed = True
    return not ranks.total(has_failed)[0]


@contextmanager
def _silently() -> Iterator[None]:
    """Hold back the remarks and warnings of runs that the user has not asked for."""
    logger = logging.getLogger("lenet_cli")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
