"""A dense layer split across ranks, after Krizhevsky's "One weird trick" (arXiv:1404.5997).

A rank keeps only some of the layer's units, and runs them on every rank's images. So the ranks trade the
layer's activations, which are far fewer than its gradients.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.matching import Op
from lenet_cli.backends.sharing import Collective, Group
from lenet_cli.model.layers import Dense
from lenet_cli.model.model import Model, Node
from lenet_cli.system.arrays import Array

LEAST_SAVING = 8192  # floats; a smaller one does not pay for the four further messages


def worth_splitting(model: Model, batch: int, ranks: int) -> list[Node]:
    """The dense layers for which the ranks would then send less."""

    def pays(node: Node) -> bool:
        inputs, units = math.prod(node.input_shape), node.output_shape[0]
        return 1 < ranks <= units and inputs * units - batch * (inputs + units / ranks) >= LEAST_SAVING

    return [node for node in model.nodes if isinstance(node.layer, Dense) and not node.frozen and pays(node)]


def bind_split(
    backend: Backend, operands: Operands, bind: Callable[[Operands], Op], ranks: Group, batch: int
) -> Op:
    """The op that `bind` gives for this rank's units and the whole `batch`, between trades."""
    node = operands.nodes[0]
    image_shares, unit_shares = ranks.shares(batch), ranks.shares(node.output_shape[0])
    images, units = ([share.stop - share.start for share in each] for each in (image_shares, unit_shares))
    inputs, our_images, our_units = math.prod(node.input_shape), images[ranks.rank], units[ranks.rank]

    before, after = (inputs, 1, 1), (our_units, 1, 1)
    x, y, dy = (backend.activation(batch, shape) for shape in (before, after, after))
    dx = None if operands.dx is None else backend.activation(batch, before)
    narrow = replace(node, layer=Dense(our_units), input_shape=before, output_shape=after)
    fused = (replace(each, input_shape=after, output_shape=after) for each in operands.nodes[1:])
    op = bind(replace(operands, nodes=(narrow, *fused), inputs=[x], y=y, d_inputs=[dx], dy=dy))

    def trading(
        source: Array, parts: Sequence[Any], shapes: list[tuple[int, int]], join: Any, target: Array
    ) -> Collective:
        """With a row for each image, rank r gets `parts[r]` of `source`, and gives a block of `shapes[r]`."""

        def run() -> None:
            matrix = backend.read(source).reshape(len(source), -1)
            received = ranks.trade([matrix[part] for part in parts], shapes)
            backend.write(target, join(received).reshape(target.shape))

        return Collective(run)

    everything, columns = [np.s_[:]] * ranks.size, [np.s_[:, share] for share in unit_shares]
    forward = [
        trading(operands.x, everything, [(count, inputs) for count in images], np.vstack, x),
        *op.forward,
        trading(y, image_shares, [(our_images, count) for count in units], np.hstack, operands.y),
    ]
    backward = [
        trading(operands.dy, columns, [(count, our_units) for count in images], np.vstack, dy),
        *op.backward,
    ]
    if dx is not None:  # every rank's units add to the gradient of each image
        backward.append(trading(dx, image_shares, [(our_images, inputs)] * ranks.size, sum, operands.dx))
    return Op(forward, backward, op.preparing)
