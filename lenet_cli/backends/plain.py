"""The parts of a step as the model's plain array code, for any array module."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lenet_cli.backends.buffers import Feed, Operands, State, StepConfig
from lenet_cli.backends.matching import Op
from lenet_cli.model.distortion import distort
from lenet_cli.model.edits import edited
from lenet_cli.model.layers.base import Backward, LayerContext
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.system.arrays import Array


class Plain(NamedTuple):
    """A launch that runs Python. It allocates, so it cannot be compiled or captured."""

    run: Callable[[], None]


def layer(xp: Any, operands: Operands) -> Op:
    (node,) = operands.nodes
    parameters, statistics = operands.parameters, operands.statistics
    pending: list[Backward] = []

    def forward() -> None:
        keys = operands.feed.rows.keys[int(operands.feed.cursor[0])]
        context = LayerContext(
            xp,
            parameters,
            statistics,
            operands.training,
            keys,
            node.position,
            operands.dx is not None,
            operands.inputs[1:],
        )
        operands.y[...], carry_back = node.layer.forward(operands.x, context)
        if operands.dy is not None:
            pending[:] = [carry_back]

    def backward() -> None:
        results = pending.pop()(operands.dy)
        for target, result in zip([*operands.d_inputs, *operands.gradients], results, strict=True):
            if target is not None:
                target[...] = result

    return Op([Plain(forward)], [Plain(backward)])


def accumulate(total: Array, addend: Array) -> Plain:
    def run() -> None:
        total[...] += addend

    return Plain(run)


def gather(xp: Any, feed: Feed, x: Array) -> Plain:
    def run() -> None:
        step = int(feed.cursor[0])
        images = feed.images[feed.rows.indices[step]].astype(x.dtype) / feed.white
        images = images if feed.rows.edits is None else edited(xp, images, feed.rows.edits[step])
        x[...] = images if feed.rows.grids is None else distort(xp, images, feed.rows.grids[step])

    return Plain(run)


def loss(xp: Any, feed: Feed, step_config: StepConfig, scores: Array, d_scores: Array) -> Plain:
    def run() -> None:
        step = int(feed.cursor[0])
        labels = feed.labels[feed.rows.indices[step]]
        feed.losses[step], gradient = step_config.loss.measure(xp, scores, labels)
        feed.mistakes[step] = scores.argmax(axis=1) != labels
        d_scores[...] = gradient / step_config.global_batch

    return Plain(run)


def sum_squares(gradient: Array, squares: Array) -> Plain:
    def run() -> None:
        squares[0] = (gradient * gradient).sum()

    return Plain(run)


def update(xp: Any, feed: Feed, optimizer: Optimizer, state: State, squares: Array) -> Plain:
    slots = state.model.trainable

    def run() -> None:
        gradient = optimizer.clipped(xp, state.gradient, squares[0])
        coefficients = feed.rows.coefficients[int(feed.cursor[0])]
        for slot in slots:
            span = slice(slot.start, slot.stop)
            values = state.parameters[span]
            moments = state.moments[:, slot.start - slots[0].start : slot.stop - slots[0].start]
            optimizer.update(xp, values, gradient[span], moments, coefficients, slot)
        feed.cursor[0] += 1

    return Plain(run)
