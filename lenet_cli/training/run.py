"""A whole run: set up, fit, test and save."""

import itertools
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lenet_cli.backends.backend import Backend
from lenet_cli.config.flags import INTERVALS, TRAINING_FLAGS, Settings
from lenet_cli.data.classes import trained_classes
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.names import Split
from lenet_cli.distributed.agreement import require_same
from lenet_cli.distributed.ranks import Ranks, join_ranks
from lenet_cli.evaluation.metrics import class_recalls, error_interval
from lenet_cli.model.layers.measured import Measured
from lenet_cli.model.weights import Weights
from lenet_cli.storage.log_file import Columns, by_column
from lenet_cli.storage.outputs import check_outputs
from lenet_cli.storage.tensor_files import checksum_of, fingerprint
from lenet_cli.storage.weight_files import save_weights, weight_paths
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path
from lenet_cli.training import events
from lenet_cli.training.checkpointing import CheckpointManager
from lenet_cli.training.diagnosis import diagnose
from lenet_cli.training.hardware import backend_for
from lenet_cli.training.overview import log_overview
from lenet_cli.training.plan import Plan
from lenet_cli.training.setup import set_up
from lenet_cli.training.solver import Fit, Runtime
from lenet_cli.training.solvers import make_solver
from lenet_cli.training.testing import Score, calibrated, score_test_set, score_with_copies
from lenet_cli.transfer.features import FeatureStore

log = logging.getLogger(__name__)


class FinishedRun(NamedTuple):
    """What a run returns: the network, the history of its steps, and its figures."""

    weights: Weights
    history: Columns
    results: events.Results


def run(
    flags: Settings,
    listener: events.Listener = lambda _: None,
    *,
    arrays: Mapping[Split, Stored] | None = None,
    network: Weights | None = None,
    other_inputs: Sequence[Path] = (),
    plots: Mapping[Path, Callable[[Columns], object]] | None = None,
    keeps_network: bool = True,
    report_every: int = 0,
) -> FinishedRun:
    """Do the run that the flags describe, and tell `listener` of each stage.

    `other_inputs` are files that the caller has read, which no output may replace. `plots` maps a file to
    the function that draws the history in it. If the caller does not keep the network and it is not saved,
    it is not calibrated either.
    """
    began = time.perf_counter()
    ranks = join_ranks()
    plots = plots or {}

    # Set up.
    check = partial(_check_job, ranks=ranks, other_inputs=other_inputs, plots=list(plots))
    plan = _final_plan(flags, ranks, arrays, network, check)
    solver = make_solver(plan)
    log_overview(plan, solver)
    backend = backend_for(plan, solver, ranks)
    if backend.precision != plan.weights.metadata.precision:  # the network stores the one that really ran
        metadata = replace(plan.weights.metadata, precision=backend.precision)
        plan = replace(plan, weights=replace(plan.weights, metadata=metadata))
        solver = make_solver(plan)
    listener(events.Planned(plan))

    # Fit.
    checkpoints = CheckpointManager(plan, writes=ranks.rank == 0)
    features = FeatureStore(solver.frozen_layers, backend, ranks)
    runtime = Runtime(backend, ranks, features, checkpoints, listener, report_every)
    fit = solver.fit(runtime)

    # Test, calibrate and save.
    weights = fit.weights
    score = with_copies = None
    try:
        if not fit.has_diverged:
            listener(events.Trained(fit.steps - plan.first_step, fit.iteration_ms))
        if weights:
            weights = replace(weights, model=weights.model.frozen_through(None))
            calibrates = _needs_calibration(plan, runtime, keeps_network=keeps_network)
            score = score_test_set(plan, weights, runtime, keeps_outputs=calibrates)
            with_copies = score_with_copies(plan, weights, runtime)
            if calibrates:
                weights = plan.with_manifest(calibrated(plan, weights, runtime, score, fit.top_scores))
                checkpoints.replace_network(weights)
    finally:  # the network is saved even if the test fails or is interrupted
        is_saved = _save(plan, weights, runtime)
    history = by_column(checkpoints.history.up_to())
    for draw in plots.values():
        with checkpoints.attempt():
            draw(history)
    if fit.has_diverged or not weights:
        raise _as_one_error(checkpoints.failures)

    # Report.
    results = _results(plan, backend, fit, score, with_copies, time.perf_counter() - began)
    listener(events.Tested(results))
    if is_saved:
        _announce_saved(plan.config.weights_dir)
    if ranks.rank == 0:
        diagnose(solver, fit.steps, score)
    if checkpoints.failures:
        raise _as_one_error(checkpoints.failures)
    return FinishedRun(weights, history, results)


def _final_plan(
    flags: Settings,
    ranks: Ranks,
    arrays: Mapping[Split, Stored] | None,
    network: Weights | None,
    check: Callable[[Plan], None],
) -> Plan:
    """Set the run up, and let a trial choose its recipe if there are two candidates."""
    plan = set_up(flags, ranks, arrays, network)
    check(plan)  # a bad job is refused before a trial takes any time
    if plan.recipe.rival:
        from lenet_cli.training.trial import chosen_by_trial

        plan = chosen_by_trial(flags, plan, ranks, arrays)
        check(plan)  # the winner may write other files
    return plan


def _check_job(plan: Plan, ranks: Ranks, other_inputs: Sequence[Path], plots: Sequence[Path]) -> None:
    """Refuse a plan with unusable weights, ranks that disagree, or outputs that cannot be written."""
    _require_usable_weights(plan)
    _require_same_job(plan, ranks)
    if ranks.rank == 0:
        _check_outputs(plan, other_inputs, plots)


def _require_usable_weights(plan: Plan) -> None:
    """Refuse to test or save weights that only training can complete."""
    first_layer = plan.weights.model.layers[0]
    if plan.start.is_new and isinstance(first_layer, Measured) and not plan.training:
        raise LenetError(
            f"{first_layer} is measured on training images, and there are none; train, "
            f"or use {flag('pretrained', True)}"
        )
    if plan.start.adapts and not plan.trains and not trained_classes(plan.weights):
        raise LenetError(
            f"{flag('init_from')}: the network has no trained class layer, so it cannot answer yet; "
            "let it train on your images"
        )


def _require_same_job(plan: Plan, ranks: Ranks) -> None:
    """Refuse an MPI job whose ranks differ in their flags, their data or their first weights."""
    if ranks.size == 1:
        return
    if plan.iterations and plan.batch_size < ranks.size:
        raise LenetError(
            f"{flag('batch_size')}: {plan.batch_size} images cannot be split over {ranks.size} ranks; "
            "use a larger batch or fewer ranks"
        )
    # Whatever decides when the ranks talk must agree too, or they would wait for each other for ever.
    shared = (*TRAINING_FLAGS, *INTERVALS, "classify", "tta", "save_data", "split_dense")
    flags = [bool(plan.config.checkpoint), *(getattr(plan.config, name) for name in shared)]
    digests = {
        "flags": checksum_of(repr(flags)),
        "training data": plan.data_fingerprint,
        "validation data": fingerprint(plan.validation.fingerprints) if plan.validation else "",
        "test data": fingerprint(plan.test.images, plan.test.labels) if plan.test else "",
        "weights to start from": checksum_of(str(plan.first_step), plan.weights.parameters),
    }
    require_same(digests, ranks)


def _check_outputs(plan: Plan, other_inputs: Sequence[Path], plots: Sequence[Path]) -> None:
    """Refuse outputs that cannot be written, or that would replace an input."""
    config = plan.config
    checkpoint = [user_path(config.checkpoint)] if config.checkpoint else []
    reports = [user_path(config.log), *plots] if config.log else [*plots]
    network = weight_paths(plan.weights.model, user_path(config.weights_dir)) if config.save_data else []
    inputs = itertools.chain(other_inputs, plan.start.inputs, plan.layout.inputs())
    check_outputs([*checkpoint, *reports], inputs, network)
    if config.resume:  # only the checkpoint may replace that file
        check_outputs(reports, [user_path(config.resume)])


def _needs_calibration(plan: Plan, runtime: Runtime, *, keeps_network: bool) -> bool:
    """Tell whether the run has trained a network that will be used again."""
    is_kept = keeps_network or bool(runtime.ranks.from_first(runtime.checkpoints.is_worth_saving)[0])
    return plan.trains and is_kept


def _announce_saved(folder: str) -> None:
    log.info("The network was saved in %s", "the working folder" if folder == "." else folder)


def _save(plan: Plan, weights: Weights | None, runtime: Runtime) -> bool:
    """Write the weight files if they were asked for, and tell whether that was done."""
    is_saved = False
    try:
        if weights and plan.config.save_data and runtime.ranks.rank == 0:
            runtime.listener(events.Saving())
            with runtime.checkpoints.attempt():
                save_weights(plan.with_manifest(weights), user_path(plan.config.weights_dir))
                is_saved = True
    finally:
        runtime.checkpoints.close(is_saved=is_saved)
    return is_saved


def _results(
    plan: Plan,
    backend: Backend,
    fit: Fit,
    score: Score | None,
    with_copies: dict[str, int] | None,
    seconds: float,
) -> events.Results:
    recalls = class_recalls(score.labels, score.wrong) if score else None
    return events.Results(
        backend=backend.name,
        seed=plan.config.random_seed,
        iterations=fit.steps,
        iteration_ms=fit.iteration_ms,
        trained_images=len(plan.train_indices),
        test_errors=int(score.wrong.sum()) if score else 0,
        test_images=len(score.wrong) if score else 0,
        test_error=float(score.wrong.mean()) if score else None,
        validation_error=fit.validation_error,
        model=plan.weights.model.layer_list,
        flags=plan.flags(),
        seconds=seconds,
        test_interval=error_interval(score.wrong, score.groups) if score else None,
        test_copies=len(plan.test.copies) if plan.test else 0,
        cross_validated=bool(score and score.is_cross_validated),
        balanced_accuracy=recalls.mean if recalls else None,
        worst_class=plan.test.class_name(recalls.worst_class) if recalls and plan.test else None,
        worst_recall=recalls.worst if recalls else None,
        with_copies=with_copies,
    )


def _as_one_error(failures: list[LenetError]) -> LenetError:
    if len(failures) == 1:
        return failures[0]
    return LenetError(". And ".join(map(str, failures)), failures[0].exit_code)
