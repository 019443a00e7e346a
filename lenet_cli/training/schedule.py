"""The learning rate of each step, and the length of a run.

The learning rate is decided in three stages:

1. `resolve_config` in `config/resolve.py` chooses the base rate, `config.learning_rate`. It is the first
   of these that exists: the user's `--learning_rate`; the rate for the user's `--optimizer`, if that is not
   the preset's optimizer; the preset's rate; the default. `PRESETS` and `OPTIMIZER_SETTINGS` are in
   `config/presets.py`, and the default is in `config/flags.py`. A resumed run keeps its checkpoint's rate.
2. `learning_rates`, below, multiplies the base rate by the warm-up and the decay of each step.
3. `Chunks.make` in `training/chunks.py` puts each rate first among its step's `coefficients`. The
   optimizer, in `model/optimizer.py`, multiplies the rate of biases by `--bias_lr_mult`.
"""

import logging

import numpy as np
from numpy.typing import NDArray

from lenet_cli.config.flags import Config
from lenet_cli.config.original import ORIGINAL
from lenet_cli.config.validation import INT32
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)


def run_length(config: Config, images: int) -> tuple[int, int]:
    """Return the batch size and the number of steps of a run with this number of training images."""
    batch_size = config.batch_size
    if not images or not (config.iterations or config.epochs):
        return batch_size, 0
    if images < batch_size:
        if config.origin("batch_size") == "flag" or config.preset == ORIGINAL:
            raise LenetError(
                f"{flag('batch_size')}: {batch_size:,} is more than the {images:,} training images; "
                f"the largest batch that fits is {flag('batch_size', images)}"
            )
        log.info(f"There are only {images:,} training images, so each batch takes them all")
        batch_size = images
    steps_in_epochs = (config.epochs or 0) * (images // batch_size)
    if steps_in_epochs > INT32:
        raise LenetError(f"{flag('epochs')}: {config.epochs:g} is more than {INT32:,} steps; give fewer")
    return batch_size, max(1, config.iterations or 0, round(steps_in_epochs))


def learning_rates(config: Config, steps: NDArray[np.int64], total: int) -> NDArray[np.float64]:
    """Return the learning rate of each of `steps`, which count from 0, in a run of `total` steps.

    The rate rises in a straight line during the warm-up, and then falls as `--lr_policy` says.
    """
    warmup_steps = min(round(config.warmup * total), total - 1)
    warmup = np.minimum((steps + 1) / (warmup_steps + 1), 1)
    steps_since_warmup = np.maximum(steps - warmup_steps, 0)
    with np.errstate(over="ignore", invalid="ignore"):  # a huge rate is allowed, and the run then diverges
        decay = _decay(config, steps_since_warmup, total - warmup_steps)
        return np.asarray(config.learning_rate * decay * warmup)


def _decay(config: Config, steps: NDArray[np.int64], total: int) -> NDArray[np.float64]:
    """Return the factor by which `--lr_policy` multiplies the base rate at each step."""
    factors: NDArray[np.floating]
    match config.lr_policy:
        case "inv":
            factors = (1 + config.lr_gamma * steps) ** -config.lr_power
        case "step":
            factors = config.lr_factor ** (steps * config.lr_stages // total)
        case "cosine":
            factors = (1 + np.cos(np.pi * (steps / total))) / 2
        case "linear":
            factors = 1 - steps / total
        case _:  # "constant"
            factors = np.ones(len(steps))
    return np.asarray(factors, np.float64)
