"""What `Network.classify` returns for an image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Classification:
    """A network's answer for one image, with its confidence."""

    label: str | int  # the class's name, or its number if it has none. Several digits give a string.
    confidence: float
    unsure: bool | None  # whether to distrust the answer; None if the network has no outlier detector
    probabilities: NDArray[np.float32] | None  # in the order of `class_names`; None for several digits
