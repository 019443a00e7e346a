"""Random numbers as a pure function of a key and a counter.

Nothing has a state to save or to split, so chunking, resuming and the number of ranks change no draw.
"""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.system.arrays import Array


def draw(key: Array, counter: Array) -> Array:
    """Return uniform random uint32 values for uint32 keys and counters that broadcast together."""
    word = key + counter * np.uint32(0x9E3779B9)
    # The multipliers and shifts are those of MurmurHash3's finaliser.
    word = (word ^ (word >> np.uint32(16))) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> np.uint32(13))) * np.uint32(0xC2B2AE35)
    return word ^ (word >> np.uint32(16))


def image_keys(
    seed: int, steps: NDArray[np.integer], batch_indices: NDArray[np.integer]
) -> NDArray[np.uint32]:
    """Return a random key for each of `steps` (rows) and each index in the global batch (columns)."""
    run_key = draw(np.array([seed], np.uint32), np.ones(1, np.uint32))
    step_keys = draw(run_key, steps.astype(np.uint32))
    return np.asarray(draw(step_keys[:, None], batch_indices.astype(np.uint32)))
