"""A whole run, in the original's order: read, prepare, train, save, classify."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.choice import choose_backend
from lenet_cli.backends.comparison import (
    Trial,
    affordable_images,
    compare_scores,
    compare_step,
    require_agreement,
)
from lenet_cli.backends.context import require_memory
from lenet_cli.datasets.dataset import Data
from lenet_cli.datasets.loading import unread_size
from lenet_cli.inference.network import Network
from lenet_cli.model.folding import folded
from lenet_cli.model.loss import Loss
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import fingerprint
from lenet_cli.storage.log_file import by_column
from lenet_cli.storage.weight_files import save_weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.paths import user_path
from lenet_cli.training import events
from lenet_cli.training.diagnosis import diagnose
from lenet_cli.training.evaluator import Evaluator
from lenet_cli.training.launcher import ALONE
from lenet_cli.training.options import INTERVALS, RECIPE
from lenet_cli.training.outputs import check_outputs
from lenet_cli.training.plan import Plan
from lenet_cli.training.ranks import Ranks, join_ranks
from lenet_cli.training.setup import set_up
from lenet_cli.training.trainer import Trainer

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


def run(
    flags: Mapping[str, Any],
    listener: events.Listener = lambda _: None,
    arrays: Data | None = None,
    other_inputs: Sequence[Path] = (),
    other_outputs: Sequence[Path] = (),
    network: Weights | None = None,
) -> Result:
    """The other inputs and outputs are files that the caller reads and writes, to be checked with our own."""
    ranks, began = join_ranks(), time.perf_counter()
    plan = set_up(flags, ranks, arrays, lambda: listener(events.Reading()), network)
    options = plan.options
    _require_same_job(plan, ranks)
    if ranks.rank == 0:
        check_outputs(plan, other_inputs, other_outputs)
    # The original reports both sizes, whatever it uses.
    training_size = len(plan.training or ()) or unread_size(plan.layout.training)
    test_size = len(plan.test or ()) or unread_size(plan.layout.test)
    backend = choose_backend(
        options.backend,
        options.gpu,
        options.threads or ranks.cores,
        model=plan.weights.model,
        local_rank=ranks.local_rank,
        trial=lambda gpu: _try_out(gpu, plan, -(-options.batch_size // ranks.size)),
    )
    _require_same_backend(backend, ranks)
    processes = f", on each of {ranks.size} ranks" * (ranks.size > 1)
    log.info(
        "Back end: %s (%s)%s. Seed: %d", backend.name, backend.describe(), processes, options.random_seed
    )
    if options.resume:
        log.info("Resuming %s after step %d", options.resume, plan.first_step)
    listener(events.Preparing(training_size, test_size, options.batch_size, plan.iterations))
    trainer = Trainer(plan, backend, ranks)

    listener(
        events.Training(plan.first_step, plan.iterations, plan.sampler.steps_per_epoch if plan.sampler else 1)
    )
    iteration_ms = 1e3 * trainer.train(listener)
    listener(events.Trained(iteration_ms))
    weights, validation_error = trainer.weights(), trainer.validation_error
    steps, history = trainer.step, by_column(trainer.history.rows)
    del trainer  # the test can use its memory
    if options.save_data and ranks.rank == 0:
        listener(events.Saving())
        save_weights(weights, user_path(options.weights_dir))

    errors = count = 0
    if plan.test and options.classify:
        if options.classify > test_size:
            log.warning(
                "--classify=%d is more than the test set has; using all %d", options.classify, test_size
            )
        count = min(options.classify, test_size) if options.classify > 0 else test_size
        if plan.views:
            log.info(
                "Averaging %d views of each image; evaluate and predict do that with --tta", len(plan.views)
            )
        images, labels = plan.test.images[:count], plan.test.labels[:count]
        evaluator = Evaluator(backend, backend.place(folded(weights)), images, labels, ranks, plan.views)
        errors = evaluator.measure(Loss()).errors
    if ranks.rank == 0:
        diagnose(replace(plan, iterations=steps), errors, count)
    unused_length = {} if options.epochs is None else {"iterations": None}
    return Result(
        Network(weights),
        backend.name,
        options.random_seed,
        steps,
        iteration_ms,
        errors,
        count,
        errors / count if count else None,
        validation_error,
        history,
        weights.model.layer_list,
        asdict(options) | {"model": weights.model.layer_list} | unused_length,
        time.perf_counter() - began,
    )


def _require_same_backend(backend: Backend, ranks: Ranks) -> None:
    """Only rank 0 is heard, so another's falling back to the CPU would go unnoticed."""
    with_gpu = ranks.total(backend.name == "cuda")[0]
    if 0 < with_gpu < ranks.size:
        raise LenetError(
            f"only {with_gpu:.0f} of the {ranks.size} ranks can use a GPU; "
            "run with --backend=cuda to see why, or with --backend=cpu",
            Exit.BAD_GPU,
        )


def _try_out(gpu: Backend, plan: Plan, batch: int) -> None:
    require_memory(gpu, plan.weights.model, batch if plan.sampler else 1)
    if plan.training and plan.sampler:
        first = plan.sampler.indices(0, 1)[0, : min(batch, affordable_images(plan.weights.model))]
        trial = Trial(
            plan.weights, plan.recipe(len(first)), plan.training.images[first], plan.training.labels[first]
        )
        require_agreement(compare_step(gpu, trial))
    if plan.test:
        require_agreement(compare_scores(gpu, plan.weights, plan.test.images))


def _require_same_job(plan: Plan, ranks: Ranks) -> None:
    if ranks.size == 1:
        return
    options = plan.options
    if plan.sampler and options.batch_size < ranks.size:
        raise LenetError(
            f"--batch_size: {options.batch_size} images cannot be split over {ranks.size} ranks; "
            "use a larger batch or fewer ranks"
        )
    # Whatever decides when the ranks talk must agree too, or they would wait for each other for ever.
    flags = repr(
        [
            bool(options.checkpoint),
            options.save_data,
            options.split_dense,
            *(getattr(options, name) for name in (*RECIPE, "classify", "tta", *INTERVALS)),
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
