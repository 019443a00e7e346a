"""Checking all that a run will write, before it starts."""

import logging
from collections.abc import Sequence
from pathlib import Path

from lenet_cli.storage import resnet
from lenet_cli.storage.checkpoint import is_checkpoint
from lenet_cli.storage.outputs import require_distinct, require_free, require_no_input
from lenet_cli.storage.weight_files import require_savable, weight_paths
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path
from lenet_cli.training.plan import Plan

log = logging.getLogger(__name__)


def check_outputs(plan: Plan, other_inputs: Sequence[Path], other_outputs: Sequence[Path]) -> None:
    options, folder = plan.options, user_path(plan.options.weights_dir)
    checkpoint, history = (user_path(name) if name else None for name in (options.checkpoint, options.log))
    outputs = [path for path in (checkpoint, history, *other_outputs) if path]
    inputs = [*other_inputs, *plan.layout.inputs()] if outputs or options.save_data else []
    if options.init_from and plan.start.adapts:
        inputs.append(origin := resnet.location(options.init_from))
        if options.save_data and folder.exists() and folder.samefile(origin):
            raise LenetError(
                f"--save_data would replace the weights in {origin}, which --init_from only reads; "
                "choose another --weights_dir"
            )
    for path in outputs:
        require_free(path, inputs, may_be_checkpoint=path is checkpoint)
    require_distinct(outputs)
    if options.save_data:
        require_savable(plan.weights.model, folder)
        for path in weight_paths(plan.weights.model, folder):
            require_no_input(path, inputs)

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
