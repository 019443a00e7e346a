"""What `Network.classify` returns for an image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Classification:
    label: str | int  # the class's name, or its number if it has none. Several digits give a string.
    confidence: float
    unsure: bool | None  # None if the network has no record to tell by
    probabilities: NDArray[np.float32] | None  # in the order of `class_names`; None for several digits
