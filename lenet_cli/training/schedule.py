"""The length of a run, and the learning rate of each of its steps."""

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
    """Return the batch size and the number of steps of a run that learns from so many images."""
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
    """Return the rate of each step, counted from 0. The policy starts where the warm-up ends."""
    warmup_steps = min(round(config.warmup * total), total - 1)
    warmup = np.minimum((steps + 1) / (warmup_steps + 1), 1)
    with np.errstate(over="ignore", invalid="ignore"):  # a huge rate is tried, and diverges
        decay = _decay(config, np.maximum(steps - warmup_steps, 0), total - warmup_steps)
        return np.asarray(config.learning_rate * decay * warmup)


def _decay(config: Config, steps: NDArray[np.int64], total: int) -> NDArray[np.float64]:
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
        case _:
            factors = np.ones(len(steps))
    return np.asarray(factors, np.float64)
