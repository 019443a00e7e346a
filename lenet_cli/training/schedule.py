"""The learning rate of each step."""

from collections.abc import Callable

import numpy as np

from lenet_cli.config.flags import Config
from lenet_cli.system.arrays import Array


def learning_rates(config: Config, steps: Array, total: int) -> Array:
    """Steps count from 0. Warm-up rises to the base rate, and the policy starts where it ends."""
    rising = min(round(config.warmup * total), total - 1)
    since = np.maximum(steps - rising, 0)
    progress = since / (total - rising)
    with np.errstate(over="ignore", invalid="ignore"):  # a huge rate is tried, and diverges
        shares: dict[str, Callable[[], Array]] = {
            "inv": lambda: (1 + config.lr_gamma * since) ** -config.lr_power,
            "constant": lambda: 1.0,
            "step": lambda: config.lr_factor ** (since * config.lr_stages // (total - rising)),
            "cosine": lambda: (1 + np.cos(np.pi * progress)) / 2,
            "linear": lambda: 1 - progress,
        }
        return config.learning_rate * shares[config.lr_policy]() * np.minimum((steps + 1) / (rising + 1), 1)
