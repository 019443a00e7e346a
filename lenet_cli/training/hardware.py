"""Choosing the back end of a run."""

import logging

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.choice import choose_backend
from lenet_cli.backends.comparison import compare_scores, require_agreement
from lenet_cli.distributed.agreement import require_same_backend
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.training.plan import Plan
from lenet_cli.training.solver import Solver

log = logging.getLogger(__name__)


def backend_for(plan: Plan, solver: Solver, ranks: Ranks) -> Backend:
    """Return the back end that the flags ask for. A GPU must first agree with the reference on this job."""

    def check_gpu(gpu: Backend) -> None:
        solver.check_gpu(gpu, ranks)
        dataset = plan.test or plan.training
        if dataset:
            require_agreement(compare_scores(gpu, plan.weights, dataset.images))

    config = plan.config
    backend = choose_backend(
        config.backend,
        config.gpu,
        config.threads or ranks.cores,
        model=plan.weights.model,
        precision=config.precision,
        local_rank=ranks.local_rank,
        check_gpu=check_gpu,
        expects_gpu=True,
    )
    require_same_backend(backend.name, ranks)
    processes = f", on each of {ranks.size} ranks" if ranks.size > 1 else ""
    log.info(f"Back end: {backend.name} ({backend.describe()}){processes}. Seed: {config.random_seed}")
    return backend
