"""A whole run, in the original's order: read, prepare, train, save, classify."""

import itertools
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lenet_cli.api.network import Network
from lenet_cli.backends.backend import Backend
from lenet_cli.backends.choice import choose_backend
from lenet_cli.backends.comparison import (
    Trial,
    affordable_images,
    compare_scores,
    compare_step,
    require_agreement,
)
from lenet_cli.backends.context import require_memory, require_room_on_card
from lenet_cli.config.flags import INTERVALS, RECIPE
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.names import Split
from lenet_cli.data.reading import unread_size
from lenet_cli.distributed.launcher import ALONE
from lenet_cli.distributed.ranks import Ranks, join_ranks
from lenet_cli.evaluation.evaluator import Evaluator
from lenet_cli.evaluation.limits import error_interval
from lenet_cli.model.edits import views
from lenet_cli.model.loss import Loss
from lenet_cli.model.seen import among
from lenet_cli.model.weights import Weights
from lenet_cli.storage.log_file import by_column
from lenet_cli.storage.outputs import check_outputs
from lenet_cli.storage.tensor_files import fingerprint
from lenet_cli.storage.weight_files import save_weights, weight_paths
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path
from lenet_cli.training import events
from lenet_cli.training.checkpointing import Keeper, Moment
from lenet_cli.training.crossing import cross_validated
from lenet_cli.training.diagnosis import diagnose
from lenet_cli.training.gradient_descent import Supervisor
from lenet_cli.training.judging import judge
from lenet_cli.training.plan import Plan
from lenet_cli.training.setup import set_up

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """What a run gave. Errors are fractions, and None where nothing was classified."""

    network: Network
    backend: str
    seed: int
    iterations: int
    iteration_ms: float
    test_errors: int
    test_images: int
    test_error: float | None
    validation_error: float | None
    history: dict[str, Array] = field(default_factory=dict, repr=False, compare=False)
    model: str = ""
    flags: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    seconds: float = 0.0
    test_interval: tuple[float, float] | None = None  # at 95%
    test_copies: int = 0  # of training images, which were left out
    cross_validated: bool = False


def run(
    flags: Mapping[str, Any],
    listener: events.Listener = lambda _: None,
    arrays: Mapping[Split, Stored] | None = None,
    other_inputs: Sequence[Path] = (),
    plots: Mapping[Path, Callable[[dict[str, Array]], object]] | None = None,
    network: Weights | None = None,
    keeps_network: bool = True,
    report_every: int = 0,
) -> Result:
    """`other_inputs` are files that the caller has read, and `plots` draw the history."""
    ranks, began = join_ranks(), time.perf_counter()
    plan = set_up(flags, ranks, arrays, lambda: listener(events.Reading()), network)
    config, is_first = plan.config, ranks.rank == 0
    _require_same_job(plan, ranks)
    if is_first:
        outputs = [*(user_path(name) for name in (config.checkpoint, config.log) if name), *(plots or ())]
        saved = weight_paths(plan.weights.model, user_path(config.weights_dir)) if config.save_data else []
        resumed = [user_path(config.resume)] if config.resume else []
        check_outputs(outputs, itertools.chain(other_inputs, plan.start.inputs, plan.layout.inputs()), saved)
        check_outputs(outputs[bool(config.checkpoint) :], resumed)
    backend = _backend(plan, ranks)
    metadata = replace(
        plan.weights.metadata, precision=backend.precision
    )  # which may not be the one asked for
    plan = replace(plan, weights=replace(plan.weights, metadata=metadata))
    # The original reports both sizes, whatever it uses.
    training_size = len(plan.training or ()) or unread_size(plan.layout.training)
    test_size = len(plan.test or ()) or unread_size(plan.layout.test)
    listener(events.Preparing(training_size, test_size, config.batch_size, plan.iterations))

    inputs = plan.inputs(plan.training.images, backend, ranks) if plan.training and plan.sampler else None
    if plan.folds is not None:
        plan = cross_validated(plan, inputs, backend, ranks)
    keeper = Keeper(plan, writes=is_first)
    weights, steps, iteration_ms, validation_error, divergence = _train(
        plan, inputs, backend, ranks, keeper, listener, report_every
    )
    verdict, history = None, by_column(keeper.history.up_to())
    try:
        if not divergence:
            listener(events.Trained(iteration_ms))
        if weights:
            is_kept = keeps_network or bool(ranks.from_first(keeper.has_stake)[0])
            verdict = judge(plan, weights, inputs, backend, ranks, is_kept)
            keeper.amend(weights := verdict.weights)
    finally:  # a test that fails or is stopped does not cost the network
        _save(weights if config.save_data and is_first else None, plan, keeper, listener)
    for draw in (plots or {}).values():
        with keeper.attempt():
            draw(history)
    if divergence or not verdict:
        raise _together(keeper.failures)

    weights, test, wrong = verdict
    errors, count = int(wrong.sum()), len(wrong)
    if is_first:
        diagnose(replace(plan, iterations=steps, test=test), errors, count)
    unused_length = {} if config.epochs is None else {"iterations": None}
    result = Result(
        Network(weights),
        backend.name,
        config.random_seed,
        steps,
        iteration_ms,
        errors,
        count,
        errors / count if count else None,
        validation_error,
        history,
        weights.model.layer_list,
        asdict(config) | {"model": weights.model.layer_list} | unused_length,
        time.perf_counter() - began,
        error_interval(wrong, test.groups[:count]) if test else None,
        len(plan.test.copies) if plan.test else 0,
        bool(test and weights.seen.crossing and among(test.fingerprints, weights.seen.crossing.prints).any()),
    )
    listener(events.Tested(result))
    if keeper.failures:
        raise _together(keeper.failures)
    return result


def _backend(plan: Plan, ranks: Ranks) -> Backend:
    config = plan.config
    backend = choose_backend(
        config.backend,
        config.gpu,
        config.threads or ranks.cores,
        model=plan.weights.model,
        precision=config.precision,
        local_rank=ranks.local_rank,
        trial=lambda gpu: _try_out(gpu, plan, -(-config.batch_size // ranks.size)),
    )
    _require_same_backend(backend, ranks)
    processes = f", on each of {ranks.size} ranks" * (ranks.size > 1)
    log.info("Back end: %s (%s)%s. Seed: %d", backend.name, backend.describe(), processes, config.random_seed)
    if config.resume:
        log.info("Resuming %s after step %d", config.resume, plan.first_step)
    return backend


def _train(
    plan: Plan,
    inputs: Array,
    backend: Backend,
    ranks: Ranks,
    keeper: Keeper,
    listener: events.Listener,
    report_every: int,
) -> tuple[Weights | None, int, float, float | None, bool]:
    """Any sound network; the steps, and the time of one; the validation error; whether it diverged."""
    whole = plan.weights.model.frozen_through(None)
    if not plan.sampler or plan.config.ridge:
        require_memory(backend, plan.weights.model)
        listener(events.Training(0, 0, 1))
        network, error = _solved(plan, inputs, backend, ranks) if plan.sampler else (plan.weights, None)
        live = network.parameters[network.model.learning_span]
        keeper.end(Moment(0, network, live, np.empty((0, len(live)), np.float32), None), is_cut_short=False)
        return replace(network, model=whole), 0, 0.0, error, False
    supervisor = Supervisor(plan, backend, ranks, keeper, inputs)
    listener(events.Training(plan.first_step, plan.iterations, plan.sampler.steps_per_epoch))
    supervisor.train(listener, report_every)
    trainer = supervisor.trainer
    weights = supervisor.kept or (None if trainer.has_diverged else trainer.network())
    iteration_ms = 1e3 * trainer.seconds / max(1, trainer.step - plan.first_step)
    return (
        weights and replace(weights, model=whole),
        trainer.step,
        iteration_ms,
        supervisor.validation_error,
        trainer.has_diverged,
    )


def _solved(plan: Plan, inputs: Array, backend: Backend, ranks: Ranks) -> tuple[Weights, float | None]:
    """With its validation error."""
    log.info("Solving for the last layer by ridge regression")
    network = replace(plan.weights, parameters=plan.weights.parameters.copy())
    network.parameters[network.model.head] = plan.solved_head(inputs, plan.pool)
    if not (validation := plan.validation):
        return network, None
    scorer, images = plan.for_scoring(network, validation.images, backend, ranks)
    evaluator = Evaluator(backend, scorer, images, validation.labels, ranks, views(network.metadata))
    error = evaluator.measure(scorer, Loss()).error_rate
    log.info("%.2f%% validation error", 100 * error)
    return network, error


def _save(weights: Weights | None, plan: Plan, keeper: Keeper, listener: events.Listener) -> None:
    is_saved = False
    try:
        if weights:
            listener(events.Saving())
            with keeper.attempt():
                save_weights(weights, user_path(plan.config.weights_dir))
                is_saved = True
    finally:
        keeper.close(is_saved)


def _together(failures: list[LenetError]) -> LenetError:
    return (
        LenetError(". And ".join(map(str, failures)), failures[0].exit_code) if failures[1:] else failures[0]
    )


def _require_same_backend(backend: Backend, ranks: Ranks) -> None:
    """Only rank 0 is heard, so another's falling back to the CPU would go unnoticed."""
    with_gpu = ranks.total(backend.name == "cuda")[0]
    if 0 < with_gpu < ranks.size:
        raise LenetError(
            f"only {with_gpu:.0f} of the {ranks.size} ranks can use a GPU; "
            f"run with {flag('backend', 'cuda')} to see why, or with {flag('backend', 'cpu')}",
            Exit.BAD_GPU,
        )


def _try_out(gpu: Backend, plan: Plan, batch: int) -> None:
    model, stepped = plan.weights.model, None
    if plan.sampler and not plan.config.ridge:
        stepped = plan.features.rest if plan.features else model
    require_room_on_card(gpu, model, stepped, batch, len(plan.training or ()))
    if stepped and plan.training and plan.sampler:
        first = plan.sampler.indices(0, 1)[0, : min(batch, affordable_images(plan.weights.model))]
        trial = Trial(
            plan.weights,
            plan.step_config(len(first)),
            plan.training.images[first],
            plan.training.labels[first],
        )
        require_agreement(compare_step(gpu, trial))
    if scored := plan.test or plan.training:
        require_agreement(compare_scores(gpu, plan.weights, scored.images))


def _require_same_job(plan: Plan, ranks: Ranks) -> None:
    if ranks.size == 1:
        return
    config = plan.config
    if plan.sampler and config.batch_size < ranks.size:
        raise LenetError(
            f"{flag('batch_size')}: {config.batch_size} images cannot be split over {ranks.size} ranks; "
            "use a larger batch or fewer ranks"
        )
    # Whatever decides when the ranks talk must agree too, or they would wait for each other for ever.
    flags = repr(
        [
            bool(config.checkpoint),
            config.save_data,
            config.split_dense,
            *(getattr(config, name) for name in (*RECIPE, "classify", "tta", *INTERVALS)),
        ]
    )
    digests = {
        "flags": fingerprint(np.frombuffer(flags.encode(), np.uint8)),
        "training data": plan.data_fingerprint,
        "validation data": fingerprint(plan.validation.fingerprints) if plan.validation else "",
        "test data": fingerprint(plan.test.images, plan.test.labels) if plan.test else "",
        "weights to start from": fingerprint(plan.weights.parameters, np.array([plan.first_step])),
    }
    mine = [int(digest[:12] or "0", 16) for digest in digests.values()]
    for what, dissenters in zip(digests, ranks.total(*(ranks.from_first(*mine) != mine)), strict=True):
        if dissenters:
            raise LenetError(
                f"{dissenters:.0f} of the {ranks.size} ranks found different {what} from rank 0's; "
                f"give every rank the same flags and the same files, or {ALONE}"
            )
