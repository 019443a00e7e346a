"""What the ops of several kinds of layer share."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cuda.branches import Call
from lenet_cli.backends.cuda.device import Device, NamedCalls
from lenet_cli.backends.cuda.sums import sizes
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.model import MAX_VALUES, Node
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag


class Card(Protocol):
    """What ops need of the back end."""

    device: Device

    def activation(self, batch: int, shape: Shape) -> Array: ...


def require_indexable(batch: int, shape: Shape) -> None:
    """Refuse a buffer that the kernels' 32-bit indices cannot cover."""
    if batch * math.prod(shape) > MAX_VALUES:
        raise LenetError(
            f"{flag('batch_size')}: the GPU's kernels take at most {MAX_VALUES:,} values in one buffer; "
            f"use at most {MAX_VALUES // math.prod(shape):,} with this model",
            Exit.BAD_GPU,
        )


def named_op(operands: Operands, forward: list[Call], backward: list[Call]) -> Op:
    name = operands.nodes[0].name
    return Op([NamedCalls(f"{name} forward", forward)], [NamedCalls(f"{name} backward", backward)])


def activate(device: Device, x: Array, bias: Array, y: Array, *, relu: bool) -> Call:
    return device.kernel("activate", x.size, x, bias, relu, *sizes(x), y)


def sliding_kernel(
    device: Device,
    node: Node,
    name: str,
    threads: int,
    batch: int,
    before: Sequence[Any],
    after: Sequence[Any],
) -> Call:
    """Bind a kernel that uses sliding.cuh. The layer's shapes stand between its other arguments."""
    layer: Any = node.layer
    shapes = batch, *node.input_shape, *node.output_shape[1:], layer.padding
    return device.kernel(name, threads, *before, *shapes, *after, SIZE=layer.size, STRIDE=layer.step)
