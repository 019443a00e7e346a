"""What rounding a network to 8 bits costs: its errors on held-out images, or the answers that change."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.choice import Hardware
from lenet_cli.data.pixels import Images
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.exports.integer.reference import IntegerProgram
from lenet_cli.model.forward import in_batches
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress

log = logging.getLogger(__name__)

# There is a warning if rounding adds more errors than both this share of the images and this number.
COSTLY_SHARE, COSTLY_IMAGES = 0.005, 2
# Without labels, this share of changed answers is the limit. Most were close calls, or wrong before.
_COSTLY_CHANGES = 0.05


class RoundingCost(NamedTuple):
    images: int
    changed: int  # how many answers rounding changed
    errors: tuple[int, int] | None  # before and after rounding, if the images were held out


def rounding_cost(
    before: NDArray[np.integer], after: NDArray[np.integer], labels: NDArray[np.int32] | None
) -> RoundingCost:
    """Compare the answers before and after rounding, and warn of a loss. Held-out images have `labels`."""
    count = len(before)
    changed = int((before != after).sum())
    errors = None
    loss = None
    if labels is not None:
        errors = int((before != labels).sum()), int((after != labels).sum())
        added = errors[1] - errors[0]
        if added > max(COSTLY_SHARE * count, COSTLY_IMAGES):
            loss = f"raises the error by {100 * added / count:.2f} points"
    elif changed > max(_COSTLY_CHANGES * count, COSTLY_IMAGES):
        loss = f"changes {changed / count:.2%} of the answers"
    if loss:
        log.warning(
            f"rounding to 8 bits {loss}; check that the training images are like the test images, "
            f"or train a network from scratch with bn layers and {flag('weight_decay')}"
        )
    return RoundingCost(count, changed, errors)


def answers_in_floats(weights: Weights, images: Images, hardware: Hardware) -> NDArray[np.integer]:
    """Return the answers as an export computes them: with one view, and in float32."""
    plain = replace(weights, metadata=replace(weights.metadata, tta=False, precision="float32"))
    return Scorer(plain, hardware).best_answers(images)[0]


def answers_in_integers(program: IntegerProgram, model: Model, images: Images) -> NDArray[np.integer]:
    """Return the answers of the integer program, which are exactly those of the exported C."""
    log.info(f"Running {len(images):,} images in integers")
    answers = []
    with progress("Running in integers", "images", len(images)) as bar:
        for batch in in_batches(model, images):
            answers.append(program.scores(batch).argmax(axis=1))
            bar.update(len(batch))
    return np.concatenate(answers)
