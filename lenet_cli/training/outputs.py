"""Making sure, before a run, that what it writes can be written and replaces nothing by accident."""

import logging
from collections.abc import Sequence
from pathlib import Path

from lenet_cli.storage.checkpoint import is_checkpoint
from lenet_cli.storage.weight_files import require_own_description, weight_paths
from lenet_cli.system.atomic import require_writable
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path
from lenet_cli.training.plan import Plan

log = logging.getLogger(__name__)


def check_outputs(plan: Plan, extra: Sequence[Path]) -> None:
    options = plan.options
    checkpoint, history = (user_path(name) if name else None for name in (options.checkpoint, options.log))
    weight_files = weight_paths(plan.weights.model, user_path(options.weights_dir))
    taken = {file.resolve() for data in (plan.training, plan.test) if data for file in data.files}
    if options.save_data or options.pretrained:
        taken |= {file.resolve() for file in weight_files}
    for path in filter(None, (checkpoint, history, *extra)):
        if path.resolve() in taken or (path is not checkpoint and is_checkpoint(path)):
            raise LenetError(
                f"{path} would be written over data, weights or another output; choose another name"
            )
        taken.add(path.resolve())
        require_writable(path)
    if options.save_data:
        require_own_description(user_path(options.weights_dir))
        for path in weight_files:
            require_writable(path)

    resumed = user_path(options.resume).resolve() if options.resume else None
    if checkpoint and checkpoint.resolve() != resumed and checkpoint.exists() and checkpoint.stat().st_size:
        if not is_checkpoint(checkpoint):
            raise LenetError(
                f"--checkpoint: {checkpoint} is some other file; delete it, or choose another name"
            )
        if not plan.iterations:
            raise LenetError(
                f"--checkpoint would replace {checkpoint} with a run of no steps; "
                f"to test it, run: lenet-train evaluate --checkpoint={checkpoint}"
            )
        log.warning(
            "%s holds an earlier run, which this one will replace; --resume would continue it", checkpoint
        )
