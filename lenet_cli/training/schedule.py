"""The learning rate of each step."""

from collections.abc import Callable

import numpy as np

from lenet_cli.system.arrays import Array
from lenet_cli.training.options import Options


def learning_rates(options: Options, steps: Array, total: int) -> Array:
    """Steps count from 0. Warm-up rises to the base rate, and the policy starts where it ends."""
    rising = min(round(options.warmup * total), total - 1)
    since = np.maximum(steps - rising, 0)
    progress = since / (total - rising)
    with np.errstate(over="ignore", invalid="ignore"):  # a huge rate is tried, and diverges
        shares: dict[str, Callable[[], Array]] = {
            "inv": lambda: (1 + options.lr_gamma * since) ** -options.lr_power,
            "constant": lambda: 1.0,
            "step": lambda: options.lr_factor ** (since * options.lr_stages // (total - rising)),
            "cosine": lambda: (1 + np.cos(np.pi * progress)) / 2,
            "linear": lambda: 1 - progress,
        }
        return options.learning_rate * shares[options.lr_policy]() * np.minimum((steps + 1) / (rising + 1), 1)
