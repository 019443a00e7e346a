"""Random numbers as a pure function of a key and a counter.

Nothing has a state to save or to split, so chunking, resuming and the number of ranks change no draw.
"""

import numpy as np

from lenet_cli.system.arrays import Array


def draw(key: Array, counter: Array) -> Array:
    """Uniform uint32 words from uint32 arrays that broadcast together."""
    word = key + counter * np.uint32(0x9E3779B9)
    # The multipliers and shifts are those of MurmurHash3's finaliser.
    word = (word ^ (word >> np.uint32(16))) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> np.uint32(13))) * np.uint32(0xC2B2AE35)
    return word ^ (word >> np.uint32(16))


def image_keys(seed: int, steps: Array, places: Array) -> Array:
    """A key for each of `steps` (rows) and each of `places` in the global batch (columns)."""
    run_key = draw(np.array([seed], np.uint32), np.ones(1, np.uint32))
    return draw(draw(run_key, steps.astype(np.uint32))[:, None], places.astype(np.uint32))
