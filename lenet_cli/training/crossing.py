"""Cross-validation, which costs little where only the class layer learns."""

from dataclasses import replace

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.evaluation.evaluator import outputs_of
from lenet_cli.evaluation.limits import fit_temperature, probabilities
from lenet_cli.model.edits import views
from lenet_cli.model.seen import OutOfFoldPredictions
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.progress import progress
from lenet_cli.training.plan import Plan
from lenet_cli.training.sampling import Sampler
from lenet_cli.training.steps import StepRunner


def cross_validated(plan: Plan, inputs: Array, backend: Backend, ranks: Ranks) -> Plan:
    """Whose weights have each image's answer on record, and the temperature that those give."""
    training, weights, heads = plan.training, plan.weights, []
    network = replace(weights, parameters=weights.parameters.copy())
    assert training
    scores, seen_as = np.empty((len(training), weights.model.classes), np.float32), views(weights.metadata)
    with progress("Cross-validating", "images", len(training)) as bar:
        for fold in np.unique(plan.folds):
            pool, held = np.flatnonzero(plan.folds != fold), np.flatnonzero(plan.folds == fold)
            solves = plan.config.ridge
            heads.append(
                plan.solved_head(inputs, pool)
                if solves
                else _trained_head(plan, inputs, pool, backend, ranks)
            )
            network.parameters[weights.model.head] = heads[-1]
            scorer, images = plan.for_scoring(network, training.images, backend, ranks, inputs)
            outputs = outputs_of(
                backend, scorer, images.take(held, axis=0), ranks, np.arange(len(held)), seen_as
            )
            scores[held] = outputs.scores
            bar.update(len(held))
    temperature, order = fit_temperature(scores, training.labels), np.argsort(training.fingerprints)
    answers = scores.argmax(axis=1).astype(np.int32)
    confidence = probabilities(scores, temperature).max(axis=1)
    found = (each[order] for each in (training.fingerprints, answers, confidence, plan.folds == 0))
    seen = replace(weights.seen, crossing=OutOfFoldPredictions._make([*found, heads[0]]))
    return replace(
        plan, weights=replace(weights, metadata=replace(weights.metadata, temperature=temperature), seen=seen)
    )


def _trained_head(plan: Plan, inputs: Array, pool: Array, backend: Backend, ranks: Ranks) -> Array:
    assert plan.training
    if len(pool) < ranks.size:
        raise LenetError(
            f"{len(pool)} training images cannot be split over {ranks.size} ranks; use fewer ranks"
        )
    config = replace(plan.config, batch_size=min(plan.config.batch_size, len(pool)))
    part = replace(plan, config=config, sampler=Sampler(pool, plan.training.labels, config))
    trainer = StepRunner(part, backend, ranks, inputs)
    while trainer.step < plan.iterations:
        trainer.take_steps(plan.iterations)
        if trainer.has_diverged:
            raise trainer.divergence()
    return trainer.network().parameters[plan.weights.model.head].copy()
