"""Comparing a back end with the reference on real images, so that a broken stack cannot pass for a run."""

import math
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Chunk, StepConfig
from lenet_cli.backends.context import InferenceContext, TrainingContext
from lenet_cli.backends.matching import match_ops
from lenet_cli.backends.memory import bytes_per_image
from lenet_cli.model.distortion import draw_grids
from lenet_cli.model.model import Model
from lenet_cli.model.randomness import image_keys
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

# What may differ, as a share of a tensor's size. Rounding alone reads about 1e-6, but a near-tie in a pool or
# a ReLU that falls the other way moves a gradient by up to a few percent. It does not move an output.
LIMITS = {"outputs": 1e-4, "gradients": 5e-2, "update": 1e-2, "run": 5e-2, "graph": 1e-6}
RATE = 0.01
# The reference is slow, and it keeps every patch of every convolution, so a large batch is tried in part.
CHECK_IMAGES, CHECK_FLOPS, CHECK_BYTES = 512, 15 * 10**9, 256 << 20
DISTORTION_BYTES = 64  # for each value of an image; they are freed before the layers run
SCORED_IMAGES = 16


def affordable_images(model: Model) -> int:
    """Never fewer than the two that batch norm needs."""
    distorting = DISTORTION_BYTES * math.prod(model.input_shape)
    fitting = CHECK_BYTES // max(distorting, bytes_per_image(match_ops(model, ())))
    return max(2, min(CHECK_IMAGES, CHECK_FLOPS // model.flops, fitting))


class ShortRun(NamedTuple):
    """The first `step_config.global_batch` of `images` make one step, the next ones the next, and so on."""

    weights: Weights
    step_config: StepConfig
    images: Array
    labels: Array

    def chunk(self, repeats: int = 1) -> Chunk:
        batch = self.step_config.global_batch
        steps = np.arange(repeats * len(self.images) // batch)
        keys = image_keys(0, steps, np.arange(batch))
        return Chunk(
            np.arange(keys.size, dtype=np.int32).reshape(keys.shape) % len(self.images),
            keys,
            self.step_config.optimizer.coefficients(steps, RATE / (1 + steps)),
            draw_grids(keys, *self.images.shape[2:]) if self.step_config.augment else None,
            self.step_config.edits.draw(keys, keys, *self.images.shape[2:])
            if self.step_config.edits
            else None,
        )

    def context(self, backend: Backend) -> TrainingContext:
        state = backend.place(self.weights, self.step_config.optimizer.moments)
        return TrainingContext(
            backend, state, self.step_config, self.step_config.global_batch, self.images, self.labels
        )


def difference(found: Array, expected: Array, floor: float = 1e-30) -> float:
    """Relative to the expected tensor's own size, or to `floor` if that is larger. A NaN reads infinite."""
    with np.errstate(all="ignore"):
        scale = max(float(np.linalg.norm(expected)), floor)
        gap = np.linalg.norm(found.astype(np.float64) - expected) / scale
    return float(gap) if np.isfinite(gap) else np.inf


def compare_step(backend: Backend, short_run: ShortRun) -> dict[str, float]:
    """How far the outputs, the worst gradient and the update of a one-step trial are from the reference's."""
    reference = Backend()
    theirs, ours = short_run.context(reference), short_run.context(backend)
    expected_losses, losses = theirs.train(short_run.chunk()), ours.train(short_run.chunk())
    expected, gradient = theirs.state.gradient.copy(), backend.read(ours.state.gradient)
    if not np.isfinite(expected).all():
        return {}  # the weights are at fault, and the trainer will say so
    # A bias before a normalisation has no gradient but rounding, so no tensor counts as tiny.
    floor = 1e-3 * float(np.linalg.norm(expected)) + 1e-4
    slots, before = short_run.weights.model.parameters, short_run.weights.parameters

    # Adam magnifies rounding in a tiny gradient, so the update is judged on the back end's own gradient.
    state = reference.place(short_run.weights, short_run.step_config.optimizer.moments)
    state.gradient[:], theirs.feed.cursor[0] = gradient, 0
    measuring, squares = reference.sum_squares(theirs.feed, state.gradient)
    with reference.running():
        for launch in measuring + reference.update(
            theirs.feed, short_run.step_config.optimizer, state, squares
        ):
            launch.run()
    change, rounding = backend.read(ours.state.parameters) - before, 1e-4 * float(np.linalg.norm(before))
    return {
        "outputs": max(
            difference(backend.read(ours.scores), theirs.scores), difference(losses, expected_losses, 1)
        ),
        "gradients": max(difference(slot.view(gradient), slot.view(expected), floor) for slot in slots),
        "update": difference(change, state.parameters - before, rounding),
    }


def compare_scores(backend: Backend, weights: Weights, images: Array) -> dict[str, float]:
    """On the first few of `images`."""
    images = np.asarray(images[: min(SCORED_IMAGES, affordable_images(weights.model))])

    def scores(each: Backend) -> Array:
        return InferenceContext(each, each.place(weights), images).scores()

    expected = scores(Backend())
    try:
        found = scores(backend)
    except LenetError as error:
        if error.exit_code != Exit.DIVERGED:
            raise
        return {"outputs": np.inf}  # the weights are sound, since the reference took them
    return {"outputs": difference(found, expected)}


def require_agreement(differences: dict[str, float]) -> None:
    for name, gap in differences.items():
        if gap > LIMITS[name]:
            raise LenetError(
                f"the GPU is off from the reference by {gap:.2%} in its {name}, and cannot be trusted; "
                f"run `lenet-train check`, or use {flag('backend', 'cpu')}",
                Exit.BAD_GPU,
            )
