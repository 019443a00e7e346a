"""What a test error is worth: its interval, the classes' recalls, and whether it beats guessing."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_FEWEST_JUDGED = 10  # fewer test images cannot show that a network is guessing
_PRIOR_GROUPS = 0.5  # the weight, in groups, of the assumption that a group's images fail together
_UNEVEN = 5  # classes are uneven if the largest is this many times the size of the smallest


class Recalls(NamedTuple):
    """The mean and the lowest of the classes' recalls."""

    mean: float  # this is the balanced accuracy
    worst: float
    worst_class: int


def class_recalls(labels: NDArray[np.int32], wrong: NDArray[np.bool_]) -> Recalls:
    """Summarise the share of each class's images that is answered rightly, for the classes that have any."""
    classes, class_of_image, counts = np.unique(labels, return_inverse=True, return_counts=True)
    recalls = 1 - np.bincount(class_of_image, wrong) / counts
    return Recalls(float(recalls.mean()), float(recalls.min()), int(classes[recalls.argmin()]))


def are_uneven(labels: NDArray[np.int32]) -> bool:
    """Tell whether the classes differ so much in size that a low error may hide one that is never found."""
    counts = np.bincount(labels)
    return bool(counts.max() >= _UNEVEN * counts[counts > 0].min())


def error_interval(wrong: NDArray[np.bool_], groups: NDArray[np.uint64]) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval for the error.

    The images of a group, such as a video's frames, are not independent. So they count as fewer images.
    """
    _, group_of_image, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    count = len(wrong)
    error = float(wrong.mean())
    if len(sizes) < 2:
        return 0.0, 1.0
    # After Kish, uneven groups count as fewer, of the size that the average image's group has.
    usual_size = float((sizes**2).sum() / count)
    effective_groups = count / usual_size
    degrees = max(1.0, effective_groups - 1)  # of freedom

    # The variance of the count of mistakes: if the images were independent, and as the groups show it.
    independent = count * error * (1 - error)
    deviations = np.bincount(group_of_image, wrong) - error * sizes
    # A large group pulls the error towards its own, so each is compared with the error of the others.
    between_groups = ((deviations / (1 - sizes / count)) ** 2).sum()
    # With few mistakes or few groups to go by, it is assumed that a group's images fail together.
    observed = (max(between_groups, independent) + usual_size) / (independent + 1)
    design_effect = (degrees * observed + _PRIOR_GROUPS * usual_size) / (degrees + _PRIOR_GROUPS)

    z = 1.96
    if len(sizes) < count:
        z += 2.4 / degrees + 3 / degrees**2  # this approximates Student's t
    return _wilson_interval(error, count / design_effect, z)


def _wilson_interval(error: float, count: float, z: float) -> tuple[float, float]:
    """Return Wilson's interval for the error of `count` independent images, at `z` standard deviations."""
    middle = error + z**2 / (2 * count)
    half_width = z * math.sqrt(error * (1 - error) / count + (z / (2 * count)) ** 2)
    scale = 1 + z**2 / count
    low = (middle - half_width) / scale
    high = (middle + half_width) / scale
    return float(np.clip(low, 0, error)), float(np.clip(high, error, 1))


def is_at_chance(errors: int, labels: NDArray[np.int32], classes: int) -> bool:
    """Tell whether always answering the commonest class would do as well, give or take luck."""
    if len(labels) < _FEWEST_JUDGED:
        return False
    commonest = np.bincount(labels).max() / len(labels)
    chance = commonest if commonest < 1 else 1 / classes
    luck = 1.5 * math.sqrt(chance * (1 - chance) / len(labels)) + 0.02 * (1 - chance)
    accuracy = 1 - errors / len(labels)
    return bool(errors > 0 and accuracy <= chance + luck)
