"""What an answer is worth: the interval of an error, a calibrated confidence, and images that are strange."""

import math

import numpy as np
from numpy.typing import NDArray

from lenet_cli.system.arrays import Array

_FEWEST_JUDGED = 10  # test images


def error_interval(wrong: Array, groups: Array) -> tuple[float, float]:
    """Wilson's at 95%, for as many independent images as would vary as much as the groups do."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    count, error, degrees = len(wrong), float(wrong.mean()), len(sizes) - 1
    if not degrees:
        return 0.0, 1.0
    evidence = count * error * (1 - error)
    spread = ((np.bincount(group, wrong) - error * sizes) ** 2).sum() * len(sizes) / degrees
    # With few mistakes to go by, it is assumed that a group's images fail together.
    worth = count * (evidence + 1) / (max(spread, evidence) + count / len(sizes))
    z = 1.96 + (2.4 / degrees + 3 / degrees**2) * (len(sizes) < count)  # about Student's t
    middle = error + z**2 / (2 * worth)
    reach = z * math.sqrt(error * (1 - error) / worth + (z / (2 * worth)) ** 2)
    low, high = ((middle + sign * reach) / (1 + z**2 / worth) for sign in (-1, 1))
    return float(np.clip(low, 0, error)), float(np.clip(high, error, 1))


def is_at_chance(errors: int, labels: NDArray[np.int32], classes: int) -> bool:
    """Tell whether always answering the commonest class would do as well, give or take luck."""
    if len(labels) < _FEWEST_JUDGED:
        return False
    commonest = np.bincount(labels).max() / len(labels)
    chance = commonest if commonest < 1 else 1 / classes
    luck = 1.5 * math.sqrt(chance * (1 - chance) / len(labels)) + 0.02 * (1 - chance)
    return bool(errors > 0 and 1 - errors / len(labels) <= chance + luck)
