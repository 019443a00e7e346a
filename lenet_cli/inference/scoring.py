"""Running a network on images."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.choice import choose_backend
from lenet_cli.backends.comparison import compare_scores, require_agreement
from lenet_cli.backends.context import InferenceContext, require_memory
from lenet_cli.model.loss import log_softmax
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array

FEW_FLOPS = 5e9  # about a thousand LeNet images: NumPy is done before a kernel would be compiled


def class_probabilities(
    weights: Weights,
    images: Array,
    backend: str | None = None,
    gpu: int | None = None,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Of (count, channels, height, width) bytes. `auto` leaves a few images to the reference."""
    backend = backend or "auto"
    if backend == "auto" and gpu is None and len(images) * weights.model.flops < FEW_FLOPS:
        backend = "reference"
    chosen = choose_backend(
        backend,
        gpu,
        threads,
        trial=lambda card: require_agreement(compare_scores(card, weights, images[:16])),
    )
    require_memory(chosen, weights.model, 1)
    scores = InferenceContext(chosen, chosen.place(weights), images).scores()
    probabilities: NDArray[np.float32] = np.exp(log_softmax(np, scores))
    return probabilities
