"""Softmax, the loss and its gradient, one image at a time."""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Feed, StepConfig
from lenet_cli.backends.cpu.compiler.language import Floats, Integers, Piece, blocks
from lenet_cli.backends.cpu.ops.elementary import exp, log
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.runtime.stage import Stage
from lenet_cli.system.arrays import Array

NEGLIGIBLE = 1e-20  # smaller gradients become zero, before they turn into slow denormals further back


class Targets(NamedTuple):
    labels: Integers  # (all images,)
    indices: Integers  # (steps * batch,): which image is where
    cursor: Integers  # (1,): the step


class Settings(NamedTuple):
    squared: bool  # the mean squared error, and not cross-entropy
    smoothing: np.float64
    scale: np.float64  # of the gradient
    lanes: int


def bind(
    resources: Resources, feed: Feed, step_config: StepConfig, scores: Array, d_scores: Array
) -> list[Stage]:
    targets = Targets(feed.labels, feed.rows.indices.ravel(), feed.cursor)
    smoothing, scale = np.float64(step_config.loss.smoothing), np.float64(1 / step_config.global_batch)
    settings = Settings(step_config.loss.kind == "mse", smoothing, scale, resources.unit.lanes)
    records = feed.losses.ravel(), feed.mistakes.ravel()
    return [resources.by_image(measure_loss, scores, targets, settings, *records, d_scores, grain=4)]


def measure_loss(
    piece: Piece,
    scores: Floats,  # (images, classes)
    targets: Targets,
    settings: Settings,
    losses: Floats,  # (steps * batch,)
    mistakes: Floats,  # (steps * batch,)
    d_scores: Floats,  # (images, classes)
) -> None:
    classes = scores.shape[1]
    for image in range(piece.first, piece.last):
        place = targets.cursor[0] * len(scores) + image
        label, powers = targets.labels[targets.indices[place]], d_scores[image]
        answer = _first_largest(scores[image])
        largest, mistakes[place] = scores[image, answer], np.float32(answer != label)
        total = _exponentiate(scores[image], largest, powers, settings.lanes)
        log_total, inverse_total = log(total), 1 / total

        loss, expected_miss = np.float64(0), np.float64(0)
        for k in range(classes):
            probability, target = powers[k] * inverse_total, _target(k == label, classes, settings)
            miss = probability - target
            loss += miss * miss if settings.squared else target * (log_total - (scores[image, k] - largest))
            expected_miss += miss * probability
        losses[place] = loss

        for k in range(classes):
            probability = powers[k] * inverse_total
            miss = probability - _target(k == label, classes, settings)
            gradient = 2 * probability * (miss - expected_miss) if settings.squared else miss
            d_scores[image, k] = np.float64(0) if abs(gradient) < NEGLIGIBLE else gradient * settings.scale


def _first_largest(scores: Floats) -> int:
    best = 0
    for k in range(1, len(scores)):
        best = k if scores[k] > scores[best] else best
    return best


def _exponentiate(scores: Floats, largest: np.float32, powers: Floats, lanes: int) -> np.float64:
    """powers = exp(scores - largest). Returns their sum."""
    total = np.float64(0)
    for part in blocks(len(scores), lanes):
        powers[part] = exp(scores[part] - largest)
        total += powers[part].astype(np.float64).sum()
    return total


def _target(is_label: bool, classes: int, settings: Settings) -> np.float64:
    return is_label * (1 - settings.smoothing) + settings.smoothing / classes
