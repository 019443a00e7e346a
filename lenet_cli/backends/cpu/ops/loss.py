"""Softmax, the loss and its gradient in one pass over each image's scores."""

import math
from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Feed, Recipe
from lenet_cli.backends.cpu.language import at
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop
from lenet_cli.model.layers.base import Array

NEGLIGIBLE = 1e-20  # smaller gradients become zero, before they turn into slow denormals further back


def bind(shop: Workshop, feed: Feed, recipe: Recipe, scores: Array, d_scores: Array) -> list[Stage]:
    settings = shop.constant([recipe.loss.smoothing, 1 / recipe.global_batch], np.float64)
    source = feed.labels, feed.rows.indices.ravel(), feed.cursor
    squared = recipe.loss.kind == "mse"
    return [shop.by_image(measure_loss, scores, *source, settings, squared, feed.losses.ravel(), d_scores)]


def measure_loss(
    first: int,
    last: int,
    _: int,
    scores: Any,
    labels: Any,
    indices: Any,
    cursor: Any,
    settings: Any,
    squared: bool,
    losses: Any,
    d_scores: Any,
) -> None:
    classes, smoothing, scale = scores.shape[1], settings[0], settings[1]
    for image in range(first, last):
        place = cursor[0] * len(scores) + image
        score, result, label = at(scores, image), at(d_scores, image), labels[indices[place]]
        largest, total, loss, expected_miss = score[0], 0.0, 0.0, 0.0
        for k in range(classes):
            largest = score[k] if score[k] > largest else largest
        for k in range(classes):
            result[k] = math.exp(score[k] - largest)
            total += result[k]
        log_total = math.log(total)
        for k in range(classes):
            target = (k == label) * (1 - smoothing) + smoothing / classes
            miss = result[k] / total - target
            loss += miss * miss if squared else target * (log_total - (score[k] - largest))
            expected_miss += miss * result[k] / total
        for k in range(classes):
            probability = result[k] / total
            miss = probability - ((k == label) * (1 - smoothing) + smoothing / classes)
            gradient = 2 * probability * (miss - expected_miss) if squared else miss
            result[k] = np.float32(0) if abs(gradient) < NEGLIGIBLE else np.float32(gradient * scale)
        losses[place] = loss
